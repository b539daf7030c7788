"""The settings that git gets inside the sandbox, below those of any repository."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..._core.locks import fork_safe_lock
from ..._fs.folder import Folder
from ..._git import config
from ..._git.user import UserSettings
from ..._policy.globs import escaped, is_anchored
from ..._policy.paths import PathRules
from ..._sandbox.spec import View
from ..hooks import CommandSetup
from ..scan import Findings

CHANNEL_PREFIX = ".toolkeep-git-"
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


class SandboxSettings:
    def __init__(self) -> None:
        self._written: dict[str, _Inputs] = {}  # by scratch folder
        self._lock = fork_safe_lock()

    def provide(
        self, setup: CommandSetup, user: UserSettings, hide: Sequence[str], read_only: Sequence[str]
    ) -> None:
        """`hide` are patterns, and `read_only` are repositories."""
        setup.environment.setdefault("GIT_CONFIG_SYSTEM", f"{setup.view.settings}/gitconfig")
        inside = escaped(user.subfolder) if user.subfolder else ""
        if inside:  # the workspace is a mount of its own
            setup.environment.setdefault("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1")
        visible = [*setup.writable, *setup.readable]
        inputs = _Inputs(user, hide, visible, read_only, inside, setup.view)
        with self._lock:
            if self._written.get(setup.scratch) != inputs:
                with Folder.at(f"{setup.scratch}/settings") as folder:
                    for name, content in _files(inputs).items():
                        folder.write(name, content)
                if len(self._written) > _MAX_REMEMBERED:
                    self._written.clear()
                self._written[setup.scratch] = inputs


def _files(inputs: _Inputs) -> dict[str, bytes]:
    """Git must neither add a stand-in nor take it for a change. So what is hidden is ignored, and
    where it is tracked it reads as what the index has."""
    user, inside, seen_as = inputs.user, inputs.inside, inputs.view.settings
    hide = [_from_top(pattern, inside) for pattern in inputs.hide]
    general = [
        ("include.path", "/etc/gitconfig"),
        ("safe.directory", "*"),
        *user.preferences,
        ("core.excludesFile", f"{seen_as}/user-ignore"),
        ("core.attributesFile", f"{seen_as}/user-attributes"),
        *_includes(inputs.visible, "workspace"),
        (f"includeIf.gitdir:{CHANNEL_PREFIX}*/.path", "workspace"),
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


def hide_patterns(rules: PathRules, found: Findings) -> list[str]:
    """Where some files of a name are exempt, the others go by name, in case their folder moves."""
    if rules.exemptions is None:
        return list(rules.hide_patterns)
    names = {_name(path) for path in found.hidden if rules.hidden.match(path)}
    exempt = (path for path in found.exempt if _name(path) in names and "\n" not in path)
    return [
        *(re.sub(r"^[!#]", r"\\\g<0>", escaped(name)[1:]) for name in sorted(names)),
        *(f"!{escaped(path)}" for path in exempt),
        *rules.firm_patterns,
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
