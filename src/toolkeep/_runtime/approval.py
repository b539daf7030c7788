"""Puts a call to the approver."""

import logging
import threading
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from .._core.call import ApprovalRequest, updated
from .._core.errors import Denied, ToolError, kind_of
from .drivers import Driver, Stop
from .interrupts import passes_through
from .preview import same_change

log = logging.getLogger("toolkeep")

Approver = Callable[[ApprovalRequest], Any]


async def ask(
    approver: Approver,
    request: ApprovalRequest,
    preview: Callable[[], str],
    driver: Driver,
    stop: Stop,
) -> None:
    """Returns once the call is approved or stopped; a refusal is a `ToolError`."""
    shown = await driver.off_loop(preview)
    context, over = request.context, threading.Event()
    if driver.loop:  # a plain approver is then on a thread, which must learn that it can stop
        context = updated(context, cancellation=over)
    request = replace(request, call=deepcopy(request.call), preview=shown, context=context)
    try:
        answer = await driver.ask(partial(approver, request), stop)
    except BaseException as error:
        if passes_through(error) or isinstance(error, ToolError):  # a refusal with a reason
            raise
        log.warning("the approver failed on a call of %s", request.call.name, exc_info=True)
        raise Denied(f"denied: the approver failed ({kind_of(error)}); tell the user") from error
    finally:
        over.set()
    if stop():
        return
    if answer is not True:  # "no" and {"type": "reject"} are truthy too
        raise rejected()
    if not await driver.off_loop(lambda: same_change(shown, preview())):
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
    return Denied(f"denied: the user did not approve this call.{said}")


def unapproved(reason: str) -> ToolError:
    return Denied(
        f"not run: {reason or 'it needs approval'}, and there is no approver to ask. "
        "Try another way, or tell the user"
    )
