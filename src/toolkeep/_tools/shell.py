"""`shell_exec`."""

from typing import Annotated

from pydantic import Field

from .._config.settings import Settings
from .._core.tier import Tier
from .._core.tool import Tool, tool
from .._policy.commands import CommandRules
from .._runtime.handles.command import ShellCommand


def shell_tools(settings: Settings, commands: CommandRules, has_approver: bool) -> list[Tool]:
    return [shell_exec(settings.tools.shell.timeout, commands.operators)]


def shell_exec(most_seconds: float, operators: bool) -> Tool:
    """The tool, described as the settings make it."""
    form = (
        "Run a bash command"
        if operators
        else "Run one program with literal arguments (globs work; pipes, redirects, $VARIABLES "
        "and && don't)"
    )
    seconds = Field(gt=0, description=f"Seconds until it is stopped; at most {most_seconds:g}.")

    @tool(
        name="shell_exec",
        description=f"{form} in the workspace, and get its exit code and output. It gets no "
        "input. The current folder, variables and background jobs don't carry over to the next.",
        tier=Tier.PRIVILEGED,
        timeout=most_seconds,
    )
    def run(
        command: Annotated[ShellCommand, "The command, such as: python -m pytest -q"],
        timeout: Annotated[float | None, seconds] = None,
    ) -> str:
        return str(command.run(timeout))

    return run
