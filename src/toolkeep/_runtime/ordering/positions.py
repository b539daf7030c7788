"""Where a call stands among the others. An adapter takes a position as soon as a call arrives."""

import asyncio
import math
from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

from ..._core.call import CallContext, Result
from ..._core.errors import ToolError
from ..drivers import Driver, Stop, running_loop
from .scheduler import Slot, scheduler

# The calls that the running code is part of. A call made from inside another, by a sub-agent or
# an approver, must not wait for the one that is waiting for it.
enclosing: ContextVar[tuple["Position", ...]] = ContextVar("toolkeep_enclosing", default=())


@dataclass
class CallRecord:
    """What has come of a call. It outlasts a pause, after which a framework may call again."""

    question: str | None = None  # why it needed approval
    started: bool = False
    paused_itself: bool = False  # whether its own function raised the framework's interrupt
    result: Result | None = None


class Position:
    """The position of a call that something else has put in order, so it waits for nothing.

    Use it in a `with` block around the whole call.
    """

    def __init__(self) -> None:
        self.record = CallRecord()
        self.keys: tuple[Hashable, ...] = ()  # the queues that only its conversation joins
        self.files: frozenset[Hashable] = frozenset()  # the queues of the files that it holds

    @property
    def can_pause(self) -> bool:
        """Whether a framework may stop the run here to ask a person, and call again later."""
        return True

    async def wait(self, driver: Driver, caller: CallContext, stop: Stop) -> None:
        """Returns when the call may run, or has been stopped."""

    async def wait_to_ask(self, driver: Driver, stop: Stop) -> None:
        """Returns when the call may put a question to a person, or has been stopped."""

    def release(self, error: BaseException | None) -> None:
        """The call is over. `error` is what it raised."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.release(error)


class Arrival(Position):
    """The end of the queue with this name. `loop` runs the call, if it is an async one."""

    def __init__(
        self, name: Hashable, *, read_only: bool, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        super().__init__()
        self.keys = (nested(name),)
        self._slot = Slot(self.keys, read_only=read_only, holder=loop)

    async def wait(self, driver: Driver, caller: CallContext, stop: Stop) -> None:
        await wait_for(self._slot, driver, math.inf, stop)

    def release(self, error: BaseException | None) -> None:
        self._slot.release()


class DirectCall(Position):
    """For an async call outside any run, whose conversation is not known when it arrives.

    The calls on a loop join their conversations' queues in the order in which they arrived.
    """

    def __init__(self, *, read_only: bool, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._read_only = read_only
        self._arrivals = nested(loop)
        self._slot = Slot([self._arrivals], read_only=False)

    async def wait(self, driver: Driver, caller: CallContext, stop: Stop) -> None:
        with self._slot as arrival:
            if not await arrival.wait(driver, stop=stop):
                return
            self.keys = ((self._arrivals, caller.user, caller.session),)
            self._slot = Slot(self.keys, read_only=self._read_only)
        await self._slot.wait(driver, stop=stop)

    def release(self, error: BaseException | None) -> None:
        self._slot.release()


def direct_call(driver: Driver, read_only: bool) -> Position:
    """A blocking call stands alone: if it waited for its thread's loop, neither could go on."""
    return DirectCall(read_only=read_only, loop=driver.loop) if driver.loop else Position()


def nested(name: Hashable) -> Hashable:
    """Calls from inside another call have a queue of their own."""
    return name, *enclosing.get()[-1:]


async def wait_for(slot: Slot, driver: Driver, deadline: float, stop: Stop) -> bool:
    """Like `slot.wait`, but it doesn't block a loop that the calls ahead need."""
    if slot.is_ready:
        return True
    blocked = None if driver.loop else running_loop()
    if blocked and any(other.holder is blocked for other in scheduler.slots_in(slot.keys)):
        raise ToolError(
            "not run: this blocking call would stop the event loop on which an earlier call is "
            "still in progress. The program should await aexecute instead; tell the user"
        )
    return await slot.wait(driver, deadline, stop)
