"""Undo for one workspace: recording calls, checkpoints, and going back."""

import asyncio
import inspect
import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from ..._config.settings import UndoSettings
from ..._core.call import Call, Result
from ..._core.display import one_line
from ..._core.errors import ConfigError, ToolError
from ..._core.xdg import can_be_written
from ..._fs import own_files
from ..._fs.tree import Tree
from ..._policy.masking import Masker
from ..._shell.notes import ResultNotes
from ..._shell.request import CommandRequest
from ..._undo import wording
from ..._undo.database import REMEDY, Damaged, HistoryError, NoHistory, histories_folder
from ..._undo.recorder import Recorder
from ..._undo.records import Conversation
from ..._undo.restore import Outcome, Reason
from ..._undo.timeline import Timeline
from .recording import Recording

if TYPE_CHECKING:
    from ..scope import Scope

_TITLE_LENGTH = 200


class Undo:
    def __init__(self, tree: Tree, settings: UndoSettings) -> None:
        histories = histories_folder(settings.path)
        if settings.path and f"{histories}/".startswith(f"{tree.root}/"):
            raise ConfigError(f"tools.undo.path must lie outside the workspace, {tree.root}")
        if not can_be_written(histories):
            warnings.warn(
                f"toolkeep: the undo history can't be kept in {histories}, so no call that could "
                f"change a file will run; {REMEDY}",
                stacklevel=2,
            )
        own_files.claim(histories)  # for a workspace such as the home folder, and for `readable`
        self.recorder = Recorder(tree, histories, settings.max_bytes)
        self._in_progress: dict[Recording, Conversation] = {}  # the calls that run commands

    def recorded(
        self,
        function: Callable[[], Any],
        scope: "Scope",
        call: Call,
        paths: Iterable[str],
        runs_command: bool,
    ) -> Callable[[], Any]:
        """A call's function, with its changes recorded. `paths` are the real ones it may write.

        The result is for a worker thread, even if `function` is async.
        """
        top = f"{self.recorder.tree.root}/"
        inside = [path.removeprefix(top) for path in paths if path.startswith(top) and path != top]
        if not (inside or runs_command):
            return function

        def run() -> Any:
            with ExitStack() as stack:
                stack.enter_context(self._recording(scope, call, inside, runs_command))
                value = function()
                return _awaited(value, stack.pop_all()) if inspect.isawaitable(value) else value

        return run

    @contextmanager
    def _recording(
        self, scope: "Scope", call: Call, paths: Sequence[str], runs_command: bool
    ) -> Iterator[None]:
        title = f"{call.name} {_command(scope, call) if runs_command else ' '.join(paths)}"
        title = one_line(title[:_TITLE_LENGTH].strip())
        with Recording(self.recorder, scope, title, paths, runs_command) as recording:
            if runs_command:
                self._in_progress[recording] = scope.conversation
            try:
                yield
            finally:
                self._in_progress.pop(recording, None)

    def follow_job(self, request: CommandRequest, notes: ResultNotes) -> None:
        """A hook for the workspace's shell."""
        for recording, conversation in reversed(self._in_progress.copy().items()):
            if conversation == request.conversation:
                recording.follow(notes)
                return

    def checkpoint(self, scope: "Scope") -> str:
        timeline = Timeline(self.recorder, scope.deadline)
        try:
            return timeline.mark(scope.conversation).label
        except Damaged:
            self.recorder.database.set_aside(scope.deadline)
            return timeline.mark(scope.conversation).label

    def diff(self, scope: "Scope", checkpoint: str) -> str:
        timeline = Timeline(self.recorder, scope.deadline)
        _, patch = timeline.diff(checkpoint, scope.conversation)
        return patch

    def restore(self, scope: "Scope", checkpoint: str) -> Result:
        with _refusing():
            timeline = Timeline(self.recorder, scope.deadline)
            outcome = timeline.restore(checkpoint, scope.conversation)
        lines = wording.report(outcome)
        if outcome.step:
            lines.append(f"to take this back, restore to {outcome.step.label}")
        elif Reason.OTHER_CONVERSATION in outcome.left.values():
            lines.append("to restore those, pass the context, with its user and session, that ran")
        return _result(scope, outcome, lines)

    def take_back(self, scope: "Scope", count: int) -> Result:
        """The conversation's last `count` calls that changed files."""
        with _refusing():
            try:
                steps, outcome = Timeline(self.recorder, scope.deadline).undo(
                    count, scope.conversation
                )
            except NoHistory:
                steps, outcome = [], Outcome()
        if not steps:
            lines = ["the history has no further call to undo; a job counts once it has ended"]
            raise ToolError("\n".join(lines + wording.report(outcome)))
        lines = [f"undoing: {step.title}" for step in steps]
        if len(steps) < count:
            lines.append("the history has no earlier call to undo")
        return _result(scope, outcome, lines + wording.report(outcome))

    def close(self) -> None:
        self.recorder.close()


async def _awaited(value: Awaitable[Any], recording: ExitStack) -> Any:
    try:
        return await value
    finally:
        await asyncio.to_thread(recording.close)


def _command(scope: "Scope", call: Call) -> str:
    """The call's first text, without its credentials. For `shell_exec` that is the command."""
    passed = scope.workspace.settings.tools.shell.passed_values()
    text = next((value for value in call.args.values() if isinstance(value, str)), "")
    return Masker(passed).text(text)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (Damaged, NoHistory) as error:
        raise HistoryError(f"nothing was restored: {error}") from error


def _result(scope: "Scope", outcome: Outcome, lines: list[str]) -> Result:
    scope.changed_files = wording.changed_paths(outcome.restored)
    if outcome.failed:
        lines.insert(0, "error: not all could be restored; try again once the cause is gone")
    return Result("\n".join(lines), is_error=bool(outcome.failed))
