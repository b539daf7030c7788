"""All that this adapter reads of LlamaIndex beyond its public interface.

Each function has a contract test, and gives None or nothing when it can't tell.
"""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from llama_index.core.agent.workflow import ToolCall
from llama_index.core.tools import FunctionTool
from llama_index_instrumentation.dispatcher import active_instrument_tags
from workflows import Context
from workflows.errors import WorkflowRuntimeError
from workflows.events import Event, InputRequiredEvent

from .._runtime.adapter import is_older

_HAS_RUN_REGISTRY = is_older("llama-index-workflows", "2.14")
TELLS_STEP_CONTEXT = _HAS_RUN_REGISTRY or hasattr(Context, "get_step_context")

# Before that release, a restored run starts its queued calls ahead of those that were in progress.
RESTORES_IN_ORDER_FROM = "2.26.1"
RESTORES_IN_ORDER = not is_older("llama-index-workflows", RESTORES_IN_ORDER_FROM)


def step_context() -> Context | None:
    """The context of the workflow step that is running."""
    if hasattr(Context, "get_step_context"):
        with suppress(WorkflowRuntimeError):
            return Context.get_step_context()
        return None
    if _HAS_RUN_REGISTRY:
        registry = import_module("workflows.runtime.workflow_registry").workflow_registry
        run = registry.get_run(active_instrument_tags.get().get("run_id"))
        return run.context if run else None
    return None


def work_item_number() -> int:
    """The workflow numbers each event that it hands to a step. It is 0 when it can't be told."""
    with suppress(ImportError, LookupError, AttributeError, ValueError):
        from workflows.runtime.types.results import StepWorkerStateContextVar

        return int(str(StepWorkerStateContextVar.get().state.work_item_id).rpartition("_")[2])
    return 0


def is_among_restored_calls(run: Any) -> bool:
    """Whether an agent is making several calls that were unfinished when its context was saved."""
    with suppress(AttributeError, KeyError):
        broker = getattr(run, "_broker_run", None)
        saved = broker._init_state if broker else run._face._internal_adapter.init_state
        step = saved.workers["call_tool"]
        if len(step.queue) + len(step.in_progress) > 1:
            return not any(isinstance(event_sent_in(tick), ToolCall) for tick in tick_log(run))
    return False


def tick_log(run: Any) -> Sequence[Any]:
    """All that has happened in a run so far, in order."""
    with suppress(AttributeError, WorkflowRuntimeError):
        broker = getattr(run, "_broker_run", None)
        ticks: Sequence[Any] = broker._tick_log if broker else run._face._internal_adapter.replay()
        return ticks
    return ()


def event_sent_in(tick: Any) -> Event | None:
    """What somebody gave to `send_event`, if that is what this entry of the log records."""
    return tick.event if type(tick).__name__ == "TickAddEvent" else None


def asks_in(tick: Any) -> bool:
    """Whether this entry of the log records that a step began to wait for an answer."""
    return any(
        type(each).__name__.startswith("AddWaiter")
        or isinstance(getattr(each, "result", None), InputRequiredEvent)
        for each in getattr(tick, "result", ())
    )


def has_async_code(tool: FunctionTool) -> bool:
    """Without any, its `acall` leaves the work to a thread, which runs on when cancelled."""
    code = getattr(tool.async_fn, "__code__", None)
    return getattr(code, "co_name", None) != "_async_wrapped_fn"
