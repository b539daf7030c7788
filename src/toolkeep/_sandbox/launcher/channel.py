"""Messages, and descriptors with them, between the host and the launcher's processes."""

from __future__ import annotations

import _socket
import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LENGTH_BYTES = _FD_BYTES = 4
_MAX_FDS = 8
_NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)
_CLOSE_ON_EXEC = getattr(_socket, "MSG_CMSG_CLOEXEC", 0)


def send(channel: _socket.socket, message: dict[str, Any], *fds: int) -> None:
    body = marshal.dumps(message)
    data = len(body).to_bytes(_LENGTH_BYTES, "little") + body
    packed = b"".join([fd.to_bytes(_FD_BYTES, sys.byteorder) for fd in fds])
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if fds else []
    sent = channel.sendmsg([data], rights, _NO_SIGPIPE)
    if sent < len(data):
        channel.sendall(data[sent:], _NO_SIGPIPE)


def receive(channel: _socket.socket) -> tuple[dict[str, Any] | None, list[int]]:
    """The next message, or None once the other side has gone."""
    room = _socket.CMSG_SPACE(_MAX_FDS * _FD_BYTES)
    try:
        length, rights, _, _ = channel.recvmsg(_LENGTH_BYTES, room, _CLOSE_ON_EXEC)
        body = _read(channel, int.from_bytes(length, "little"))
    except ConnectionError:
        return None, []
    fds = [
        int.from_bytes(packed[start : start + _FD_BYTES], sys.byteorder)
        for _, _, packed in rights
        for start in range(0, len(packed), _FD_BYTES)
    ]
    for fd in fds:
        posix.set_inheritable(fd, False)
    return (marshal.loads(body) if body else None), fds


def _read(channel: _socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (part := channel.recv(size - len(data))):
            raise ConnectionResetError
        data += part
    return data
