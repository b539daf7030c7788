"""What a back end does inside the launcher. By itself, it confines nothing."""

from __future__ import annotations

import posix

from .kernel import Kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plans import Attention, Plan, Setup

_PR_SET_CHILD_SUBREAPER = 36


class Confiner:
    """The methods are in the order in which they are called."""

    def __init__(self, setup: Setup) -> None:
        """In the launcher, once."""
        self.kernel = Kernel(setup["numbers"])
        self._adopt_orphans()  # those of an init that is killed, so that the host can find them

    def fork(self) -> int:
        """In the launcher: make a command's init, which inherits whatever tries to detach."""
        pid = posix.fork()
        if not pid:
            self._adopt_orphans()
        return pid

    def _adopt_orphans(self) -> None:
        try:
            self.kernel("prctl", _PR_SET_CHILD_SUBREAPER, 1)
            self.inherits_orphans = True
        except (KeyError, OSError):  # macOS and gVisor have no subreapers
            self.inherits_orphans = False

    def prepare(self, plan: Plan) -> None:
        """In the init, before it forks the command."""

    def confine(self, plan: Plan) -> None:
        """In the command's process, just before it runs the program."""

    def attend(self, plan: Plan, fds: list[int], terminal: int | None) -> None:
        """In the init, after the fork. `fds` came with the plan, and `terminal` is the master of
        the command's."""

    def attend_to(self, attention: Attention) -> None:
        """In the init, while the command runs."""

    def signal_all(self, command: int, number: int) -> None:
        """In the init: signal every process that the command has started."""
        # Parents first, or a shell would go on to its next line when its child is killed.
        for pid in (-command, *_descendants()):
            try:  # noqa: SIM105
                posix.kill(pid, number)
            except OSError:
                pass

    def report_closed(self) -> None:
        """In the init: tell the host what the processes that have ended left in their files."""

    def finish(self) -> None:
        """In the init, once no process is left."""


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in posix.listdir("/proc") if posix.access("/proc/self", posix.F_OK) else ():
        try:
            with open(f"/proc/{int(name)}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
        except (OSError, ValueError, IndexError):
            pass
    return children


def _descendants() -> list[int]:
    children, found = children_by_parent(), [posix.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]
