"""The lock that keeps a workspace's folders in place while something is judged by its path."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from .._core.deadline import Deadline
from .._core.locks import fork_safe_lock
from .atomic import holding

_locks: "weakref.WeakValueDictionary[str, RenameLock]" = weakref.WeakValueDictionary()
_guard = fork_safe_lock()


class RenameLock:
    """A supervisor shares it for each change, and holds it alone for a rename."""

    def __init__(self) -> None:
        self._fd: int | None = None

    @staticmethod
    def of(root: str) -> "RenameLock":
        """The same for every registry in this process, for as long as any holds it."""
        with _guard:
            return _locks.get(root) or _locks.setdefault(root, RenameLock())

    def open(self) -> int:
        """A descriptor that locks apart from every other."""
        return os.open(f"/proc/self/fd/{self._lock_file()}", os.O_RDONLY)

    @contextmanager
    def held(self, deadline: Deadline, *, alone: bool = False) -> Iterator[None]:
        if not os.path.isdir("/proc/self/fd"):  # so there is no supervisor either
            yield
            return
        with holding(self.open(), fcntl.LOCK_EX if alone else fcntl.LOCK_SH, deadline, 0.0001):
            yield

    def _lock_file(self) -> int:
        """A pipe can be locked like a file, and can be made on a full disk."""
        with _guard:
            if self._fd is None:
                unused, self._fd = os.pipe()
                os.close(unused)
                weakref.finalize(self, os.close, self._fd).atexit = False
            return self._fd
