"""The lock that keeps a workspace's folders in place while something is judged by its path."""

import fcntl
import hashlib
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from .._core.deadline import Deadline
from .._core.locks import fork_safe_lock
from .._core.xdg import state_folder
from .atomic import holding
from .paths import within

_locks: "weakref.WeakValueDictionary[str, RenameLock]" = weakref.WeakValueDictionary()
_guard = fork_safe_lock()


def locks_folder() -> str:
    return os.path.join(os.path.realpath(state_folder()), "locks-1")


class RenameLock:
    """A supervisor shares it for each change, and holds it alone for a rename."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._fd: int | None = None

    @staticmethod
    def of(root: str) -> "RenameLock":
        """The same for every registry in this process, for as long as any holds it."""
        with _guard:
            return _locks.get(root) or _locks.setdefault(root, RenameLock(root))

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
        with _guard:
            if self._fd is None:
                self._fd = _shared_file(self._root) or _own_pipe()
                weakref.finalize(self, os.close, self._fd).atexit = False
            return self._fd


def _shared_file(root: str) -> int | None:
    """One that every process finds. None on a full disk, or where a lock needs a server."""
    if within(folder := locks_folder(), root):
        return None
    with suppress(OSError), ExitStack() as unless_fit:
        os.makedirs(folder, 0o700, exist_ok=True)
        name = hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
        unless_fit.callback(os.close, fd := os.open(f"{folder}/{name}", os.O_CREAT, 0o600))
        with suppress(BlockingIOError):  # NFS refuses this for a file that is open for reading
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(fd, fcntl.LOCK_UN)
        unless_fit.pop_all()
        return fd
    return None


def _own_pipe() -> int:
    """It can be locked like a file."""
    unused, fd = os.pipe()
    os.close(unused)
    return fd
