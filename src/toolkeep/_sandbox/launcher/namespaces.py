"""In the launcher: a user namespace for the conversation, and the other kinds for each command."""

from __future__ import annotations

import _signal as signal
import _socket
import posix

from . import supervised
from .kernel import O_PATH, Kernel, words, write_file
from .root import Root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plans import Plan, Setup

_NEW_MOUNTS, _NEW_IPC, _NEW_USER = 1 << 17, 1 << 27, 1 << 28
_NEW_PIDS, _NEW_NETWORK = 1 << 29, 1 << 30
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_NO_SETUID_OR_DEVICES, _REMOUNT, _BIND_RECURSIVELY = 6, 0x20, 0x5000
_AT_RECURSIVE, _READ_ONLY = 0x8000, 1


class Confiner(supervised.Confiner):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        namespaces = setup["namespaces"]
        self._network = namespaces["network"]  # whose it is
        self._enter_user_namespace(namespaces["owner"])
        if self._network == "conversation":
            self.kernel("unshare", _NEW_NETWORK)
            self._raise_loopback()
        self._overlays: list[bytes] = []
        if namespaces["overlays"]:  # here, since a layer can be in only one overlay at a time
            self.kernel("unshare", _NEW_MOUNTS)
            for folder, (layer, has_programs) in namespaces["overlays"].items():
                self._overlays += _overlay(self.kernel, folder, layer, has_programs)

    def fork(self) -> int:
        """The init is PID 1, so when it ends, so does everything else."""
        for overlay in self._overlays:  # so that it forgets what the user's folder lacked before
            self.kernel("mount", None, overlay, None, _REMOUNT | _NO_SETUID_OR_DEVICES, None)
        network = _NEW_NETWORK if self._network == "command" else 0
        pid = self.kernel("clone", _NEW_MOUNTS | _NEW_PIDS | _NEW_IPC | network | signal.SIGCHLD)
        if not pid and network:
            self._raise_loopback()
        return pid

    def prepare(self, plan: Plan) -> None:
        root = Root(self.kernel, plan["root"]["stage"])
        root.build(plan["root"]["mounts"])
        root.guard(plan["root"]["guards"])
        root.enter()
        super().prepare(plan)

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


def _overlay(kernel: Kernel, folder: str, layer: str, has_programs: bool) -> list[bytes]:
    """Mount it at the layer's `merged`. Where that fails, programs are read-only there, and a
    store starts empty."""
    for path in (layer, f"{layer}/upper", f"{layer}/work", f"{layer}/merged"):
        try:  # noqa: SIM105
            posix.mkdir(path)
        except FileExistsError:
            pass
    _forget_last_mount(f"{layer}/work/work/incompat/volatile")
    # By descriptor, since a comma or colon in a path would end the option.
    fds = [posix.open(path, O_PATH) for path in (folder, f"{layer}/upper", f"{layer}/work")]
    folders = b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d"
    options = folders % tuple(fds) + b",userxattr,volatile"  # or unmounting would sync the disk
    target = f"{layer}/merged".encode(errors="surrogateescape")
    try:
        kernel("mount", b"overlay", target, b"overlay", _NO_SETUID_OR_DEVICES, options)
        return [target]
    except OSError:
        if has_programs:
            kernel("mount", b"/proc/self/fd/%d" % fds[0], target, None, _BIND_RECURSIVELY, None)
            kernel("mount_setattr", -1, target, _AT_RECURSIVE, words(_READ_ONLY, 0, 0, 0), 32)
        return []
    finally:
        for fd in fds:
            posix.close(fd)


def _forget_last_mount(marker: str) -> None:
    """The kernel won't use a volatile layer twice, for fear of a crash in between."""
    try:
        posix.unlink(f"{marker}/dirty")
        posix.rmdir(marker)
    except OSError:
        pass
