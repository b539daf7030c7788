"""Where a repository keeps its metadata."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from .._fs.folder import Folder
from .._fs.paths import parents, within
from . import config
from .host import GitError

_MAX_POINTER_BYTES = 1 << 20  # git refuses a larger one too


@dataclass(frozen=True)
class Repository:
    top: str  # of the working tree
    git_dir: str

    @property
    def common_dir(self) -> str:
        return split_git_dir(self.git_dir)[0]

    def lies_in(self, folders: Iterable[str]) -> bool:
        """Whether its working tree or its metadata does."""
        return any(within(self.top, top) or within(self.common_dir, top) for top in folders)


def split_git_dir(git_dir: str) -> tuple[str, str]:
    """The folder that all worktrees share, and the prefix of this one's own files in it."""
    above, _, name = git_dir.rpartition("/")
    if above.endswith("/worktrees") and os.path.isfile(f"{git_dir}/commondir"):
        return above.removesuffix("/worktrees"), f"worktrees/{name}/"
    return git_dir, ""


def pointer_target(path: str) -> str | None:
    """Where a `.git` that is a file or a link sends git."""
    if os.path.islink(path):
        return os.path.realpath(path)
    line = _read(path)
    if not line.startswith("gitdir: "):
        return None
    return os.path.realpath(os.path.join(os.path.dirname(path), line.removeprefix("gitdir: ")))


def enclosing(folder: str) -> Repository | None:
    """The repository that git finds from this folder.

    A command may have written a `.git` file, so one counts only if its target points back.
    """
    for top in (folder, *parents(folder)):
        entry = f"{top}/.git"
        if not os.path.lexists(entry):
            continue
        if os.path.isdir(entry) and not os.path.islink(entry):
            return Repository(top, entry)
        target = pointer_target(entry)
        return Repository(top, target) if target and work_tree(target) == top else None
    return None


def work_tree(git_dir: str) -> str | None:
    """The working tree that a repository names as its own."""
    if split_git_dir(git_dir)[1]:
        entry = os.path.join(git_dir, _read(f"{git_dir}/gitdir"))
        return os.path.realpath(os.path.dirname(entry))
    with suppress(OSError, GitError), Folder.at(git_dir) as folder:
        settings = dict(config.read(folder))
        if "core.worktree" in settings:
            return os.path.realpath(os.path.join(git_dir, settings["core.worktree"]))
    return os.path.dirname(git_dir) if git_dir.endswith("/.git") else None


def _read(path: str) -> str:
    above, name = os.path.split(path)
    with suppress(OSError), Folder.at(above) as folder:
        content = folder.read(name, _MAX_POINTER_BYTES) or b""
        return os.fsdecode(content.partition(b"\0")[0]).rstrip("\r\n")
    return ""
