"""Runs a shell that a program of the host's types into, as one long call."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._core.call import Call, Tier
from .._core.errors import ToolError
from .._core.tool import tool
from .._fs.paths import within
from .._shell.attached import Client
from .._shell.request import CommandRequest
from .._shell.results import CommandResult
from .caller import Caller
from .drivers import Driver, run_sync
from .execution import Outcome
from .executor import Executor
from .handles.command import ShellCommand, start_command
from .ordering.positions import Position
from .scope import Scope

MAX_SECONDS = 7 * 24 * 3600


def run_attached(
    executor: Executor,
    caller: Caller,
    argv: Sequence[str],
    folder: str,
    variables: Mapping[str, str],
    client: Client,
) -> Outcome:
    """Returns once the shell has ended. It holds no place in its conversation's order."""

    @tool(name="shell_exec", description="A shell.", tier=Tier.PRIVILEGED, timeout=MAX_SECONDS)
    def shell(scope: Scope, command: ShellCommand) -> object:
        def run(request: CommandRequest) -> CommandResult:
            scope.workspace.shell.attach(replace(request, variables=variables), client)
            return CommandResult(client.exit_code or 0, "", "")

        if not within(real := os.path.realpath(folder), root := str(scope.workspace.root)):
            raise ToolError(f"the shell's folder must lie in the workspace, {root}")
        return start_command(scope, command, None, folder=real, background=True, run=run)

    view = executor.with_tools([shell] if executor.find("shell_exec") else [])
    call = Call("shell_exec", {"command": shlex.join(argv)})
    return run_sync(view.execute(call, Position(), caller, Driver()))
