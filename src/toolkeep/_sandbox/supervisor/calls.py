"""A system call that the kernel has handed over, as seccomp_unotify(2) describes it."""

from __future__ import annotations

import _signal as signal
import _thread
import errno
import fcntl
import os
import struct
import time

from ..launcher.kernel import MemoryReader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Value = TypeVar("Value")
    # What a handler returns if the rest of its work may wait. That gets a thread of its own.
    Later = Callable[[], None]

AT_FDCWD = -100
PATH_MAX = 4096
INTERRUPT = signal.SIGUSR1  # the init gives it a handler that does nothing

_RECEIVE, _SEND, _ID_VALID, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS, _SYNC_WAKE_UP, _ADD_FD_AND_SEND, _CONTINUE = 0x40082104, 1, 2, 1
_SET_NUMBER = 1
_NOTIFICATION = struct.Struct("=QI4xi12x6q")  # id, thread, the call's number, its arguments
_RESPONSE = struct.Struct("=QqiI")  # id, value, error, flags
_NEW_FD = struct.Struct("=QIIII")  # id, flags, our descriptor, the new one's number and flags
_USUAL_PATH = 256
_CHECK_INTERVAL = 0.05
_ERESTARTSYS = 512  # the kernel turns it into EINTR or a restart, as the caller's handler asks
_ERESTARTNOINTR = 513
_MAX_UNDELIVERED, _UNDELIVERED_SECONDS = 64, 5.0


def error(code: int) -> OSError:
    """What a handler raises to make the command's call fail with `code`."""
    return OSError(code, os.strerror(code))


class Done(Exception):
    """What a handler raises to make the call succeed without being made."""


def as_int(argument: int) -> int:
    """A C `int`. The upper half of its register may hold anything."""
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


class Listener:
    def __init__(self, fd: int, *, can_be_interrupted: bool) -> None:
        """Before Linux 5.19, a signal can take a call away while it is being made. The caller
        then sends it again, and must get the first result instead of a second attempt."""
        self.fd = fd
        self.memory = MemoryReader(PATH_MAX)
        self.can_be_interrupted = can_be_interrupted
        self.undelivered: dict[tuple[int, ...], _Undelivered] = {}
        self.interrupted: dict[int, _InterruptedThread] = {}
        try:  # noqa: SIM105
            fcntl.ioctl(fd, _SET_FLAGS, _SYNC_WAKE_UP)  # from Linux 6.6, both share a processor
        except OSError:
            pass

    def drop_expired(self) -> None:
        """A descriptor that is kept for a caller who has died would keep its file open."""
        for key, answer in list(self.undelivered.items()):
            if time.monotonic() > answer.expires:
                del self.undelivered[key]
                answer.close()


class _Undelivered:
    def __init__(self, inputs: list[tuple[int, bytes]], fd: int | None, flags: int) -> None:
        self.inputs = inputs
        self.fd = None if fd is None else os.dup(fd)
        self.flags = flags
        self.expires = time.monotonic() + _UNDELIVERED_SECONDS

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)


class _InterruptedThread:
    """One that has lately lost an answer to a signal.

    If a signal comes within a microsecond of an answer, the kernel drops that without telling us.
    So when such a thread repeats its last call and finds the work done, the call succeeds.
    """

    def __init__(self) -> None:
        self._expires = 0.0
        self._last: tuple[tuple[int, ...], list[tuple[int, bytes]]] | None = None

    def renew(self) -> None:
        self._expires = time.monotonic() + _UNDELIVERED_SECONDS

    def outcome(self, key: tuple[int, ...], inputs: list[tuple[int, bytes]], code: int) -> int:
        last, self._last = self._last, None if code else (key, inputs)
        if last and code in (errno.EEXIST, errno.ENOENT) and time.monotonic() < self._expires:
            return 0 if (key, inputs) == (last[0], last[1][: len(inputs)]) else code
        return code

    def goes_on(self) -> None:
        self._last = None


class Call:
    """Waits for the next call.

    Its thread may die and the id go to another process. So `confirm` comes between whatever is
    learnt through that id and any effect.
    """

    __slots__ = (
        *("_id", "_inputs", "_is_answered", "_listener", "_opened"),
        *("arguments", "number", "thread"),
    )

    def __init__(self, listener: Listener) -> None:
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener.fd, _RECEIVE, buffer)
        self._listener = listener
        self._id, self.thread, self.number, *self.arguments = _NOTIFICATION.unpack(buffer)
        self._inputs: list[tuple[int, bytes]] = []  # what was read from the caller's memory
        self._opened: list[int] = []
        self._is_answered = False

    def confirm(self) -> None:
        """Raises ENOENT unless the caller still waits for the answer."""
        fcntl.ioctl(self._listener.fd, _ID_VALID, self._id.to_bytes(8, "little"))

    def hold(self, fd: int) -> int:
        """Keep a descriptor of ours open until the call is over."""
        self._opened.append(fd)
        return fd

    def read(self, address: int, size: int) -> bytes:
        data = self._listener.memory.read(self.thread, address, size) if size else b""
        if len(data) < size:
            raise error(errno.EFAULT)
        self._inputs.append((address, data))
        return data

    def read_text(self, address: int) -> bytes:
        for size in (_USUAL_PATH, PATH_MAX):
            data = self._listener.memory.read(self.thread, address, size)
            if (end := data.find(0)) >= 0:
                self._inputs.append((address, data[: end + 1]))
                return data[:end]
        raise error(errno.ENAMETOOLONG if len(data) == PATH_MAX else errno.EFAULT)

    def link_to(self, number: int) -> bytes:
        """The link in /proc for one of the caller's descriptors, or for its working folder."""
        if (number := as_int(number)) == AT_FDCWD:
            return b"/proc/%d/cwd" % self.thread
        return b"/proc/%d/fd/%d" % (self.thread, number)

    def descriptor(self, number: int) -> int:
        """An O_PATH descriptor for what that link leads to."""
        try:
            return self.hold(os.open(self.link_to(number), os.O_PATH))
        except FileNotFoundError:
            raise error(errno.EBADF) from None

    def status(self) -> Fields:
        return Fields(b"/proc/%d/status" % self.thread)

    def program(self) -> bytes:
        try:
            return os.readlink(b"/proc/%d/exe" % self.thread)
        except OSError:
            return b""

    def answer(self, code: int = 0) -> None:
        """End the call, with an error's number if it failed, unless it has been answered."""
        if thread := self._listener.interrupted.get(self.thread):
            if self._is_answered:
                thread.goes_on()
            else:
                code = thread.outcome(self._key(), self._inputs, code)
        if not self._is_answered and not self._respond(-code, 0) and not code:
            self._keep(None, 0)
        while self._opened:
            os.close(self._opened.pop())

    def answer_with(self, fd: int, flags: int, number: int = 0) -> None:
        """End the call with a copy of our descriptor as its result, under `number` if given."""
        how = _ADD_FD_AND_SEND | (_SET_NUMBER if number else 0)
        request = bytearray(_NEW_FD.pack(self._id, how, fd, number, flags & os.O_CLOEXEC))
        try:
            fcntl.ioctl(self._listener.fd, _ADD_FD, request)
        except (FileNotFoundError, ProcessLookupError):
            self._keep(fd, flags)
        self._is_answered = True

    def answer_and_empty(self, fd: int, flags: int) -> None:
        """As for O_TRUNC, which must do nothing if the caller has no descriptor to spare."""
        if self._listener.can_be_interrupted:  # the descriptor could be added, and then lost
            os.ftruncate(fd, 0)
            self.answer_with(fd, flags)
            return
        request = bytearray(_NEW_FD.pack(self._id, 0, fd, 0, flags & os.O_CLOEXEC))
        number = fcntl.ioctl(self._listener.fd, _ADD_FD, request)
        os.ftruncate(fd, 0)
        self._respond(0, 0, number)

    def answer_value(self, value: int) -> None:
        self._respond(0, 0, value)

    def restart(self) -> None:
        """For a thread that is about to stop for us. It makes the call again when it goes on."""
        self._respond(-_ERESTARTNOINTR, 0)

    def let_continue(self) -> None:
        """Only for a call that is always allowed."""
        self._respond(0, _CONTINUE)

    def repeats_undelivered(self) -> bool:
        """Answers a call that has been made already, if this is one."""
        earlier = self._listener.undelivered.pop(self._key(), None)
        if earlier is None:
            return False
        try:
            is_same = all(self.read(at, len(data)) == data for at, data in earlier.inputs)
            if is_same and time.monotonic() < earlier.expires:
                if earlier.fd is not None:
                    self.answer_with(earlier.fd, earlier.flags)
                return True
            return False
        finally:
            earlier.close()

    def _respond(self, code: int, flags: int, value: int = 0) -> bool:
        """False if the caller was killed or interrupted meanwhile."""
        self._is_answered = True
        try:
            fcntl.ioctl(self._listener.fd, _SEND, _RESPONSE.pack(self._id, value, code, flags))
        except FileNotFoundError:
            if self._listener.can_be_interrupted:
                interrupted = self._listener.interrupted
                if len(interrupted) >= _MAX_UNDELIVERED:
                    interrupted.clear()
                interrupted.setdefault(self.thread, _InterruptedThread()).renew()
            return False
        return True

    def _keep(self, fd: int | None, flags: int) -> None:
        if self._listener.can_be_interrupted:
            undelivered = self._listener.undelivered
            if len(undelivered) >= _MAX_UNDELIVERED:
                undelivered.pop(next(iter(undelivered))).close()
            undelivered[self._key()] = _Undelivered(self._inputs, fd, flags)

    def _key(self) -> tuple[int, ...]:
        return self.thread, self.number, *self.arguments


class Fields:
    """A file in /proc with a `Name:\tvalue` on each line, as it was at one moment."""

    def __init__(self, path: bytes) -> None:
        fd = os.open(path, os.O_RDONLY)
        try:
            self._text = b"\n" + os.read(fd, 1 << 16)
        finally:
            os.close(fd)

    def number(self, name: bytes, base: int = 10) -> int:
        return int(self._text.partition(b"\n%b:\t" % name)[2].partition(b"\n")[0], base)


def interruptibly(call: Call, action: Callable[[], Value]) -> Value:
    """Make one raw system call, and give it up if the caller is killed or gets a signal.

    Nothing tells a supervisor of either, so another thread looks.
    """
    worker = _thread.get_ident()
    finished, unwatched = _thread.allocate_lock(), _thread.allocate_lock()
    finished.acquire()
    unwatched.acquire()

    def watch() -> None:
        while not finished.acquire(timeout=_CHECK_INTERVAL):
            if _should_return(call):
                signal.pthread_kill(worker, INTERRUPT)
        unwatched.release()

    _thread.start_new_thread(watch, ())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [INTERRUPT])
    try:
        return action()
    except InterruptedError:
        raise error(_ERESTARTSYS if _should_return(call) else errno.EINTR) from None
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, [INTERRUPT])
        finished.release()
        unwatched.acquire()


def _should_return(call: Call) -> bool:
    try:
        status = call.status()
        call.confirm()
    except (FileNotFoundError, ProcessLookupError):
        return True
    except OSError:  # out of descriptors, for now
        return False
    pending = status.number(b"SigPnd", 16)
    if status.number(b"Tgid") == call.thread:  # a process's signals go to its first thread
        pending |= status.number(b"ShdPnd", 16)
    return bool(pending & ~status.number(b"SigBlk", 16))
