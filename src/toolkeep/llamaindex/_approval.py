"""Approval through a workflow's stream of events."""

import asyncio
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from pydantic import PrivateAttr
from workflows import Context
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent

from .._runtime.adapter import (
    ApprovalRequest,
    ConfigError,
    enclosing,
    is_yes,
    question,
    reason_in,
    rejected,
)
from . import _internals
from ._positions import id_of, step_context

_POLL_INTERVAL = 0.05
_AMBIGUOUS = "(the answer may have been meant for another question; send the call again)"


class ApprovalEvent(InputRequiredEvent):
    """A call that waits for `approve()` or `reject()`, from any thread. The first answer counts.

    A `HumanResponseEvent` answers it too; `prefix` is the whole question.
    """

    id: str
    tool: str
    reason: str
    preview: str
    user: str | None = None
    prefix: str = ""
    _answer: Future[str | None] = PrivateAttr(default_factory=Future)

    def approve(self) -> None:
        with suppress(InvalidStateError):
            self._answer.set_result(None)

    def reject(self, reason: str = "") -> None:
        with suppress(InvalidStateError):
            self._answer.set_result(str(reason or ""))


class _Questions:
    """The open questions of one run, which get the `HumanResponseEvent`s that are sent to it."""

    def __init__(self, run: Context) -> None:
        self._run = run
        self._ticks_read = 0
        self._another_asks = False  # whether a step waits for an answer of its own
        self.open: list[ApprovalEvent] = []

    def deliver_responses(self) -> None:
        ticks = _internals.tick_log(self._run)[self._ticks_read :]
        self._ticks_read += len(ticks)
        for tick in ticks:
            event = _internals.event_sent_in(tick)
            if isinstance(event, HumanResponseEvent):
                self._deliver(event)
            elif _internals.asks_in(tick):
                self._another_asks = True

    def _deliver(self, response: Event) -> None:
        """Without an `id`, it answers the question that has been open longest."""
        wanted = getattr(response, "id", None)
        fitting = (each for each in self.open if wanted in (None, each.id))
        event = next((each for each in fitting if not each._answer.done()), None)
        is_ambiguous = self._another_asks and wanted is None
        if event is None or wanted is None:
            self._another_asks = False
        if event is None:
            return
        answer = getattr(response, "response", None)
        if is_ambiguous:
            event.reject(_AMBIGUOUS)
        elif is_yes(answer):
            event.approve()
        else:
            event.reject(reason_in(answer))


_questions: dict[int, _Questions] = {}  # by run


async def ask_by_event(request: ApprovalRequest) -> bool:
    """An approver that puts an `ApprovalEvent` in the run's stream, and waits for its answer."""
    run = step_context()
    if run is None or not all(position.can_pause for position in enclosing.get()[-1:]):
        raise ConfigError("ask_by_event works only in an async step, with the tool's acall")
    prefix = f"{request.preview}\n({request.reason})\nApprove? (yes/no) "
    if (reason := await _ask(run, ApprovalEvent(**question(request), prefix=prefix))) is not None:
        raise rejected(reason)
    return True


async def _ask(run: Context, event: ApprovalEvent) -> str | None:
    # Not `wait_for_event`, which runs the tool again from the start, and out of order.
    key = id_of(run)
    questions = _questions.setdefault(key, _Questions(run))
    questions.deliver_responses()  # none that was sent before the question may answer it
    questions.open.append(event)
    answer = asyncio.wrap_future(event._answer)
    try:
        run.write_event_to_stream(event)
        while not answer.done():
            await asyncio.wait([answer], timeout=_POLL_INTERVAL)
            questions.deliver_responses()
        return answer.result()
    finally:
        questions.open[:] = [each for each in questions.open if each is not event]
        if not questions.open:
            del _questions[key]
