"""Opens files for a command, and hands it the descriptor."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import struct
import time

from ..launcher.kernel import RESOLVE_BENEATH, RESOLVE_NO_XDEV, Kernel
from .announcing import Host
from .calls import AT_FDCWD, Call, as_int, error, interruptibly
from .judge import CREATE, WRITE, Judge
from .lookups import Copiers
from .paths import Changed, Entry, Resolver, Unnamed, identity, through_proc
from .processes import terminal_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..launcher.plans import Supervision
    from .calls import Later

_OWN_TERMINAL, _NEW_TERMINAL = os.makedev(5, 0), os.makedev(5, 2)  # /dev/tty, /dev/ptmx
_TERMINAL_MAJORS = range(136, 144)  # /dev/pts/*
_TIOCGPTN = 0x80045430
_MAX_TRIES = 100
_WRITES = os.O_ACCMODE | os.O_TRUNC
_NAMELESS = os.O_TMPFILE & ~os.O_DIRECTORY


class PlainTrees:
    """A shorter way to the files that programs open most: libraries, headers and locales.

    These trees hold nothing writable or hidden, so while the kernel keeps a path within one of
    them there is nothing to judge.
    """

    def __init__(self, kernel: Kernel, trees: list[str]) -> None:
        self._kernel = kernel
        self._trees = {os.fsencode(f"{tree}/"): os.open(tree, os.O_PATH) for tree in trees}

    def keep_only(self, trees: list[str]) -> None:
        kept = {os.fsencode(f"{tree}/") for tree in trees}
        self._trees = {tree: fd for tree, fd in self._trees.items() if tree in kept}

    def open(self, call: Call, path: bytes, flags: int) -> int | None:
        """For reading. None if the path must go the long way."""
        for tree, top in self._trees.items():  # noqa: B007
            if path.startswith(tree):
                break
        else:
            return None
        rest = path[len(tree) :]
        if not rest or b"/etc" in path:  # where a folder's mode can make a file private
            return None
        own_flags = flags & 0xFFFFFFFF | os.O_CLOEXEC | os.O_NOCTTY | os.O_NONBLOCK
        try:
            fd = self._kernel.open(top, rest, own_flags, RESOLVE_BENEATH | RESOLVE_NO_XDEV)
        except FileNotFoundError:
            raise
        except OSError:
            return None
        mode = os.fstat(call.hold(fd)).st_mode
        if not (mode & stat.S_IROTH and (stat.S_ISREG(mode) or stat.S_ISDIR(mode))):
            return None
        _restore_flags(fd, flags)
        return fd


class OpenCalls:
    def __init__(
        self,
        kernel: Kernel,
        resolver: Resolver,
        judge: Judge,
        host: Host,
        copiers: Copiers,
        plan: Supervision,
    ) -> None:
        self._copiers = copiers
        self._kernel = kernel
        self._resolver = resolver
        self._judge = judge
        self._host = host
        self._devices = set(map(os.fsencode, plan["devices"]))
        self.plain_trees = PlainTrees(kernel, plan["attention"]["plain"])
        # The terminals that this command made. Once one is closed its descriptor leads nowhere,
        # even if the host's next terminal gets the same number.
        self._terminals: dict[int, int] = {}

    def open(self, call: Call, path: int, flags: int, mode: int) -> Later | None:
        return self.openat(call, AT_FDCWD, path, flags, mode)

    def creat(self, call: Call, path: int, mode: int) -> Later | None:
        return self.open(call, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)

    def openat(self, call: Call, start: int, path: int, flags: int, mode: int) -> Later | None:
        text, flags = call.read_text(path), as_int(flags)
        overlay = self._resolver.overlay
        if flags & os.O_PATH:
            if not self._resolver.may_be_private(call, start, text):
                call.let_continue()
                return None
            flags &= os.O_CLOEXEC | os.O_DIRECTORY | os.O_NOFOLLOW  # no such one can be handed over
            flags |= os.O_NONBLOCK
        if flags & (_WRITES | os.O_CREAT | _NAMELESS):
            self._judge.begin_change()
        elif not overlay or (text.startswith(b"/") and overlay.is_untouched(text)):
            fd = self.plain_trees.open(call, text, flags)
            if fd is not None:
                call.answer_with(fd, flags)
                return None
        for _ in range(_MAX_TRIES):
            try:
                return self._open_path(call, start, text, flags, mode & 0o7777)
            except Changed:
                self._host.report(succeeded=False)
        raise error(errno.EAGAIN)

    def _open_path(
        self, call: Call, start: int, path: bytes, flags: int, mode: int
    ) -> Later | None:
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        find = self._resolver.file_to_create if flags & os.O_CREAT else self._resolver.file
        file = find(call, start, path, not (exclusive or flags & os.O_NOFOLLOW))
        if isinstance(file, Unnamed):
            file.require_access(flags)
            call.confirm()
            return self._reopen(call, file.fd, flags)
        if file.status is None:
            self._create(call, file, flags, mode)
            return None
        if exclusive:
            raise error(errno.EEXIST)
        if file.kind == stat.S_IFLNK:
            raise error(errno.ENOTDIR if flags & os.O_DIRECTORY else errno.ELOOP)
        if file.kind != stat.S_IFDIR and flags & os.O_DIRECTORY:
            raise error(errno.ENOTDIR)
        if file.seen and flags & _WRITES:
            file = self._resolver.to_change(call, file, keeps_content=not flags & os.O_TRUNC)
        elif file.seen and path == b".." and as_int(start) != AT_FDCWD:
            file = self._resolver.on_way_back(call, file)
        elif file.seen:
            file = self._resolver.to_look_at(call, file, is_read=True)
        assert file.status
        if file.kind == stat.S_IFDIR and flags & (_WRITES | os.O_CREAT):
            self._open_nameless(call, file, flags, mode)
        elif file.is_in_proc:
            self._open_in_proc(call, file, file.status, flags & ~os.O_CREAT)
        elif file.kind in (stat.S_IFCHR, stat.S_IFBLK):
            return self._open_device(call, file, file.status.st_rdev, flags & ~os.O_CREAT)
        else:
            return self._open_existing(call, file, flags & ~os.O_CREAT)
        return None

    def _create(self, call: Call, entry: Entry, flags: int, mode: int) -> None:
        if not flags & os.O_CREAT:
            raise error(errno.ENOENT)
        entry = self._resolver.to_change(call, entry)
        self._judge.adopt_umask(call)
        if (served := self._judge.announce(call, CREATE, entry, stat.S_IFREG)) is not None:
            fd = self._open_served(call, served, flags)
            os.fchmod(fd, mode & ~os.umask(0))
        else:
            try:  # O_EXCL, or it could open a file that has appeared since and was not judged
                fd = call.hold(os.open(entry.name, flags | os.O_EXCL, mode, dir_fd=entry.folder))
            except FileExistsError:
                raise Changed from None
            self._judge.note_made(entry, os.fstat(fd))
        self._host.report_opened(fd, is_served=served is not None)
        try:
            call.answer_with(fd, flags)
        except OSError:  # the caller has no descriptor to spare, so it has made nothing
            if served is None:
                os.unlink(entry.name, dir_fd=entry.folder)
            raise

    def _open_nameless(self, call: Call, folder: Entry, flags: int, mode: int) -> None:
        """Such a file is announced when it is given a name."""
        if not flags & _NAMELESS:
            raise error(errno.EISDIR)
        self._judge.top_of(folder)
        self._judge.adopt_umask(call)
        fd = os.open(folder.name, flags | os.O_NOFOLLOW, mode, dir_fd=folder.folder)
        call.answer_with(call.hold(fd), flags)

    def _open_existing(self, call: Call, entry: Entry, flags: int) -> Later | None:
        # What is opened is the very file that was judged, even if the user replaces it meanwhile.
        is_file = entry.kind == stat.S_IFREG
        assert entry.status
        if identity(os.fstat(entry.pin(call))) != identity(entry.status):
            raise Changed
        if flags & _WRITES and is_file:
            served = self._judge.announce(call, WRITE, entry, entry.kind)
        else:
            if flags & _WRITES:
                self._judge.top_of(entry)
            served = self._judge.check_read(call, entry)
        if served is None and not is_file:
            call.confirm()
            return self._reopen(call, entry.pin(call), flags)
        empties = served is None and flags & os.O_TRUNC and flags & os.O_ACCMODE
        file = entry.pin(call) if served is None else served
        fd = self._open_served(call, file, flags & ~os.O_TRUNC if empties else flags)
        if flags & _WRITES:
            self._host.report_opened(fd, is_served=served is not None)
        elif served is not None and self._copiers.answer(call, entry, fd, flags):
            return None
        (call.answer_and_empty if empties else call.answer_with)(fd, flags)
        return None

    def _open_served(self, call: Call, file: int, flags: int) -> int:
        """While another program holds a lease on it, this looks out for the caller's end."""
        own_flags = flags & ~(os.O_NOFOLLOW | os.O_CREAT | os.O_EXCL) | os.O_NONBLOCK
        while True:
            try:
                fd = call.hold(self._resolver.reopen(file, own_flags))
                break
            except BlockingIOError:
                if flags & os.O_NONBLOCK:
                    raise
                call.confirm()
                time.sleep(0.001)
        _restore_flags(fd, flags)
        return fd

    def _open_in_proc(self, call: Call, entry: Entry, status: os.stat_result, flags: int) -> None:
        """Commands read about their own processes, and what anyone may read about the machine."""
        is_own = self._resolver.process_of(entry) is not None
        if flags & _WRITES:
            raise error(errno.EROFS)
        if not is_own and not status.st_mode & stat.S_IROTH:
            raise error(errno.EACCES)
        call.answer_with(_open_entry(call, entry, flags), flags)

    def _open_device(self, call: Call, entry: Entry, device: int, flags: int) -> Later | None:
        if device == _OWN_TERMINAL:
            device = terminal_of(call)
            if device not in self._terminals:
                raise error(errno.ENXIO)
        if entry.kind == stat.S_IFCHR and os.major(device) in _TERMINAL_MAJORS:
            if device not in self._terminals:
                raise error(errno.EACCES)
            return self._reopen(call, self._terminals[device], flags)
        if entry.path not in self._devices:
            raise error(errno.EACCES)
        fd = _open_entry(call, entry, flags)
        if device == _NEW_TERMINAL:
            self.remember_terminal(fd)
        call.answer_with(fd, flags)
        return None

    def remember_terminal(self, master: int) -> None:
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


def _open_entry(call: Call, entry: Entry, flags: int) -> int:
    own_flags = flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    fd = call.hold(os.open(entry.name, own_flags, dir_fd=entry.folder))
    _restore_flags(fd, flags)
    return fd


def _restore_flags(fd: int, flags: int) -> None:
    if not flags & os.O_NONBLOCK:
        fcntl.fcntl(fd, fcntl.F_SETFL, flags & ~os.O_ASYNC)
