"""A registry whose tools run wherever a command starts `toolkeep serve`."""

import json
from typing import Any

from .._config.settings import ToolSettings
from .._core.call import CallContext, Result
from .._core.errors import Cancelled, ConfigError, ToolError
from .._runtime.approval import Approver
from .._runtime.drivers import Driver, run_sync
from .._runtime.executor import Executor
from .._runtime.output import failure
from .._runtime.policy import Policy, WorkspacePolicy
from .._runtime.registry import Listeners, Registry, RegistryView, checked_context, new_executor
from .._runtime.undo.checkpoints import after_earlier_calls
from . import _wire
from ._connections import ConnectionLost
from ._remote_calls import RemoteRules, proxy_for
from ._remote_client import Command, RemoteClient

_ROOM_FOR_NOTES = 16 << 10  # the server has cut its results already, and then added its notes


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
        return self._history("checkpoint", "", context).text

    def diff(self, checkpoint: str, *, context: CallContext | None = None) -> str:
        return self._history("diff", checkpoint, context).text

    def restore(self, checkpoint: str, *, context: CallContext | None = None) -> Result:
        try:
            return self._history("restore", checkpoint, context)
        except ConnectionLost as error:
            return failure(f"{error.message}, so the files may or may not have been restored")
        except ToolError as error:
            return failure(error.message)

    def _history(self, action: _wire.Action, name: str, context: CallContext | None) -> Result:
        context = checked_context(context)
        with after_earlier_calls(self._executor, context) as stopped:
            sent = self._client.history(action, name, context)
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
