"""Undo for one workspace: recording calls, checkpoints, and going back."""

import asyncio
import inspect
import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ..._config.settings import UndoSettings
from ..._core.call import Call, Result
from ..._core.deadline import Deadline
from ..._core.display import one_line
from ..._core.errors import ConfigError, ToolError
from ..._core.history import Step
from ..._core.xdg import can_be_written
from ..._files.placeholders import in_any_encoding
from ..._fs import own_files
from ..._fs.tree import Tree
from ..._policy.masking import Masker
from ..._sandbox.backends.base import Feature
from ..._shell.hidden.secrets import WorkspaceSecrets
from ..._undo import wording
from ..._undo.database import REMEDY, Damaged, HistoryError, NoHistory, histories_folder
from ..._undo.history import History
from ..._undo.journal import Journal
from ..._undo.records import Kind, session_of
from ..._undo.restore import Outcome, Reason
from ..._undo.timeline import Timeline
from .recording import Recording

if TYPE_CHECKING:
    from ..scope import Scope

_TITLE_LENGTH = 200


class Undo:
    def __init__(
        self, tree: Tree, settings: UndoSettings, secrets: WorkspaceSecrets, *, writes: bool = True
    ) -> None:
        histories = histories_folder(settings.path)
        if settings.path and f"{histories}/".startswith(f"{tree.root}/"):
            raise ConfigError(f"tools.undo.path must lie outside the workspace, {tree.root}")
        if writes and not can_be_written(histories):
            warnings.warn(
                f"toolkeep: the undo history can't be kept in {histories}, so no call that could "
                f"change a file will run; {REMEDY}",
                stacklevel=2,
            )
        own_files.claim(histories)  # for a workspace such as the home folder, and for `readable`
        self.history = History(tree, histories, settings.max_bytes)
        self._secrets = secrets

    def timeline(self, deadline: Deadline) -> Timeline:
        return Timeline(self.history, deadline, self._filtered)

    def _filtered(self, content: bytes) -> bytes:
        self._secrets.refresh()
        return in_any_encoding(self._secrets.filter(for_model=False).data, content)

    def recorded(
        self,
        function: Callable[[], Any],
        scope: "Scope",
        call: Call,
        paths: Iterable[str],
        *,
        runs_command: bool,
        is_built_in: bool,
    ) -> Callable[[], Any]:
        """A call's function, with its changes recorded. `paths` are the real ones it may write.
        A tool that isn't built in may write them without its handles.

        The result is for a worker thread, even if `function` is async.
        """
        top = f"{self.history.tree.root}/"
        inside = [path.removeprefix(top) for path in paths if path.startswith(top) and path != top]
        if not (inside or runs_command):
            return function

        def run() -> Any:
            title = f"{call.name} {_command(scope, call) if runs_command else ' '.join(inside)}"
            kind = Kind.COMMAND if runs_command else Kind.FILES
            journal = Journal(
                self.history, kind, scope.conversation, one_line(title[:_TITLE_LENGTH].strip())
            )
            compared: list[str] | None = [] if is_built_in else inside
            if runs_command and not scope.workspace.confinement.has(Feature.SUPERVISOR):
                compared = None
            has_notes = scope.workspace.settings.offers_undo
            with ExitStack() as stack:
                stack.enter_context(
                    Recording(self.history, scope, journal, compared, has_notes=has_notes)
                )
                value = function()
                return _awaited(value, stack.pop_all()) if inspect.isawaitable(value) else value

        return run

    def checkpoint(self, scope: "Scope") -> str:
        timeline = self.timeline(scope.deadline)
        try:
            return timeline.mark(scope.conversation).label
        except Damaged:
            self.history.database.set_aside(scope.deadline)
            return timeline.mark(scope.conversation).label

    def diff(self, scope: "Scope", checkpoint: str) -> str:
        timeline = self.timeline(scope.deadline)
        _, patch = timeline.diff(checkpoint, scope.conversation)
        return patch

    def steps(self, scope: "Scope", limit: int) -> list[Step]:
        try:
            found = self.timeline(scope.deadline).steps(limit, scope.conversation)
        except NoHistory:
            return []
        return [
            Step(
                step.label,
                datetime.fromtimestamp(step.time, UTC),
                step.kind.value,
                step.title,
                step.conversation[0],
                session_of(step.conversation),
                undone=step.undone,
                files=wording.changed_paths(changes),
            )
            for step, changes in found
        ]

    def restore(
        self, scope: "Scope", checkpoint: str, preview: bool, *, is_rewind: bool = False
    ) -> Result:
        with _refusing():
            timeline = self.timeline(scope.deadline)
            outcome = timeline.restore(
                checkpoint, scope.conversation, preview=preview, is_rewind=is_rewind
            )
        lines = wording.report(outcome, is_preview=preview)
        if outcome.step:
            lines.append(f"to take this back, restore to {outcome.step.label}")
        elif not outcome.restored and Reason.OTHER_CONVERSATION in outcome.left.values():
            lines.append("to restore those, pass the context, with its user and session, that ran")
        return _result(scope, outcome, lines)

    def take_back(self, scope: "Scope", count: int, path: str | None, preview: bool) -> Result:
        """The conversation's last `count` calls that changed files, or what they did to `path`."""
        with _refusing():
            try:
                timeline = self.timeline(scope.deadline)
                steps, outcome = timeline.undo(
                    count, scope.conversation, path=path, preview=preview
                )
            except NoHistory:
                steps, outcome = [], Outcome()
        if not steps:
            what = f"call that changed {path}" if path else "call to undo"
            raise ToolError(f"the history has no further {what}; a job counts once it has ended")
        lines = [f"{'would undo' if preview else 'undoing'}: {step.title}" for step in steps]
        if len(steps) < count:
            lines.append("the history has no earlier call to undo")
        return _result(scope, outcome, lines + wording.report(outcome, is_preview=preview))

    def close(self) -> None:
        self.history.close()


async def _awaited(value: Awaitable[Any], recording: ExitStack) -> Any:
    try:
        return await value
    finally:
        await asyncio.to_thread(recording.close)


def _command(scope: "Scope", call: Call) -> str:
    """The call's first text, without its credentials. For `shell_exec` that is the command."""
    passed = scope.workspace.settings.tools.shell.passed_values()
    text = next((value for value in call.args.values() if isinstance(value, str)), "")
    return Masker(passed, scope.workspace.secrets.filter(for_model=False).text).text(text)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (Damaged, NoHistory) as error:
        raise HistoryError(f"nothing was restored: {error}") from error


def _result(scope: "Scope", outcome: Outcome, lines: list[str]) -> Result:
    scope.changed_files = wording.changed_paths(outcome.restored if outcome.step else ())
    if outcome.failed:
        lines.insert(0, "error: not all could be restored; try again once the cause is gone")
    return Result("\n".join(lines), is_error=bool(outcome.failed))
