"""Finds a call's place among those of its run.

A run starts its calls in the model's order. A run that is restored from a saved context starts
those that were in progress all at once, and backwards, so calls that come together are sorted.
"""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from .._runtime import order


@dataclass(eq=False)
class _Arrival:
    number: int
    read_only: bool
    ticket: order.Ticket | None = None


_together: dict[Hashable, list[_Arrival]] = {}


@asynccontextmanager
async def place(run: Hashable, read_only: bool, on_loop: bool) -> AsyncIterator[order.Ticket]:
    line, own = order.line_of(("llamaindex", run)), _Arrival(_work_item(), read_only)
    try:
        if on_loop and own.number:
            _together.setdefault(line, []).append(own)
            try:
                await asyncio.sleep(0)
            finally:
                for each in sorted(_together.pop(line, ()), key=lambda each: each.number):
                    each.ticket = order.Ticket([line], each.read_only)
        own.ticket = own.ticket or order.Ticket([line], read_only)
        yield own.ticket
    finally:
        if own.ticket:
            own.ticket.leave()


def _work_item() -> int:
    """The workflow numbers each event that it hands to a step, but has no public way to ask."""
    with suppress(ImportError, LookupError, AttributeError, ValueError):
        from workflows.runtime.types.results import StepWorkerStateContextVar

        return int(str(StepWorkerStateContextVar.get().state.work_item_id).rpartition("_")[2])
    return 0
