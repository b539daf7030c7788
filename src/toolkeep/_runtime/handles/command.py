"""The handles for a command, and for a host that it asks to reach."""

from collections.abc import Callable, Sequence

from ..._config.settings import ShellSettings
from ..._core.decision import ALLOW, Decision, strictest
from ..._core.errors import ToolError
from ..._fs.paths import is_below
from ..._policy.addresses import as_address, is_listed, parse_host
from ..._policy.commands import Judged
from ..._sandbox import changes
from ..._sandbox.backends.base import Feature
from ..._sandbox.process import STOP_TIMEOUT
from ..._shell.request import CommandRequest
from ..._shell.results import CommandResult, JobResult
from ..._shell.state import ShellState
from ..scope import Scope
from ..workspace import Workspace
from .effect import READ_ONLY, Effect

_NO_NEW_CONTENT = (changes.Action.READ, changes.Action.ATTRIBUTES, changes.Action.SETTLED)
_REPORT_TIMEOUT = 0.25  # for the result of a command that was stopped to reach the caller


class ShellCommand(Effect):
    """A command, judged by the command rules and run in the sandbox."""

    def _judge(self, workspace: Workspace) -> Decision:
        return _judged(workspace, self._value).decision

    def run(self, timeout: float | None = None) -> CommandResult:
        """Run it, for at most `timeout` seconds. A non-zero exit is a result, not an error."""
        return run_command(self._call, self, timeout)


class Host(Effect):
    """A host that one command may reach, if the user agrees."""

    def _judge(self, workspace: Workspace) -> Decision:
        host = parse_host(self._value)
        if is_listed(host, as_address(host), workspace.settings.tools.shell.allow_hosts):
            return ALLOW
        return Decision("ask", f"the command asks to reach {host} (setting: allow_hosts)")


class _Written:
    """Tells a command's changes from those that the user makes meanwhile."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._paths: set[str] = set()

    def announce(self, change: changes.Change) -> changes.Answer:
        if change.action not in _NO_NEW_CONTENT:
            self._paths.update(change.paths)
        return changes.ALLOW

    def has(self, path: str) -> bool:
        """For a path as results show it. Only a scratch folder's is absolute."""
        full = f"{self._root}/{path}"
        return path.startswith("/") or full in self._paths or is_below(full, self._paths)


def run_command(
    scope: Scope, command: ShellCommand, timeout: float | None = None, *, merge: bool = False
) -> CommandResult:
    """With `merge`, both streams are in `stdout`, as they came."""
    result = start_command(scope, command, timeout, merge=merge)
    assert isinstance(result, CommandResult)
    return result


def start_command(
    scope: Scope,
    command: ShellCommand,
    timeout: float | None,
    *,
    merge: bool = False,
    folder: str | None = None,
    background: bool | None = None,
    tty: bool = False,
    hosts: Sequence[Host] | None = None,
    state: ShellState | None = None,
    run: Callable[[CommandRequest], CommandResult | JobResult] | None = None,
) -> CommandResult | JobResult:
    """`background` and `hosts` are None if the tool doesn't offer them."""
    workspace = scope.workspace
    settings, judged = workspace.settings.tools.shell, _judged(workspace, str(command))
    decision = judged.decision
    if decision.verdict == "deny" or (decision.verdict == "ask" and not scope.approved):
        raise ToolError(decision.reason)
    seconds, advice, goes_on = timeout, "To let a job run on, send no timeout", False
    if not background:
        seconds = min(timeout or settings.timeout, settings.longest_timeout)
        goes_on = background is not None and seconds < settings.longest_timeout
        seconds = min(seconds, scope.deadline.remaining)
        advice = _timeout_advice(settings, timeout, has_background=background is not None)
        if state:  # its tool has neither parameter
            advice = advice.replace("send background=true", "start it with & and ask job_output")
    written = _Written(str(workspace.root))
    is_told = workspace.confinement.has(Feature.SUPERVISOR)
    watchers: list[changes.Watcher] = [written]
    recording = scope.recording if is_told else None
    watchers += [recording.watcher()] if recording else []
    request = CommandRequest(
        text=str(command),
        argv=judged.argv,
        folder=folder or str(workspace.root),
        conversation=scope.shell_conversation,
        confinement=workspace.confinement,
        timeout=seconds,
        timeout_advice=advice,
        max_bytes=scope.max_bytes,
        is_cancelled=scope.context.cancellation.is_set,
        progress=scope.context.progress,
        report_connection=scope.report_connection,
        call=scope.call,
        watchers=watchers,
        needs_results=recording is not None,
        on_end=recording.command_end() if recording else tuple,
        merge_output=merge,
        state=state,
        background=bool(background),
        tty=tty,
        job_timeout=settings.longest_timeout if goes_on else 0,
        hosts=[parse_host(str(host)) for host in hosts or ()],
        can_ask_for_hosts=hosts is not None,
        any_program=workspace.commands.any_program,
    )
    scope.grace_period = STOP_TIMEOUT
    try:
        with scope.own_work(), scope.files.own_changes(written.has if is_told else None):
            return (run or workspace.shell.run)(request)
    except BaseException:
        request.on_end()  # in case it never started
        raise
    finally:
        scope.grace_period = _REPORT_TIMEOUT if request.is_late() or request.is_cancelled() else 0.0


def _judged(workspace: Workspace, command: str) -> Judged:
    if not workspace.settings.rights.writes:
        return Judged(Decision("deny", f"{READ_ONLY}, so no command runs; use the file tools"))
    judged, problem = workspace.commands.judge(command), workspace.confinement.problem
    sandbox = Decision("ask", problem) if problem else ALLOW
    return Judged(strictest([judged.decision, sandbox]), judged.argv)


def _timeout_advice(settings: ShellSettings, asked: float | None, *, has_background: bool) -> str:
    most = settings.longest_timeout
    ways = ["Run a smaller part of the work"]
    if (asked or settings.timeout) < most and not has_background:
        ways.append("send a larger timeout")
    if has_background:
        ways.append("send background=true")
    setting = "max_timeout" if settings.max_timeout else "timeout"
    return f"{', or '.join(ways)}; the limit is {most:g} s (setting: {setting})"
