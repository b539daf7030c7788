"""Where a repository keeps its metadata."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from .._fs.folder import Folder, read_at
from .._fs.paths import parents, within
from . import config
from .host import GitError

_MAX_POINTER_BYTES = 1 << 20  # git refuses a larger one too
# What git takes for a repository. The last needs no HEAD, since each of its worktrees has one.
LAYOUTS = (("HEAD", "objects", "refs"), ("HEAD", "commondir"), ("worktrees", "objects", "refs"))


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


def is_git_dir(folder: Folder, given: str = "") -> bool:
    """Whether git could take it for a repository, if it also had an entry of the `given` name."""
    return any(
        all(name.lower() == given.lower() or folder.status(name) for name in layout)
        for layout in LAYOUTS
    )


def split_git_dir(git_dir: str) -> tuple[str, str]:
    """The folder that all worktrees share, and the prefix of this one's own files in it."""
    above, _, name = git_dir.rpartition("/")
    if above.endswith("/worktrees") and os.path.isfile(f"{git_dir}/commondir"):
        return above.removesuffix("/worktrees"), f"worktrees/{name}/"
    return git_dir, ""


def pointed_to(content: bytes) -> str | None:
    """The path in a `.git` file, as it is written."""
    line = _line(content)
    return line.removeprefix("gitdir: ") if line.startswith("gitdir: ") else None


def enclosing(folder: str) -> Repository | None:
    """The repository that git finds from this folder.

    A command may once have written a `.git` file, so its target must not be another tree's.
    """
    for top in (folder, *parents(folder)):
        entry = f"{top}/.git"
        if not os.path.lexists(entry):
            continue
        if os.path.isdir(entry) and not os.path.islink(entry):
            return Repository(top, entry)
        named = entry if os.path.islink(entry) else pointed_to(read_small(entry))
        target = named and os.path.realpath(os.path.join(top, named))
        return Repository(top, target) if target and work_tree(target, top) == top else None
    return None


def work_tree(git_dir: str, otherwise: str | None = None) -> str | None:
    """The working tree that a repository names. One of `--separate-git-dir` names none."""
    if split_git_dir(git_dir)[1]:
        entry = os.path.join(git_dir, _line(read_small(f"{git_dir}/gitdir")))
        return os.path.realpath(os.path.dirname(entry))
    settings = {}
    with suppress(OSError, GitError), Folder.at(git_dir) as folder:
        settings = dict(config.read(folder))
    if "core.worktree" in settings:
        return os.path.realpath(os.path.join(git_dir, settings["core.worktree"]))
    if git_dir.endswith("/.git"):
        return os.path.dirname(git_dir)
    return otherwise if settings.get("core.bare") == "false" else None


def read_small(path: str) -> bytes:
    """Empty unless it is a regular file that no link leads to."""
    with suppress(OSError):
        return read_at(path, _MAX_POINTER_BYTES) or b""
    return b""


def _line(content: bytes) -> str:
    return os.fsdecode(content.partition(b"\0")[0]).rstrip("\r\n")
