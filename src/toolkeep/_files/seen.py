"""What each conversation knows of the files that it has read, so that no write erases the rest."""

import hashlib
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Self

from cachetools import LRUCache

from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .._fs import ctimes
from .._fs.tree import Tree
from .encoding import Encoding

MAX_CONVERSATIONS = 1024
MAX_FILES = 100_000  # for each conversation
MAX_HASHED_BYTES = 16 << 20  # a larger file counts as changed when its time or size has

Position = tuple[int, int]  # a line and a column, both from 1
Span = tuple[Position, Position]  # without its end
START: Position = (1, 1)
END: Position = (sys.maxsize, 1)
WHOLE: tuple[Span, ...] = ((START, END),)

_lock = fork_safe_lock()


@dataclass(frozen=True)
class Fingerprint:
    version: tuple[int, int, int]
    content: Hashable

    @classmethod
    def of(cls, fd: int) -> "Fingerprint":
        status = os.fstat(fd)
        if status.st_size > MAX_HASHED_BYTES:
            return cls(ctimes.version(status), (status.st_size, status.st_mtime_ns))
        return cls(ctimes.version(status), hashlib.sha256(os.pread(fd, status.st_size, 0)).digest())


@dataclass
class Reading:
    """An open file that the model is about to be shown. The tool says what it has shown of it."""

    fd: int
    encoding: Encoding | None = None
    spans: list[Span] = field(default_factory=lambda: list(WHOLE))


@dataclass(frozen=True)
class Known:
    """A file as a conversation has seen it."""

    fingerprint: Fingerprint
    spans: tuple[Span, ...] = WHOLE  # in order, and none touches another
    encoding: Encoding | None = None  # in which its text was shown

    @property
    def first_unread(self) -> Position | None:
        if self.spans == WHOLE:
            return None
        return self.spans[0][1] if self.spans and self.spans[0][0] == START else START

    def shown_in(self, encoding: Encoding | None) -> Self:
        return replace(self, encoding=encoding)

    def changed_to(self, fingerprint: Fingerprint) -> Self:
        """After the conversation's own change, which may have moved the lines that it has read."""
        if fingerprint.content == self.fingerprint.content:
            return replace(self, fingerprint=fingerprint)
        return replace(self, fingerprint=fingerprint, spans=() if self.first_unread else WHOLE)


class Seen:
    """One conversation's files, by their paths as results show them."""

    def __init__(self) -> None:
        self._files: LRUCache[str, Known] = LRUCache(MAX_FILES)

    def get(self, path: str) -> Known | None:
        with _lock:
            return self._files.get(path)

    def note(self, path: str, known: Known | None) -> None:
        """The conversation knows this of the file, or that it is gone."""
        with _lock:
            if known is None:
                self._files.pop(path, None)
            else:
                self._files[path] = known

    def note_reading(self, path: str, fingerprint: Fingerprint, reading: Reading) -> None:
        """Parts add up for as long as the file stays the same."""
        with _lock:
            spans, encoding = reading.spans, reading.encoding
            before = self._files.get(path)
            if before and before.fingerprint.content == fingerprint.content:
                spans, encoding = [*before.spans, *spans], encoding or before.encoding
            self._files[path] = Known(fingerprint, _joined(spans), encoding)

    def moved(self, old: str, new: str | None) -> None:
        """A file or folder has a new path, or none."""
        with _lock:
            for path in [path for path in self._files if f"{path}/".startswith(f"{old}/")]:
                known = self._files.pop(path)
                if new is not None:
                    self._files[new + path.removeprefix(old)] = known

    @contextmanager
    def own_changes(
        self, route: Callable[[str], tuple[Tree, str]], is_own: Callable[[str], bool] | None
    ) -> Iterator[None]:
        """Take note of the conversation's changes meanwhile. A stale file stays stale."""
        with _lock:
            files = dict(self._files)
        current = {}
        for path, known in files.items():
            now = fingerprint_at(*route(path), known.fingerprint)
            if now is None or now.content == known.fingerprint.content:
                current[path] = known
        try:
            yield
        finally:
            for path, known in current.items():
                if is_own and not is_own(path):
                    continue
                now = fingerprint_at(*route(path), known.fingerprint)
                if now and now.content != known.fingerprint.content:
                    known = known.shown_in(None)  # a command may have converted it
                self.note(path, known.changed_to(now) if now else None)


class SeenByConversation:
    """One workspace's record."""

    def __init__(self) -> None:
        self._seen: LRUCache[Hashable, Seen] = LRUCache(MAX_CONVERSATIONS)

    def of(self, conversation: Hashable) -> Seen:
        with _lock:
            return self._seen.setdefault(conversation, Seen())


def fingerprint_at(tree: Tree, path: str, last: Fingerprint | None = None) -> Fingerprint | None:
    """The file's fingerprint now. It is read only if it has been touched since `last`."""
    with suppress(OSError):
        if last and last.version == ctimes.version(os.lstat(f"{tree.root}/{path}")):
            return last
    with suppress(ToolError), tree.locate(path) as place, place.opened() as fd:
        return Fingerprint.of(fd)
    return None


def _joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif start < end:
            joined.append((start, end))
    return tuple(joined)
