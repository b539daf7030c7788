"""The router for a graph with a bare `ToolNode`."""

from collections.abc import Mapping
from typing import Any, Literal

from langgraph.types import Send

from .._runtime.adapter import ConfigError
from ._internals import task_input
from ._steps import IN_ORDER, last_turn


def route_in_order(
    state: Any, messages_key: str = "messages", *, node: str = "tools"
) -> list[Send] | Literal["__end__"]:
    """Takes the place of `tools_condition`, and keeps the model's order for every tool.

    Each call gets a task of its own, so a resume after an interrupt runs no finished call again.
    A tool of yours counts as read-only if its `metadata["safety_tier"]` is `"read_only"`.
    """
    if isinstance(state, list):
        raise ConfigError("route_in_order needs a state with named fields, such as MessagesState")
    messages = state[messages_key] if isinstance(state, Mapping) else getattr(state, messages_key)
    turn = last_turn(messages)
    calls = turn.pending.values() if turn and messages[-1].type in ("ai", "tool") else ()
    return [Send(node, task_input(call, state) | {IN_ORDER: True}) for call in calls] or "__end__"
