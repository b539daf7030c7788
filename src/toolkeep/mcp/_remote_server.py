"""What `toolkeep serve` does for `remote_tools`.

These requests name their own user and bring their own approval. So they are offered over stdio
alone, where the client is the program that started the server.
"""

import asyncio
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from .._runtime.adapter import (
    ApprovalRequest,
    AsyncDriver,
    Call,
    CallContext,
    Caller,
    ConfigError,
    Position,
    Registry,
    Result,
    ToolError,
    ToolEvent,
    executor_of,
    unapproved,
)
from . import _wire
from ._content import to_tool_result
from ._server import Progress, ToolServer, left_to_client

Request = ServerRequestContext[Any]


def serve_stdio(make_registry: Callable[..., Registry]) -> None:
    """Returns when the client has gone.

    What tools and guidance say depends on whether anybody can be asked, which only the client
    knows. So a second registry, which runs nothing, is there to be described.
    """
    with make_registry(approve=left_to_client) as registry, make_registry() as unattended:
        server = ToolServer(registry, unattended).server
        Handlers(registry, unattended).add_to(server)
        asyncio.run(_run(server))


async def _run(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


class Handlers:
    def __init__(self, registry: Registry, unattended: Registry) -> None:
        self._registry = registry
        self._unattended = unattended
        self._executor = executor_of(registry)

    def add_to(self, server: Server[Any]) -> None:
        server.add_request_handler(_wire.DESCRIBE, _wire.DescribeParams, self._describe)
        server.add_request_handler(_wire.CHECK, _wire.CheckParams, self._check)
        server.add_request_handler(_wire.EXECUTE, _wire.CallParams, self._execute)
        server.add_request_handler(_wire.HISTORY, _wire.HistoryParams, self._history)

    async def _describe(self, request: Request, params: _wire.DescribeParams) -> _wire.Description:
        registry = self._registry if params.has_approver else self._unattended
        tools = [
            _wire.ToolDescription(
                name=tool.name,
                description=tool.description,
                parameters=tool.schema,
                tier=tool.tier,
                timeout=tool.timeout,
            )
            for tool in registry
        ]
        return _wire.Description(
            version=_wire.VERSION,
            tools=tools,
            guidance=registry.guidance(),
            max_output_bytes=self._executor.settings.max_output_bytes,
        )

    async def _check(self, request: Request, params: _wire.CheckParams) -> _wire.Checked:
        caller, driver = Caller(context=_context_of(params)), AsyncDriver()
        execution = self._executor.prepare(_call_of(params), caller, driver)
        decision = await execution.check()
        preview = await driver.off_loop(execution.preview) if params.wants_preview else ""
        return _wire.Checked(verdict=decision.verdict, reason=decision.reason, preview=preview)

    async def _execute(self, request: Request, params: _wire.CallParams) -> _wire.Executed:
        driver, context = AsyncDriver(), _context_of(params)
        progress = Progress(request, driver)
        events: dict[str, ToolEvent] = {}  # the first of each kind

        def forward(event: ToolEvent) -> None:
            events.setdefault(event.kind, event)
            if event.kind in ("start", "progress", "connection") and "end" not in events:
                notification = _wire.Notification.model_validate(event, from_attributes=True)
                progress.send(notification.model_dump_json())

        executor = self._executor.with_approver(partial(_answer, params.approved))
        # The client has put its calls in order. Two runs of one session may overlap, as locally.
        with Position() as position:
            caller = Caller(context=context, stream=forward)
            outcome = await executor.execute(_call_of(params), position, caller, driver)
        await progress.flush()
        executed = _wire.Executed(result=to_tool_result(outcome.result))
        executed.files = list(events["end"].files)
        if (decision := events.get("decision")) and decision.verdict:
            executed.verdict, executed.reason = decision.verdict, decision.reason
        return executed

    async def _history(self, request: Request, params: _wire.HistoryParams) -> _wire.HistoryAnswer:
        first = {"checkpoint": (), "history": (params.limit,)}
        arguments = first.get(params.action, (params.checkpoint,))
        context = _context_of(params)
        act = partial(getattr(self._registry, params.action), context=context)
        if params.action == "restore":
            act = partial(act, preview=params.preview)
        try:
            value = await AsyncDriver().off_loop(partial(act, *arguments))
        except ToolError as error:
            return _wire.HistoryAnswer(text=json.dumps(error.message), failure="tool")
        except ConfigError as error:
            return _wire.HistoryAnswer(text=json.dumps(str(error)), failure="config")
        finally:
            context.cancellation.set()  # stops the thread, if the client has cancelled
        if params.action == "history":
            value = json.dumps([asdict(step) for step in value], default=str)
        failed = isinstance(value, Result) and value.is_error
        return _wire.HistoryAnswer(
            text=json.dumps(str(value)), failure="result" if failed else None
        )


def _context_of(params: _wire.FromCaller) -> CallContext:
    return CallContext(params.user, params.session)


def _call_of(params: _wire.CallParams) -> Call:
    return Call(params.name, params.arguments)


def _answer(approved: bool, request: ApprovalRequest) -> bool:
    if not approved:
        raise unapproved(request.reason)
    return True
