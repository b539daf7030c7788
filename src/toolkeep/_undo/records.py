"""The values that the history is made of."""

import stat
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

Conversation = tuple[str | None, str | None]  # the user and the session


def as_stored(conversation: Conversation) -> Conversation:
    """The history keeps names as text, and a user may be a number, a UUID or a tuple."""
    user, session = (None if name is None else str(name) for name in conversation)
    return user, session


class State(NamedTuple):
    """What lies at a path."""

    mode: int  # type and permissions, as in `st_mode`
    digest: bytes | None  # of a file's content or a link's target; None if that is left out

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_saved(self) -> bool:
        return self.digest is not None


NO_CONTENT = b""  # the digest of a folder, and of nothing
ABSENT = State(0, NO_CONTENT)


class Entry(NamedTuple):
    """A path in the index."""

    state: State
    size: int = 0
    version: str = ""  # differs when the content does, and is known without reading it
    ctime: int = 0  # 0 while it is so recent that a further change might not move it

    def is_appended_to(self, old: "Entry") -> bool:
        """Whether this is the same file, only longer. A version starts with the inode."""
        is_same_file = self.version.partition(":")[0] == old.version.partition(":")[0]
        return is_same_file and self.size > old.size

    def differs_from(self, other: "Entry") -> bool:
        """Whether the path has changed. Being left out, or taken in, is no change."""
        ours, theirs = self.state, other.state
        if ours.mode != theirs.mode:
            return True
        if ours.is_saved and theirs.is_saved:
            return ours.digest != theirs.digest
        if ours.is_folder and ours.is_saved != theirs.is_saved:
            return False
        return self.version != other.version


NO_ENTRY = Entry(ABSENT)


class Change(NamedTuple):
    step: int | None  # None for a change that no call made
    path: str
    before: State
    after: State
    disputed: bool = False  # another conversation's command was running too

    @property
    def is_reversible(self) -> bool:
        return self.before.is_saved and self.after.is_saved

    @property
    def shown(self) -> str:
        """The path, which for a folder ends in `/`."""
        last = self.before if self.after == ABSENT else self.after
        return f"{self.path}/" if last.is_folder else self.path

    def without_content(self) -> "Change":
        before, after = (
            s if s == ABSENT else State(s.mode, None) for s in (self.before, self.after)
        )
        return self._replace(before=before, after=after)

    @property
    def action(self) -> str:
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
    position: int  # the number of changes that came before it
    undone: bool
    expires: float | None  # while it runs: when it is taken for dead, unless it says otherwise
    paths: frozenset[str]  # while it runs: those that it has named

    def is_live_job(self, now: float) -> bool:
        return self.kind is Kind.JOB and self.expires is not None and self.expires > now

    @property
    def label(self) -> str:
        """Names the moment before the step. One from another history won't match by its number."""
        return f"{self.id}-{int(self.time * 1e6) & 0xFFFFFF:06x}"


def net_changes(changes: list[Change]) -> list[Change]:
    """One change for each path that ends up different, from its first state to its last."""
    merged: dict[str, Change] = {}
    for change in changes:
        first = merged.get(change.path)
        merged[change.path] = first._replace(after=change.after) if first else change
    different = (c for c in merged.values() if c.before != c.after or not c.is_reversible)
    return sorted(different, key=lambda change: change.path)


def folders_above(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders
