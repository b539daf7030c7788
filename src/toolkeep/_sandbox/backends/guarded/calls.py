"""A system call that the kernel has handed to the supervisor, as seccomp_unotify(2) describes it.

There is deliberately no way to let a call continue. The kernel would read its arguments again,
and by then another thread could have changed them.
"""

from __future__ import annotations

import errno
import fcntl
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # What a handler returns if the rest of its work may wait. That gets a thread of its own.
    Later = Callable[[], None]

AT_FDCWD = -100
PATH_MAX = 4096

_RECEIVE, _SEND, _ID_VALID, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS, _SYNC_WAKE_UP, _ADD_FD_AND_SEND = 0x40082104, 1, 2
_NOTIFICATION = struct.Struct("=QI4xi12x6q")  # id, thread, the call's number, its arguments
_RESPONSE = struct.Struct("=Qqi4x")  # id, value, error; the flags stay zero
_NEW_FD = struct.Struct("=QII4xI")  # id, flags, our descriptor, the new one's flags
_USUAL_PATH = 256


def error(code: int) -> OSError:
    """What a handler raises to make the command's call fail with `code`."""
    return OSError(code, os.strerror(code))


def as_int(argument: int) -> int:
    """A C `int`. The upper half of its register may hold anything."""
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


def prefer_same_processor(listener: int) -> None:
    """From Linux 6.6 on, the caller and the supervisor can take turns on one processor."""
    try:  # noqa: SIM105
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
    except OSError:
        pass


class Call:
    """Waits for the next call. Whatever is learnt through its thread's id is confirmed before it
    is returned, since the thread may have died and the id gone to another process."""

    def __init__(self, listener: int) -> None:
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, buffer)
        self._listener = listener
        self._id, self.thread, self.number, *self.arguments = _NOTIFICATION.unpack(buffer)
        self._packed_id = bytes(buffer[:8])
        self._opened: list[int] = []
        self._is_answered = False

    def confirm(self) -> None:
        """Raises ENOENT unless the caller still waits for the answer."""
        fcntl.ioctl(self._listener, _ID_VALID, self._packed_id)

    def hold(self, fd: int) -> int:
        """Keep a descriptor of ours open until the call is over."""
        self._opened.append(fd)
        return fd

    def read(self, address: int, size: int) -> bytes:
        data = self._read_up_to(address, size) if size else b""
        if len(data) < size:
            raise error(errno.EFAULT)
        return data

    def read_text(self, address: int) -> bytes:
        for size in (_USUAL_PATH, PATH_MAX):
            data = self._read_up_to(address, size)
            text, ended, _ = data.partition(b"\0")
            if ended:
                return text
        raise error(errno.ENAMETOOLONG if len(data) == PATH_MAX else errno.EFAULT)

    def _read_up_to(self, address: int, size: int) -> bytes:
        # Opened anew each time: after vfork and exec, an old descriptor reads the parent.
        memory = os.open(b"/proc/%d/mem" % self.thread, os.O_RDONLY)
        try:
            data = os.pread(memory, size, address)
        except OSError:
            raise error(errno.EFAULT) from None
        finally:
            os.close(memory)
        self.confirm()
        return data

    def descriptor(self, number: int) -> int:
        """An O_PATH descriptor for one of the caller's, or for its working folder."""
        number = as_int(number)
        name = b"cwd" if number == AT_FDCWD else b"fd/%d" % number
        try:
            fd = self.hold(os.open(b"/proc/%d/%b" % (self.thread, name), os.O_PATH))
        except FileNotFoundError:
            raise error(errno.EBADF) from None
        self.confirm()
        return fd

    def status(self, field: bytes) -> bytes:
        """A field of the caller's /proc/PID/status."""
        fd = os.open(b"/proc/%d/status" % self.thread, os.O_RDONLY)
        try:
            text = os.read(fd, 1 << 16)
        finally:
            os.close(fd)
        self.confirm()
        return text.partition(b"\n%b:\t" % field)[2].partition(b"\n")[0]

    def adopt_umask(self) -> None:
        os.umask(int(self.status(b"Umask"), 8))

    def answer(self, code: int = 0, value: int = 0) -> None:
        """End the call with a value or an error's number, unless it has been answered."""
        while self._opened:
            os.close(self._opened.pop())
        if not self._is_answered:
            self._is_answered = True
            try:  # noqa: SIM105
                fcntl.ioctl(self._listener, _SEND, _RESPONSE.pack(self._id, value, -code))
            except FileNotFoundError:  # the caller was killed meanwhile
                pass

    def answer_with(self, fd: int, flags: int) -> None:
        """End the call with a copy of our descriptor as its result."""
        # A file can't be run while anybody has it open for writing, so then we close it first.
        at_once = not flags & os.O_ACCMODE
        how = _ADD_FD_AND_SEND if at_once else 0
        request = bytearray(_NEW_FD.pack(self._id, how, fd, flags & os.O_CLOEXEC))
        number = fcntl.ioctl(self._listener, _ADD_FD, request)
        self._is_answered = at_once
        self.answer(value=number)
