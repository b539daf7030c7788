"""The values that the history is made of."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

Conversation = tuple[str | None, str | None]  # the user and the session
# After the session, this starts the name of a part of it: a sub-agent, or a chat with no session.
PART = "\x1f"

IN_PLACE = "="  # for `State.saved`: only attributes changed, so the file itself has the content


def as_stored(conversation: Conversation) -> Conversation:
    """The history keeps names as text, and a user may be a number, a UUID or a tuple."""
    user, session = (None if name is None else str(name) for name in conversation)
    return user, session


def session_of(conversation: Conversation) -> str | None:
    """As the program knows it."""
    session, has_part, _ = (conversation[1] or "").partition(PART)
    return session or None if has_part else conversation[1]


class State(NamedTuple):
    """What lies at a path."""

    mode: int  # type and permissions, as in `st_mode`
    stamp: str = ""  # a regular file's inode, size and time, which tell its content unread
    digest: str = ""  # of a regular file that was read; for a link, its target
    saved: str = ""  # where the history has the content

    @classmethod
    def of(cls, mode: int, inode: int, size: int, modified_ns: int) -> "State":
        return cls(mode, f"{inode}:{size}:{modified_ns}" if stat.S_ISREG(mode) else "")

    @classmethod
    def of_status(cls, status: os.stat_result) -> "State":
        return cls.of(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def inode(self) -> str:
        return self.stamp.partition(":")[0]

    @property
    def size(self) -> int | None:
        return int(self.stamp.split(":")[1]) if self.stamp else None

    @property
    def modified_ns(self) -> int | None:
        return int(self.stamp.split(":")[2]) if self.stamp else None

    @property
    def can_be_made(self) -> bool:
        return bool(self.saved) if self.is_file else not self.mode or self.is_folder or self.is_link


ABSENT = State(0)


@dataclass(slots=True, eq=False)
class Row:
    """One change in a journal. A path is from the workspace; only git's may be absolute."""

    step: int
    time: int  # in nanoseconds; ahead of the clock while that has been set back
    path: str
    before: State
    after: State | None = None  # unknown while the file is open, or if the host was killed
    source: str | None = None  # for a move: where the file or folder was. `before` is its state
    is_cache: bool = False
    renamed_from: str | None = None  # for a rename that is recorded as a deletion and a write
    doubt: str = ""  # why it must be left alone; only histories of format 1 have any
    settled: int = 0  # the time at which `after` became known


@dataclass(slots=True)
class Change:
    """What some rows come to for one path."""

    path: str
    before: State
    after: State | None
    source: str | None = None  # where it was before, if it or a folder above it has moved
    is_moved: bool = False  # by itself
    is_broken: bool = False  # somebody else changed it between two of the rows
    last_break: int = 0  # how many of the rows came before that
    rows: list[Row] = field(default_factory=list)
    settled: int = 0  # when `after` became known

    @property
    def is_reversible(self) -> bool:
        return self.before.can_be_made and not any(row.doubt == "unsaved" for row in self.rows)

    @property
    def is_folder(self) -> bool:
        return (self.after if self.after and self.after.mode else self.before).is_folder

    @property
    def shown(self) -> str:
        """The path, which for a folder ends in `/`."""
        return f"{self.path}/" if self.is_folder else self.path

    @property
    def action(self) -> str:
        if self.is_moved:
            return "moved"
        if self.before == ABSENT:
            return "created"
        return "deleted" if self.after == ABSENT else "changed"


class Kind(StrEnum):
    FILES = "files"  # a call that names the paths that it writes
    COMMAND = "command"
    JOB = "job"  # a command that has outlived its call
    CHECKPOINT = "checkpoint"
    RESTORE = "restore"
    UNDO = "undo"


@dataclass(frozen=True)
class Step:
    """A call, a checkpoint or a restore."""

    id: int
    kind: Kind
    conversation: Conversation
    title: str
    time: float
    position: int  # its rows have later times
    ended: int | None  # the time of its last row, or None while it runs
    undone: bool = False
    is_minor: bool = False  # it changed only caches
    undone_paths: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """Names the moment before the step. One from another history won't match by its number."""
        return f"{self.id}-{int(self.time * 1e6) & 0xFFFFFF:06x}"


def folders_above(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def git_dir_of(path: str) -> str | None:
    """The innermost `.git` that the path lies in."""
    above, found, _ = f"/{path}".rpartition("/.git/")
    return f"{above}/.git"[1:] if found else None


def is_gits(path: str) -> bool:
    return path.startswith(("/", ".git/")) or "/.git/" in path
