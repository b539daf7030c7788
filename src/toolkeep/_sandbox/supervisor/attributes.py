"""Calls that change a file's mode, owner, times, size or extended attributes."""

import errno
import os
import stat

from ..launcher.kernel import Kernel
from .calls import AT_FDCWD, Call, Done, as_int, error
from .judge import ATTRIBUTES, WRITE, Judge
from .names import AT_EMPTY_PATH
from .paths import Entry, Resolver, Unnamed, through_proc

_AT_SYMLINK_NOFOLLOW = 0x100
_TWO_TIMES, _TWO_SECONDS = 32, 16  # bytes
_MAX_VALUE = 1 << 16


class AttributeCalls:
    """Each call is made again on a path through /proc, which leads to the very file judged."""

    def __init__(self, kernel: Kernel, resolver: Resolver, judge: Judge) -> None:
        self._kernel = kernel
        self._resolver = resolver
        self._judge = judge

    def _by_path(
        self, call: Call, start: int, address: int, flags: int = 0, action: str = ATTRIBUTES
    ) -> bytes:
        if as_int(flags) & ~(AT_EMPTY_PATH | _AT_SYMLINK_NOFOLLOW):
            raise error(errno.EINVAL)
        path = call.read_text(address)
        if not path and flags & AT_EMPTY_PATH:
            return self._by_fd(call, start)
        self._judge.begin_change()
        follow = not flags & _AT_SYMLINK_NOFOLLOW
        return self._judged(call, self._resolver.file(call, start, path, follow), action)

    def _by_fd(self, call: Call, number: int) -> bytes:
        self._judge.begin_change()
        fd = call.descriptor(number)
        if self._judge.tell_if_fresh(call, os.fstat(fd), self._resolver.last_path_of(fd)):
            return through_proc(fd)
        return self._judged(call, self._resolver.locate(call, fd, call.link_to(number)), ATTRIBUTES)

    def _link_itself(self, call: Call, address: int) -> bytes:
        return self._by_path(call, AT_FDCWD, address, _AT_SYMLINK_NOFOLLOW)

    def _judged(self, call: Call, file: Entry | Unnamed, action: str) -> bytes:
        if isinstance(file, Entry) and file.seen:
            if file.status is None:
                raise error(errno.ENOENT)
            file = self._resolver.to_change(call, file)
        file.pin(call)
        if isinstance(file, Unnamed):
            # One with a name somewhere, which can't be found, may be anybody's.
            is_file = stat.S_ISREG(file.status.st_mode) and file.status.st_nlink
            file.require_access(os.O_WRONLY if is_file or action == WRITE else os.O_RDONLY)
            call.confirm()
        elif self._judge.announce(call, action, file, file.kind) is not None:
            raise error(errno.EACCES)  # only an open can be given another file
        return through_proc(file.pin(call))

    def truncate(self, call: Call, path: int, size: int) -> None:
        self._kernel("truncate", self._by_path(call, AT_FDCWD, path, action=WRITE), size)

    def fchmodat2(self, call: Call, start: int, path: int, mode: int, flags: int) -> None:
        self._kernel("fchmodat", AT_FDCWD, self._by_path(call, start, path, flags), mode)

    def fchmodat(self, call: Call, start: int, path: int, mode: int) -> None:
        self.fchmodat2(call, start, path, mode, 0)

    def chmod(self, call: Call, path: int, mode: int) -> None:
        self.fchmodat2(call, AT_FDCWD, path, mode, 0)

    def fchmod(self, call: Call, fd: int, mode: int) -> None:
        self._kernel("fchmodat", AT_FDCWD, self._by_fd(call, fd), mode)

    def fchownat(
        self, call: Call, start: int, path: int, user: int, group: int, flags: int
    ) -> None:
        self._chown(call, self._by_path(call, start, path, flags), user, group)

    def _chown(self, call: Call, file: bytes, user: int, group: int) -> None:
        try:
            self._kernel("fchownat", AT_FDCWD, file, user, group, 0)
        except OSError as failure:
            # As root, tar fails unless it can give files away. For any other user it doesn't try.
            is_refused = failure.errno in (errno.EPERM, errno.EINVAL)
            if not (is_refused and call.program().endswith((b"/tar", b"/bsdtar"))):
                raise

    def chown(self, call: Call, path: int, user: int, group: int) -> None:
        self.fchownat(call, AT_FDCWD, path, user, group, 0)

    def lchown(self, call: Call, path: int, user: int, group: int) -> None:
        self.fchownat(call, AT_FDCWD, path, user, group, _AT_SYMLINK_NOFOLLOW)

    def fchown(self, call: Call, fd: int, user: int, group: int) -> None:
        self._chown(call, self._by_fd(call, fd), user, group)

    # What lies in the caller's memory is read first, since judging a file confirms the call.

    def utimensat(self, call: Call, start: int, path: int, times: int, flags: int) -> None:
        given = _optional(call, times, _TWO_TIMES)
        try:
            file = self._by_path(call, start, path, flags) if path else self._by_fd(call, start)
        except OSError:
            # Anybody may touch a device that they have open, as in `touch /dev/null`.
            if not (path or given) and stat.S_ISCHR(os.fstat(call.descriptor(start)).st_mode):
                raise Done from None
            raise
        self._kernel("utimensat", AT_FDCWD, _not_a_socket(file), given, 0)

    def futimesat(self, call: Call, start: int, path: int, times: int) -> None:
        given = _optional(call, times, _TWO_TIMES)
        file = self._by_path(call, start, path) if path else self._by_fd(call, start)
        self._kernel("utimes", _not_a_socket(file), given)

    def utimes(self, call: Call, path: int, times: int) -> None:
        self.futimesat(call, AT_FDCWD, path, times)

    def utime(self, call: Call, path: int, times: int) -> None:
        given = _optional(call, times, _TWO_SECONDS)
        self._kernel("utime", _not_a_socket(self._by_path(call, AT_FDCWD, path)), given)

    def setxattr(self, call: Call, path: int, name: int, value: int, size: int, flags: int) -> None:
        attribute = _attribute(call, name, value, size)
        self._kernel("setxattr", self._by_path(call, AT_FDCWD, path), *attribute, size, flags)

    def lsetxattr(
        self, call: Call, path: int, name: int, value: int, size: int, flags: int
    ) -> None:
        attribute = _attribute(call, name, value, size)
        self._kernel("setxattr", self._link_itself(call, path), *attribute, size, flags)

    def fsetxattr(self, call: Call, fd: int, name: int, value: int, size: int, flags: int) -> None:
        attribute = _attribute(call, name, value, size)
        self._kernel("setxattr", self._by_fd(call, fd), *attribute, size, flags)

    def removexattr(self, call: Call, path: int, name: int) -> None:
        key = call.read_text(name)
        self._kernel("removexattr", self._by_path(call, AT_FDCWD, path), key)

    def lremovexattr(self, call: Call, path: int, name: int) -> None:
        key = call.read_text(name)
        self._kernel("removexattr", self._link_itself(call, path), key)

    def fremovexattr(self, call: Call, fd: int, name: int) -> None:
        key = call.read_text(name)
        self._kernel("removexattr", self._by_fd(call, fd), key)


def _attribute(call: Call, name: int, value: int, size: int) -> tuple[bytes, bytes]:
    if not 0 <= size <= _MAX_VALUE:
        raise error(errno.E2BIG)
    return call.read_text(name), call.read(value, size)


def _not_a_socket(file: bytes) -> bytes:
    """A socket's time tells the conversation's own from one of the host's with the same inode."""
    if stat.S_ISSOCK(os.stat(file).st_mode):
        raise error(errno.EPERM)
    return file


def _optional(call: Call, address: int, size: int) -> bytes | None:
    return call.read(address, size) if address else None
