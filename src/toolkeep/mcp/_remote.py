"""A registry whose tools run wherever a command starts `toolkeep serve`.

A call that may change something is first judged by the server, and is sent once it has passed
here too. A read is sent at once, and its start is the sign that it was allowed, so it costs one
round trip.
"""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._runtime.adapter import (
    ALLOW,
    HISTORY_TIMEOUT,
    Approver,
    AsyncDriver,
    Call,
    CallContext,
    Cancelled,
    ConfigError,
    Connection,
    Decision,
    Driver,
    Executor,
    Judgement,
    Listeners,
    Policy,
    Registry,
    RegistryView,
    Result,
    Rules,
    Scope,
    Step,
    Stop,
    Tier,
    Tool,
    ToolError,
    ToolSettings,
    ValidCall,
    WorkspacePolicy,
    after_earlier_calls,
    also_async,
    check_not_async,
    checked_context,
    context_for,
    failure,
    new_executor,
    remembered,
    run_sync,
    strictest,
)
from .._tools.styles import as_remote_twin
from . import _wire
from ._connections import Argv, ConnectionLost, Connections
from ._content import from_tool_result

Command = Sequence[str | os.PathLike[str]] | Callable[[CallContext], Sequence[Any]]

CHECK_TIMEOUT = 60.0  # after which a silent connection counts as lost
TRAVEL_TIME = 15.0  # added to a timeout, so that the server's own error comes first

_ROOM_FOR_NOTES = 16 << 10  # the server has cut its results already, and then added its notes


class RemoteClient:
    """The servers that a command starts, one for each argv that it gives."""

    def __init__(self, command: Command) -> None:
        if callable(command):
            check_not_async(command, "command")
        else:
            _argv(command)
        self._command = command
        self.connections = Connections()

    def argv_for(self, context: CallContext) -> Argv:
        return _argv(self._command(context) if callable(self._command) else self._command)

    def describe(self, has_approver: bool) -> _wire.Description:
        try:
            argv = self.argv_for(CallContext())
        except Exception as error:
            raise ConfigError(
                "to learn the tools, the command function is first given a context with no user, "
                f"and it failed ({error!r}); for that, name any server with the same settings"
            ) from error
        description = self.connections.send(
            argv,
            _wire.DESCRIBE,
            _wire.DescribeParams(has_approver=has_approver),
            _wire.Description,
            repeatable=True,
            timeout=CHECK_TIMEOUT,
        ).result()
        if callable(self._command):
            self.connections.release(argv)
        return description

    def history(
        self, action: _wire.Action, name: str, context: CallContext, **options: Any
    ) -> Future[_wire.HistoryAnswer]:
        params = _wire.HistoryParams(
            action=action, checkpoint=name, **options, **identity_of(context)
        )
        return self.connections.send(
            self.argv_for(context),
            _wire.HISTORY,
            params,
            _wire.HistoryAnswer,
            repeatable=action != "restore",
            timeout=HISTORY_TIMEOUT + TRAVEL_TIME,
        )

    def close(self) -> None:
        self.connections.close()


def identity_of(context: CallContext) -> dict[str, Any]:
    named = {"user": context.user, "session": context.session}
    return {key: str(value) for key, value in named.items() if value is not None}


def _argv(command: object) -> Argv:
    if isinstance(command, list | tuple) and command:
        with suppress(TypeError):
            return tuple(map(os.fsdecode, command))
    raise ConfigError(
        f"a command is a list such as ['ssh', 'box', 'toolkeep', 'serve'], not {command!r}"
    )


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
    return as_remote_twin(also_async(proxy, arun))


@dataclass(frozen=True, kw_only=True)
class RemoteRules(Rules):
    client: RemoteClient
    proxies: Mapping[str, Tool]  # a tool that the user registers beside them runs here
    server_settings: ToolSettings

    @property
    def settings(self) -> ToolSettings:
        return self.server_settings

    def judgement(self, tool: Tool, call: ValidCall, context: CallContext) -> Judgement:
        proxy = self.proxies.get(tool.name)
        if proxy and proxy.function is tool.function:  # a twin with fewer rights is a copy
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


class RemoteRegistry(RegistryView):
    def __init__(self, executor: Executor, client: RemoteClient, guidance: str) -> None:
        super().__init__(executor)
        self._client = client
        self._guidance = guidance

    def only(self, names: Any) -> Registry:
        executor = self._executor.with_tools(self._executor.named(names))
        return RemoteRegistry(executor, self._client, self._guidance)

    def guidance(self) -> str:
        return self._guidance

    def checkpoint(self, *, context: CallContext | None = None) -> str:
        return remembered(self._history("checkpoint", "", context).text, checked_context(context))

    def diff(self, checkpoint: str, *, context: CallContext | None = None) -> str:
        return self._history("diff", checkpoint, context).text

    def restore(
        self, checkpoint: str, *, preview: bool = False, context: CallContext | None = None
    ) -> Result:
        try:
            return self._history("restore", checkpoint, context, preview=preview)
        except ConnectionLost as error:
            return failure(f"{error.message}, so the files may or may not have been restored")
        except ToolError as error:
            return failure(error.message)

    def history(self, limit: int = 20, *, context: CallContext | None = None) -> list[Step]:
        return _wire.STEPS.validate_python(
            json.loads(self._history("history", "", context, limit=limit).text)
        )

    def _history(
        self, action: _wire.Action, name: str, context: CallContext | None, **options: Any
    ) -> Result:
        context = context_for(name, checked_context(context))
        with after_earlier_calls(self._executor, context) as stopped:
            sent = self._client.history(action, name, context, **options)
            if not run_sync(Driver().wait(sent, stop=stopped)):
                sent.cancel()
                raise Cancelled(f"the {action} was cancelled, and may have done a part of its work")
        answer = sent.result()
        text = json.loads(answer.text)
        if answer.failure == "config":
            raise ConfigError(text)
        if answer.failure == "tool":
            raise ToolError(text)
        return Result(text, is_error=answer.failure is not None)


def remote_tools(
    command: Command,
    *,
    policy: Policy | None = None,
    approve: Approver | None = None,
    on_event: Listeners = None,
) -> Registry:
    """The tools of a workspace on another machine, under that machine's settings.

    Args:
        command: The argv that starts `toolkeep serve`, such as one of `ssh` or `kubectl exec -i`,
            or a function from a `CallContext` to one. To learn the tools, the function is first
            given a context with no user; any server with the same settings will do for that.
        policy: Asked here, as well as the server's own. The strictest verdict wins.
        approve: Answers True or False when either policy says "ask".
        on_event: Hears of each call's decision, start, progress and end. It may be a list.
    """
    if isinstance(policy, WorkspacePolicy):
        raise ConfigError(
            "a WorkspacePolicy can't judge another machine's files; give its settings to "
            "toolkeep serve with --config"
        )
    executor = new_executor(approve, on_event)
    client = RemoteClient(command)
    try:
        description = _described(client, has_approver=approve is not None)
        proxies = {tool.name: proxy_for(tool, client) for tool in description.tools}
        settings = ToolSettings(max_output_bytes=description.max_output_bytes + _ROOM_FOR_NOTES)
        executor.rules = RemoteRules(client=client, proxies=proxies, server_settings=settings)
        if policy is not None:
            executor = executor.with_policy(policy)
    except BaseException:
        client.close()
        raise
    for tool in proxies.values():
        executor.add(tool)
    return RemoteRegistry(executor, client, description.guidance)


def _described(client: RemoteClient, has_approver: bool) -> _wire.Description:
    try:
        description = client.describe(has_approver)
    except ToolError as error:
        raise ConfigError(f"can't learn the remote tools: {error.message}") from error
    if description.version != _wire.VERSION:
        raise ConfigError("the other machine's toolkeep is too different; install the same release")
    return description
