"""In the launcher: a user namespace for the conversation, and the other kinds for each command."""

from __future__ import annotations

import _signal as signal
import _socket
import posix

from ...launcher import lockdown
from ...launcher.kernel import words, write_file
from .overlays import overlay
from .root import Root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NEW_MOUNTS, _NEW_IPC, _NEW_USER = 1 << 17, 1 << 27, 1 << 28
_NEW_PIDS, _NEW_NETWORK = 1 << 29, 1 << 30
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


class Confiner(lockdown.Confiner):
    def __init__(self, setup: dict[str, Any]) -> None:
        super().__init__(setup)
        self._network = setup["network"]  # whose it is
        self._enter_user_namespace(setup["owner"])
        if self._network == "conversation":
            self.kernel("unshare", _NEW_NETWORK)
            self._raise_loopback()
        if setup["overlays"]:  # here, since a layer can be in only one overlay at a time
            self.kernel("unshare", _NEW_MOUNTS)
            for cache, layer in setup["overlays"].items():
                overlay(self.kernel, cache, layer)

    def fork(self) -> int:
        """The keeper is PID 1, so when it ends, so does everything else."""
        network = _NEW_NETWORK if self._network == "command" else 0
        pid = self.kernel("clone", _NEW_MOUNTS | _NEW_PIDS | _NEW_IPC | network | signal.SIGCHLD)
        if not pid and network:
            self._raise_loopback()
        return pid

    def prepare(self, plan: dict[str, Any]) -> None:
        self._root = Root(
            self.kernel, plan["stage"], plan["workspace"] if plan["background"] else None
        )
        self._root.build(plan["mounts"])
        self._root.guard(plan["guards"])
        self._root.enter()

    def become_job(self) -> None:
        self._root.hold_folders()

    def update(self, plan: dict[str, Any]) -> None:
        self._root.guard(plan["guards"])
        self._root.hold_folders()

    def signal_all(self, command: int, number: int) -> None:
        try:  # noqa: SIM105
            posix.kill(-1, number)
        except OSError:
            pass

    def _enter_user_namespace(self, owner: tuple[int, int] | None) -> None:
        own, users, groups = int(posix.readlink("/proc/self")), {posix.geteuid()}, {posix.getegid()}
        if not owner:
            self.kernel("unshare", _NEW_USER)
            _map_ids(own, users, groups)
            return
        waiting, entered = posix.pipe()
        if not posix.fork():  # a second user can be mapped only from outside the new namespace
            posix.close(entered)
            posix.read(waiting, 1)
            _map_ids(own, users | {owner[0]}, groups | {owner[1]})
            posix._exit(0)
        self.kernel("unshare", _NEW_USER)
        posix.close(entered)
        posix.close(waiting)
        if posix.wait()[1]:
            raise OSError("the workspace's owner could not be mapped")

    def _raise_loopback(self) -> None:
        inet = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        request = b"lo".ljust(16, b"\0") + words(_IFF_UP, 0, 0)
        self.kernel("ioctl", inet.fileno(), _SIOCSIFFLAGS, request)
        inet.close()


def _map_ids(process: int, users: set[int], groups: set[int]) -> None:
    write_file(f"/proc/{process}/setgroups", b"deny")
    for name, ids in (("uid_map", users), ("gid_map", groups)):
        write_file(f"/proc/{process}/{name}", b"".join(b"%d %d 1\n" % (n, n) for n in ids))
