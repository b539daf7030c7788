"""Orders the calls of one model turn when a framework delivers them in any order.

The first call to arrive reserves a slot for each call of the turn. A call then waits for the
earlier slots, but not for ever: a sibling may have been stopped on its way and never come.
"""

import os
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from ..._core.call import CallContext
from ..._core.locks import fork_safe_lock
from ..drivers import Driver, Stop
from ..interrupts import is_pause
from .positions import CallRecord, Position
from .scheduler import Slot

ARRIVAL_TIMEOUT = 1.0  # on an idle machine
_MAX_ARRIVAL_TIMEOUT = 60.0
# A call needs up to about this many turns on a processor to reach its tool. When each of those
# takes long to come, as a late wake-up shows, the timeout grows to match.
_WAKE_UPS_TO_ARRIVE = 200
_CHECK_INTERVAL = 0.2
_MAX_TURNS = 1024  # a turn whose last calls never come is remembered until it is pushed out

_lock = fork_safe_lock()
_turns: dict[Hashable, "Turn"] = {}
_warned = False
os.register_at_fork(after_in_child=_turns.clear)

# Given an earlier call's interrupt and whether it came from the same task: what a later call
# raises, to wait for the resume without asking the person again.
Suspend = Callable[[BaseException, bool], BaseException]


@dataclass(frozen=True)
class PlannedCall:
    """A call as the model wrote it. Its `index` in the message tells it apart; ids can repeat."""

    index: int
    name: str
    read_only: bool


@dataclass(frozen=True)
class TurnPlan:
    key: Hashable  # the same for each call of the turn, and after a resume
    calls: Iterable[PlannedCall]  # those that are expected to come; read by the first alone
    suspend: Suspend
    advice: str | None  # for a warning that a call didn't come; None if that is to be expected


class TurnPosition(Position):
    def __init__(self, turn: "Turn", call: PlannedCall) -> None:
        super().__init__()
        self.turn = turn
        self.call = call
        self.rank = len(turn.positions)
        self.keys = (turn,)
        self.task: Hashable = None  # the framework's unit of work, which a resume runs again
        self.arrived = False
        self.pause: BaseException | None = None
        self._to_run = Slot(self.keys, read_only=call.read_only)
        # LangGraph matches answers to questions by position, so even reads ask one by one.
        self._to_ask = Slot([(turn, "questions")], read_only=False)

    @property
    def released(self) -> bool:
        return self._to_run.released

    @property
    def can_pause(self) -> bool:
        """A resume runs its whole task again, and another process wouldn't know what has run.

        And the answer to a task's first question, if it is sent twice, is taken for its second.
        """
        for earlier in self.turn.positions[: self.rank]:
            wrote = earlier.record.started and not earlier.call.read_only
            if earlier.task == self.task and (wrote or earlier.record.question is not None):
                return False
        return True

    async def wait(self, driver: Driver, caller: CallContext, stop: Stop) -> None:
        await self._wait_for(self._to_run, driver, stop)

    async def wait_to_ask(self, driver: Driver, stop: Stop) -> None:
        await self._wait_for(self._to_ask, driver, stop)

    def release(self, error: BaseException | None) -> None:
        with _lock:
            self.turn.note_end(self, error)
            self.vacate()

    def vacate(self) -> None:
        if not self.released:
            self._to_run.release()
            self._to_ask.release()
            self.turn.note_vacancy()

    async def _wait_for(self, slot: Slot, driver: Driver, stop: Stop) -> None:
        while True:
            due = time.monotonic() + _CHECK_INTERVAL
            if await slot.wait(driver, due, stop):
                break
            if stop():
                return
            self.turn.give_up_on_missing_calls(lag=time.monotonic() - due)
        if paused := self.turn.paused_before(self):
            assert paused.pause is not None
            raise self.turn.plan.suspend(paused.pause, paused.task == self.task)


class Turn:
    def __init__(self, plan: TurnPlan, task: Hashable, before_pause: "Turn | None") -> None:
        self.plan = plan
        self.positions: list[TurnPosition] = []
        self.finished: dict[int, TurnPosition] = before_pause.finished if before_pause else {}
        self.self_pausing: set[int] = before_pause.self_pausing if before_pause else set()
        self._reserved: dict[int, TurnPosition] = {}
        self._first_paused: TurnPosition | None = None
        self._first_held = 0  # the rank of the first position that is not released
        self._last_progress = time.monotonic()
        self._worst_lag = 0.0
        for call in plan.calls:
            self._reserve(call, task)

    def is_resumed_by(self, calls: Sequence[PlannedCall]) -> bool:
        if self._first_paused is None:
            return False
        reserved = (self._reserved.get(call.index) for call in calls)
        return all(position is not None and position.released for position in reserved)

    def claim(self, calls: Sequence[PlannedCall], task: Hashable) -> TurnPosition:
        """A call that was given up on, or that a person changed into a write, goes last."""
        reserved = ((call, self._reserved.get(call.index)) for call in calls)
        free = ((call, each) for call, each in reserved if each and not each.arrived)
        call, position = next(free, (calls[0], None))
        if position is None:
            position = self._append(call)
        elif position.released or (position.call.read_only and not call.read_only):
            unfit, position = position, self._append(call)
            unfit.vacate()
        position.arrived = True
        position.task = task
        self._last_progress = time.monotonic()
        return position

    def paused_before(self, position: TurnPosition) -> TurnPosition | None:
        paused = self._first_paused
        return paused if paused and paused.rank < position.rank else None

    def note_end(self, position: TurnPosition, error: BaseException | None) -> None:
        if position.record.paused_itself:
            self.self_pausing.add(position.call.index)
        if error is None:
            self.finished[position.call.index] = position
        elif is_pause(error):  # the rest of the turn pauses too, so order holds across the resume
            position.pause = error
            self._first_paused = self.paused_before(position) or position

    def note_vacancy(self) -> None:
        self._last_progress = time.monotonic()
        while self._first_held < len(self.positions) and self.positions[self._first_held].released:
            self._first_held += 1
        is_over = self._first_held == len(self.positions) and self._first_paused is None
        if is_over and _turns.get(self.plan.key) is self:
            del _turns[self.plan.key]

    def give_up_on_missing_calls(self, lag: float) -> None:
        """Let later calls pass those at the front that should have arrived by now."""
        with _lock:
            self._worst_lag = max(self._worst_lag, lag)
            timeout = ARRIVAL_TIMEOUT + _WAKE_UPS_TO_ARRIVE * self._worst_lag
            if time.monotonic() < self._last_progress + min(timeout, _MAX_ARRIVAL_TIMEOUT):
                return
            missing = []
            for position in self.positions[self._first_held :]:
                if position.arrived and not position.released:
                    break
                if not position.released:
                    missing.append(position)
                    position.vacate()
        if missing and self.plan.advice:
            _warn_once(missing[0].call.name, self.plan.advice)

    @property
    def is_idle(self) -> bool:
        return not any(each.arrived and not each.released for each in self.positions)

    def _reserve(self, call: PlannedCall, task: Hashable) -> None:
        earlier = self.finished.get(call.index)
        if earlier and earlier.task != task:  # it finished in a task that doesn't run again
            return
        position = self._append(call)
        if earlier and call.index not in self.self_pausing:
            position.record = CallRecord(earlier.record.question, result=earlier.record.result)

    def _append(self, call: PlannedCall) -> TurnPosition:
        position = self._reserved[call.index] = TurnPosition(self, call)
        self.positions.append(position)
        return position


def position_in_turn(plan: TurnPlan, own: Sequence[PlannedCall], task: Hashable) -> TurnPosition:
    """`own` is the call that has arrived, or all that it can't be told apart from."""
    with _lock:
        turn = _turns.get(plan.key)
        if turn is None or turn.is_resumed_by(own):
            _forget_an_idle_turn()
            turn = _turns[plan.key] = Turn(plan, task, before_pause=turn)
        return turn.claim(own, task)


def _forget_an_idle_turn() -> None:
    if len(_turns) >= _MAX_TURNS:
        oldest = next((turn for turn in _turns.values() if turn.is_idle), None)
        if oldest:
            del _turns[oldest.plan.key]
            for position in oldest.positions:
                position.vacate()


def _warn_once(name: str, advice: str) -> None:
    global _warned
    with _lock:
        warned, _warned = _warned, True
    if not warned:
        warnings.warn(
            f"toolkeep: a call of {name} did not reach its tool within {ARRIVAL_TIMEOUT:g} s, so "
            f"later calls of its turn went ahead. To guarantee their order, {advice}.",
            stacklevel=2,
        )
