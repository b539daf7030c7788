"""What `toolkeep serve` does for `remote_tools`.

These requests name their own user and bring their own approval. So they are offered over stdio
alone, where the client is the program that started the server.
"""

import json
from functools import partial
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from .._core.call import ApprovalRequest, Call, CallContext, Result
from .._core.errors import ConfigError, ToolError
from .._core.event import ToolEvent
from .._runtime.approval import unapproved
from .._runtime.drivers import AsyncDriver
from .._runtime.identity import Caller
from .._runtime.positions import Position
from .._runtime.registry import Registry, executor_of
from . import _wire
from ._content import to_tool_result
from ._progress import Progress
from ._server import to_mcp

Request = ServerRequestContext[Any]


async def serve_stdio(registry: Registry) -> None:
    """Returns when the client has gone."""
    server = to_mcp(registry)
    FarSide(registry).add_to(server)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


class FarSide:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._executor = executor_of(registry)

    def add_to(self, server: Server[Any]) -> None:
        server.add_request_handler(_wire.DESCRIBE, types.RequestParams, self._describe)
        server.add_request_handler(_wire.CHECK, _wire.CheckParams, self._check)
        server.add_request_handler(_wire.EXECUTE, _wire.CallParams, self._execute)
        server.add_request_handler(_wire.HISTORY, _wire.HistoryParams, self._history)

    async def _describe(self, request: Request, params: object) -> _wire.Description:
        tools = [
            _wire.ToolDescription(
                name=tool.name,
                description=tool.description,
                parameters=tool.schema,
                tier=tool.tier,
                timeout=tool.timeout,
            )
            for tool in self._registry
        ]
        return _wire.Description(
            version=_wire.VERSION,
            tools=tools,
            guidance=self._registry.guidance(),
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
                fields = {"text": event.text, "verdict": event.verdict, "reason": event.reason}
                progress.send(json.dumps({"kind": event.kind, **fields}))

        executor = self._executor.with_approver(partial(_answer, params.approved))
        # Without a session, only the client knows which calls are one conversation.
        read_only = executor.is_read_only(params.name)
        position = executor.arrive(context, read_only, driver) if params.session else Position()
        with position:
            caller = Caller(context=context, stream=forward)
            outcome = await executor.execute(_call_of(params), position, caller, driver)
        await progress.flush()
        executed = _wire.Executed(result=to_tool_result(outcome.result))
        executed.files = list(events["end"].files)
        if (decision := events.get("decision")) and decision.verdict:
            executed.verdict, executed.reason = decision.verdict, decision.reason
        return executed

    async def _history(self, request: Request, params: _wire.HistoryParams) -> _wire.HistoryAnswer:
        arguments = () if params.action == "checkpoint" else (params.checkpoint,)
        act = partial(getattr(self._registry, params.action), context=_context_of(params))
        try:
            value = await AsyncDriver().off_loop(partial(act, *arguments))
        except ToolError as error:
            return _wire.HistoryAnswer(text=json.dumps(error.message), failure="tool")
        except ConfigError as error:
            return _wire.HistoryAnswer(text=json.dumps(str(error)), failure="config")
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
