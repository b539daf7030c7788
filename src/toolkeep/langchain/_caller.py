"""Describes a LangChain run to the executor."""

import hashlib
from collections.abc import Hashable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from .._core.call import CallContext
from .._core.event import ToolEvent
from .._runtime.caller import Caller, ContextFunction
from ._approval import open_question
from ._internals import task_of


@dataclass
class RunContext:
    """Stands in for LangGraph's `ToolRuntime` where there is none, as outside a graph."""

    config: RunnableConfig
    context: Any = None
    state: Any = None
    store: Any = None
    stream_writer: Any = None
    execution_info: Any = None
    tool_call_id: str | None = None


def thread_of(config: RunnableConfig) -> object:
    return config.get("configurable", {}).get("thread_id")


def caller_of(
    runtime: Any,
    context: ContextFunction | CallContext | None,
    run_id: Hashable,
    index: int | None = None,
) -> Caller:
    """The run's thread is its session, and events go to its stream.

    `index` tells the call apart from others of its turn that have the same id.
    """
    thread, writer = thread_of(runtime.config), getattr(runtime, "stream_writer", None)
    if writer is None:
        return Caller(runtime, context, thread, run_id)
    call_id, run_in = runtime.tool_call_id, copy_context()

    def stream(event: ToolEvent) -> None:
        record = {"type": "toolkeep", "tool_call_id": call_id, **event.to_dict()}
        run_in.copy().run(writer, record)

    lasting_id = None
    if task := task_of(runtime.config):
        parts = (task.id, call_id) if index is None else (task.id, call_id, index)
        lasting_id = hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
    shown = open_question(runtime.config)
    asked = {shown["tool"]: shown["reason"]} if shown and shown["id"] == lasting_id else None
    return Caller(runtime, context, thread, run_id, stream, lasting_id, asked)
