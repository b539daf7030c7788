"""Inotify, where it can be relied on: which folders have changed, and which files were opened."""

import ctypes
import os
import select
import struct
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .._core.locks import fork_safe_lock

# The user's editor and servers draw on the same limits, so a process takes only a part of each.
MAX_INSTANCES = 32
_SHARE_OF_WATCHES = 4

_ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x4, 0x8, 0xC0, 0x100, 0x200
_CLOSE_NOWRITE, _OPEN = 0x10, 0x20
_UNMOUNT, _OVERFLOW, _IGNORED, _IS_FOLDER = 0x2000, 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, the kind, a cookie, the length of the name
# On any other, another machine can change a file, and nothing tells this one.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")

_libc = ctypes.CDLL(None, use_errno=True)
_open: "weakref.WeakSet[FolderWatch]" = weakref.WeakSet()
_opens_lock = fork_safe_lock()


class Event(NamedTuple):
    folder: str  # its label
    name: str
    is_folder: bool


class FolderWatch:
    """Once it has missed anything, it stays broken. One thread at a time may use it."""

    def __init__(self, *, with_modes: bool = False) -> None:
        self._kinds = _CLOSE_WRITE | _MOVED | _CREATE | _DELETE | _ATTRIB * with_modes
        self._labels: dict[int, str] = {}  # by the kernel's number for the watch
        self._numbers: dict[str, int] = {}
        self._devices: set[int] = set()  # those found to be local
        self._pid = os.getpid()
        self._fd = -1
        if hasattr(_libc, "inotify_init1") and len(_open) < MAX_INSTANCES:
            self._fd = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd >= 0:
            mounts = os.open("/proc/self/mountinfo", os.O_RDONLY)
            self._close = weakref.finalize(self, _close_all, self._fd, mounts)
            self._close.atexit = False  # a job's thread may still be reading
            self._mounts = select.poll()  # a mount changes what a folder holds, with no event
            self._mounts.register(mounts, select.POLLPRI)
            _open.add(self)

    @property
    def is_intact(self) -> bool:
        return self._fd >= 0 and self._pid == os.getpid()  # a fork would take its parent's events

    def add(self, path: str, label: str) -> None:
        """Before the folder is listed, so that no change falls between."""
        if not self.is_intact:
            return
        device = os.stat(path).st_dev
        has_room = sum(len(watch._labels) for watch in list(_open)) < _max_watches()
        if not (has_room and (device in self._devices or _is_local(path))):
            self.close()
            return
        self._devices.add(device)
        if (number := _libc.inotify_add_watch(self._fd, os.fsencode(path), self._kinds)) < 0:
            self.close()
            return
        self._labels[number], self._numbers[label] = label, number

    def remove(self, label: str) -> None:
        number = self._numbers.pop(label, -1)
        if self.is_intact and self._labels.get(number) == label:  # else its folder has moved
            del self._labels[number]
            _libc.inotify_rm_watch(self._fd, number)

    def wait(self, seconds: float) -> bool:
        """Whether there is something to take. Another thread may use the watch meanwhile."""
        poller = select.poll()
        if self.is_intact:
            poller.register(self._fd, select.POLLIN)
        return bool(poller.poll(seconds * 1000))

    def has_events(self) -> bool:
        return self.is_intact and self.wait(0)

    def take(self) -> list[Event] | None:
        """What has happened since the last time. None if there is no telling."""
        if not self.is_intact or self._mounts.poll(0):
            self.close()
            return None
        events = []
        for number, kind, name in _read_events(self._fd):
            if kind & (_OVERFLOW | _UNMOUNT):
                self.close()
                return None
            if not kind & _IGNORED and number in self._labels:
                events.append(Event(self._labels[number], name, bool(kind & _IS_FOLDER)))
        return events

    def close(self) -> None:
        if self._fd >= 0:
            self._fd = -1
            self._close()
            _open.discard(self)


class _Inotify:
    """One for the process: a user may have only 128, and closing one takes milliseconds."""

    def __init__(self) -> None:
        has_inotify = hasattr(_libc, "inotify_init1")
        self._fd = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if has_inotify else -1
        self.watches: weakref.WeakSet[OpenWatch] = weakref.WeakSet()

    def watch(self, folder: str) -> int:
        """Negative if it can't be done. The kernel drops the watch along with the folder."""
        if self._fd < 0:
            return -1
        kinds = _OPEN | _CLOSE_NOWRITE  # or the kernel would merge one open with the next
        return int(_libc.inotify_add_watch(self._fd, os.fsencode(folder), kinds))

    def deliver(self) -> None:
        for number, kind, name in _read_events(self._fd) if self._fd >= 0 else ():
            for watch in self.watches:
                watch.saw(number, kind, name)


@cache
def _inotify(pid: int) -> _Inotify:
    """A forked host must not read its parent's events."""
    return _Inotify()


class OpenWatch:
    """Tells which of a folder's files were opened."""

    def __init__(self, folder: str) -> None:
        self._files: dict[str, str] = {}  # by name
        self._opened: Counter[str] | None = Counter()
        with _opens_lock:
            self._inotify = _inotify(os.getpid())
            self._inotify.deliver()
            self._number = self._inotify.watch(folder)
            self._inotify.watches.add(self)

    def add(self, file: str) -> None:
        with _opens_lock:
            self._inotify.deliver()
            self._files[os.path.basename(file)] = file

    def saw(self, number: int, kind: int, name: str) -> None:
        if kind & _OVERFLOW:
            self._opened = None
        is_mine = number == self._number and name in self._files
        if is_mine and kind & _OPEN and self._opened is not None:
            self._opened[self._files[name]] += 1

    @property
    def may_have_seen_any(self) -> bool:
        with _opens_lock:
            if self._inotify is not _inotify(os.getpid()):
                return True
            self._inotify.deliver()
            return self._number < 0 or self._opened is None or bool(self._opened)

    def take(self, *, last: bool) -> Counter[str] | None:
        """How often each file was opened since the last time; None if there is no telling."""
        with _opens_lock:
            self._inotify.deliver()
            opened, self._opened = self._opened, Counter()
            if last:
                self._inotify.watches.discard(self)
        return opened if self._number >= 0 else None


def _read_events(fd: int) -> Iterator[tuple[int, int, str]]:
    """Each event's watch, kind and name, until none is waiting."""
    with suppress(BlockingIOError):
        while data := os.read(fd, 1 << 16):
            offset = 0
            while offset < len(data):
                number, kind, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                yield number, kind, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))


def _close_all(*fds: int) -> None:
    for fd in fds:
        os.close(fd)


@cache
def _max_watches() -> int:
    with suppress(OSError):
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // _SHARE_OF_WATCHES
    return 0


def _is_local(path: str) -> bool:
    fd = os.open(path, os.O_PATH)
    try:
        info = Path(f"/proc/self/fdinfo/{fd}").read_bytes()
    finally:
        os.close(fd)
    mount = info.partition(b"mnt_id:")[2].split()[:1]
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        if line.split()[:1] == mount:
            return line.partition(b" - ")[2].split()[0].decode() in _LOCAL
    return False
