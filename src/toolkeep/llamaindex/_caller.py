"""Describes a LlamaIndex run to the executor."""

import secrets
import weakref
from typing import Any

from workflows import Context

from .._runtime.adapter import Caller, ContextFunction, Driver, user_ids_in
from ._positions import id_of, tool_step

_CHAT = "toolkeep_chat"  # in an agent's store, so that a saved context keeps it
_chats: dict[int, str] = {}  # by the id of a memory or a store, while that lasts


async def caller_of(run: Context | None, context: ContextFunction | None, driver: Driver) -> Caller:
    """The user is the `user_id` in the run's store, or else in the `state` of its agent."""
    if run is None:
        return Caller(run, context)
    # Not `store.get`, which in older releases waits for a step that is editing the state.
    reading = run.store.get_state()
    stored = await (reading if driver.loop else driver.settle(reading))
    user_ids = [] if context else user_ids_in(stored) or user_ids_in(getattr(stored, "state", None))
    chat, step = _chat_of(run, stored), tool_step(run)
    if step and getattr(stored, _CHAT, None) != chat:
        await run.store.set(_CHAT, chat)
    # Some clients give a call its tool's name for an id, so a new call would pass for a repeat.
    event = step.event if step and step.event.tool_id not in ("", step.event.tool_name) else None
    key = ascii((chat, event.tool_id, event.tool_name, event.tool_kwargs)) if event else None
    return Caller(run, context, run_id=id_of(run), user_ids=user_ids, chat=chat, repeat_key=key)


def _chat_of(run: Context, stored: Any) -> str:
    """A chat goes on for as long as the app passes its memory or its context again."""
    memory = getattr(stored, "memory", None)
    if named := getattr(memory, "session_id", None):
        return str(named)
    holder = memory if hasattr(memory, "aput") else run.store
    if id(holder) not in _chats:
        _chats[id(holder)] = getattr(stored, _CHAT, None) or secrets.token_hex(8)
        weakref.finalize(holder, _chats.pop, id(holder), None)
    return _chats[id(holder)]
