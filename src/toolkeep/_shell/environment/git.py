"""What git gets inside the sandbox: the workspace's repository, and the user's settings."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..._core.locks import fork_safe_lock
from ..._fs.folder import Folder
from ..._fs.paths import within_any
from ..._git import config
from ..._git.repository import read_small
from ..._git.user import UserSettings
from ..._policy.globs import escaped, is_anchored
from ..._policy.paths import PathRules
from ..._sandbox.spec import SandboxSpec, View
from ..scan import Findings
from .home import write_in_home

_USES_GIT = re.compile(r"(?<![\w./-])git\s+(?!clone|init)")
_INCLUDED = ".config/git/included-"
_MAX_ALTERNATES = 32
_MAX_REMEMBERED = 256
# It logs each file, so that git's look at a stand-in isn't reported as a use of its filler.
_AS_IN_THE_INDEX = (
    "exec 2>/dev/null; git cat-file blob :%f || exec cat; "
    'printf "%%s\\0" "$(pwd -P)"/%f >>"$TOOLKEEP_COMPARED" || true'
)


@dataclass(frozen=True)
class _Inputs:
    user: UserSettings
    hide: Sequence[str]
    visible: Sequence[str]
    read_only: Sequence[str]
    inside: str  # the workspace's place in the working tree, as a pattern
    view: View
    layer: str


class SandboxSettings:
    def __init__(self) -> None:
        self._written: dict[str, _Inputs] = {}  # by scratch folder
        self._lock = fork_safe_lock()

    def provide(
        self, spec: SandboxSpec, user: UserSettings, hide: Sequence[str], read_only: Sequence[str]
    ) -> None:
        """`hide` are patterns, and `read_only` are repositories."""
        spec.environment.setdefault("GIT_CONFIG_SYSTEM", f"{spec.view.settings}/gitconfig")
        inside = escaped(user.subfolder) if user.subfolder else ""
        if inside:  # the workspace is a mount of its own
            spec.environment.setdefault("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1")
        visible = [*spec.writable, *spec.readable]
        inputs = _Inputs(user, hide, visible, read_only, inside, spec.view, spec.home.layer)
        with self._lock:
            if self._written.get(spec.scratch) != inputs:
                _write_user_config(spec, user)
                with Folder.at(f"{spec.scratch}/settings") as folder:
                    for name, content in _files(inputs).items():
                        folder.write(name, content)
                if len(self._written) > _MAX_REMEMBERED:
                    self._written.clear()
                self._written[spec.scratch] = inputs


def _files(inputs: _Inputs) -> dict[str, bytes]:
    """Git must neither add a stand-in nor take it for a change. So what is hidden is ignored, and
    where it is tracked it reads as what the index has."""
    user, inside, seen_as = inputs.user, inputs.inside, inputs.view.settings
    hide = [_from_top(pattern, inside) for pattern in inputs.hide]
    general = [
        ("include.path", "/etc/gitconfig"),
        ("safe.directory", "*"),
        ("core.editor", "true"),  # nobody is there to close one
        ("gc.auto", "0"),  # it could remove nothing, and would try after each commit
        ("maintenance.auto", "false"),
        ("core.excludesFile", f"{seen_as}/user-ignore"),
        ("core.attributesFile", f"{seen_as}/user-attributes"),
        *_includes(inputs.visible, "workspace"),
        *_includes(inputs.read_only, "read-only"),
    ]
    in_workspace = [
        ("core.excludesFile", f"{seen_as}/ignore"),
        ("core.attributesFile", f"{seen_as}/attributes"),
        ("filter.toolkeep.clean", _AS_IN_THE_INDEX),
    ]
    return {
        "user-ignore": user.ignore,
        "user-attributes": user.attributes,
        "ignore": _lines([*_outside(inside), *hide]) + user.ignore,
        "attributes": user.attributes + _lines(map(_attribute, hide)),
        "workspace": config.render(in_workspace),
        # To find that a file is unchanged, Git LFS stores it.
        "read-only": config.render([("lfs.storage", f"{inputs.view.tmp}/.git-lfs")]),
        "gitconfig": config.render(general),
    }


def _write_user_config(spec: SandboxSpec, user: UserSettings) -> None:
    for number, settings in enumerate(user.config_files):
        name = f"{_INCLUDED}{number}" if number else ".gitconfig"
        content = config.render(
            (key, f"~/{_INCLUDED}{value}" if config.is_include(key) else value)
            for key, value in settings
        )
        if spec.home.layer:
            write_in_home(spec, f"{spec.environment['HOME']}/{name}", content)
        else:
            with suppress(OSError), Folder.at(f"{spec.scratch}/home") as home:
                home.write(name, content)


def share_repository(
    spec: SandboxSpec, user: UserSettings, git_write: bool | str, *, can_write: bool
) -> Iterator[str]:
    """Let the command reach the workspace's repository. Returns a note, if it can't.

    A worktree's is shared under "safe". One that starts above the workspace holds the files beside
    it, so that is the user's call; and unless git sees those, it would commit their deletion.
    """
    spec.readable += user.needs
    if not (repository := user.repository):
        return
    common, visible = repository.common_dir, [*spec.writable, *spec.readable]
    sees_all = within_any(repository.top, visible)
    if (
        git_write == "safe"
        and user.is_tracked
        and sees_all
        and not within_any(common, spec.writable)
    ):
        (spec.writable if can_write else spec.readable).append(common)
    if within_any(common, (*spec.writable, *spec.readable)):
        if git_write is not True:  # or a command could have named any
            spec.readable += _borrowed(f"{common}/objects", spec.writable)
    elif _USES_GIT.search(" ".join(spec.argv)):
        folder = repository.top if user.subfolder else common
        setting = "writable" if git_write is True else "readable"
        yield (
            "sandbox: the workspace's git repository lies outside it, and holds files that are "
            f'out of reach. The user can set {setting} = ["{folder}"]'
        )


def _borrowed(objects: str, writable: Sequence[str]) -> list[str]:
    """The object stores that a repository borrows from, outside what commands can write."""
    stores = [objects]
    for store in stores:
        for line in os.fsdecode(read_small(f"{store}/info/alternates")).splitlines():
            path = os.path.normpath(os.path.join(store, line))
            is_store = os.path.isdir(f"{path}/pack") and os.path.realpath(path) == path
            if is_store and not within_any(path, writable):
                stores += [path] if len(stores) < _MAX_ALTERNATES and path not in stores else []
    return stores[1:]


def hide_patterns(rules: PathRules, found: Findings) -> list[str]:
    """Where some files of a name are exempt, the others go by name, in case their folder moves."""
    keys = [escaped(path) for path in found.hidden if path in found.by_content and "\n" not in path]
    if rules.exemptions is None:
        return [*rules.hide_patterns, *keys]
    names = {_name(path) for path in found.hidden if rules.hidden.match(path)}
    exempt = (path for path in found.exempt if _name(path) in names and "\n" not in path)
    return [
        *(re.sub(r"^[!#]", r"\\\g<0>", escaped(name)[1:]) for name in sorted(names)),
        *(f"!{escaped(path)}" for path in exempt),
        *rules.firm_patterns,
        *keys,
    ]


def _name(path: str) -> str:
    return os.path.basename(path.rstrip("/")).replace("\n", "?")


def _from_top(pattern: str, inside: str) -> str:
    if is_anchored(pattern):
        pattern = re.sub(r"^(!?)/?", lambda found: f"{found[1]}{inside}/", pattern)
    return re.sub(r"\\.|\[[^\]]*\]|[A-Za-z]", _either_case, pattern)


def _either_case(found: re.Match[str]) -> str:
    return f"[{found[0].lower()}{found[0].upper()}]" if found[0].isalpha() else found[0]


def _outside(inside: str) -> list[str]:
    """Patterns for all of the working tree that is not the workspace."""
    patterns, above = [], ""
    for name in inside.split("/")[1:]:
        patterns += [f"{above}/*", f"!{above}/{name}/"]
        above += f"/{name}"
    return patterns


def _attribute(pattern: str) -> str:
    if pattern.startswith("!"):
        return f"{config.quoted(pattern[1:])} !filter"
    return f"{config.quoted(pattern)} filter=toolkeep"


def _includes(folders: Iterable[str], file: str) -> list[config.Setting]:
    """For the repositories at or below these folders."""
    patterns = (escaped(path[1:]) + end for path in folders for end in ("", "/"))
    return [(f"includeIf.gitdir:{item}.path", file) for item in patterns if "\n" not in item]


def _lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"\n{line}" for line in lines) + "\n")
