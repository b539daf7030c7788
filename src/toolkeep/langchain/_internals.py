"""All that this adapter reads of LangChain and LangGraph beyond their public interfaces.

Each function has a contract test, and gives None or nothing when it can't tell.
"""

import asyncio
import inspect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, get_type_hints

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations

from .._core.stack import frames
from .._core.versions import is_older

# Before that release, a jump to the tools runs the whole turn in one task, answered calls too.
JUMP_RUNS_WHOLE_TURN = is_older("langchain", "1.6")
_FRAMES_TO_A_CLIENT = 16


@dataclass(frozen=True)
class Client:
    """The model client that is reading a tool's schema."""

    package: str | None
    is_strict: bool


@dataclass(frozen=True)
class GraphTask:
    """`step` is the same for each task of a graph's step. Both are the same after a resume."""

    step: Hashable
    id: str


@dataclass(frozen=True)
class ExecutorAction:
    call_id: str
    message: AIMessage
    tools: Iterable[BaseTool]


def executor_action(name: str) -> ExecutorAction | None:
    """The call of this tool that an async `AgentExecutor` is making.

    It tells a tool nothing of the turn, and any callback handler shuffles the order in which its
    calls arrive. Each call is a task, though, and the task's first frame holds the model's message.
    """
    with suppress(RuntimeError, AttributeError, KeyError, IndexError):
        task: Any = asyncio.current_task()
        frame = task.get_coro().cr_frame
        if frame.f_code.co_name == "_aperform_agent_action":
            action, offered = frame.f_locals["agent_action"], frame.f_locals["name_to_tool_map"]
            if action.tool == name:
                return ExecutorAction(action.tool_call_id, action.message_log[0], offered.values())
    return None


def index_of_running_call(calls: Sequence[ToolCall]) -> int | None:
    """Which of these very objects a `ToolNode` is running, for calls that are all alike."""
    for frame in frames():
        if frame.f_code.co_name in ("_run_one", "_arun_one"):
            running = frame.f_locals.get("call")
            return next((index for index, call in enumerate(calls) if call is running), None)
    return None


def index_of_send(config: RunnableConfig) -> int | None:
    """Which of its step's `Send`s has started this task."""
    kind, index, *_ = config.get("metadata", {}).get("langgraph_path") or (None, None)
    return index if kind == "__pregel_push" and isinstance(index, int) else None


def pending_interrupts(config: RunnableConfig) -> list[Any] | None:
    """The values that this task gave to `interrupt` before it was paused."""
    with suppress(KeyError, AttributeError, TypeError, ValueError):
        settings: Mapping[str, Any] = config["configurable"]
        if not settings["__pregel_checkpointer"]:
            return []
        holder = settings["__pregel_scratchpad"].get_null_resume
        writes = inspect.getclosurevars(holder).nonlocals["pending_writes"]
        own = (settings["__pregel_task_id"], "__interrupt__")
        return [each.value for *place, value in writes if tuple(place) == own for each in value]
    return None


def task_of(config: RunnableConfig) -> GraphTask | None:
    """What `ToolRuntime.execution_info` tells, for the releases that lack it too."""
    with suppress(KeyError, ValueError):
        settings = config["configurable"]
        *_, checkpoint_id = settings["checkpoint_map"].values()
        return GraphTask((settings.get("thread_id"), checkpoint_id), settings["__pregel_task_id"])
    return None


def run_context_of(config: RunnableConfig) -> object:
    """The `context` of the graph's run, which a tool that a node calls by hand is not given."""
    return getattr(config.get("configurable", {}).get("__pregel_runtime"), "context", None)


def tools_of(runtime: Any) -> Sequence[BaseTool]:
    """Those of the `ToolNode` that is running a call. LangGraph 1.0 doesn't tell a tool of them."""
    if hasattr(runtime, "tools"):
        return list(runtime.tools)
    for frame in frames():
        if frame.f_code.co_name in ("_run_one", "_arun_one"):
            return list(frame.f_locals["self"].tools_by_name.values())
    return []


def task_input(call: ToolCall, state: Any) -> dict[str, Any]:
    """What an agent sends to its `ToolNode` to run one call as a task."""
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


def as_edited(calls: Iterable[ToolCall], state: Mapping[str, Any]) -> list[ToolCall]:
    """With the tool that a person chose for each, in `HumanInTheLoopMiddleware`."""
    edits = state.get("hitl_edited_tool_calls") or {}
    return [{**call, "name": edits.get(call["id"], call)["name"]} for call in calls]


def asking_client() -> Client:
    """LangChain asks a tool for its schema without saying for which provider, or in which mode."""
    is_strict = False
    for frame in islice(frames(), _FRAMES_TO_A_CLIENT):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_name == "convert_to_openai_function":
            is_strict = bool(frame.f_locals.get("strict"))
        elif package.startswith("langchain_") and package != "langchain_core":
            return Client(package, is_strict)
    return Client(None, is_strict)


def injected_parameters(tool: BaseTool) -> dict[str, Any]:
    """The annotations of the parameters that a graph or the program fills in, not the model."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    annotations: dict[str, Any] = {}
    with suppress(NameError, TypeError):  # a partial, or a name that only a type checker has
        annotations = get_type_hints(function, include_extras=True)
    if not isinstance(tool.args_schema, dict):
        annotations |= get_all_basemodel_annotations(tool.get_input_schema())
    return {name: kind for name, kind in annotations.items() if _is_injected_arg_type(kind)}


def has_async_code(tool: BaseTool) -> bool:
    """Without any, its `ainvoke` leaves the work to a thread, which runs on when cancelled."""
    if type(tool)._arun in (StructuredTool._arun, Tool._arun):
        return getattr(tool, "coroutine", None) is not None
    return type(tool)._arun is not BaseTool._arun
