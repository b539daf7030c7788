"""Tells by a file's change time, which no program can set back, whether it has changed."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import LRUCache

from .._core.locks import fork_safe_lock

T = TypeVar("T")


def ctime_at(path: str) -> int:
    """In nanoseconds, and 0 where nothing can be seen. A link is not followed."""
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0


def version(status: os.stat_result) -> tuple[int, int, int]:
    """What differs after any change."""
    return status.st_ino, status.st_ctime_ns, status.st_size


def version_at(path: str) -> tuple[int, int, int] | None:
    try:
        return version(os.stat(path))
    except OSError:
        return None


def is_settled(ctime: int) -> bool:
    """Whether a further change would get a later time. Some file systems keep whole seconds."""
    tick = 50_000_000 if ctime % 10**9 else 2_500_000_000
    return time.time_ns() - ctime > tick


class FileCache(Generic[T]):
    """What was read from each file. A new version takes the place of the last."""

    def __init__(self, max_size: int, size_of: Callable[[T], int] = lambda value: 1) -> None:
        self._lock = fork_safe_lock()
        self._entries: LRUCache[str, tuple[object, T]] = LRUCache(
            max_size, getsizeof=lambda entry: size_of(entry[1])
        )

    def get(self, path: str, read: Callable[[], T], format: object = None) -> T:
        """`format` is whatever else decides what `read` makes of the file."""
        now = version_at(path), format
        with self._lock:
            entry = self._entries.get(path)
        if entry is None or entry[0] != now:
            entry = now, read()
            with self._lock, suppress(ValueError):  # too large to keep
                self._entries[path] = entry
        return entry[1]
