"""Finds a call's position among those of its run.

An agent's call stands where its step does. In any other workflow, calls are ordered by arrival.
A run that is restored from a saved context starts those that were in progress all at once, and
backwards, so calls that come together are sorted.

An agent starts its steps in the model's order, and only then looks for each tool, whoever's it is.
LlamaIndex reports their start and end to span handlers, which can't hold a step back.
"""

import asyncio
import inspect
import warnings
from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from llama_index.core.agent.workflow import AgentOutput, ToolCall, ToolCallResult
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index_instrumentation import get_dispatcher
from workflows import Context

from .._runtime.adapter import (
    Access,
    Arrival,
    CallContext,
    Driver,
    Position,
    Stop,
    ToolError,
    TurnCall,
    TurnPosition,
    direct_call,
    enclosing,
    nested,
    not_run,
)
from . import _internals

_has_warned = False

_LOOP_PASSES_TO_NOTE_A_STEP = 64

_finishing: dict[Hashable, set[asyncio.Task[Any]]] = {}  # by run: steps whose call has ended


@dataclass(eq=False)
class ToolStep:
    turn: list["ToolStep"]
    event: ToolCall
    order: tuple[int, int]
    call: TurnCall
    enclosing: tuple[Position, ...] = field(default_factory=enclosing.get)
    overtaken_by: list["ToolStep"] = field(default_factory=list)  # begun before this one ended
    ran_foreign_tool: bool = False

    def earlier(self) -> list[TurnCall]:
        steps = sorted(self.turn, key=lambda step: step.order)
        return [step.call for step in steps if step.order < self.order]


_turns: WeakKeyDictionary[Any, list[ToolStep]] = WeakKeyDictionary()  # by the store of a run
_current: ContextVar[tuple[str, ToolStep] | None] = ContextVar("toolkeep_step", default=None)
_last_entered: ContextVar[Context | None] = ContextVar("toolkeep_context", default=None)


def step_context() -> Context | None:
    """The context of the workflow step that is running."""
    return _internals.step_context() if _internals.TELLS_STEP_CONTEXT else _last_entered.get()


def tool_step(run: Context) -> ToolStep | None:
    """The step of this run in which the calling code is, if it is an agent's tool call."""
    current = _current.get()
    return current[1] if current and current[1].turn is _turns.get(run.store) else None


class _StepWatcher(NullSpanHandler):
    """It records no spans, so a trivial call needn't open one for its sake."""

    def span_enter(self, id_: str, bound_args: inspect.BoundArguments, *_: Any, **__: Any) -> None:
        run, event = bound_args.arguments.get("ctx"), bound_args.arguments.get("ev")
        if not isinstance(run, Context):
            return
        if not _internals.TELLS_STEP_CONTEXT and not id_.partition("-")[0].endswith(".run"):
            _last_entered.set(run)
        if isinstance(event, AgentOutput):
            _turns.pop(run.store, None)
        elif isinstance(event, ToolCall) and "call_tool" in id_:
            _current.set((id_, _start(_turns.setdefault(run.store, []), event)))

    def span_exit(self, id_: str, *_: Any, result: Any = None, **__: Any) -> None:
        current = _current.get()
        if current and current[0] == id_:
            _end(current[1], result)

    def span_drop(self, id_: str, *_: Any, **__: Any) -> None:
        self.span_exit(id_)


class _Unfinished(Exception):
    """The step has no result, as when it waits for an event and is then made again."""


def _start(turn: list[ToolStep], event: ToolCall) -> ToolStep:
    step = next((each for each in turn if each.call.error and each.event == event), None)
    if step is None:
        # A restored run starts its steps backwards, but they keep their numbers.
        order = _internals.work_item_number(), len(turn)
        step = ToolStep(turn, event, order, TurnCall(event.tool_name))
        turn.append(step)
    step.call.start()
    return step


def _end(step: ToolStep, result: Any) -> None:
    if not isinstance(result, ToolCallResult):
        step.call.end(_Unfinished())
        return
    step.call.end()
    output = result.tool_output
    is_unknown = output.is_error and output.raw_output is None
    is_foreign = step.call.access is None and step.call.name != "handoff"
    step.ran_foreign_tool = is_foreign and not is_unknown
    if step.call.access:
        step.overtaken_by = [each for each in step.turn if each.order > step.order]
    if all(each.call.is_over for each in step.turn):
        _warn_of_overtaking(step.turn)


def _warn_of_overtaking(turn: list[ToolStep]) -> None:
    global _has_warned
    for step in turn:
        for later in step.overtaken_by:
            if later.ran_foreign_tool and not _has_warned:
                _has_warned = True
                warnings.warn(
                    f"toolkeep: {later.call.name} started before an earlier call of "
                    f"{step.call.name} had ended, as LlamaIndex gives no way to hold back a tool "
                    "that isn't toolkeep's. To order it, add it to the registry with "
                    "toolkeep.llamaindex.from_llamaindex.",
                    stacklevel=1,
                )


get_dispatcher().add_span_handler(_StepWatcher())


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
