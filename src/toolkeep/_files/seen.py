"""What each conversation knows of the files that it has read, for `check_stale`."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cachetools import LRUCache

from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .tree import Tree

MAX_CONVERSATIONS = 1024
MAX_FILES = 1024  # for each conversation
MAX_HASHED_BYTES = 16 << 20  # a larger file counts as changed when its time or size has

_lock = fork_safe_lock()


@dataclass(frozen=True)
class Version:
    stamp: tuple[int, int, int]
    content: Hashable

    @classmethod
    def of(cls, fd: int) -> "Version":
        status = os.fstat(fd)
        if status.st_size > MAX_HASHED_BYTES:
            return cls(_stamp(status), (status.st_size, status.st_mtime_ns))
        return cls(_stamp(status), hashlib.sha256(os.pread(fd, status.st_size, 0)).digest())


class Seen:
    """One conversation's files, by their paths as results show them."""

    def __init__(self) -> None:
        self._versions: LRUCache[str, Version] = LRUCache(MAX_FILES)

    def note(self, path: str, version: Version | None) -> None:
        """The conversation knows that the file holds this, or is gone."""
        with _lock:
            if version is None:
                self._versions.pop(path, None)
            else:
                self._versions[path] = version

    def has(self, path: str) -> bool:
        with _lock:
            return path in self._versions

    def is_current(self, path: str, fd: int | None) -> bool | None:
        """Whether the file still holds what was seen. None if it wasn't seen, or is gone."""
        with _lock:
            known = self._versions.get(path)
        return None if known is None or fd is None else known.content == Version.of(fd).content

    def moved(self, old: str, new: str | None) -> None:
        """A file or folder has a new path, or none."""
        with _lock:
            for path in [path for path in self._versions if f"{path}/".startswith(f"{old}/")]:
                version = self._versions.pop(path)
                if new is not None:
                    self._versions[new + path.removeprefix(old)] = version

    @contextmanager
    def own_changes(self, route: Callable[[str], tuple[Tree, str]]) -> Iterator[None]:
        """What changes meanwhile is the conversation's doing. A stale file stays stale."""
        with _lock:
            known = dict(self._versions)
        before = {path: version_at(*route(path), version) for path, version in known.items()}
        try:
            yield
        finally:
            for path, version in before.items():
                if version is None or version.content == known[path].content:
                    self.note(path, version_at(*route(path), version))


class SeenByConversation:
    """One workspace's record."""

    def __init__(self) -> None:
        self._seen: LRUCache[Hashable, Seen] = LRUCache(MAX_CONVERSATIONS)

    def of(self, conversation: Hashable) -> Seen:
        with _lock:
            return self._seen.setdefault(conversation, Seen())


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns


def version_at(tree: Tree, path: str, last: Version | None = None) -> Version | None:
    """The file's version now. It is read only if it has been touched since `last`."""
    with suppress(OSError):
        if last and last.stamp == _stamp(os.lstat(f"{tree.root}/{path}")):
            return last
    with suppress(ToolError), tree.locate(path) as place, place.opened() as fd:
        return Version.of(fd)
    return None
