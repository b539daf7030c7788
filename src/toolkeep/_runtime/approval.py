"""Puts a call to the approver."""

import logging
import threading
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from .._core.call import ApprovalRequest, Call, CallContext
from .._core.errors import ToolError, kind_of
from .interrupts import passes_through
from .preview import preview, same_change
from .waiting import Stop, Waiter
from .workspace import Workspace

log = logging.getLogger("toolkeep")

Approver = Callable[[ApprovalRequest], Any]


async def ask(
    approver: Approver,
    waiter: Waiter,
    stop: Stop,
    *,
    id: str,
    call: Call,
    reason: str,
    context: CallContext,
    workspace: Workspace | None,
) -> None:
    """Returns once the call is approved or stopped; a refusal is a `ToolError`."""
    shown, over = preview(call, workspace), threading.Event()
    if waiter.loop:  # a plain approver is then on a thread, which must learn that it can stop
        context = context._with(cancellation=over)
    request = ApprovalRequest(id, deepcopy(call), reason, shown, context)
    try:
        answer = await waiter.ask(partial(approver, request), stop)
    except BaseException as error:
        if passes_through(error) or isinstance(error, ToolError):  # a refusal with a reason
            raise
        log.warning("the approver failed on a call of %s", call.name, exc_info=True)
        raise ToolError(f"denied: the approver failed ({kind_of(error)}); tell the user") from error
    finally:
        over.set()
    if stop():
        return
    if answer is not True:  # "no" and {"type": "reject"} are truthy too
        raise rejected()
    if not same_change(shown, preview(call, workspace)):
        raise outdated()


def question(request: ApprovalRequest) -> dict[str, Any]:
    """A request as plain data, for a framework to pass to a person."""
    user = request.context.user
    return {
        "id": request.id,
        "tool": request.call.name,
        "reason": request.reason,
        "preview": request.preview,
        "user": None if user is None else str(user),
    }


def outdated() -> ToolError:
    return ToolError(
        "not run: the file changed while the user was looking at this change. "
        "Read it again, then send a new call"
    )


def rejected(reason: str = "") -> ToolError:
    said = f" They said: {reason}" if reason else " Ask, or try another way"
    return ToolError(f"denied: the user did not approve this call.{said}")


def unapproved(reason: str) -> ToolError:
    return ToolError(
        f"not run: {reason or 'it needs approval'}, and there is no approver to ask. "
        "Try another way, or tell the user"
    )
