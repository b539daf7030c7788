"""Tells which files were opened, through inotify."""

import ctypes
import os
from collections import Counter
from functools import cache
from weakref import WeakSet

from ..._core.locks import fork_safe_lock
from ..._fs.watch import read_events

_IN_CLOSE_NOWRITE, _IN_OPEN, _IN_Q_OVERFLOW = 0x10, 0x20, 0x4000
_lock = fork_safe_lock()


class _Inotify:
    """One for the process: a user may have only 128, and closing one takes milliseconds."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        has_inotify = hasattr(self._libc, "inotify_init1")
        self._fd = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if has_inotify else -1
        self.watches: WeakSet[OpenWatch] = WeakSet()

    def watch(self, folder: str) -> int:
        """Negative if it can't be done. The kernel drops the watch along with the folder."""
        if self._fd < 0:
            return -1
        kinds = _IN_OPEN | _IN_CLOSE_NOWRITE  # or the kernel would merge one open with the next
        return int(self._libc.inotify_add_watch(self._fd, os.fsencode(folder), kinds))

    def deliver(self) -> None:
        for number, kind, name in read_events(self._fd) if self._fd >= 0 else ():
            for watch in self.watches:
                watch.saw(number, kind, name)


@cache
def _inotify(pid: int) -> _Inotify:
    """A forked host must not read its parent's events."""
    return _Inotify()


class OpenWatch:
    def __init__(self, folder: str) -> None:
        self._files: dict[str, str] = {}  # by name
        self._opened: Counter[str] | None = Counter()
        with _lock:
            self._inotify = _inotify(os.getpid())
            self._inotify.deliver()
            self._number = self._inotify.watch(folder)
            self._inotify.watches.add(self)

    def add(self, file: str) -> None:
        with _lock:
            self._inotify.deliver()
            self._files[os.path.basename(file)] = file

    def saw(self, number: int, kind: int, name: str) -> None:
        if kind & _IN_Q_OVERFLOW:
            self._opened = None
        is_mine = number == self._number and name in self._files
        if is_mine and kind & _IN_OPEN and self._opened is not None:
            self._opened[self._files[name]] += 1

    @property
    def may_have_seen_any(self) -> bool:
        with _lock:
            if self._inotify is not _inotify(os.getpid()):
                return True
            self._inotify.deliver()
            return self._number < 0 or self._opened is None or bool(self._opened)

    def take(self, *, last: bool) -> Counter[str] | None:
        """How often each file was opened since the last time; None if there is no telling."""
        with _lock:
            self._inotify.deliver()
            opened, self._opened = self._opened, Counter()
            if last:
                self._inotify.watches.discard(self)
        return opened if self._number >= 0 else None
