"""Approval by asking the client's user.

Up to protocol 2025-11-25 a server sends its question while the call is open. From 2026-07-28 it
ends the call with the question, and the client sends the call again with the answer. In between,
the call is kept waiting here, so that it holds its place in the order.
"""

import asyncio
import secrets
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext

from .._runtime.adapter import ApprovalRequest, Denied, Result, rejected, unapproved
from ._content import sendable

_KEY = "approval"
# Some clients accept a form that has no fields without showing it to anybody.
_FORM: dict[str, Any] = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this call", "default": False}},
    "required": ["approve"],
}
_ANSWER_TIMEOUT = 600.0
# Calls that a client sends together arrive within this many seconds. One that comes later than
# that after a question shows that the client has gone on without answering.
_TOGETHER = 2.0
_LAPSED = "not run: the question lapsed before it was answered. Send the call again"


def can_elicit(request: ServerRequestContext[Any]) -> bool:
    capabilities = request.session.client_capabilities
    elicitation = capabilities.elicitation if capabilities else None
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


async def ask_in_call(request: ServerRequestContext[Any], approval: ApprovalRequest) -> bool:
    if not (can_elicit(request) and request.session.can_send_request):
        raise unapproved(approval.reason)
    answer = await request.session.elicit_form(_message(approval), _FORM, request.request_id)
    return _is_yes(answer)


@dataclass
class Question:
    message: str
    answer: asyncio.Future[object]
    asked_at: float = field(default_factory=time.monotonic)


class OpenCall:
    """A call that can outlast the request that began it."""

    def __init__(self, params: types.CallToolRequestParams) -> None:
        self.sent = params.name, params.arguments
        self.question: Question | None = None
        self._task: asyncio.Task[Result] | None = None
        self._asked = asyncio.Event()

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        self._task = asyncio.create_task(work)
        return self._task

    async def approve(self, approval: ApprovalRequest) -> bool:
        answer = asyncio.get_running_loop().create_future()
        self.question = Question(_message(approval), answer)
        self._asked.set()
        try:
            return _is_yes(await asyncio.wait_for(answer, _ANSWER_TIMEOUT))
        except TimeoutError:
            raise Denied(_LAPSED) from None

    async def result_or_question(self) -> Result | Question:
        assert self._task is not None
        asked = asyncio.create_task(self._asked.wait())
        try:
            await asyncio.wait([self._task, asked], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._task.cancel()
            raise
        finally:
            asked.cancel()
        self._asked.clear()
        return self._task.result() if self._task.done() or not self.question else self.question


class OpenQuestions:
    """The calls that wait for their client to come back with an answer."""

    def __init__(self) -> None:
        self._calls: dict[str, OpenCall] = {}

    def put(self, call: OpenCall, question: Question) -> types.InputRequiredResult:
        token = secrets.token_urlsafe()
        self._calls[token] = call
        question.answer.add_done_callback(lambda _: self._calls.pop(token, None))
        form = types.ElicitRequestFormParams(message=question.message, requested_schema=_FORM)
        requests: types.InputRequests = {_KEY: types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=requests, request_state=token)

    def answer(self, params: types.CallToolRequestParams) -> OpenCall:
        """An answer counts once, and only for the call that asked."""
        call = self._calls.get(params.request_state or "")
        if call is None or call.question is None or call.question.answer.done():
            raise Denied(_LAPSED)
        if call.sent != (params.name, params.arguments):
            raise Denied("not run: the answer was given for another call. Send the call again")
        call.question.answer.set_result((params.input_responses or {}).get(_KEY))
        return call

    def drop_abandoned(self) -> None:
        for call in list(self._calls.values()):
            question = call.question
            is_open = question is not None and not question.answer.done()
            if question and is_open and time.monotonic() > question.asked_at + _TOGETHER:
                question.answer.set_exception(Denied(_LAPSED))


def _message(approval: ApprovalRequest) -> str:
    return sendable(f"Allow this call? ({approval.reason})\n\n{approval.preview}")


def _is_yes(answer: object) -> bool:
    if not (isinstance(answer, types.ElicitResult) and answer.action == "accept"):
        raise rejected()
    if (answer.content or {}).get("approve") is not True:
        raise rejected()
    return True
