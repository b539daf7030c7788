"""`shell_exec`, and the tools for its jobs."""

import os
from functools import lru_cache, partial
from typing import Annotated, Any

from pydantic import Field

from .._config.settings import Settings
from .._core.call import Result, Tier
from .._core.errors import ToolError
from .._core.tool import Tool, tool
from .._policy.commands import CommandRules
from .._runtime.handles.command import Host, ShellCommand, start_command
from .._runtime.handles.paths import ReadPath
from .._runtime.scope import Scope
from .._sandbox.process import STOP_TIMEOUT
from .._shell.jobs import JobRequest
from .._shell.results import CommandResult, JobResult

MAX_HOSTS = 20
_UNTIL_WAIT, _ANSWER_WAIT = 30, 10
_STOP_WAIT = 5 * STOP_TIMEOUT  # hooks run after the processes have ended


def shell_tools(settings: Settings, commands: CommandRules, has_approver: bool) -> list[Tool]:
    shell = settings.tools.shell
    has_proxy = (settings.rights.asks_for_hosts or bool(shell.allow_hosts)) and not shell.network
    run = shell_exec(
        shell.timeout,
        shell.longest_timeout,
        has_jobs=shell.background,
        operators=commands.operators,
        offers_hosts=has_approver and has_proxy,
    )
    return (
        [run, job_output(shell.longest_timeout), job_input, job_stop] if shell.background else [run]
    )


@lru_cache(maxsize=16)  # a schema takes longer to make than the rest of a registry
def shell_exec(
    usual: float, most: float, *, has_jobs: bool, operators: bool, offers_hosts: bool
) -> Tool:
    """The tool, with the description and the parameters that the settings give it."""
    limit = f"default {usual:g}, at most {most:g}" if usual < most else f"at most {most:g}"
    fate = "goes on as a job" if has_jobs and usual < most else "is stopped"
    seconds = Field(gt=0, description=f"Seconds until it {fate}; {limit}.")
    names = Field(max_length=MAX_HOSTS, description="Other hosts it must reach; the user is asked.")

    def run(
        scope: Scope,
        command: Annotated[ShellCommand, "The command, such as: python -m pytest -q"],
        timeout: Annotated[float | None, seconds] = None,
        workdir: Annotated[ReadPath | None, "The folder to run it in."] = None,
        background: Annotated[bool, "Return a job_id at once, as for a server."] = False,
        hosts: Annotated[list[Host] | None, names] = None,
        tty: Annotated[bool, "Give it a terminal; at a prompt it becomes a job."] = False,
    ) -> Result:
        result = start_command(
            scope,
            command,
            timeout,
            folder=folder_of(scope, str(workdir)) if workdir else None,
            background=background if has_jobs else None,
            hosts=(hosts or []) if offers_hosts else None,
            tty=tty,
        )
        return as_result(result)

    left_out: dict[str, Any] = {} if has_jobs else {"background": False, "tty": False}
    left_out |= {} if offers_hosts else {"hosts": None}
    form = (
        "Run a bash command"
        if operators
        else "Run one program with literal arguments (globs work; pipes, redirects, $VARIABLES "
        "and && don't)"
    )
    lost = "folder and variables" if has_jobs else "folder, variables and background jobs"
    scratch = " Put temporary files in $TMPDIR." if operators else ""
    no_input = "" if has_jobs else " It gets no input."
    return tool(
        name="shell_exec",
        description=f"{form} in the workspace, and get its exit code and output.{no_input} "
        f"The current {lost} don't carry over to the next.{scratch}",
        tier=Tier.PRIVILEGED,
        timeout=most,
    )(partial(run, **left_out))


def folder_of(scope: Scope, workdir: str) -> str:
    """The folder, by the path at which a command finds it."""
    tree, path = scope.files.route(workdir or ".")
    with tree.locate(path, exists=True) as place:
        if not place.is_folder:
            raise ToolError(f"{workdir} is a file; workdir must be a folder")
        return os.path.normpath(os.path.join(tree.prefix or tree.root, place.path))


def as_result(result: CommandResult | JobResult) -> Result:
    return Result(str(result), artifact={"exit_code": result.exit_code, "job_id": result.job_id})


@lru_cache(maxsize=16)
def job_output(max_wait: float) -> Tool:
    seconds = Field(ge=0, description="Seconds to wait for its end, or for `until`.")
    pattern = Field(max_length=1000, description="A regular expression: return once it appears.")

    @tool(name="job_output", tier=Tier.READ_ONLY, timeout=max_wait + _STOP_WAIT)
    def read(
        scope: Scope,
        job_id: str,
        wait: Annotated[float, seconds] = 0,
        until: Annotated[str | None, pattern] = None,
    ) -> Result:
        """Get a job's new output, and its exit code once it has ended."""
        wait = min(wait or (_UNTIL_WAIT if until else 0), max_wait)
        return _ask(scope, job_id, JobRequest(scope.max_bytes, wait, until=until))

    return read


@tool(tier=Tier.SIDE_EFFECTING)
def job_input(scope: Scope, job_id: str, text: str) -> Result:
    """Type into a job, and get what it then prints.

    Args:
        text: End a line with a newline. U+0004 is Ctrl-D; in a terminal, U+0003 is Ctrl-C.
    """
    return _ask(scope, job_id, JobRequest(scope.max_bytes, _ANSWER_WAIT, text=text))


@tool(tier=Tier.SIDE_EFFECTING)
def job_stop(scope: Scope, job_id: str) -> Result:
    """Stop a job, and get its last output."""
    return _ask(scope, job_id, JobRequest(scope.max_bytes, _STOP_WAIT, stops=True))


def _ask(scope: Scope, job_id: str, request: JobRequest) -> Result:
    jobs = scope.workspace.shell.jobs(scope.shell_conversation)
    return as_result(jobs.ask(job_id, request, scope.deadline))
