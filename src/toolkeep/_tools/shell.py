"""`shell_exec`, `job_output` and `job_stop`."""

import os
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from .._config.settings import Settings, ShellSettings
from .._core.errors import ToolError
from .._core.tier import Tier
from .._core.tool import Tool, tool
from .._policy.commands import CommandRules
from .._runtime.handles.command import Host, ShellCommand, start_command
from .._runtime.handles.paths import ReadPath
from .._runtime.scope import Scope
from .._sandbox.process import STOP_TIMEOUT

MAX_HOSTS = 20
_STOP_WAIT = 5 * STOP_TIMEOUT  # hooks run after the processes have ended


def shell_tools(settings: Settings, commands: CommandRules, has_approver: bool) -> list[Tool]:
    shell = settings.tools.shell
    has_proxy = (settings.rights.asks_for_hosts or bool(shell.allow_hosts)) and not shell.network
    run = shell_exec(shell, commands.operators, offers_hosts=has_approver and has_proxy)
    return [run, job_output(shell.longest_timeout), job_stop] if shell.background else [run]


def shell_exec(settings: ShellSettings, operators: bool, *, offers_hosts: bool) -> Tool:
    """The tool, with the description and the parameters that the settings give it."""
    usual, most = settings.timeout, settings.longest_timeout
    limit = f"default {usual:g}, at most {most:g}" if usual < most else f"at most {most:g}"
    seconds = Field(gt=0, description=f"Seconds until it is stopped; {limit}.")
    names = Field(max_length=MAX_HOSTS, description="Other hosts it must reach; the user is asked.")

    def run(
        scope: Scope,
        command: Annotated[ShellCommand, "The command, such as: python -m pytest -q"],
        timeout: Annotated[float | None, seconds] = None,
        workdir: Annotated[ReadPath | None, "The folder to run it in."] = None,
        background: Annotated[bool, "Return a job_id at once, as for a server."] = False,
        hosts: Annotated[list[Host] | None, names] = None,
    ) -> str:
        result = start_command(
            scope,
            command,
            timeout,
            folder=_folder(scope, str(workdir)) if workdir else None,
            background=background if settings.background else None,
            hosts=(hosts or []) if offers_hosts else None,
        )
        return str(result)

    left_out: dict[str, Any] = {} if settings.background else {"background": False}
    left_out |= {} if offers_hosts else {"hosts": None}
    form = (
        "Run a bash command"
        if operators
        else "Run one program with literal arguments (globs work; pipes, redirects, $VARIABLES "
        "and && don't)"
    )
    lost = (
        "folder and variables" if settings.background else "folder, variables and background jobs"
    )
    scratch = " Put temporary files in $TMPDIR." if operators else ""
    return tool(
        name="shell_exec",
        description=f"{form} in the workspace, and get its exit code and output. It gets no "
        f"input. The current {lost} don't carry over to the next.{scratch}",
        tier=Tier.PRIVILEGED,
        timeout=most,
    )(partial(run, **left_out))


def _folder(scope: Scope, workdir: str) -> str:
    """The folder, by the path at which a command finds it."""
    tree, path = scope.files.route(workdir or ".")
    with tree.locate(path, exists=True) as place:
        if not place.is_folder:
            raise ToolError(f"{workdir} is a file; workdir must be a folder")
        return os.path.normpath(os.path.join(tree.prefix or tree.root, place.path))


def job_output(max_wait: float) -> Tool:
    seconds = Field(ge=0, description="Seconds to wait for its end.")

    @tool(name="job_output", tier=Tier.READ_ONLY, timeout=max_wait + _STOP_WAIT)
    def read(scope: Scope, job_id: str, wait: Annotated[float, seconds] = 0) -> str:
        """Get a job's new output, and its exit code once it has ended."""
        jobs = scope.workspace.shell.jobs(scope.conversation)
        job = jobs.get(job_id)
        with jobs.in_use():
            job.wait(min(wait, max_wait), scope.context.cancellation.is_set)
        scope.deadline.check()  # output that is taken now would reach nobody
        return str(job.report(scope.max_bytes, jobs.news(but=job)))

    return read


@tool(tier=Tier.SIDE_EFFECTING)
def job_stop(scope: Scope, job_id: str) -> str:
    """Stop a job, and get its last output."""
    jobs = scope.workspace.shell.jobs(scope.conversation)
    job = jobs.get(job_id)
    if not job.has_ended:
        job.command.stop("the job was stopped")
        job.wait(_STOP_WAIT)
    return str(job.report(scope.max_bytes, jobs.news(but=job)))
