"""Orders the calls of one model turn when a framework delivers them in any order.

Each call waits until every earlier one has shown what it does, and has ended if the two can't run
together. If that takes too long the later call fails: it never goes first.
"""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from enum import Enum, auto

from ..._core.call import CallContext
from ..._core.errors import ToolError
from ..._core.locks import fork_safe_lock
from ..drivers import Driver, Stop
from .positions import CallRecord, Position

ARRIVAL_TIMEOUT = 30.0  # for a call of which nothing has been seen
RUNNING_TIMEOUT = 600.0  # for one that is in middleware or in a foreign tool

_lock = fork_safe_lock()


class Access(Enum):
    READ = auto()
    CHANGE = auto()
    FOREIGN = auto()  # may change things, but such calls are not ours to order among themselves

    @classmethod
    def of(cls, read_only: bool) -> "Access":
        return cls.READ if read_only else cls.CHANGE

    def excludes(self, other: "Access") -> bool:
        return self is not other or self is Access.CHANGE


class TurnCall:
    """How far one call of a turn has come."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.record = CallRecord()
        self.is_started = False  # whether the framework is known to be working on it
        self.access: Access | None = None  # known from when it reaches its tool
        self.is_over = False
        self.error: BaseException | None = None  # if it has stopped, and may be made again
        self.absent_after = math.inf  # if it hasn't started by then, it isn't going to
        self._positions = 0  # while it is in one, its own deadlines bound the wait for it
        self._is_given_up = False
        self._passed_by: set[Access] = set()
        self._changed: Future[None] = Future()

    def start(self) -> None:
        with _lock:
            self.is_started, self.is_over, self.error = True, False, None
            self._wake()

    def arrive(self, access: Access) -> bool:
        """Whether it is in time: no later call that had to wait for it has gone ahead."""
        with _lock:
            self.is_started, self.is_over, self.access = True, False, access
            self._positions += 1
            self._wake()
            return not any(map(access.excludes, self._passed_by))

    def leave(self) -> None:
        with _lock:
            self._positions -= 1
            self._wake()

    def end(self, error: BaseException | None = None) -> None:
        with _lock:
            self.is_over, self.error = True, error
            self._wake()

    async def let_pass(
        self, later: Access, driver: Driver, stop: Stop, absent_after: float = math.inf
    ) -> BaseException | None:
        """Waits until a later call may run. Returns the error if this one has stopped short."""
        absent_after = min(absent_after, self.absent_after)
        while not stop():
            with _lock:
                if self.access and not self.access.excludes(later):
                    return None
                if self.is_over and self.error:
                    return self.error
                if self.is_over or (not self.is_started and time.monotonic() >= absent_after):
                    self._passed_by.add(later)
                    return None
                if self._is_given_up:
                    raise not_run(f"has not {'ended' if self.is_started else 'started'}", self)
                changed, give_up_at = self._changed, time.monotonic() + self._timeout()
                deadline = give_up_at if self.is_started else min(give_up_at, absent_after)
            await driver.wait(changed, deadline, stop)
            with _lock:
                if not changed.done() and time.monotonic() >= give_up_at:
                    self._wake()
                    self._is_given_up = True
        return None

    def _timeout(self) -> float:
        if self._positions:
            return math.inf
        return RUNNING_TIMEOUT if self.is_started else ARRIVAL_TIMEOUT

    def _wake(self) -> None:
        self._is_given_up = False
        changed, self._changed = self._changed, Future()
        changed.set_result(None)


def not_run(why: str, earlier: TurnCall) -> ToolError:
    return ToolError(
        f"not run: it must follow the call of {earlier.name} in this turn, which {why}. "
        "Look at that call's result, and send this one again if it is still needed"
    )


# Given an earlier call that has stopped short, and its error: what a later call raises.
Follow = Callable[[TurnCall, BaseException], BaseException]


class TurnPosition(Position):
    """Whoever sees the call end tells `call.end`: middleware may go on to make it again."""

    def __init__(
        self,
        turn: Hashable,
        call: TurnCall,
        earlier: Sequence[TurnCall],
        access: Access,
        follow: Follow,
        absent_after: float = math.inf,
    ) -> None:
        super().__init__()
        self.keys = (turn,)
        self.call = call
        self.earlier = earlier
        self._access = access
        self._follow = follow
        self._absent_after = absent_after
        self._is_in_time = call.arrive(access)

    async def wait(self, driver: Driver, caller: CallContext, stop: Stop) -> None:
        if not self._is_in_time:
            raise ToolError(
                "not run: a later call of this turn has already run, without this one's effect. "
                "Send this call again, and then the later ones that depend on it"
            )
        await self._wait_as(self._access, driver, stop)

    async def wait_to_ask(self, driver: Driver, stop: Stop) -> None:
        """LangGraph matches answers to questions by position, so even reads ask one by one."""
        await self._wait_as(Access.CHANGE, driver, stop)

    def release(self, error: BaseException | None) -> None:
        self.call.leave()

    async def _wait_as(self, access: Access, driver: Driver, stop: Stop) -> None:
        # Nearest first, so that the end of a call wakes the next one and not the whole turn.
        for call in reversed(self.earlier):
            if error := await call.let_pass(access, driver, stop, self._absent_after):
                raise self._follow(call, error)
