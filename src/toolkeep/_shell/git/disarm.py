"""Takes out of a repository that a command could write all that would make git run a program.

Nothing is deleted, since the user may have made the repository meanwhile: a file is set aside
under another name.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from ..._fs.ctimes import version_at
from ..._fs.folder import Folder
from ..._git import config, index
from ..._git.host import GitError, plumbing
from ..._git.repository import pointer_target, split_git_dir, work_tree
from .state import STATE_FOLDERS, read_state, without_programs

SET_ASIDE = ".disabled"

_HOOK = re.compile(
    r"(pre|post|prepare)-[a-z-]+|(applypatch|commit)-msg|update|proc-receive|push-to-checkout"
    r"|reference-transaction|sendemail-validate|fsmonitor-watchman|p4-[a-z-]+",
    re.IGNORECASE,
)
_NEVER_LINKS = (
    *("config", "config.worktree", "commondir", "hooks", "index", "modules", "worktrees"),
    *STATE_FOLDERS,
)


def disarm(git_dir: str, spared: Mapping[str, object]) -> list[str]:
    """Returns the files that were set aside or cut down. `spared` is from `danger_versions`."""
    with Folder.at(git_dir) as folder:
        try:
            found = dict(dangers(folder))
        except OSError:  # what can't be checked must not pass for a repository
            found = {"HEAD": None}
        for path, version in spared.items():
            if version_at(f"{git_dir}/{path}") == version:
                found.pop(path, None)
        for path, harmless in found.items():
            set_aside(folder, path)
            if harmless is not None:
                folder.write(path, harmless)
    return [f"{git_dir}/{path}" for path in found]


def danger_versions(git_dir: str) -> dict[str, object]:
    """What could start a program now, so that it can be told from what a command adds."""
    with suppress(OSError), Folder.at(git_dir) as folder:
        return {path: version_at(f"{git_dir}/{path}") for path, _ in dangers(folder)}
    return {}


def set_aside_planted(root: str, missing: Iterable[str]) -> Iterator[str]:
    """Hooks or config that the user's git looks for in the workspace, and a command supplied."""
    for path in missing:
        if os.path.lexists(f"{root}/{path}"):
            with Folder.at(root) as folder:
                names = path.split("/")
                ways = ("/".join(names[:count]) for count in range(1, len(names)))
                links = (way for way in ways if os.path.islink(f"{root}/{way}"))
                set_aside(folder, planted := next(links, path))
            yield (
                f"renamed {planted} to end in {SET_ASIDE}, since the user's git would take hooks "
                "or settings from it"
            )


def set_aside(folder: Folder, path: str) -> None:
    name, number = path + SET_ASIDE, 1
    while folder.status(name):
        number += 1
        name = f"{path}.{number}{SET_ASIDE}"
    with folder.folder(os.path.dirname(path)) as above, suppress(OSError):
        os.chmod(above.stable_path, os.fstat(above.fd).st_mode | 0o700)  # it may be locked
    folder.rename(path, name)


def dangers(folder: Folder) -> Iterator[tuple[str, bytes | None]]:
    """Each file that could start a program, with the harmless rest of its content, if any."""
    modes = {name: status.st_mode for name in _NEVER_LINKS if (status := folder.status(name))}
    plain = {name for name, mode in modes.items() if stat.S_ISREG(mode) or stat.S_ISDIR(mode)}
    yield from ((name, None) for name in modes.keys() - plain)
    if "commondir" in plain and not _is_worktree(folder):
        yield "commondir", None
    for name in plain & {"config", "config.worktree"}:
        yield from _in_config(folder, name)
    yield from _hooks(folder)
    for name, content in read_state(folder, "").items():
        if (harmless := without_programs(name, content)) != content:
            yield name, harmless
    for name in plain.intersection(STATE_FOLDERS):
        links = (link for link, kind in folder.entries(name).items() if not kind)
        yield from ((f"{name}/{link}", None) for link in links if not link.endswith(SET_ASIDE))
    if "index" in plain and not _has_sound_index(folder):
        yield "index", None


def _hooks(folder: Folder) -> Iterator[tuple[str, None]]:
    try:
        hooks = [f"hooks/{name}" for name in folder.entries("hooks") if _HOOK.fullmatch(name)]
    except PermissionError:  # git needs no listing to run one
        hooks = ["hooks"]
    return ((path, None) for path in hooks)


def _is_worktree(folder: Folder) -> bool:
    common_dir, prefix = split_git_dir(folder.path)
    is_usual = (folder.read("commondir") or b"").rstrip(b"\n") == b"../.."
    return bool(prefix) and is_usual and os.path.lexists(f"{common_dir}/HEAD")


def _in_config(folder: Folder, name: str) -> Iterator[tuple[str, bytes | None]]:
    try:
        settings = config.read(folder, name)
    except (GitError, OSError):
        yield name, None
        return
    top = work_tree(folder.path) if name == "config" else None
    is_submodule = top is not None and pointer_target(f"{top}/.git") == folder.path
    harmless = tuple(
        (key, value)
        for key, value in settings
        if config.is_harmless(key, value) or (key == "core.worktree" and is_submodule)
    )
    if harmless != settings:
        yield name, config.render(harmless)


def _has_sound_index(folder: Folder) -> bool:
    with (
        suppress(GitError, OSError),
        Folder.at(split_git_dir(folder.path)[0]) as common,
        plumbing(common) as git,
    ):
        return not any(map(index.escapes, index.Index.read(folder, "").entries(git)))
    return False
