"""All that this adapter reads of LangChain and LangGraph beyond their public interfaces.

Each function gives None when it can't tell, and has a contract test.
"""

import asyncio
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool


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
    for frame in _frames():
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


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back
