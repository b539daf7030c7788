"""Tells the conversation's own servers from the host's, with which they share the loopback and
System V shared memory."""

from __future__ import annotations

import _socket
import errno
import os
import struct

from ..launcher.kernel import Kernel
from .calls import Call, as_int, error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_RECORD = struct.Struct("=QQq")
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST_DUMP, _ERROR, _DONE = 4, 20, 0x301, 2, 3
_LISTENING = 1 << 10
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_QUERY = struct.Struct("=BB2xI2s46x")  # family, protocol, states, the local port
_INODE = struct.Struct("=68xI")  # of an inet_diag_msg

_IPC_CREAT, _IPC_EXCL, _IPC_RMID = 0o1000, 0o2000, 0


class Servers:
    """Made in the launcher. Each init inherits the log, and appends its command's servers."""

    def __init__(self, kernel: Kernel) -> None:
        created = kernel("memfd_create", b"servers", 0)
        self._log = os.open(f"/proc/self/fd/{created}", os.O_RDWR | os.O_APPEND)
        os.close(created)
        self._offset = 0
        self._known: set[tuple[int, ...]] = set()
        self.prefix = os.urandom(4).hex().encode()  # of the conversation's abstract sockets

    def admit(self, port: int) -> None:
        """Let this init's command, and no other, reach what listens on a port now."""
        self._known.update((0, inode, 0) for inode in listeners(port))

    def add_listener(self, inode: int) -> None:
        os.write(self._log, _RECORD.pack(0, inode, 0))

    def add_file(self, status: os.stat_result) -> None:
        os.write(self._log, _RECORD.pack(*_file_key(status)))

    def add_segment(self, segment: int) -> None:
        os.write(self._log, _RECORD.pack(0, segment, 1))

    def owns_segment(self, segment: int) -> bool:
        return (0, segment, 1) in self._all()

    def owns_file(self, status: os.stat_result) -> bool:
        return _file_key(status) in self._all()

    def owners(self, port: int) -> set[bool]:
        """For each TCP listener on the port, at any address, whether it is ours."""
        inodes = listeners(port)
        known = self._all()
        return {(0, inode, 0) in known for inode in inodes}

    def _all(self) -> set[tuple[int, ...]]:
        while records := os.pread(self._log, 1024 * _RECORD.size, self._offset):
            self._known.update(_RECORD.iter_unpack(records))
            self._offset += len(records)
        return self._known


def _file_key(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, status.st_mtime_ns  # inodes are used again


def listeners(port: int) -> list[int]:
    """The inodes of the sockets that listen on a TCP port."""
    if not port:  # which would match them all
        return []
    try:
        return _by_sock_diag(port)
    except OSError:  # not every kernel has inet_diag
        return _by_proc(port)


def _by_proc(port: int) -> list[int]:
    """Slow on a machine with many connections."""
    found = []
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table, "rb") as rows:
            for _, address, _, state, *rest in map(bytes.split, rows):
                if state == b"0A" and address.endswith(b":%04X" % port):
                    found.append(int(rest[5]))
    return found


def _by_sock_diag(port: int) -> list[int]:
    found: list[int] = []
    kernel = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
    try:
        for family in (_socket.AF_INET, _socket.AF_INET6):
            query = _QUERY.pack(family, _socket.IPPROTO_TCP, _LISTENING, port.to_bytes(2, "big"))
            kernel.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _REQUEST_DUMP) + query)
            found += (_INODE.unpack_from(reply)[0] for reply in _replies(kernel))
    finally:
        kernel.close()
    return found


def _replies(kernel: _socket.socket) -> Iterator[bytes]:
    while True:
        data = kernel.recv(1 << 16)
        while data:
            length, kind, _ = _HEADER.unpack_from(data)
            body, data = data[_HEADER.size : length], data[(length + 3) & ~3 :]
            if kind in (_DONE, _ERROR):
                if code := -int.from_bytes(body[:4], "little", signed=True):
                    raise error(code)
                return
            yield body


class SegmentCalls:
    """Shared memory without a namespace, which PostgreSQL can't start without. A conversation has
    keys of its own, and reaches only the segments that it has made."""

    def __init__(self, kernel: Kernel, servers: Servers) -> None:
        self._kernel = kernel
        self._servers = servers
        self._made: list[int] = []

    def shmget(self, call: Call, key: int, size: int, flags: int) -> None:
        key, flags = as_int(key) and as_int(key ^ int(self._servers.prefix, 16)), as_int(flags)
        call.confirm()
        if flags & _IPC_CREAT or not key:
            try:
                self._made.append(made := self._kernel("shmget", key, size, flags | _IPC_EXCL))
                self._servers.add_segment(made)
                call.answer_value(made)
                return
            except FileExistsError:
                if flags & _IPC_EXCL:
                    raise
        found = self._kernel("shmget", key, size, flags & ~_IPC_CREAT)
        if not self._servers.owns_segment(found):
            raise error(errno.EACCES)
        call.answer_value(found)

    def shmat(self, call: Call, segment: int) -> None:
        """The id is no pointer, so it can't change once it is judged."""
        if not self._servers.owns_segment(as_int(segment)):
            raise error(errno.EINVAL)
        call.let_continue()

    def shmctl(self, call: Call, segment: int, command: int) -> None:
        if command & 0xFF > 2:  # the others take an index into the machine's table
            raise error(errno.EINVAL)
        self.shmat(call, segment)

    def remove_all(self) -> None:
        """Once the command has ended, as with a namespace."""
        for segment in self._made:
            try:  # noqa: SIM105
                self._kernel("shmctl", segment, _IPC_RMID)
            except OSError:
                pass
