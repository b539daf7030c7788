"""How a call of a remote tool is judged and run.

A call that may change something is first judged by the server, and is sent once it has passed
here too. A read is sent at once, and its start is the sign that it was allowed, so it costs one
round trip.
"""

import json
import time
from collections.abc import Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._config.settings import ToolSettings
from .._core.call import Call, CallContext, Result
from .._core.decision import ALLOW, Decision, strictest
from .._core.errors import Cancelled, ToolError
from .._core.parameters import ValidCall
from .._core.tier import Tier
from .._core.tool import Tool, also_async
from .._runtime.drivers import AsyncDriver, Driver, Stop, run_sync
from .._runtime.judgement import Judgement, Rules
from .._runtime.scope import Scope
from .._web.proxy.upstream import Connection
from . import _wire
from ._connections import ConnectionLost
from ._content import from_tool_result
from ._remote_client import CHECK_TIMEOUT, TRAVEL_TIME, RemoteClient, identity_of


class RemoteCall:
    def __init__(
        self, client: RemoteClient, call: Call, read_only: bool, context: CallContext
    ) -> None:
        self._connections = client.connections
        self._argv = client.argv_for(context)
        self._read_only = read_only
        self._params = {
            "name": call.name,
            "arguments": json.dumps(call.args),
            **identity_of(context),
        }
        self._answer: Future[_wire.Executed] | None = None
        self._started: Future[None] = Future()
        self._scope: Future[Scope] = Future()  # notifications can come before the call runs here

    def check(self, wants_preview: bool = False) -> Future[_wire.Checked]:
        params = _wire.CheckParams(wants_preview=wants_preview, **self._params)
        return self._connections.send(
            self._argv, _wire.CHECK, params, _wire.Checked, repeatable=True, timeout=CHECK_TIMEOUT
        )

    async def start_if_allowed(self, driver: Driver, stop: Stop) -> Decision:
        answer = self._send(approved=False)
        answer.add_done_callback(self._note_start)
        if not await driver.wait(self._started, time.monotonic() + CHECK_TIMEOUT, stop):
            answer.cancel()
            if stop():
                raise Cancelled()
            self._connections.release(self._argv)
            raise ConnectionLost("the workspace's machine does not answer; try again")
        if not answer.done() or answer.result().verdict == "allow":
            return ALLOW
        self._answer = None
        return Decision(answer.result().verdict, answer.result().reason)

    async def result(self, scope: Scope, driver: Driver) -> Result:
        self._scope.set_result(scope)
        answer = self._answer or self._send(scope.approved)
        try:
            if not await driver.wait(answer, stop=scope.context.cancellation.is_set):
                raise Cancelled("the call was cancelled, and may have done a part of its work")
            executed = answer.result()
        except ConnectionLost as error:
            if self._read_only:
                raise
            raise ConnectionLost(
                f"{error.message} during this call. It may or may not have taken effect, and it "
                "was not sent again. Look at the state of things before you repeat it"
            ) from error
        finally:
            answer.cancel()
        scope.changed_files = executed.files
        return from_tool_result(executed.result)

    def _send(self, approved: bool) -> Future[_wire.Executed]:
        self._answer = self._connections.send(
            self._argv,
            _wire.EXECUTE,
            _wire.CallParams(approved=approved, **self._params),
            _wire.Executed,
            repeatable=self._read_only,
            on_notification=self._on_notification,
        )
        return self._answer

    def _on_notification(self, notification: _wire.Notification) -> None:
        if notification.kind == "start":
            self._note_start()
        else:
            self._scope.add_done_callback(lambda scope: _pass_on(notification, scope.result()))

    def _note_start(self, _: object = None) -> None:
        with suppress(InvalidStateError):
            self._started.set_result(None)


def proxy_for(tool: _wire.ToolDescription, client: RemoteClient) -> Tool:
    def call_for(scope: Scope, args: dict[str, Any]) -> RemoteCall:
        if isinstance(scope.prepared, RemoteCall):
            return scope.prepared
        return RemoteCall(client, Call(tool.name, args), tool.tier is Tier.READ_ONLY, scope.context)

    def run(toolkeep_scope: Scope, **args: Any) -> Result:
        return run_sync(call_for(toolkeep_scope, args).result(toolkeep_scope, Driver()))

    async def arun(toolkeep_scope: Scope, **args: Any) -> Result:
        return await call_for(toolkeep_scope, args).result(toolkeep_scope, AsyncDriver())

    timeout = tool.timeout + TRAVEL_TIME
    proxy = Tool(tool.name, tool.description, tool.parameters, run, tier=tool.tier, timeout=timeout)
    return also_async(proxy, arun)


@dataclass(frozen=True, kw_only=True)
class RemoteRules(Rules):
    client: RemoteClient
    proxies: Mapping[str, Tool]  # a tool that the user registers beside them runs here
    server_settings: ToolSettings

    @property
    def settings(self) -> ToolSettings:
        return self.server_settings

    def judgement(self, tool: Tool, call: ValidCall, context: CallContext) -> Judgement:
        if self.proxies.get(tool.name) is tool:
            return _RemoteJudgement(self, tool, call, context)
        return super().judgement(tool, call, context)

    def close(self) -> None:
        super().close()
        self.client.close()


class _RemoteJudgement(Judgement):
    _rules: RemoteRules
    prepared: RemoteCall

    def preview(self) -> str:
        return self.prepared.check(wants_preview=True).result().preview

    async def _decide(self, driver: Driver, will_run: bool) -> Decision:
        here = await super()._decide(driver, will_run)
        if here.verdict == "deny":
            return here
        read_only, stop = self._tool.tier is Tier.READ_ONLY, self.context.cancellation.is_set
        self.prepared = RemoteCall(self._rules.client, self._call, read_only, self.context)
        try:
            if will_run and read_only and here.verdict == "allow":
                return await self.prepared.start_if_allowed(driver, stop)
            checked = self.prepared.check()
            if not await driver.wait(checked, stop=stop):
                raise Cancelled()
            return strictest([Decision(checked.result().verdict, checked.result().reason), here])
        except ToolError as error:
            return Decision("deny", error.message)


def _pass_on(notification: _wire.Notification, scope: Scope) -> None:
    if notification.kind == "progress":
        scope.context.progress(notification.text)
        return
    host, _, port = notification.text.rpartition(":")
    outcome: Any = "refused" if notification.verdict == "deny" else "connected"
    scope.report_connection(
        Connection(host.strip("[]"), int(port), outcome, reason=notification.reason)
    )
