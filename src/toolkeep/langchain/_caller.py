"""Describes a LangChain run to the executor."""

import hashlib
import secrets
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig, ensure_config

from .._runtime.adapter import (
    CallContext,
    Caller,
    ContextFunction,
    ToolEvent,
    fork_safe_lock,
    user_ids_in,
)
from ._approval import open_question
from ._internals import checkpointer_of, outer_nodes, run_context_of, task_of

_lock = fork_safe_lock()
_chats: LRUCache[Hashable, str] = LRUCache(8192)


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
    history: Sequence[Any] = (),
    parent: Hashable = None,
    index: int | None = None,
    *,
    events: bool = False,
) -> Caller:
    """The run's thread is its session.

    `history` are the run's messages, and `parent` is its id. `index` tells the call apart from
    others of its turn that have the same id.
    """
    config, call_id = runtime.config, runtime.tool_call_id
    thread, user_ids = thread_of(config), user_ids_of(runtime) if context is None else ()
    chat = "" if thread else _chat_of(history)
    caller = Caller(runtime, context, thread, chat or parent, user_ids=user_ids)
    if (task := task_of(config)) is None:
        return caller
    parts = (task.id, call_id) if index is None else (task.id, call_id, index)
    lasting_id = hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
    shown = open_question(config)
    first = next((each.id for each in history if getattr(each, "type", "") == "human"), None)
    return replace(
        caller,
        stream=_stream_of(runtime) if events else None,
        call_id=lasting_id,
        asked={shown["tool"]: shown["reason"]} if shown and shown["id"] == lasting_id else None,
        part="/".join([*nodes, first or ""]) if (nodes := outer_nodes(config)) else "",
        chat=chat,
        progress=getattr(runtime, "emit_output_delta", None),
        repeat_key=lasting_id if checkpointer_of(config) else None,
    )


def caller_in_middleware(state: Any, run: Any, context: ContextFunction | None) -> Caller:
    """The context function was written for what a tool gets."""
    from langgraph.prebuilt import ToolRuntime

    config = ensure_config()
    runtime = ToolRuntime(state, run.context, config, run.stream_writer, None, run.store)
    for name in ("execution_info", "server_info"):  # which LangGraph 1.0 lacks
        setattr(runtime, name, getattr(run, name, None))
    return Caller(runtime, context, thread_of(config), user_ids=user_ids_of(runtime))


def _chat_of(history: Sequence[Any]) -> str:
    """A chat goes on from the latest turn in its messages that has run here. Its first messages
    wouldn't tell: an app may share them among all its chats."""
    turns = _turns_in(history)
    if not (own := next(turns, None)):
        return ""
    with _lock:
        known = (_chats.get(key) for keys in chain([own[:1]], turns) for key in keys)
        chat: str = next(filter(None, known), None) or secrets.token_hex(8)
        _chats.update(dict.fromkeys(own, chat))
    return chat


def _turns_in(history: Sequence[Any]) -> Iterator[tuple[Hashable, ...]]:
    """Newest first, each by its id. An app that keeps messages as plain data loses that between
    runs, so a turn is also known by its first call and the question before it."""
    waiting: list[Any] = []
    for message in chain(reversed(history), [None]):
        if getattr(message, "tool_calls", None):
            waiting.append(message)
        elif message is None or getattr(message, "type", "") == "human":
            asked = str(getattr(message, "content", ""))[:1000]
            for turn in waiting:
                by_content = hash((asked, turn.tool_calls[0]["id"]))
                yield turn.id or by_content, by_content
            waiting = []


def _stream_of(runtime: Any) -> Callable[[ToolEvent], None] | None:
    writer, call_id, run_in = runtime.stream_writer, runtime.tool_call_id, copy_context()

    def stream(event: ToolEvent) -> None:
        run_in.copy().run(writer, {"type": "toolkeep", "tool_call_id": call_id, **event.to_dict()})

    return stream if writer else None
