"""Orders the calls of one model turn when a framework delivers them in any order.

The first call to arrive sets a seat for each call of the turn. A call then waits for the earlier
seats, but not for ever: a sibling may have been stopped on its way and never come.
"""

import math
import os
import time
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from .._core.call import Result
from .._core.signals import Promise, lasting_lock
from .order import Ticket
from .waiting import Stop, Waiter

PATIENCE = 1.0
_MAX_TURNS = 1024  # a turn whose last calls never come is remembered until it is pushed out

_lock = lasting_lock()
_turns: dict[Hashable, "Turn"] = {}
_warned = False
os.register_at_fork(after_in_child=_turns.clear)


@dataclass(frozen=True)
class Planned:
    """A call as the model wrote it."""

    id: str | None
    name: str
    args: object
    read_only: bool


class Seat(Ticket):
    def __init__(self, turn: "Turn", call: Planned) -> None:
        super().__init__([turn], call.read_only)
        self.turn = turn
        self.call = call
        self.task: Hashable = None  # the framework's unit of work, which an interrupt runs again
        self.taken = Promise()
        self.pause: BaseException | None = None

    @property
    def can_pause(self) -> bool:
        """A resume runs its whole task again, and another process wouldn't know what has run.

        And the answer to a task's first question, if it is sent twice, is taken for its second.
        """
        earlier = (s for s in self.turn.seats[: self.turn.seats.index(self)] if s.task == self.task)
        return not any(s.asked is not None or (s.ran and not s.read_only) for s in earlier)

    async def wait(self, waiter: Waiter, deadline: float, stop: Stop) -> bool:
        for other in self.ahead:
            assert isinstance(other, Seat)
            if not (other.gone.done or await waiter.until(other.taken, self.turn.patience, stop)):
                if stop():
                    return False
                other.give_up()
            if not await waiter.until(other.gone, deadline, stop):
                return False
            self.turn.renew_patience()
            if other.pause:
                raise self.turn.suspend(other.pause, other.task == self.task)
        return True

    async def wait_to_ask(self, waiter: Waiter, stop: Stop) -> None:
        """LangGraph matches answers to questions by position, so even reads ask one by one."""
        self.ahead = [*self.turn.seats[: self.turn.seats.index(self)]]
        await self.wait(waiter, math.inf, stop)

    def give_up(self) -> None:
        global _warned
        with _lock:
            if self.taken.done:
                return
            self.leave()
            warned, _warned = _warned, True
        if not warned:
            warnings.warn(
                f"toolkeep: a call of {self.call.name} did not reach its tool within "
                f"{PATIENCE:g} s, so later calls of its turn went ahead. To guarantee their order, "
                "put toolkeep.langchain.InOrder() first in the agent's middleware.",
                stacklevel=2,
            )

    def finish(self, result: Result | None, interrupt: BaseException | None = None) -> None:
        """`interrupt` pauses the rest of the turn, so that order holds across the resume."""
        turn = self.turn
        with _lock:
            self.pause = interrupt
            if result:
                self.replay = result
                turn.finished[self.call.id] = self
            if self.interrupted_inside:
                turn.replays_itself.add(self.call.id)
            self.leave()
            over = all(s.taken.done and s.gone.done and not s.pause for s in turn.seats)
            if over and _turns.get(turn.key) is turn:
                del _turns[turn.key]


Suspend = Callable[[BaseException, bool], BaseException]


class Turn:
    def __init__(self, key: Hashable, suspend: Suspend, before: "Turn | None") -> None:
        self.key = key
        self.suspend = suspend
        self.seats: list[Seat] = []
        self.finished: dict[str | None, Seat] = {}
        self.replays_itself: set[str | None] = set()
        if before:
            self.finished, self.replays_itself = before.finished, before.replays_itself
        self.renew_patience()

    def renew_patience(self) -> None:
        self.patience = time.monotonic() + PATIENCE


def take_seat(
    key: Hashable, task: Hashable, calls: Sequence[Planned], own: Planned, suspend: Suspend
) -> Seat:
    """The place of `own` among `calls`. Call `finish` on it, whatever happens."""
    with _lock:
        turn = _turns.get(key)
        again = turn and any(s.call.id == own.id and s.gone.done for s in turn.seats)
        if turn is None or (again and any(seat.pause for seat in turn.seats)):  # a resume
            turn = _turns[key] = Turn(key, suspend, turn)
            # Calls that finished in tasks of their own don't come again.
            done = turn.finished
            turn.seats = [
                Seat(turn, c) for c in calls if c.id not in done or done[c.id].task == task
            ]
            for seat in turn.seats:
                if (before := done.get(seat.call.id)) and seat.call.id not in turn.replays_itself:
                    seat.replay, seat.asked = before.replay, before.asked
            if len(_turns) > _MAX_TURNS:
                idle = (k for k, t in _turns.items() if t is not turn and _is_idle(t))
                _turns.pop(next(idle, None), None)
        free = [s for s in turn.seats if s.call.id == own.id and not s.taken.done]
        seat = next((s for s in free if s.call == own), free[0]) if free else Seat(turn, own)
        # A call that was given up on, or that a person changed into a write, goes last.
        if seat.gone.done or (seat.read_only and not own.read_only):
            seat.taken.keep()
            seat.leave()
            seat = Seat(turn, own)
        if seat not in turn.seats:
            turn.seats.append(seat)
        seat.ahead += [s for s in turn.seats[: turn.seats.index(seat)] if s.pause]
        seat.task = task
        seat.taken.keep()
        turn.renew_patience()
        return seat


def _is_idle(turn: Turn) -> bool:
    """An idle turn may be forgotten, and its empty seats with it."""
    if any(seat.taken.done and not seat.gone.done for seat in turn.seats):
        return False
    for seat in turn.seats:
        seat.leave()
    return True
