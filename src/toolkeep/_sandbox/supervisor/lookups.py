"""Calls that look at a path and change nothing. They are always allowed, and are made here only
where the kernel would find the wrong file: in a private folder."""

from __future__ import annotations

import errno
import os
import stat

from ..launcher.kernel import Kernel
from ..launcher.lockdown import COPIED_FD
from .calls import AT_FDCWD, Call, as_int, error
from .names import AT_EMPTY_PATH
from .paths import Entry, Identity, Resolver, identity, through_proc

_NO_FOLLOW = 0x100
_STATUS_BYTES = 144 if os.uname().machine == "x86_64" else 128  # of a struct stat
_STATX_BYTES, _STATFS_BYTES, _MAX_VALUE = 256, 120, 1 << 16
_COPIERS = (b"/cp", b"/install", b"/mv")
_MAX_COPIERS = 256


class Copiers:
    """GNU cp skips a file that has another inode once it is open, as one does that is served. So
    it gets a descriptor whose status we are asked for, and is told that of the file it named."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._copied: dict[int, tuple[Identity, bytes]] = {}  # by thread

    def answer(self, call: Call, entry: Entry, served: int, flags: int) -> bool:
        """False if the caller is to get an ordinary descriptor."""
        if not call.program().endswith(_COPIERS) or os.path.lexists(call.link_to(COPIED_FD)):
            return False
        status = bytes(_STATUS_BYTES)
        self._kernel("fstat", entry.pin(call), status)
        if len(self._copied) > _MAX_COPIERS:
            self._copied.clear()
        self._copied[call.thread] = identity(os.fstat(served)), status
        try:
            call.answer_with(served, flags, COPIED_FD)
        except OSError:  # its limit on descriptors is lower
            return False
        return True

    def status(self, call: Call, fd: int) -> bytes | None:
        served, status = self._copied.get(call.thread, (None, b""))
        return status if served and served == identity(os.fstat(call.descriptor(fd))) else None


class LookupCalls:
    def __init__(self, kernel: Kernel, resolver: Resolver, copiers: Copiers) -> None:
        self._kernel = kernel
        self._resolver = resolver
        self._copiers = copiers

    def _file(self, call: Call, start: int, address: int, flags: int = 0) -> int | None:
        """None if the call has been left to the kernel."""
        path = call.read_text(address)
        if self._resolver.may_be_private(call, start, path):
            file = self._resolver.file(call, start, path, not flags & _NO_FOLLOW)
            if isinstance(file, Entry) and not file.is_in_proc:
                return self._resolver.to_look_at(call, file, is_read=False).pin(call)
        call.let_continue()
        return None

    def _give(self, call: Call, address: int, data: bytes) -> None:
        call.confirm()
        self._kernel.write_memory(call.thread, address, data)

    def fstat(self, call: Call, fd: int, buffer: int) -> None:
        """Only for `COPIED_FD`."""
        if status := self._copiers.status(call, fd):
            self._give(call, buffer, status)
        else:
            call.let_continue()

    def newfstatat(self, call: Call, start: int, path: int, buffer: int, flags: int) -> None:
        if flags & AT_EMPTY_PATH and not (path and call.read_text(path)):
            self.fstat(call, start, buffer)
        elif (fd := self._file(call, start, path, flags)) is not None:
            self._kernel("fstat", fd, status := bytes(_STATUS_BYTES))
            self._give(call, buffer, status)

    def statx(self, call: Call, start: int, path: int, flags: int, mask: int, buffer: int) -> None:
        if (fd := self._file(call, start, path, flags)) is not None:
            self._kernel("statx", fd, b"", AT_EMPTY_PATH, mask, status := bytes(_STATX_BYTES))
            self._give(call, buffer, status)

    def statfs(self, call: Call, path: int, buffer: int) -> None:
        if (fd := self._file(call, AT_FDCWD, path)) is not None:
            self._kernel("statfs", through_proc(fd), status := bytes(_STATFS_BYTES))
            self._give(call, buffer, status)

    def faccessat2(self, call: Call, start: int, path: int, mode: int, flags: int) -> None:
        if (fd := self._file(call, start, path, flags)) is not None:
            self._kernel("faccessat", AT_FDCWD, through_proc(fd), mode)

    def faccessat(self, call: Call, start: int, path: int, mode: int) -> None:
        self.faccessat2(call, start, path, mode, 0)

    def readlinkat(self, call: Call, start: int, path: int, buffer: int, size: int) -> None:
        if (fd := self._file(call, start, path, _NO_FOLLOW)) is not None:
            if as_int(size) <= 0 or not stat.S_ISLNK(os.fstat(fd).st_mode):
                raise error(errno.EINVAL)
            target = os.readlink(b"", dir_fd=fd)[: as_int(size)]
            self._give(call, buffer, target)
            call.answer_value(len(target))

    def getcwd(self, call: Call, buffer: int, size: int) -> None:
        overlay = self._resolver.overlay
        try:
            real = os.readlink(call.link_to(AT_FDCWD))
        except OSError:  # the kernel will tell
            real = b""
        seen = overlay.seen(real) if overlay and os.path.isdir(real) else None
        if seen in (None, real):
            call.let_continue()
        elif seen and len(seen) < size:
            self._give(call, buffer, seen + b"\0")
            call.answer_value(len(seen) + 1)
        else:
            raise error(errno.ERANGE)

    def _attributes(self, call: Call, fd: int | None, name: int, buffer: int, size: int) -> None:
        """The value of one, or without a `name` the names of all."""
        if fd is not None:
            size, file = min(size, _MAX_VALUE), through_proc(fd)
            value = bytes(size + 2)  # a shorter object could be one that Python shares
            if name:
                length = self._kernel("getxattr", file, call.read_text(name), value, size)
            else:
                length = self._kernel("listxattr", file, value, size)
            if size and length:
                self._give(call, buffer, value[:length])
            call.answer_value(length)

    def getxattr(self, call: Call, path: int, name: int, buffer: int, size: int) -> None:
        self._attributes(call, self._file(call, AT_FDCWD, path), name, buffer, size)

    def lgetxattr(self, call: Call, path: int, name: int, buffer: int, size: int) -> None:
        self._attributes(call, self._file(call, AT_FDCWD, path, _NO_FOLLOW), name, buffer, size)

    def listxattr(self, call: Call, path: int, buffer: int, size: int) -> None:
        self.getxattr(call, path, 0, buffer, size)

    def llistxattr(self, call: Call, path: int, buffer: int, size: int) -> None:
        self.lgetxattr(call, path, 0, buffer, size)

    # The older forms, which only x86_64 has.

    def stat(self, call: Call, path: int, buffer: int) -> None:
        self.newfstatat(call, AT_FDCWD, path, buffer, 0)

    def lstat(self, call: Call, path: int, buffer: int) -> None:
        self.newfstatat(call, AT_FDCWD, path, buffer, _NO_FOLLOW)

    def access(self, call: Call, path: int, mode: int) -> None:
        self.faccessat2(call, AT_FDCWD, path, mode, 0)

    def readlink(self, call: Call, path: int, buffer: int, size: int) -> None:
        self.readlinkat(call, AT_FDCWD, path, buffer, size)
