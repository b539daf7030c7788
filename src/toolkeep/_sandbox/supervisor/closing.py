"""Tells when a file that the command writes has been closed, which no call announces."""

from __future__ import annotations

import fcntl
import os
import struct

from ..launcher.kernel import Kernel
from .paths import through_proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_IN_CLOSE_WRITE, _IN_ONESHOT = 0x8, 0x80000000
_EVENT = struct.Struct("iIII")  # the watch, the kind, a cookie, the length of the name
_MAX_FILES = 512  # of any more, only the command's end tells
_RECENT = 8


class OpenFiles:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._files: dict[int, Callable[[int], None]] = {}  # by a descriptor of ours
        self._inotify = -1
        self._watched: dict[int, list[int]] = {}  # those that no lease can be had on, by watch
        self._checks = 0

    def __bool__(self) -> bool:
        return bool(self._files)

    def add(self, fd: int, on_close: Callable[[int], None]) -> bool:
        """`fd` is open for writing. `on_close` gets another descriptor of the file. False if
        nothing will tell."""
        if len(self._files) >= _MAX_FILES:
            return False
        try:
            own = os.open(through_proc(fd), os.O_RDONLY | os.O_NONBLOCK)
        except PermissionError:
            return False
        try:
            fcntl.fcntl(own, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:  # as it should be
            pass
        except OSError:  # only a file's owner gets a lease, and not on every file system
            self._watch(own)
        self._files[own] = on_close
        return True

    def check(self, *, thoroughly: bool = False) -> None:
        """Before each call, so a program that keeps many files open is spared most of the work."""
        self._checks += 1
        files = list(self._files)
        if not thoroughly and self._checks % (len(files) or 1):
            files = files[-_RECENT:]
        for fd in [*filter(has_no_writer, files), *self._closed_by_events()]:
            if on_close := self._files.pop(fd, None):
                try:
                    on_close(fd)
                finally:
                    os.close(fd)

    def _watch(self, fd: int) -> None:
        """It tells of the first writer that closes the file, which is less exact."""
        try:
            if self._inotify < 0:
                self._inotify = self._kernel("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
            kinds = _IN_CLOSE_WRITE | _IN_ONESHOT
            watch = self._kernel("inotify_add_watch", self._inotify, through_proc(fd), kinds)
        except OSError:
            return
        self._watched.setdefault(watch, []).append(fd)

    def _closed_by_events(self) -> list[int]:
        if not self._watched:
            return []
        try:
            events = os.read(self._inotify, 1 << 16)
        except BlockingIOError:
            return []
        return [
            fd for watch, *_ in _EVENT.iter_unpack(events) for fd in self._watched.pop(watch, ())
        ]


def has_no_writer(fd: int) -> bool:
    """Only then does the kernel give a lease. That covers mappings, and descriptors in transit."""
    try:
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return False
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return True
