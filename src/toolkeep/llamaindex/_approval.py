"""Approval through a workflow's stream of events."""

import asyncio
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from pydantic import PrivateAttr
from workflows import Context
from workflows.events import Event

from .._core.call import ApprovalRequest
from .._core.errors import ConfigError
from .._runtime.approval import question, rejected
from .._runtime.positions import enclosing


class ApprovalEvent(Event):
    """A call that waits for `approve()` or `reject()`, from any thread. The first answer counts."""

    id: str
    tool: str
    reason: str
    preview: str
    user: str | None = None
    _answer: Future[str | None] = PrivateAttr(default_factory=Future)

    def approve(self) -> None:
        with suppress(InvalidStateError):
            self._answer.set_result(None)

    def reject(self, reason: str = "") -> None:
        with suppress(InvalidStateError):
            self._answer.set_result(str(reason or ""))


async def ask_by_event(request: ApprovalRequest) -> bool:
    """An approver that puts an `ApprovalEvent` in the run's stream, and waits for its answer."""
    # Not `wait_for_event`, which runs the tool again from the start, and out of order.
    event, run = ApprovalEvent(**question(request)), Context.get_step_context()
    if not all(position.can_pause for position in enclosing.get()[-1:]):
        raise ConfigError("ask_by_event works only in an async step, with the tool's acall")
    run.write_event_to_stream(event)
    if (reason := await asyncio.wrap_future(event._answer)) is not None:
        raise rejected(reason)
    return True
