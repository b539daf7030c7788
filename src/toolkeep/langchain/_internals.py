"""All that this adapter reads of LangChain and LangGraph beyond their public interfaces.

Each function has a contract test, and gives None or nothing when it can't tell.
"""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_type_hints

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations

from .._runtime.adapter import is_older

# Before that release, a jump to the tools runs the whole turn in one task, answered calls too.
JUMP_RUNS_WHOLE_TURN = is_older("langchain", "1.6")


@dataclass(frozen=True)
class GraphTask:
    """`step` is the same for each task of a graph's step. Both are the same after a resume."""

    thread: Hashable
    checkpoint: str
    id: str

    @property
    def step(self) -> Hashable:
        return self.thread, self.checkpoint


def index_of_send(config: RunnableConfig) -> int | None:
    """Which of its step's `Send`s has started this task."""
    kind, index, *_ = config.get("metadata", {}).get("langgraph_path") or (None, None)
    return index if kind == "__pregel_push" and isinstance(index, int) else None


def is_task(config: RunnableConfig) -> bool:
    """Whether a run with these tags and metadata is a graph's task, and not a part of one."""
    is_tagged = any(tag.startswith("graph:step:") for tag in config["tags"])
    return is_tagged and "langgraph_step" in config["metadata"]


def namespace_of(config: RunnableConfig) -> str:
    """Names the task that is running, and is the same after a resume."""
    return str(config.get("metadata", {}).get("langgraph_checkpoint_ns"))


def is_from_tool_node(metadata: Mapping[str, Any]) -> bool:
    """Whether a `ToolNode` is known to be making the call. Older releases leave no sign."""
    return "lc_tool_call_id" in metadata


def call_in(task_input: Any) -> Any:
    """The tool call, if a task with this input is one call and nothing else."""
    match task_input:
        case {"__type": "tool_call_with_context", "tool_call": call}:
            return call
        case list([{"type": "tool_call", "id": _, "name": _} as call]):
            return call
    return None


def calls_sent(config: RunnableConfig) -> dict[int, ToolCall]:
    """The calls that have a task each in this task's step, by the number of their `Send`."""
    sends = config["configurable"]["__pregel_read"]("__pregel_tasks", False)
    calls = {number: call_in(send.arg) for number, send in enumerate(sends)}
    return {number: call for number, call in calls.items() if call}


def first_node_before_model(config: RunnableConfig) -> str | None:
    """The node to which an agent's tools lead, if it is a hook of some middleware."""
    channels: Iterable[str] = config["configurable"]["__pregel_read"].args[1]
    nodes = (name.removeprefix("branch:to:") for name in channels)
    return next((name for name in nodes if name.endswith(".before_model")), None)


def channels_written(config: RunnableConfig) -> set[str]:
    """The fields of the graph's state that this task, or its step before a resume, has written."""
    own = getattr(config["configurable"]["__pregel_send"], "__self__", ())
    saved = [write[1:] for write in _saved_writes(config) or ()]
    names = {name for name, _ in (*own, *saved)}
    return {name for name in names if not name.startswith(("__", "branch:"))}


def answered_before_resume(config: RunnableConfig) -> set[str]:
    """The ids of the calls whose tasks finished before this step was paused."""
    ids = set()
    for *_, value in _saved_writes(config) or ():
        written = value if isinstance(value, list) else [value]
        ids |= {each.tool_call_id for each in written if isinstance(each, ToolMessage)}
    return ids


def pending_interrupts(config: RunnableConfig) -> list[Any] | None:
    """The values that this task gave to `interrupt` before it was paused."""
    with suppress(KeyError, AttributeError, TypeError, ValueError):
        if (writes := _saved_writes(config)) is not None:
            own = (config["configurable"].get("__pregel_task_id"), "__interrupt__")
            asked = [value for *place, value in writes if tuple(place) == own]
            return [each.value for value in asked for each in value]
    return None


def _saved_writes(config: RunnableConfig) -> list[tuple[str, str, Any]] | None:
    """The task, channel and value of each write that the checkpointer has for this step."""
    with suppress(KeyError, AttributeError, TypeError, ValueError):
        settings: Mapping[str, Any] = config["configurable"]
        if not settings["__pregel_checkpointer"]:
            return []
        loop = settings["__pregel_call"].keywords["schedule_task"].__self__
        return list(loop.checkpoint_pending_writes)
    return None


def error_for_model(text: str) -> Exception:
    """The one kind of exception that a `ToolNode` turns into a result, unless told otherwise."""
    try:
        from langgraph.prebuilt.tool_node import ToolInvocationError
    except ImportError:
        return ToolException(text)
    error = ToolInvocationError.__new__(ToolInvocationError, text)  # it expects a ValidationError
    error.message = text
    return error


def task_of(config: RunnableConfig) -> GraphTask | None:
    """What `ToolRuntime.execution_info` tells, for the releases that lack it too."""
    with suppress(KeyError, ValueError):
        settings = config["configurable"]
        *_, checkpoint_id = settings["checkpoint_map"].values()
        return GraphTask(settings.get("thread_id"), checkpoint_id, settings["__pregel_task_id"])
    return None


def run_context_of(config: RunnableConfig) -> object:
    """The `context` of the graph's run, which a tool that a node calls by hand is not given."""
    return getattr(config.get("configurable", {}).get("__pregel_runtime"), "context", None)


def checkpointer_of(config: RunnableConfig) -> Any:
    return config.get("configurable", {}).get("__pregel_checkpointer") or None


def outer_nodes(config: RunnableConfig) -> list[str]:
    """The nodes within which this task's graph runs, if it is a subgraph or a sub-agent."""
    return [part.partition(":")[0] for part in namespace_of(config).split("|")[:-1]]


def task_input(call: ToolCall, state: Any) -> dict[str, Any]:
    """What an agent sends to its `ToolNode` to run one call as a task."""
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


def as_edited(calls: Iterable[ToolCall], state: Mapping[str, Any]) -> list[ToolCall]:
    """With the tool that a person chose for each, in `HumanInTheLoopMiddleware`."""
    edits = state.get("hitl_edited_tool_calls") or {}
    return [{**call, "name": edits.get(call["id"], call)["name"]} for call in calls]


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
