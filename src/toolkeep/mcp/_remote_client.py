"""Finds the server for each caller of `remote_tools`, and asks it for its tools and history."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .._core.call import CallContext
from .._core.errors import ConfigError, check_not_async
from .._runtime.undo.checkpoints import HISTORY_TIMEOUT
from . import _wire
from ._connections import Argv, Connections

Command = Sequence[str | os.PathLike[str]] | Callable[[CallContext], Sequence[Any]]

CHECK_TIMEOUT = 60.0  # after which a silent connection counts as lost
TRAVEL_TIME = 15.0  # added to a timeout, so that the server's own error comes first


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
        self, action: _wire.Action, name: str, context: CallContext
    ) -> Future[_wire.HistoryAnswer]:
        params = _wire.HistoryParams(action=action, checkpoint=name, **identity_of(context))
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
