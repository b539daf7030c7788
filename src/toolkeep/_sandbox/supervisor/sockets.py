"""Makes, binds and connects a command's sockets, so that it reaches only its own servers."""

from __future__ import annotations

import _socket
import _thread
import errno
import os
import select
import stat
import time

from ..launcher.kernel import RESOLVE_NO_MAGICLINKS, Kernel
from .calls import AT_FDCWD, Call, as_int, error, interruptibly
from .judge import CREATE, Judge
from .paths import Entry, Resolver, identity, through_proc
from .processes import Processes
from .servers import Servers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..launcher.plans import Sockets
    from .calls import Later

_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_KIND_MASK = 0xF
_NETLINK_ROUTE, _NETLINK_SOCK_DIAG = 0, 4
_INET_KINDS = {_socket.SOCK_STREAM: _socket.IPPROTO_TCP, _socket.SOCK_DGRAM: _socket.IPPROTO_UDP}
_MAX_ADDRESS, _MAX_UNIX_ADDRESS = 128, 110
# Not all of 127.0.0.0/8: Docker forwards 127.0.0.11 to its resolver, whoever listens there.
# Debian gives the machine's own name 127.0.1.1.
_LOCAL_V4 = [bytes(host) for host in ([0, 0, 0, 0], [127, 0, 0, 1], [127, 0, 1, 1])]
_LOCAL_V6 = [bytes(16), bytes(15) + b"\1", *(bytes(10) + b"\xff\xff" + v4 for v4 in _LOCAL_V4)]

_SWEEP_DELAY = 1.0
_MANY = 64


class HeldSockets:
    """The supervisor's copies of the sockets that it has yet to bind or connect.

    Containers forbid taking a descriptor from another process (pidfd_getfd), so the supervisor
    makes each socket itself and keeps a copy. A copy keeps its socket open, so it goes as early as
    it can.
    """

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._sockets: dict[int, _socket.socket] = {}
        self._sweep_is_due = False

    def add(self, held: _socket.socket) -> None:
        self._sockets[_inode_of(held)] = held
        if len(self._sockets) > _MANY:
            self.sweep_soon()

    def find(self, call: Call, number: int) -> _socket.socket | None:
        """Our copy of the caller's socket; None once that is connected or listens."""
        status = os.fstat(call.descriptor(number))
        if not stat.S_ISSOCK(status.st_mode):
            raise error(errno.ENOTSOCK)
        return self._sockets.get(status.st_ino)

    def release(self, held: _socket.socket) -> None:
        self._sockets.pop(_inode_of(held), None)

    def release_once_connected(self, held: _socket.socket) -> None:
        """A socket whose connection fails can be connected again, so its copy stays."""
        poller = select.poll()
        poller.register(held, select.POLLOUT)

        def settle(timeout: int | None = None) -> bool:
            events = [events for _, events in poller.poll(timeout)]
            if events and not events[0] & (select.POLLERR | select.POLLHUP):
                self.release(held)
            elif events:
                self.sweep_soon()
            return bool(events)

        if not settle(0):  # on the loopback, it is known at once
            _thread.start_new_thread(settle, ())

    def sweep(self) -> None:
        """Drop the copies of sockets that the command has closed unused."""
        if candidates := set(self._sockets):
            for inode in candidates - self._processes.open_sockets():
                self._sockets.pop(inode, None)

    def sweep_soon(self) -> None:
        if not self._sweep_is_due:
            _thread.start_new_thread(self._sweep_later, ())
            self._sweep_is_due = True

    def _sweep_later(self) -> None:
        time.sleep(_SWEEP_DELAY)
        self._sweep_is_due = False
        self.sweep()


def _inode_of(held: _socket.socket) -> int:
    return os.fstat(held.fileno()).st_ino


class SocketCalls:
    def __init__(
        self,
        kernel: Kernel,
        resolver: Resolver,
        judge: Judge,
        servers: Servers,
        held: HeldSockets,
        plan: Sockets,
    ) -> None:
        self._kernel = kernel
        self._resolver = resolver
        self._judge = judge
        self._servers = servers
        self._held = held
        self._network = plan["network"]
        self._unix_datagrams = plan["unix_datagrams"]
        self._host_ports = plan["host_ports"]

    def socket(self, call: Call, family: int, flags: int, protocol: int) -> None:
        family, flags, protocol = as_int(family), as_int(flags), as_int(protocol)
        kind = flags & _KIND_MASK
        self._check_kind(family, kind, protocol)
        made = _socket.socket(family, flags, protocol)
        if family in (_INET, _INET6) and not self._network:
            _keep_local(made)
        self._held.add(made)
        call.answer_with(made.fileno(), flags & _socket.SOCK_CLOEXEC)

    def _check_kind(self, family: int, kind: int, protocol: int) -> None:
        if family == _UNIX:
            connected = kind in (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET)
            allowed = connected or self._unix_datagrams
        elif family == _NETLINK:
            allowed = protocol in (_NETLINK_ROUTE, _NETLINK_SOCK_DIAG)
        elif family in (_INET, _INET6):
            allowed = kind in _INET_KINDS and protocol in (0, _INET_KINDS[kind])
        else:
            raise error(errno.EAFNOSUPPORT)
        if not allowed:
            raise error(errno.EPROTONOSUPPORT)

    def bind(self, call: Call, fd: int, pointer: int, size: int) -> None:
        held = self._held.find(call, fd)
        address = _read_address(call, pointer, size)
        call.confirm()
        if held is None:
            raise error(errno.EINVAL)
        if held.family == _UNIX and _unix_path(address):
            entry = _bind_file(
                self._kernel, self._resolver, self._judge, call, held.fileno(), address
            )
            self._servers.add_file(os.lstat(entry.name, dir_fd=entry.folder))
            return
        if held.family == _UNIX:
            address = self._private_name(address if address[2:] else address + _any_name())
        elif held.family != _NETLINK and not self._network:
            self._check_port(held, _port(address))
        try:
            self._kernel("bind", held.fileno(), address, len(address))
        except OSError as failure:
            if failure.errno != errno.EADDRINUSE:
                raise
            self._held.sweep()  # the address may be taken only by a copy of ours
            self._kernel("bind", held.fileno(), address, len(address))
        if held.family == _NETLINK:
            self._held.release(held)
        else:
            self._held.sweep_soon()  # programs bind and close just to find a free port

    def listen(self, call: Call, fd: int, backlog: int) -> None:
        if (held := self._held.find(call, fd)) is None:
            return  # it listens already
        is_on_loopback = held.family in (_INET, _INET6) and not self._network
        if is_on_loopback:  # the host's server may have started since the bind
            self._check_port(held, held.getsockname()[1])
        self._kernel("listen", held.fileno(), backlog)
        if is_on_loopback:
            self._servers.add_listener(_inode_of(held))
        self._held.release(held)

    def connect(self, call: Call, fd: int, pointer: int, size: int) -> Later | None:
        held = self._held.find(call, fd)
        address = _read_address(call, pointer, size)
        call.confirm()
        if held is None:
            raise error(errno.EISCONN)
        if held.family == _UNIX:
            address = self._own_unix_address(call, address)
        elif held.family != _NETLINK and not self._network:
            self._check_destination(held, address)

        if os.get_blocking(held.fileno()):
            return lambda: interruptibly(call, lambda: self._connect(held, address))
        self._connect(held, address)
        return None

    def _connect(self, held: _socket.socket, address: bytes) -> None:
        try:
            self._kernel("connect", held.fileno(), address, len(address))
        except OSError as failure:
            if failure.errno == errno.EINPROGRESS:
                self._held.release_once_connected(held)
            raise
        if held.type != _socket.SOCK_DGRAM:  # which can be connected again
            self._held.release(held)

    def _check_port(self, held: _socket.socket, port: int) -> None:
        """A socket that shared a port with the host's server would get some of its traffic."""
        if held.type == _socket.SOCK_DGRAM and port:
            raise error(errno.EACCES)
        if False in self._servers.owners(port):
            raise error(errno.EADDRINUSE)

    def _check_destination(self, held: _socket.socket, address: bytes) -> None:
        if _family(address) != held.family:
            raise error(errno.EAFNOSUPPORT)
        is_local = address[4:8] in _LOCAL_V4 if held.family == _INET else address[8:24] in _LOCAL_V6
        if not is_local or held.type != _socket.SOCK_STREAM:
            raise error(errno.ENETUNREACH)
        port = _port(address)
        if port not in self._host_ports and self._servers.owners(port) != {True}:
            raise error(errno.ECONNREFUSED)

    def _own_unix_address(self, call: Call, address: bytes) -> bytes:
        if not (path := _unix_path(address)):
            return self._private_name(address)
        fd = self._resolver.file(call, AT_FDCWD, path).pin(call)
        status = os.fstat(fd)
        if not stat.S_ISSOCK(status.st_mode) or not self._servers.owns_file(status):
            raise error(errno.ECONNREFUSED)
        return address[:2] + through_proc(fd)

    def _private_name(self, address: bytes) -> bytes:
        """Abstract names are the whole machine's, so a conversation's all begin alike."""
        name = address[3:].removeprefix(self._servers.prefix)
        return (address[:2] + b"\0" + self._servers.prefix + name)[:_MAX_UNIX_ADDRESS]


class BindCalls:
    """For level full, where a namespace confines the network, and a bind is only a new file."""

    def __init__(self, kernel: Kernel, resolver: Resolver, judge: Judge) -> None:
        self._kernel = kernel
        self._resolver = resolver
        self._judge = judge

    def bind(self, call: Call, fd: int, pointer: int, size: int) -> None:
        process = call.hold(self._kernel("pidfd_open", call.status().number(b"Tgid")))
        socket = self._kernel("pidfd_getfd", process, fd)
        try:  # closed before the answer, or the port could still be taken after the caller's close
            address = _read_address(call, pointer, size)
            call.confirm()
            if _family(address) == _UNIX and _unix_path(address):
                _bind_file(self._kernel, self._resolver, self._judge, call, socket, address)
            else:
                self._kernel("bind", socket, address, len(address))
        finally:
            os.close(socket)


def _bind_file(
    kernel: Kernel, resolver: Resolver, judge: Judge, call: Call, socket: int, address: bytes
) -> Entry:
    """Programs hand out the address that getsockname gives, so the kernel gets the whole path.

    It resolves that again, while no command can change what the path leads to.
    """
    judge.begin_change(alone=True)
    path = _unix_path(address)
    entry = resolver.entry(call, AT_FDCWD, path)
    if entry.status is not None:
        raise error(errno.EADDRINUSE)
    entry = resolver.to_change(call, entry)
    judge.adopt_umask(call)
    judge.announce(call, CREATE, entry, stat.S_IFSOCK)
    if entry.seen and len(entry.path) < _MAX_UNIX_ADDRESS - 2:
        path, address = entry.path, address[:2] + entry.path
    os.fchdir(call.descriptor(AT_FDCWD))  # there is no bindat
    if not _leads_to(kernel, os.path.dirname(path) or b".", entry.folder):
        os.fchdir(entry.folder)
        address = address[:2] + entry.name
    kernel("bind", socket, address, len(address))
    return entry


def _leads_to(kernel: Kernel, path: bytes, folder: int) -> bool:
    """Not through a link in /proc, which a command changes without any supervisor."""
    try:
        fd = kernel.open(AT_FDCWD, path, os.O_PATH | os.O_CLOEXEC, RESOLVE_NO_MAGICLINKS)
    except OSError:
        return False
    try:
        return identity(os.fstat(fd)) == identity(os.fstat(folder))
    finally:
        os.close(fd)


def _keep_local(made: _socket.socket) -> None:
    """Neither step can be undone without a capability."""
    made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
    if made.type == _socket.SOCK_DGRAM:
        # sendmsg takes its address from memory, where no filter can look. So a UDP socket, which
        # programs also use to list interfaces, can't send at all.
        try:
            made.shutdown(_socket.SHUT_WR)
        except OSError as failure:
            if failure.errno != errno.ENOTCONN:  # it is shut down all the same
                raise


def _read_address(call: Call, pointer: int, size: int) -> bytes:
    if not 2 <= as_int(size) <= _MAX_ADDRESS:
        raise error(errno.EINVAL)
    return call.read(pointer, as_int(size))


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _port(address: bytes) -> int:
    return int.from_bytes(address[2:4], "big")


def _unix_path(address: bytes) -> bytes:
    """Empty for an abstract name."""
    return address[2:].partition(b"\0")[0]


def _any_name() -> bytes:
    return b"\0" + os.urandom(4).hex().encode()
