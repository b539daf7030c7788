"""Locks a command down, and has the init supervise it.

init      makes the command's calls, with no more capabilities than the command has
command   can change no file by itself; seccomp hands those calls to the init
"""

from __future__ import annotations

import _socket
import gc
import posix
import resource

from ..supervisor.servers import Servers
from ..supervisor.serving import Supervisor
from . import confiner
from .channel import receive, send
from .lockdown import NEW_LISTENER, WAIT_KILLABLY, drop_capabilities, filter_calls, restrict_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plans import Attention, Plan, Setup


class Confiner(confiner.Confiner):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._launcher = posix.getpid()
        self._servers = None if "namespaces" in setup else Servers(self.kernel)
        self._supervisor: Supervisor | None = None
        gc.freeze()  # or a collection in an init would copy every page that it shares with us

    def prepare(self, plan: Plan) -> None:
        # The init holds descriptors for all of the command's processes.
        self._file_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (self._file_limits[1], self._file_limits[1]))
        self._inits_end, self._commands_end = _socket.socketpair()
        if self._servers:
            if plan["proxy"]:
                self._servers.admit(plan["proxy_port"])
            drop_capabilities(self.kernel, plan["supervision"]["capabilities"])
            if rules := plan["supervision"]["landlock"]:
                restrict_files(self.kernel, rules)

    def confine(self, plan: Plan) -> None:
        # With this end open here too, the listener would outlive an init that never received it.
        self._inits_end.close()
        lockdown, flags = plan["lockdown"], 0
        drop_capabilities(self.kernel, lockdown["capabilities"])
        if lockdown["landlock"]:
            restrict_files(self.kernel, lockdown["landlock"])
        else:  # the kernel writes a core file with no system call that could be handed over
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if "supervision" in plan:
            flags = NEW_LISTENER | WAIT_KILLABLY * plan["supervision"]["waits_killably"]
        listener = filter_calls(self.kernel, lockdown["seccomp"], flags)
        if flags:
            send(self._commands_end, {}, listener)
            posix.close(listener)
        resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limits)

    def attend(self, plan: Plan, fds: list[int], terminal: int | None) -> None:
        self._commands_end.close()
        if "supervision" in plan:
            self._supervisor = Supervisor(
                self.kernel, plan["supervision"], fds, self._launcher, self._servers
            )
            if terminal is not None:
                self._supervisor.adopt_terminal(terminal)
            _, listeners = receive(self._inits_end)
            if listeners:  # otherwise the command has reported why not
                self._supervisor.start(listeners[0])

    def report_closed(self) -> None:
        if self._supervisor:
            self._supervisor.report_closed()

    def finish(self) -> None:
        if self._supervisor:
            self._supervisor.finish()

    def attend_to(self, attention: Attention) -> None:
        if self._supervisor:
            self._supervisor.attend_to(attention)
