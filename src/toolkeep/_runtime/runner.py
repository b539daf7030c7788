"""Runs a call's function under its deadline, and keeps later calls behind one that overruns it."""

import asyncio
import math
import time
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from .._core.call import Tier
from .._core.errors import Cancelled, TimedOut, ToolError, passes_through
from .._core.tool import Tool, spec_of
from .closing import RunningCall
from .drivers import Driver, Work
from .ordering.positions import enclosing, wait_for
from .ordering.scheduler import Slot, scheduler
from .scope import Scope

RETRY_PAUSES = (0.1, 0.2)
OVERDUE_TIMEOUT = 5.0  # how long after its deadline a stuck call is still waited for


@dataclass(frozen=True)
class _Overdue:
    """A call that has returned its error, and whose function runs on."""

    name: str
    give_up_at: float


class Runner:
    """Use it in a `with` block. What it holds is let go when the function has really returned."""

    def __init__(
        self,
        tool: Tool,
        driver: Driver,
        call: RunningCall,
        conversation: Hashable,
        stopped: Callable[[], bool],
    ) -> None:
        self._tool = tool
        self._driver = driver
        self._call = call
        self._position = call.position
        self._stopped = stopped
        self._overdue_keys = overdue_keys(conversation, *call.position.keys)
        self._files: Slot | None = None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        held = [self._files] if self._files else []
        work = self._call.work
        if work is None or work.done():
            _release(held)
            return
        work.abort()
        if self._tool.tier is not Tier.READ_ONLY:  # or a late write could land after the next
            overdue = _Overdue(self._tool.name, time.monotonic() + OVERDUE_TIMEOUT)
            held.append(Slot(self._overdue_keys, read_only=False, holder=overdue))
        work.add_done_callback(lambda _: _release(held))

    async def wait_for_overdue_calls(self) -> None:
        await wait_for_overdue(self._overdue_keys, self._driver, self._tool.timeout, self._stopped)

    async def wait_for_files(self, paths: Iterable[str]) -> None:
        """Calls that write the same file take turns, whatever their conversations."""
        keys = frozenset(("file", unicodedata.normalize("NFC", path).casefold()) for path in paths)
        held_outside = frozenset[Hashable]().union(*(outer.files for outer in enclosing.get()))
        self._position.files = keys
        # For a file that an enclosing call holds, the calls inside it queue among themselves.
        parent = enclosing.get()[-2:-1]
        own = [(key, *parent) if key in held_outside else key for key in keys]
        self._files = Slot(own, read_only=False, holder=self._driver.loop)
        deadline = time.monotonic() + self._tool.timeout
        if not await wait_for(self._files, self._driver, deadline, self._stopped):
            self._raise_if_stopped()
            raise ToolError("not run: another call is still changing that file; try again")

    async def run(self, function: Callable[[], Any], scope: Scope) -> object:
        """What the function returns. It is called again if it raises a retryable error."""
        record, driver = self._position.record, self._driver
        start = driver.run_here if spec_of(self._tool).checks_own_deadline else driver.start
        self._raise_if_stopped()  # `close()` may have come too early to set its cancellation
        record.started = True
        try:
            for pause in (*RETRY_PAUSES, math.inf):
                self._call.work = work = start(function)
                error = await self._error_of(work, scope)
                record.paused_itself = error is not None and passes_through(error)
                is_retryable = isinstance(error, ToolError) and error.retryable
                again = time.monotonic() + pause
                if not is_retryable or again > scope.deadline.at:
                    break
                await driver.wait(Future(), again, self._stopped)
                self._raise_if_stopped()
            return work.result()
        finally:
            scope.context.cancellation.set()

    async def _error_of(self, work: Work, scope: Scope) -> BaseException | None:
        if not await self._driver.wait(work, scope.deadline.at, self._stopped):
            scope.context.cancellation.set()
            # A command that is being stopped has its output to report.
            if not await self._driver.wait(work, time.monotonic() + scope.grace_period):
                raise self._unfinished()
        if isinstance(error := work.exception(), asyncio.CancelledError):  # not by our caller
            raise ToolError(f"{self._tool.name} failed: something it waited for was cancelled")
        return error

    def _unfinished(self) -> ToolError:
        tool = self._tool
        effects = ", and may have done a part of its work"
        if self._stopped():
            return Cancelled(f"the call was cancelled{effects}")
        effects = "" if tool.tier is Tier.READ_ONLY else effects
        return TimedOut(
            f"{tool.name} timed out after {tool.timeout:g} s{effects}. Try a smaller piece of work"
        )

    def _raise_if_stopped(self) -> None:
        if self._stopped():
            raise Cancelled()


def overdue_keys(*queues: Hashable) -> list[Hashable]:
    return [("overdue", key) for key in queues]


async def wait_for_overdue(
    keys: list[Hashable], driver: Driver, seconds: float, stopped: Callable[[], bool]
) -> None:
    holders = [slot.holder for slot in scheduler.slots_in(keys)]
    stuck = next((each for each in holders if isinstance(each, _Overdue)), None)
    if stuck is None:
        return
    with Slot(keys, read_only=True) as slot:
        if await slot.wait(driver, min(time.monotonic() + seconds, stuck.give_up_at), stopped):
            return
    if stopped():
        raise Cancelled()
    raise ToolError(
        f"not run: an earlier call of {stuck.name} is still running past its deadline, and could "
        "undo this one. Try again later, or tell the user"
    )


def _release(slots: Iterable[Slot]) -> None:
    for slot in slots:
        slot.release()
