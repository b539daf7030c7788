"""Keeps track of the work in progress, so that `close()` can stop it and wait for it."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from .._core.locks import fork_safe_lock
from .drivers import Work, running_loop
from .ordering.positions import Position, enclosing

USER_CODE_TIMEOUT = 5.0  # for a tool, an approver or a listener, which may never return
OWN_WORK_TIMEOUT = 600.0  # longer than any deadline of that work
_POLL_INTERVAL = 0.005

Loop = asyncio.AbstractEventLoop | None


@dataclass(eq=False)
class RunningCall:
    """A call, until both it and its function have returned."""

    position: Position
    loop: Loop
    cancellation: threading.Event | None = None  # the function's
    work: Work | None = None
    pid: int = field(default_factory=os.getpid)  # a fork has none of its parent's calls

    def can_go_on(self, blocked: Loop) -> bool:
        """Whether it gets any further while that loop stands still."""
        loop = self.work.loop if self.work and not self.work.done() else self.loop
        return loop is None or (loop is not blocked and loop.is_running())


class InProgress:
    """What the views of one registry are doing."""

    def __init__(self) -> None:
        self._calls: set[RunningCall] = set()
        self._in_own_work: list[threading.Thread] = []
        self._in_listener: list[threading.Thread] = []
        self._give_up_at: float | None = None
        self._releasing = fork_safe_lock()

    def begin(self, position: Position, loop: Loop) -> RunningCall:
        call = RunningCall(position, loop)
        self._calls.add(call)
        return call

    def end(self, call: RunningCall) -> None:
        if call.work and not call.work.done():
            call.work.add_done_callback(lambda _: self._calls.discard(call))
        else:
            self._calls.discard(call)

    def own_work(self) -> AbstractContextManager[None]:
        """For work of ours that does end, and loses something if it is cut short."""
        return _listed_in(self._in_own_work)

    def listener(self) -> AbstractContextManager[None]:
        """For the user's code, where our own work or a job calls it."""
        return _listed_in(self._in_listener)

    def close(self, release: Callable[[], None]) -> None:
        """Stop the calls, wait for them, and then `release` what they use."""
        calls = [call for call in self._calls.copy() if call.pid == os.getpid()]
        for call in calls:
            if call.cancellation:  # an async caller can't pass it on while we block its loop
                call.cancellation.set()
        is_in_call = any(call.position in enclosing.get() for call in calls)
        if is_in_call or threading.current_thread() in self._in_listener:
            # It would wait for itself. The thread is no daemon, so the program's exit waits.
            arguments = calls, release
            threading.Thread(target=self._finish, args=arguments, daemon=False).start()
        else:
            self._finish(calls, release)

    def _finish(self, calls: list[RunningCall], release: Callable[[], None]) -> None:
        blocked, began = running_loop(), time.monotonic()
        self._give_up_at = self._give_up_at or began + USER_CODE_TIMEOUT
        while (now := time.monotonic()) < began + OWN_WORK_TIMEOUT:
            is_waiting = any(call in self._calls and call.can_go_on(blocked) for call in calls)
            if self._has_own_work():
                self._give_up_at = now + USER_CODE_TIMEOUT
            elif not is_waiting or now > self._give_up_at:
                break
            time.sleep(_POLL_INTERVAL)
        with self._releasing:  # a second `close()` must not return before the first
            release()

    def _has_own_work(self) -> bool:
        threads = set(self._in_own_work).difference(self._in_listener)
        return any(thread.is_alive() for thread in threads)


@contextmanager
def _listed_in(threads: list[threading.Thread]) -> Iterator[None]:
    thread = threading.current_thread()
    threads.append(thread)
    try:
        yield
    finally:
        threads.remove(thread)
