"""Passes connections on to a port of this process's loopback. The host and an init both use it,
each for a listener in the other's network."""

from __future__ import annotations

import _socket
import _thread
import errno
import time

MAX_CONNECTIONS = 256  # of one listener; more wait in its backlog
LOOPBACK = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))
_BLOCK_BYTES = 1 << 16
_RETRY_SECONDS = 0.05


def listen(family: int, address: str, port: int) -> _socket.socket:
    listener = _socket.socket(family)
    try:
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(1024)
    except OSError:
        listener.close()
        raise
    return listener


class Relay:
    def __init__(self, listener: int, port: int) -> None:
        self._listener = _blocking(_socket.socket(fileno=listener))
        self._port = port
        self._open: set[int] = set()
        _thread.start_new_thread(self._accept, ())

    def close(self) -> None:
        """Connections last until either side ends them."""
        _shut(self._listener, _socket.SHUT_RDWR)

    def _accept(self) -> None:
        while True:
            while len(self._open) >= MAX_CONNECTIONS:
                time.sleep(_RETRY_SECONDS)
            try:
                fd, _ = self._listener._accept()  # type: ignore[attr-defined]
            except OSError as failure:
                if failure.errno == errno.EINVAL:  # it was closed
                    break
                time.sleep(_RETRY_SECONDS)
                continue
            self._open.add(fd)
            _thread.start_new_thread(self._serve, (fd,))
        self._listener.close()

    def _serve(self, fd: int) -> None:
        client, server = _blocking(_socket.socket(fileno=fd)), self._connect()
        if server:
            uploaded = _thread.allocate_lock()
            uploaded.acquire()
            _thread.start_new_thread(_upload, (client, server, uploaded))
            _copy(server, client)
            uploaded.acquire()
            server.close()
        self._open.discard(fd)
        client.close()

    def _connect(self) -> _socket.socket | None:
        for family, address in LOOPBACK:
            server = None
            try:
                server = _blocking(_socket.socket(family))
                server.connect((address, self._port))
                return server
            except OSError:
                if server:
                    server.close()
        return None


def _blocking(socket: _socket.socket) -> _socket.socket:
    socket.setblocking(True)  # whatever default timeout the program has set
    socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    return socket


def _upload(client: _socket.socket, server: _socket.socket, done: _thread.LockType) -> None:
    _copy(client, server)
    done.release()


def _copy(source: _socket.socket, target: _socket.socket) -> None:
    try:
        while data := source.recv(_BLOCK_BYTES):
            target.sendall(data, getattr(_socket, "MSG_NOSIGNAL", 0))
        target.shutdown(_socket.SHUT_WR)
    except OSError:  # which ends the other direction too
        _shut(source, _socket.SHUT_RDWR)
        _shut(target, _socket.SHUT_RDWR)


def _shut(socket: _socket.socket, how: int) -> None:
    try:  # noqa: SIM105
        socket.shutdown(how)
    except OSError:
        pass
