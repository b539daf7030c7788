"""The handle for a command."""

import time

from ..._core.decision import ALLOW, Decision, strictest
from ..._core.errors import ToolError
from ..._policy.commands import Judged
from ..._sandbox.process import STOP_TIMEOUT
from ..._sandbox.results import CommandResult
from ..workspace import Workspace
from .effect import READ_ONLY, Effect


class ShellCommand(Effect):
    """A command, judged by the command rules and run in the sandbox."""

    def _judge(self, workspace: Workspace) -> Decision:
        return self._judged(workspace).decision

    def _judged(self, workspace: Workspace) -> Judged:
        if workspace.settings.preset == "read-only":
            return Judged(Decision("deny", f"{READ_ONLY}, so no command runs; use the file tools"))
        judged, shortfall = workspace.commands.judge(self._value), workspace.confinement.shortfall
        walls = Decision("ask", shortfall) if shortfall else ALLOW
        return Judged(strictest([judged.decision, walls]), judged.argv)

    def run(self, timeout: float | None = None) -> CommandResult:
        """Run it, for at most `timeout` seconds. A non-zero exit is a result, not an error."""
        return self._run(timeout, merge=False)

    def _run(self, timeout: float | None, *, merge: bool) -> CommandResult:
        scope = self._call
        workspace = scope.workspace
        judged = self._judged(workspace)
        decision = judged.decision
        if decision.verdict == "deny" or (decision.verdict == "ask" and not scope.approved):
            raise ToolError(decision.reason)
        most, started = workspace.settings.tools.shell.timeout, time.monotonic()
        seconds = min(timeout or most, most, scope.deadline - started)

        def stop_reason() -> str | None:
            if time.monotonic() >= started + seconds:
                longer = ", or send a larger timeout" if timeout and timeout < most else ""
                return (
                    f"the command timed out after {round(seconds, 1):g} s and was stopped. Run a "
                    f"smaller part of the work{longer}; the limit is {most:g} s (setting: timeout)"
                )
            return "the command was cancelled" if scope.context.cancellation.is_set() else None

        scope.wind_down = STOP_TIMEOUT
        try:
            return workspace.shell.run(
                judged.argv,
                confinement=workspace.confinement,
                conversation=scope.conversation,
                max_bytes=scope.max_bytes,
                merge=merge,
                stop_reason=stop_reason,
                is_late=lambda: time.monotonic() >= started + seconds,
                progress=scope.context.progress,
            )
        finally:
            scope.wind_down = 0.25 if stop_reason() else 0.0
