"""Finds a call's position among those of its run.

An agent's call stands where its step does. In any other workflow, calls are ordered by arrival.
A run that is restored from a saved context starts those that were in progress all at once, and
backwards, so calls that come together are sorted.
"""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from workflows import Context

from .._core.call import CallContext
from .._core.errors import ToolError
from .._runtime.drivers import Driver, Stop
from .._runtime.ordering.positions import Arrival, Position, direct_call, enclosing, nested
from .._runtime.ordering.turns import Access, TurnCall, TurnPosition, not_run
from . import _internals
from ._steps import ToolStep, tool_step

_LOOP_PASSES_TO_NOTE_A_STEP = 64

_finishing: dict[Hashable, set[asyncio.Task[Any]]] = {}  # by run: steps whose call has ended


class _InAsyncStep(Arrival):
    async def wait_to_ask(self, driver: Driver, stop: Stop) -> None:
        """A context saved at the question must have the earlier calls as done."""
        if steps := _finishing.get(self.keys, set()) - {asyncio.current_task()}:
            await asyncio.wait(steps, timeout=1)
        for _ in range(_LOOP_PASSES_TO_NOTE_A_STEP):
            await asyncio.sleep(0)

    def release(self, error: BaseException | None) -> None:
        step = asyncio.current_task() if error is None else None
        if step and step not in _finishing.setdefault(self.keys, set()):
            _finishing[self.keys].add(step)
            step.add_done_callback(self._forget)
        super().release(error)

    def _forget(self, step: asyncio.Task[Any]) -> None:
        _finishing[self.keys].remove(step)
        if not _finishing[self.keys]:
            del _finishing[self.keys]


class _InToolStep(_InAsyncStep):
    """Behind the earlier steps of its turn. A foreign tool may make several calls in its step."""

    def __init__(self, step: ToolStep, name: str, read_only: bool, driver: Driver) -> None:
        super().__init__(step, read_only=read_only, loop=driver.loop)
        access = Access.of(read_only and name == step.call.name)
        self._in_turn = TurnPosition(step, step.call, step.earlier(), access, _follow)

    async def wait(self, driver: Driver, caller: CallContext, stop: Stop) -> None:
        await self._in_turn.wait(driver, caller, stop)
        await super().wait(driver, caller, stop)

    def release(self, error: BaseException | None) -> None:
        self._in_turn.release(error)
        super().release(error)


def _follow(earlier: TurnCall, error: BaseException) -> BaseException:
    """To wait would hold one of the few workers that the earlier call needs to go on."""
    return not_run("was still waiting for an answer", earlier)


class _InSyncStep(Arrival):
    @property
    def can_pause(self) -> bool:
        """The workflow sends no event of a sync step while that waits."""
        return False


class _OrderLost(Position):
    """In a turn that an older release has restored in another order."""

    async def wait(self, driver: Driver, caller: CallContext, stop: Stop) -> None:
        raise ToolError(
            "not run: the order of this turn was lost when the run was restored (keeping it needs "
            f"llama-index-workflows {_internals.RESTORES_IN_ORDER_FROM} or later). "
            "Send the calls that were not run again"
        )


@dataclass(eq=False)
class _Arriving:
    number: int
    read_only: bool
    position: Position | None = None


_arriving: dict[Hashable, list[_Arriving]] = {}  # by run: calls that have no position yet


def id_of(run: Context) -> int:
    return id(run.store)  # every step of a run has the same store


async def position_in_run(
    run: Context | None, tool: str, read_only: bool, driver: Driver
) -> Position:
    if run is None:
        return direct_call(driver, read_only)
    name = "llamaindex", id_of(run)
    if driver.loop is None:
        return _InSyncStep(name, read_only=read_only, loop=None)
    if not _internals.RESTORES_IN_ORDER and _internals.is_among_restored_calls(run):
        return _OrderLost()
    step = tool_step(run)
    if step and step.enclosing == enclosing.get():  # not from inside another call of ours
        await asyncio.sleep(0)  # for the other steps of a restored run to start
        return _InToolStep(step, tool, read_only, driver)
    own = _Arriving(_internals.work_item_number(), read_only)
    _arriving.setdefault(nested(name), []).append(own)
    try:
        if own.number:
            await asyncio.sleep(0)
    except BaseException as error:
        _assign_positions(name, own, driver).release(error)
        raise
    return _assign_positions(name, own, driver)


def _assign_positions(name: Hashable, own: _Arriving, driver: Driver) -> Position:
    for each in sorted(_arriving.pop(nested(name), ()), key=lambda each: each.number):
        each.position = _InAsyncStep(name, read_only=each.read_only, loop=driver.loop)
    assert own.position is not None
    return own.position
