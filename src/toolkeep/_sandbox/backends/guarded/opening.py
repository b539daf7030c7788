"""Opens files for a command, and hands it the descriptor."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import struct

from ...launcher.kernel import Kernel
from .blocking import interruptibly
from .calls import AT_FDCWD, Call, as_int, error
from .judge import Judge
from .paths import Entry, Resolver, Unnamed, through_proc
from .processes import terminal_of
from .system_files import SystemFiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .calls import Later

_OWN_TERMINAL, _NEW_TERMINAL = os.makedev(5, 0), os.makedev(5, 2)  # /dev/tty, /dev/ptmx
_TERMINAL_MAJORS = range(136, 144)  # /dev/pts/*
_TIOCGPTN = 0x80045430


def _writes(flags: int) -> bool:
    return bool(flags & (os.O_ACCMODE | os.O_TRUNC | os.O_CREAT))


class OpenCalls:
    def __init__(
        self, kernel: Kernel, resolver: Resolver, judge: Judge, system: SystemFiles, tmp: str
    ) -> None:
        self._tmp = os.fsencode(tmp)
        self._system = system
        self._kernel = kernel
        self._resolver = resolver
        self._judge = judge
        # The terminals that this command made. Once one is closed its descriptor leads nowhere,
        # even if the host's next terminal gets the same number.
        self._terminals: dict[int, int] = {}

    def open(self, call: Call, path: int, flags: int, mode: int) -> Later | None:
        return self.openat(call, AT_FDCWD, path, flags, mode)

    def creat(self, call: Call, path: int, mode: int) -> Later | None:
        return self.open(call, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)

    def openat(self, call: Call, start: int, path: int, flags: int, mode: int) -> Later | None:
        text, flags = call.read_text(path), as_int(flags)
        if not _writes(flags) and (fd := self._system.open(text, flags)) is not None:
            call.answer_with(call.hold(fd), flags)
            return None
        if text.rstrip(b"/") == b"/tmp" and flags & os.O_TMPFILE == os.O_TMPFILE:
            text = self._tmp  # glibc's tmpfile ignores TMPDIR; a file with no name can lie anywhere
        return self._open_path(call, start, text, flags, mode)

    def _open_path(
        self, call: Call, start: int, path: bytes, flags: int, mode: int
    ) -> Later | None:
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        follow = not (exclusive or flags & os.O_NOFOLLOW)
        file = self._resolver.file(call, start, path, follow)
        if isinstance(file, Unnamed):
            self._judge.check_unnamed(file)
            return self._reopen(call, file.fd, flags)
        if file.status is None:
            self._create(call, file, flags, mode)
            return None
        if exclusive:
            raise error(errno.EEXIST)
        if file.kind == stat.S_IFDIR and flags & os.O_CREAT:
            raise error(errno.EISDIR)
        if self._resolver.is_in_proc(file):
            self._open_in_proc(call, file, file.status, flags & ~os.O_CREAT)
            return None
        if file.kind == stat.S_IFCHR:
            return self._open_device(call, file, file.status.st_rdev, flags & ~os.O_CREAT)
        return self._open_existing(call, file, flags, mode)

    def _create(self, call: Call, entry: Entry, flags: int, mode: int) -> None:
        if not flags & os.O_CREAT:
            raise error(errno.ENOENT)
        if entry.slash:
            raise error(errno.EISDIR)
        self._judge.check_change(entry)
        call.adopt_umask()
        call.answer_with(_open_entry(call, entry, flags, mode), flags)

    def _open_existing(self, call: Call, entry: Entry, flags: int, mode: int) -> Later | None:
        if not _writes(flags & ~os.O_CREAT):
            flags &= ~os.O_CREAT
            if stand_in := self._judge.stand_in(entry):
                call.answer_with(call.hold(os.open(stand_in, flags)), flags)
                return None
        else:
            self._judge.check_change(entry)
            # O_TMPFILE creates, and so does O_CREAT if the file has just gone.
            if flags & (os.O_CREAT | os.O_DIRECTORY):
                call.adopt_umask()
        if entry.kind == stat.S_IFIFO:
            return self._reopen(call, entry.pin(call), flags)
        call.answer_with(_open_entry(call, entry, flags, mode), flags)
        return None

    def _open_in_proc(self, call: Call, entry: Entry, status: os.stat_result, flags: int) -> None:
        """Commands read about their own processes, and what anyone may read about the machine."""
        is_own = self._resolver.process_of(entry) is not None
        if _writes(flags):
            raise error(errno.EROFS)
        if not is_own and not status.st_mode & stat.S_IROTH:
            raise error(errno.EACCES)
        call.answer_with(_open_entry(call, entry, flags), flags)

    def _open_device(self, call: Call, entry: Entry, device: int, flags: int) -> Later | None:
        if device == _OWN_TERMINAL:
            device = terminal_of(call)
            if device not in self._terminals:
                raise error(errno.ENXIO)
        if os.major(device) in _TERMINAL_MAJORS:
            if device not in self._terminals:
                raise error(errno.EACCES)
            return self._reopen(call, self._terminals[device], flags)
        if self._judge.stand_in(entry):
            raise error(errno.EACCES)
        fd = _open_entry(call, entry, flags)  # Landlock knows which devices are allowed
        if device == _NEW_TERMINAL:
            self._remember_terminal(fd)
        call.answer_with(fd, flags)
        return None

    def _remember_terminal(self, master: int) -> None:
        (number,) = struct.unpack("=I", fcntl.ioctl(master, _TIOCGPTN, bytes(4)))
        fd = os.open(f"/dev/pts/{number}", os.O_PATH)
        device = os.fstat(fd).st_rdev
        if device in self._terminals:
            os.close(self._terminals[device])
        self._terminals[device] = fd

    def _reopen(self, call: Call, fd: int, flags: int) -> Later | None:
        own_flags = flags & ~(os.O_NOFOLLOW | os.O_CREAT) | os.O_NOCTTY | os.O_CLOEXEC

        def reopen() -> int:
            return call.hold(self._kernel("openat", AT_FDCWD, through_proc(fd), own_flags))

        waits_for_peer = not flags & (os.O_NONBLOCK | os.O_RDWR)
        if waits_for_peer and stat.S_ISFIFO(os.fstat(fd).st_mode):
            return lambda: call.answer_with(interruptibly(call, reopen), flags)
        call.answer_with(reopen(), flags)
        return None


def _open_entry(call: Call, entry: Entry, flags: int, mode: int = 0) -> int:
    """Never waits and follows no link, whatever has been put under the name since it was judged."""
    own_flags = flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    fd = call.hold(os.open(entry.name, own_flags, mode & 0o7777, dir_fd=entry.folder))
    if not flags & os.O_NONBLOCK:
        fcntl.fcntl(fd, fcntl.F_SETFL, flags & ~os.O_ASYNC)
    return fd
