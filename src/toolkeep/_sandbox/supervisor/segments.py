"""System V shared memory without a namespace. PostgreSQL can't start without it."""

import errno

from ..launcher.kernel import Kernel
from .calls import Call, as_int, error
from .servers import Servers

_IPC_CREAT, _IPC_EXCL, _IPC_RMID = 0o1000, 0o2000, 0


class SegmentCalls:
    """A conversation has keys of its own, and reaches only the segments that it has made."""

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
