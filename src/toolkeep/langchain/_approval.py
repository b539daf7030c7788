"""Approval by LangGraph's interrupt and resume."""

from collections.abc import Mapping

from .._runtime import order
from .._runtime.approval import rejected
from .._values.call import ApprovalRequest
from .._values.errors import ToolError


def ask_by_interrupt(request: ApprovalRequest) -> bool:
    """An approver that pauses the graph, which needs a checkpointer.

    Resume with True to run the call, and with False or your reason to reject it.
    """
    from langgraph.types import interrupt

    if any(ticket.a_pause_would_repeat_a_write for ticket in order.enclosing.get()):
        raise ToolError(
            f"not run: {request.reason}, which can't be asked for after other changes in the same "
            "turn. Send it again as the first call of your next turn"
        )
    answer = interrupt(
        {
            "type": "toolkeep_approval",
            "id": request.id,
            "tool": request.call.name,
            "reason": request.reason,
            "preview": request.preview,
            "user": None if request.context.user is None else str(request.context.user),
        }
    )
    if answer is True or answer == {"type": "approve"}:
        return True
    reason = answer.get("message") if isinstance(answer, Mapping) else answer
    raise rejected(reason if isinstance(reason, str) else "")
