"""Level guarded, inside the launcher: the keeper supervises its command's system calls.

keeper    Landlock: reads and writes what the command may, with no more capabilities
command   a second Landlock layer with no right to write; seccomp hands its calls to the keeper
"""

from __future__ import annotations

import _ctypes
import _signal as signal
import _socket
import _thread
import errno
import gc
import os
import resource
import select

from ...launcher import confiner
from ...launcher.channel import receive, send
from ...launcher.kernel import Long, words
from ...launcher.lockdown import drop_capabilities, restrict_files
from .attributes import AttributeCalls
from .blocking import INTERRUPT
from .calls import Call, prefer_same_processor
from .held import HeldSockets
from .judge import Judge
from .names import NameCalls
from .opening import OpenCalls
from .paths import Resolver
from .processes import Processes, SignalCalls
from .servers import Servers
from .sockets import SocketCalls
from .system_files import SystemFiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .calls import Later

    Handler = tuple[Callable[..., Later | None], int]  # and how many arguments its call has

_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
# Once we have received a call, no signal handler can restart it, so it is never made twice.
_WAIT_KILLABLE = 32


class Confiner(confiner.Confiner):
    def __init__(self, setup: dict[str, Any]) -> None:
        super().__init__(setup)
        self._processes = Processes(launcher=os.getpid())
        self._servers = Servers(self.kernel)
        groups = (OpenCalls, NameCalls, AttributeCalls, SocketCalls, SignalCalls)
        self._calls: dict[type, list[tuple[str, int, int]]] = {
            group: _calls_of(group, self.kernel.numbers) for group in groups
        }
        gc.freeze()  # or a collection in a keeper would copy every page that it shares with us

    def prepare(self, plan: dict[str, Any]) -> None:
        # The keeper holds descriptors for all of the command's processes.
        self._file_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (self._file_limits[1], self._file_limits[1]))
        self._judge = Judge(plan["writable"], may_become_job=plan["background"])
        self._judge.add_guards(plan["guards"])
        self._system = SystemFiles(self.kernel, plan["guards"]["plain"])
        if plan["proxy"]:
            self._servers.admit(plan["proxy_port"])
        drop_capabilities(self.kernel, plan["capabilities"])
        restrict_files(self.kernel, *plan["landlock"])
        self._keepers_end, self._commands_end = _socket.socketpair()

    def confine(self, plan: dict[str, Any]) -> None:
        restrict_files(self.kernel, *plan["command_landlock"])
        program = (Long * len(plan["seccomp"]))(*plan["seccomp"])
        header = words(len(program), _ctypes.addressof(program))
        listener = self.kernel("seccomp", _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
        send(self._commands_end, {}, listener)
        os.close(listener)
        resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limits)

    def attend(self, plan: dict[str, Any], command: int) -> dict[int, Callable[[], None]]:
        self._commands_end.close()
        handlers = self._handlers(plan)
        signal.signal(INTERRUPT, lambda *_: None)
        _, listeners = receive(self._keepers_end)
        if listeners:  # otherwise the command has reported why not
            _thread.start_new_thread(_serve, (listeners[0], handlers))
        return {}

    def become_job(self) -> None:
        self._judge.is_job = True

    def update(self, plan: dict[str, Any]) -> None:
        self._judge.add_guards(plan)
        self._system.keep_only(plan["plain"])

    def _handlers(self, plan: dict[str, Any]) -> dict[int, Handler]:
        kernel, judge = self.kernel, self._judge
        resolver = Resolver(kernel, self._processes, plan["redirects"])
        held = HeldSockets(self._processes)
        tmp, _home = plan["scratch"]
        groups = [
            OpenCalls(kernel, resolver, judge, self._system, tmp),
            NameCalls(kernel, resolver, judge),
            AttributeCalls(kernel, resolver, judge),
            SocketCalls(kernel, resolver, judge, self._servers, held, plan),
            SignalCalls(kernel, self._processes),
        ]
        return {
            number: (getattr(group, name), count)
            for group in groups
            for name, number, count in self._calls[type(group)]
        }


def _calls_of(group: type, numbers: dict[str, int]) -> list[tuple[str, int, int]]:
    """A call's handler is the method that has its name. Gives name, number and argument count."""
    return [
        (name, numbers[name], method.__code__.co_argcount - 2)
        for name, method in vars(group).items()
        if name in numbers
    ]


def _serve(listener: int, handlers: dict[int, Handler]) -> None:
    # A signal must not cut an answer short. The threads that this one starts inherit the mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    prefer_same_processor(listener)
    try:
        while call := _next_call(listener):
            handler, count = handlers[call.number]
            _carry_out(call, handler, call, *call.arguments[:count])
    finally:
        os.close(listener)  # from now on, whatever would have been judged fails


def _next_call(listener: int) -> Call | None:
    """None once no process is left."""
    while True:
        try:
            return Call(listener)
        except (FileNotFoundError, InterruptedError):  # the caller has gone meanwhile
            poller = select.poll()
            poller.register(listener, select.POLLHUP)
            if any(events & select.POLLHUP for _, events in poller.poll(0)):
                return None


def _carry_out(call: Call, step: Callable[..., Later | None], *arguments: object) -> None:
    code = 0
    try:
        if later := step(*arguments):
            _thread.start_new_thread(_carry_out, (call, later))
            return
    except OSError as failure:
        code = failure.errno or errno.EIO
    except (OverflowError, ValueError):  # arguments that the kernel would not take either
        code = errno.EINVAL
    except (MemoryError, RuntimeError):  # such as no thread to be had
        code = errno.ENOMEM
    call.answer(code)
