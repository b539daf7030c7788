"""The supervisor's thread: takes each call that the kernel hands over to its handler."""

from __future__ import annotations

import _signal as signal
import _thread
import errno
import os
import select

from ..launcher.kernel import Kernel
from ..launcher.lockdown import lower_capabilities
from .announcing import Host, OpenFiles
from .attributes import AttributeCalls
from .calls import INTERRUPT, Call, Done, Listener
from .judge import Judge
from .lookups import Copiers, LookupCalls
from .names import NameCalls
from .opening import OpenCalls
from .overlay import Overlay
from .paths import Resolver
from .processes import HandlerCalls, Processes, SignalCalls
from .redirects import RedirectedCalls
from .servers import SegmentCalls, Servers
from .sockets import BindCalls, HeldSockets, SocketCalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..launcher.plans import Attention, Supervision
    from .calls import Later

_CLOSE_CHECK_MS = 20
_BUSY_TIMEOUT = 0.2  # for a call whose caller has gone


# A call's handler is the method that has its name.
_HANDLERS: dict[type, list[tuple[str, int]]] = {
    group: [
        (name, method.__code__.co_argcount - 2)
        for name, method in vars(group).items()
        if callable(method) and not name.startswith("_")
    ]
    for group in (
        *(OpenCalls, NameCalls, AttributeCalls, LookupCalls, RedirectedCalls),
        *(BindCalls, SocketCalls, SignalCalls, HandlerCalls, SegmentCalls),
    )
}


class Supervisor:
    def __init__(
        self,
        kernel: Kernel,
        plan: Supervision,
        fds: list[int],
        launcher: int,
        servers: Servers | None,
    ) -> None:
        """`servers` are the conversation's, where it shares the machine's network."""
        questions, log, lock = fds
        self._kernel, self._plan = kernel, plan
        self._host = Host(questions, log, OpenFiles(kernel), plan["tells_results"])
        self._judge = judge = Judge(plan, self._host, lock)
        self._busy = _thread.allocate_lock()
        processes = Processes(launcher)
        overlay = Overlay(kernel, plan["private"]) if plan["private"] else None
        copiers = Copiers(kernel)
        self._segments = SegmentCalls(kernel, servers) if servers else None
        resolver = Resolver(kernel, processes, overlay, verifies=plan["verifies_paths"])
        self._opens = OpenCalls(kernel, resolver, judge, self._host, copiers, plan)
        groups = [
            self._opens,
            NameCalls(kernel, resolver, judge),
            AttributeCalls(kernel, resolver, judge),
            LookupCalls(kernel, resolver, copiers),
            RedirectedCalls(kernel, resolver),
            HandlerCalls(kernel),
        ]
        if servers and (sockets := plan["sockets"]):
            held = HeldSockets(processes)
            groups.append(SocketCalls(kernel, resolver, judge, servers, held, sockets))
            groups += [SignalCalls(kernel, processes), self._segments]
        else:
            groups.append(BindCalls(kernel, resolver, judge))
        self._handlers: dict[int, tuple[Callable[..., Later | None], int]] = {
            kernel.numbers[name]: (getattr(group, name), argument_count)
            for group in groups
            for name, argument_count in _HANDLERS[type(group)]
            if name in kernel.numbers
        }

    def start(self, listener: int) -> None:
        signal.signal(INTERRUPT, lambda *_: None)
        signal.signal(signal.SIGIO, signal.SIG_IGN)  # which comes if a lease of ours is broken
        _thread.start_new_thread(self._run, (listener,))

    def report_closed(self) -> None:
        """Also on the init's thread, before it tells the host that the command has ended."""
        if self._busy.acquire(timeout=_BUSY_TIMEOUT):
            try:
                self._host.open_files.check(thoroughly=True)
            finally:
                self._busy.release()

    def finish(self) -> None:
        if self._segments:
            self._segments.remove_all()

    def adopt_terminal(self, master: int) -> None:
        self._opens.remember_terminal(master)

    def attend_to(self, attention: Attention) -> None:
        self._judge.attend_to(attention)
        self._opens.plain_trees.keep_only(attention["plain"])

    def _run(self, fd: int) -> None:
        try:
            # A signal must not cut an answer short. Threads that this one starts inherit the mask.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            lower_capabilities(self._kernel, self._plan["capabilities"])
            self._serve(Listener(fd, can_be_interrupted=not self._plan["waits_killably"]))
        except BaseException as failure:
            self._host.report_failure(f"{type(failure).__name__}: {failure}")
        finally:
            os.close(fd)  # from now on, whatever would have been judged fails

    def _serve(self, listener: Listener) -> None:
        host, poller = self._host, select.poll()
        poller.register(listener.fd, select.POLLIN)
        while True:
            while (host.open_files or listener.undelivered) and not poller.poll(_CLOSE_CHECK_MS):
                listener.drop_expired()
                self.report_closed()
            try:
                call = Call(listener)
            except (FileNotFoundError, InterruptedError):  # the caller has gone meanwhile
                if any(events & select.POLLHUP for _, events in poller.poll(0)):
                    return
                continue
            with self._busy:
                if host.open_files:
                    host.open_files.check()
                self._carry_out(call, listener)

    def _carry_out(self, call: Call, listener: Listener) -> None:
        handler, count = self._handlers[call.number]
        code, later = 0, None
        del call.arguments[count:]  # the other registers may differ when a call is repeated
        try:
            if not (listener.undelivered and call.repeats_undelivered()):
                later = handler(call, *call.arguments)
            if later:
                _thread.start_new_thread(_finish, (call, later))
        except Done:
            pass
        except (OSError, OverflowError, ValueError, MemoryError, RuntimeError) as failure:
            code, later = _errno_of(failure), None
        if self._host.awaited:
            self._host.report(succeeded=not code)
        if self._host.unsettled:
            self._host.settle()
        self._judge.end_change()
        if not later:
            call.answer(code)


def _finish(call: Call, later: Later) -> None:
    try:
        later()
    except (OSError, MemoryError, RuntimeError) as failure:
        call.answer(_errno_of(failure))
    else:
        call.answer()


def _errno_of(failure: Exception) -> int:
    if isinstance(failure, OSError):
        return failure.errno or errno.EIO
    if isinstance(failure, OverflowError | ValueError):  # the kernel would not take these either
        return errno.EINVAL
    return errno.ENOMEM  # such as no thread to be had
