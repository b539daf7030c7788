"""The supervisor's copies of the sockets that it has yet to bind or connect.

Containers forbid taking a descriptor from another process (pidfd_getfd), so the supervisor makes
each socket itself and keeps a copy. A copy keeps its socket open, so it goes as early as it can.
"""

import _socket
import _thread
import errno
import os
import select
import stat
import time

from .calls import Call, error
from .processes import Processes

_SWEEP_DELAY = 1.0
_MANY = 64


class HeldSockets:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._sockets: dict[int, _socket.socket] = {}
        self._sweep_is_due = False

    def add(self, held: _socket.socket) -> None:
        self._sockets[inode_of(held)] = held
        if len(self._sockets) > _MANY:
            self.sweep_soon()

    def find(self, call: Call, number: int) -> _socket.socket | None:
        """Our copy of the caller's socket; None once that is connected or listens."""
        status = os.fstat(call.descriptor(number))
        if not stat.S_ISSOCK(status.st_mode):
            raise error(errno.ENOTSOCK)
        return self._sockets.get(status.st_ino)

    def release(self, held: _socket.socket) -> None:
        self._sockets.pop(inode_of(held), None)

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


def inode_of(held: _socket.socket) -> int:
    return os.fstat(held.fileno()).st_ino
