"""Undo for one workspace: checkpoints, diffs, and going back."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from ..._config.settings import UndoSettings
from ..._core.call import Result
from ..._core.deadline import Deadline
from ..._core.errors import ConfigError, ToolError
from ..._core.xdg import can_be_written
from ..._files.placeholders import in_any_encoding
from ..._fs import own_files
from ..._fs.tree import Tree
from ..._shell.hidden.secrets import WorkspaceSecrets
from ..._undo import wording
from ..._undo.database import REMEDY, Damaged, HistoryError, NoHistory, histories_folder
from ..._undo.history import History
from ..._undo.records import session_of
from ..._undo.restore import Outcome, Reason
from ..._undo.timeline import Timeline
from .recording import CallState


@dataclass(frozen=True)
class Step:
    """A call that changed files, a checkpoint or a restore."""

    id: str  # works as a checkpoint of the moment before it
    time: datetime
    kind: str  # "files", "command", "job", "checkpoint", "restore" or "undo"
    title: str
    user: str | None
    session: str | None
    undone: bool
    files: tuple[str, ...]  # a folder's path ends in `/`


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

    def checkpoint(self, scope: CallState) -> str:
        timeline = self.timeline(scope.deadline)
        try:
            return timeline.mark(scope.conversation).label
        except Damaged:
            self.history.database.set_aside(scope.deadline)
            return timeline.mark(scope.conversation).label

    def diff(self, scope: CallState, checkpoint: str) -> str:
        timeline = self.timeline(scope.deadline)
        _, patch = timeline.diff(checkpoint, scope.conversation)
        return patch

    def steps(self, scope: CallState, limit: int) -> list[Step]:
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
        self, scope: CallState, checkpoint: str, preview: bool, *, is_rewind: bool = False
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

    def take_back(self, scope: CallState, count: int, path: str | None, preview: bool) -> Result:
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


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (Damaged, NoHistory) as error:
        raise HistoryError(f"nothing was restored: {error}") from error


def _result(scope: CallState, outcome: Outcome, lines: list[str]) -> Result:
    scope.changed_files = wording.changed_paths(outcome.restored if outcome.step else ())
    if outcome.failed:
        lines.insert(0, "error: not all could be restored; try again once the cause is gone")
    return Result("\n".join(lines), is_error=bool(outcome.failed))
