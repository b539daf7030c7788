"""A registry as an MCP server."""

import asyncio
from functools import partial
from importlib import metadata
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from .._runtime.adapter import (
    ApprovalRequest,
    Approver,
    AsyncDriver,
    Call,
    CallContext,
    Caller,
    ImageHistory,
    Position,
    Registry,
    Result,
    ToolError,
    executor_for_adapter,
    failure,
    unapproved,
)
from ._content import described, sendable, to_tool_result
from ._elicitation import OpenCall, OpenQuestions, Question, ask_in_call, can_elicit

_HEARTBEAT_SECONDS = 10.0
_MAX_WAITING = 1000  # messages; a client that doesn't keep up misses the rest

Request = ServerRequestContext[Any]
Answer = types.CallToolResult | types.InputRequiredResult


class Progress:
    def __init__(self, request: ServerRequestContext[Any], driver: AsyncDriver) -> None:
        self.request = request  # a call that is sent again with an answer has a new one
        self._driver = driver
        self._waiting: list[str] = []
        self._numbers = count(1)
        self._sender: asyncio.Task[None] | None = None

    def send(self, message: str) -> None:
        """From any thread."""
        self._driver.soon(lambda: self._queue(sendable(message)))

    async def keep_alive(self) -> None:
        """Clients give up on a call after a minute without progress."""
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._queue("")

    async def flush(self) -> None:
        if self._sender:
            await self._sender

    def _queue(self, message: str) -> None:
        if len(self._waiting) < _MAX_WAITING:
            self._waiting.append(message)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._waiting:
            message = self._waiting.pop(0)
            await self.request.session.report_progress(next(self._numbers), None, message or None)


def left_to_client(request: ApprovalRequest) -> bool:
    """The approver of a registry whose questions a server puts to its client."""
    raise unapproved(request.reason)


class ToolServer:
    """Each user's calls are one conversation, and take effect in the order of arrival.

    `unattended` has the tools as they are described to a client that can't ask its user.
    """

    def __init__(self, registry: Registry, unattended: Registry) -> None:
        self._registry = registry
        self._unattended = unattended
        self._executor = executor_for_adapter(registry, None)
        self._questions = OpenQuestions()
        self._progress: WeakKeyDictionary[OpenCall, Progress] = WeakKeyDictionary()
        self.server: Server[Any] = Server(
            "toolkeep",
            version=metadata.version("toolkeep"),
            instructions=sendable(registry.guidance()),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def _list_tools(self, request: Request, params: object) -> types.ListToolsResult:
        registry = self._registry if can_elicit(request) else self._unattended
        return types.ListToolsResult(tools=[described(tool) for tool in registry])

    async def _call_tool(self, request: Request, params: types.CallToolRequestParams) -> Answer:
        try:
            is_new = params.request_state is None
            call = self._begin(request, params) if is_new else self._questions.answer(params)
        except ToolError as error:
            return to_tool_result(failure(error.message))
        progress = self._progress[call]
        progress.request = request
        beating = asyncio.create_task(progress.keep_alive())
        try:
            outcome = await call.result_or_question()
        finally:
            beating.cancel()
        if isinstance(outcome, Question):
            return self._questions.put(call, outcome)
        await progress.flush()
        return to_tool_result(outcome)

    def _begin(self, request: Request, params: types.CallToolRequestParams) -> OpenCall:
        """It takes its position before anything is awaited, while the order is known."""
        self._questions.drop_abandoned()
        driver, call = AsyncDriver(), OpenCall(params)
        progress = self._progress[call] = Progress(request, driver)
        token = get_access_token()  # if it is served over HTTP with authentication
        user = (token.subject or token.client_id) if token else None
        context = CallContext(user, progress=progress.send)
        executor = self._executor.with_approver(self._approver(request, call))
        position = executor.arrive(
            context, executor.is_read_only(params.name, params.arguments), driver
        )

        async def execute(position: Position) -> Result:
            sent = Call(params.name, params.arguments)
            caller = Caller(request, context, images=ImageHistory(self))
            return (await executor.execute(sent, position, caller, driver)).result

        call.start(execute(position)).add_done_callback(lambda _: position.release(None))
        return call

    def _approver(self, request: Request, call: OpenCall) -> Approver:
        if self._executor.approver and self._executor.approver is not left_to_client:
            return self._executor.approver
        if request.protocol_version in MODERN_PROTOCOL_VERSIONS and can_elicit(request):
            return call.approve
        return partial(ask_in_call, request)


def to_mcp(registry: Registry) -> Server[Any]:
    """A server of the official SDK that offers the registry's tools.

    A call that needs approval goes to the registry's approver. If there is none, it goes to the
    client's user by elicitation, where the client has that.
    """
    return ToolServer(registry, registry).server
