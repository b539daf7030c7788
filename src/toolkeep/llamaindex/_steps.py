"""Follows the steps in which an agent makes its tool calls, whoever's tools they are.

An agent starts these steps in the model's order, and only then looks for each tool. LlamaIndex
reports their start and end to span handlers, which can't hold a step back.
"""

import inspect
import warnings
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from llama_index.core.agent.workflow import AgentOutput, ToolCall, ToolCallResult
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index_instrumentation import get_dispatcher
from workflows import Context

from .._runtime.ordering.positions import Position, enclosing
from .._runtime.ordering.turns import TurnCall
from . import _internals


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
_has_warned = False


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
