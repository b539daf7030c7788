"""Approval by LangGraph's interrupt and resume."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config

from .._core.call import ApprovalRequest
from .._core.errors import ToolError
from .._runtime.approval import outdated, question, rejected
from .._runtime.positions import enclosing
from .._runtime.preview import same_change
from ._internals import pending_interrupts

_TYPE = "toolkeep_approval"


def ask_by_interrupt(request: ApprovalRequest) -> bool:
    """An approver that pauses the graph, which needs a checkpointer.

    Resume with True to run the call, and with False or your reason to reject it.
    """
    from langgraph.types import interrupt

    if not all(position.can_pause for position in enclosing.get()):
        raise ToolError(
            f"not run: {request.reason}, which can't be asked for after another change or question "
            "in the same turn. Send it again as the first call of your next turn"
        )
    now = {"type": _TYPE, **question(request)}
    shown = open_question(ensure_config())
    answer = interrupt(now)
    if not (answer is True or (isinstance(answer, Mapping) and answer.get("type") == "approve")):
        reason = answer.get("message") if isinstance(answer, Mapping) else answer
        raise rejected(reason if isinstance(reason, str) else "")
    if shown and shown["id"] == now["id"]:  # else it is a later question of the same task
        _check_unchanged(shown, now)
    return True


def _check_unchanged(shown: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if shown["user"] != now["user"]:
        raise ToolError("not run: the approval was given for another user. Send the call again")
    before, after = shown["preview"], now["preview"]
    if before.partition("\n")[0] == after.partition("\n")[0] and not same_change(before, after):
        raise outdated()


def open_question(config: RunnableConfig) -> Mapping[str, Any] | None:
    """What this task asked before it was paused."""
    for value in pending_interrupts(config) or ():
        if isinstance(value, Mapping) and value.get("type") == _TYPE:
            return value
    return None
