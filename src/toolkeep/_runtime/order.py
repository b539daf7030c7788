"""Who waits for whom.

A ticket is a place in one or more lines. It waits for every earlier ticket in them, except that
read-only tickets don't wait for one another. Lines stand for a conversation, a model's turn, a
file, or the calls that are still running after their time.
"""

import asyncio
import os
from collections.abc import Hashable, Iterable
from contextvars import ContextVar

from .._core.call import CallContext, Result
from .._core.signals import Promise, lasting_lock
from .waiting import Stop, Waiter

_lock = lasting_lock()
_lines: dict[Hashable, dict["Ticket", None]] = {}
os.register_at_fork(after_in_child=_lines.clear)

# The calls that the running code is part of. A call made from inside another, by a sub-agent or
# an approver, must not wait for the one that is waiting for it.
enclosing: ContextVar[tuple["Ticket", ...]] = ContextVar("toolkeep_enclosing", default=())


class Ticket:
    replay: Result | None = None  # the result, if the call ran before its turn was interrupted
    asked: str | None = None  # why the call needed approval, then or now
    ran = False  # whether its function was started
    interrupted_inside = False  # whether the tool itself raised a framework's interrupt

    @property
    def can_pause(self) -> bool:
        return True

    def __init__(self, lines: Iterable[Hashable], read_only: bool) -> None:
        self.lines = tuple(dict.fromkeys(lines))
        self.read_only = read_only
        self.gone = Promise()
        self.ahead: list[Ticket] = []
        with _lock:
            for line in self.lines:
                if members := _lines.get(line):
                    self.ahead += self._to_wait_for(members)
                    members[self] = None
                else:
                    _lines[line] = {self: None}

    @property
    def own_lines(self) -> tuple[Hashable, ...]:
        """Its lines, as far as they are not shared with other conversations."""
        return self.lines

    def _to_wait_for(self, members: Iterable["Ticket"]) -> list["Ticket"]:
        outer = enclosing.get()
        return [m for m in members if not (self.read_only and m.read_only) and m not in outer]

    async def wait(self, waiter: Waiter, deadline: float, stop: Stop) -> bool:
        for other in self.ahead:
            if not await waiter.until(other.gone, deadline, stop):
                return False
        return True

    async def wait_to_ask(self, waiter: Waiter, stop: Stop) -> None:
        """For a ticket whose questions must come in order too."""

    def belongs_to(self, caller: CallContext) -> None:
        """For a ticket that was drawn before its caller was known."""

    def leave(self) -> None:
        with _lock:
            if self.gone.done:
                return
            for line in self.lines:
                members = _lines.get(line, {})
                members.pop(self, None)
                if not members:
                    _lines.pop(line, None)
            self.ahead = []
            self.gone.keep()


class Unclaimed(Ticket):
    """A place among calls that merely share an event loop. It waits only for its conversation."""

    def __init__(self, read_only: bool, on_loop: bool) -> None:
        """A blocking call stands alone: if it waited for its thread's loop, neither could go on."""
        self.conversation: Hashable = None
        self.claimed = Promise()
        super().__init__([line_of(asyncio.get_running_loop() if on_loop else object())], read_only)

    @property
    def own_lines(self) -> tuple[Hashable, ...]:
        return tuple((line, self.conversation) for line in self.lines)

    def belongs_to(self, caller: CallContext) -> None:
        self.conversation = caller.user, caller.session
        self.claimed.keep()

    async def wait(self, waiter: Waiter, deadline: float, stop: Stop) -> bool:
        for other in self.ahead:
            assert isinstance(other, Unclaimed)
            await waiter.until(other.claimed, deadline, stop)
            is_ours = other.conversation == self.conversation
            if stop() or (is_ours and not await waiter.until(other.gone, deadline, stop)):
                return False
        return True

    def leave(self) -> None:
        super().leave()
        self.claimed.keep()


def standing_in(lines: Iterable[Hashable]) -> list[Ticket]:
    with _lock:
        return [ticket for line in lines for ticket in _lines.get(line, ())]


def line_of(name: Hashable) -> Hashable:
    """Calls from inside another call have a line of their own."""
    return name, *enclosing.get()[-1:]


def arrive(name: Hashable, read_only: bool) -> Ticket:
    """Join a line in order of arrival."""
    return Ticket([line_of(name)], read_only)
