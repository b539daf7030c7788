"""Finds a call's place among those of its run.

A run starts its calls in the model's order. A run that is restored from a saved context starts
those that were in progress all at once, and backwards, so calls that come together are sorted.
"""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from .._runtime import order
from .._runtime.waiting import Stop, Waiter


class _Ticket(order.Ticket):
    async def wait_to_ask(self, waiter: Waiter, stop: Stop) -> None:
        """A context saved at the question must have the earlier calls as done."""
        if steps := _finishing.get(self.lines[0], set()) - {asyncio.current_task()}:
            await asyncio.wait(steps, timeout=1)
        for _ in range(64):  # the workflow notes each finished step within a few of these
            await asyncio.sleep(0)


class _Blocking(order.Ticket):
    @property
    def can_pause(self) -> bool:
        """The workflow sends no event of a sync step while that waits."""
        return False


@dataclass(eq=False)
class _Arrival:
    number: int
    read_only: bool
    ticket: order.Ticket | None = None


_together: dict[Hashable, list[_Arrival]] = {}
_finishing: dict[Hashable, set[asyncio.Task[Any]]] = {}  # steps whose call has ended


@asynccontextmanager
async def place(run: Hashable, read_only: bool, on_loop: bool) -> AsyncIterator[order.Ticket]:
    if run is None:
        ticket = order.Unclaimed(read_only, on_loop)
        try:
            yield ticket
        finally:
            ticket.leave()
        return
    line, own = order.line_of(("llamaindex", run)), _Arrival(_work_item(), read_only)
    try:
        if on_loop and own.number:
            _together.setdefault(line, []).append(own)
            try:
                await asyncio.sleep(0)
            finally:
                for each in sorted(_together.pop(line, ()), key=lambda each: each.number):
                    each.ticket = _Ticket([line], each.read_only)
        own.ticket = own.ticket or (_Ticket if on_loop else _Blocking)([line], read_only)
        yield own.ticket
        if on_loop and own.number:
            _note_finishing(line)
    finally:
        if own.ticket:
            own.ticket.leave()


def _note_finishing(line: Hashable) -> None:
    def forget(step: asyncio.Task[Any]) -> None:
        _finishing[line].remove(step)
        if not _finishing[line]:
            del _finishing[line]

    if (step := asyncio.current_task()) and step not in _finishing.setdefault(line, set()):
        _finishing[line].add(step)
        step.add_done_callback(forget)


def _work_item() -> int:
    """The workflow numbers each event that it hands to a step, but has no public way to ask."""
    with suppress(ImportError, LookupError, AttributeError, ValueError):
        from workflows.runtime.types.results import StepWorkerStateContextVar

        return int(str(StepWorkerStateContextVar.get().state.work_item_id).rpartition("_")[2])
    return 0
