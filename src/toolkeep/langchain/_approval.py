"""Approval by LangGraph's interrupt and resume."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic_core import to_jsonable_python

from .._runtime.adapter import (
    ApprovalRequest,
    ToolError,
    enclosing,
    is_yes,
    outdated,
    question,
    reason_in,
    rejected,
    same_change,
)
from ._internals import pending_interrupts

_TYPE = "toolkeep_approval"


def ask_by_interrupt(request: ApprovalRequest) -> bool:
    """An approver that pauses the graph, which needs a checkpointer.

    Resume with True or "yes" to run the call, and with False or your reason to reject it. The
    `decisions` of `HumanInTheLoopMiddleware` are understood too.
    """
    from langgraph.types import interrupt

    if not all(position.can_pause for position in enclosing.get()):
        raise ToolError(
            f"not run: {request.reason}, which can't be asked for after another change or question "
            "in the same turn. Send it again as the first call of your next turn"
        )
    before = pending_interrupts(ensure_config())
    if before is None:
        raise _cannot_tell()
    now = _as_interrupt(request)
    if not is_yes(answer := interrupt(now)):
        raise rejected(reason_in(answer))
    if not before:  # an answer, but no trace of the question that it answers
        raise _cannot_tell()
    shown = _ours_among(before)
    if shown and shown["id"] == now["id"]:  # else it is a later question of the same task
        _check_unchanged(shown, now)
    return True


def _as_interrupt(request: ApprovalRequest) -> dict[str, Any]:
    """Our own fields, and those that a screen for `HumanInTheLoopMiddleware` reads."""
    name = request.call.name
    args = to_jsonable_python(request.call.args, bytes_mode="base64", fallback=str)
    action = {"name": name, "args": args, "description": f"{request.reason}\n\n{request.preview}"}
    return {
        "type": _TYPE,
        **question(request),
        "action_requests": [action],
        "review_configs": [{"action_name": name, "allowed_decisions": ["approve", "reject"]}],
    }


def _cannot_tell() -> ToolError:
    return ToolError(
        "not run: ask_by_interrupt can't tell which question an answer would belong to. It needs "
        "a running graph, on a release of LangGraph that this toolkeep knows; tell the user"
    )


def _check_unchanged(shown: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if shown["user"] != now["user"]:
        raise ToolError("not run: the approval was given for another user. Send the call again")
    before, after = shown["preview"], now["preview"]
    if before.partition("\n")[0] == after.partition("\n")[0] and not same_change(before, after):
        raise outdated()


def open_question(config: RunnableConfig) -> Mapping[str, Any] | None:
    """What this task asked before it was paused."""
    return _ours_among(pending_interrupts(config) or ())


def _ours_among(values: Iterable[Any]) -> Mapping[str, Any] | None:
    ours = (each for each in values if isinstance(each, Mapping) and each.get("type") == _TYPE)
    return next(ours, None)
