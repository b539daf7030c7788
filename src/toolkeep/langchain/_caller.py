"""Describes a LangChain run to the executor."""

import hashlib
from collections.abc import Hashable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from .._core.call import CallContext
from .._core.event import ToolEvent
from .._runtime.caller import Caller, ContextFunction, user_ids_in
from ._approval import open_question
from ._internals import run_context_of, task_of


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


def user_ids_of(runtime: Any) -> list[object]:
    """Whom the run names. A tool can change the state, and metadata is a label, so both yield."""
    config = runtime.config
    configurable = config.get("configurable", {})
    configured, labelled = user_ids_in(configurable), user_ids_in(config.get("metadata"))
    authenticated = []
    if "langgraph_auth_user" in configurable:
        # A LangGraph server fills all of these in, with blanks if it authenticates nobody.
        user = configurable["langgraph_auth_user"]
        identity = user.get("identity") if isinstance(user, dict) else getattr(user, "identity", "")
        authenticated = [identity] if identity else []
        configured = [each for each in configured if each not in (None, "")]
        labelled = []
    context = run_context_of(config) if runtime.context is None else runtime.context
    named = [*authenticated, *user_ids_in(context), *configured]
    return named or user_ids_in(runtime.state) or labelled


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
    user_ids = user_ids_of(runtime) if context is None else ()
    if writer is None:
        return Caller(runtime, context, thread, run_id, user_ids=user_ids)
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
    return Caller(runtime, context, thread, run_id, stream, lasting_id, asked, user_ids)
