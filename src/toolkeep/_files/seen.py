"""What each conversation knows of the files that it has read, for `check_stale`."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cachetools import LRUCache

from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from . import ctimes
from .tree import Tree

MAX_CONVERSATIONS = 1024
MAX_FILES = 1024  # for each conversation
MAX_HASHED_BYTES = 16 << 20  # a larger file counts as changed when its time or size has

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


class Seen:
    """One conversation's files, by their paths as results show them."""

    def __init__(self) -> None:
        self._fingerprints: LRUCache[str, Fingerprint] = LRUCache(MAX_FILES)

    def note(self, path: str, fingerprint: Fingerprint | None) -> None:
        """The conversation knows that the file holds this, or is gone."""
        with _lock:
            if fingerprint is None:
                self._fingerprints.pop(path, None)
            else:
                self._fingerprints[path] = fingerprint

    def has(self, path: str) -> bool:
        with _lock:
            return path in self._fingerprints

    def is_current(self, path: str, fd: int | None) -> bool | None:
        """Whether the file still holds what was seen. None if it wasn't seen, or is gone."""
        with _lock:
            known = self._fingerprints.get(path)
        return None if known is None or fd is None else known.content == Fingerprint.of(fd).content

    def moved(self, old: str, new: str | None) -> None:
        """A file or folder has a new path, or none."""
        with _lock:
            for path in [path for path in self._fingerprints if f"{path}/".startswith(f"{old}/")]:
                fingerprint = self._fingerprints.pop(path)
                if new is not None:
                    self._fingerprints[new + path.removeprefix(old)] = fingerprint

    @contextmanager
    def own_changes(self, route: Callable[[str], tuple[Tree, str]]) -> Iterator[None]:
        """What changes meanwhile is the conversation's doing. A stale file stays stale."""
        with _lock:
            known = dict(self._fingerprints)
        before = {
            path: fingerprint_at(*route(path), fingerprint) for path, fingerprint in known.items()
        }
        try:
            yield
        finally:
            for path, fingerprint in before.items():
                if fingerprint is None or fingerprint.content == known[path].content:
                    self.note(path, fingerprint_at(*route(path), fingerprint))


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
