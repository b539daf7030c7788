"""Reads a workspace's history, and goes back in it."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from .._core.deadline import Deadline
from .._fs.paths import within
from .._sandbox.process import TICK
from .comparing import Comparer
from .database import HistoryError
from .diff import Filtered, unified_diff
from .history import History, Steps
from .journal import Journal
from .net import net_changes
from .records import Change, Conversation, Kind, Row, Step, as_stored, is_gits, session_of
from .restore import Outcome, Reason, Restore

_REWIND = "rewind to "


class Timeline:
    """For `diff` and `restore`, None stands for every conversation. See `_covers` for the rest."""

    def __init__(self, history: History, deadline: Deadline, filtered: Filtered) -> None:
        self._filtered = filtered
        self._history = history
        self._deadline = deadline

    def mark(self, conversation: Conversation) -> Step:
        with self._history.steps(self._deadline) as steps:
            last = next(steps.newest(), None)
            is_same = last and (last.kind, last.conversation) == (
                Kind.CHECKPOINT,
                as_stored(conversation),
            )
            if last and is_same and len(steps.since(last.position)) == 0:
                return last
            return steps.add(Kind.CHECKPOINT, conversation, "checkpoint", time.time_ns())

    def find(self, label: str) -> Step:
        with self._up_to_date() as steps:
            return _find(steps, label)

    def last_change(self) -> Step:
        with self._up_to_date() as steps:
            for step in steps.newest():
                if step.kind is not Kind.CHECKPOINT and not step.is_minor:
                    return step
        raise HistoryError("no call has changed a file")

    def steps(
        self, limit: int, conversation: Conversation | None = None
    ) -> list[tuple[Step, list[Change]]]:
        """The newest steps, each with its changes."""
        with self._up_to_date() as steps:
            own = (step for step in steps.newest() if _is_of(conversation, step))
            chosen = list(islice(own, limit))
        return [(step, net_changes(self._history.rows([step]))) for step in chosen]

    def diff(self, label: str, conversation: Conversation | None) -> tuple[list[Change], str]:
        target, own, _ = self._since(label, conversation)
        comparer = Comparer(self._history)
        changes = net_changes(self._history.rows(own, target.position), comparer.same)
        changes = [change for change in changes if not is_gits(change.path)]
        return changes, unified_diff(
            self._history.tree, comparer, changes, self._deadline, self._filtered
        )

    def restore(
        self,
        label: str,
        conversation: Conversation | None,
        *,
        preview: bool = False,
        is_rewind: bool = False,
    ) -> Outcome:
        target, own, others = self._since(label, conversation)
        rows = self._history.rows(own, target.position)
        others_changes = net_changes(self._history.rows(others, target.position))
        whose = _whose(conversation, target) if conversation else target.conversation
        about = Kind.RESTORE, whose, (_REWIND if is_rewind else "restore ") + label
        outcome = self._take_back(rows, own, None if preview else about, is_shared=not others)
        restored = {change.path for change in outcome.restored}
        for change in others_changes:
            is_named = not (is_gits(change.path) or self._history.tree.rules.conceals(change.shown))
            is_unexplained = (
                outcome.left.get(change.shown, Reason.SOMEONE_ELSE) is Reason.SOMEONE_ELSE
            )
            if is_named and is_unexplained and change.path not in restored:
                outcome.left[change.shown] = Reason.OTHER_CONVERSATION
        return outcome

    def undo(
        self, count: int, conversation: Conversation, *, path: str | None, preview: bool
    ) -> tuple[list[Step], Outcome]:
        """Take back the last `count` changes, or what the last `count` did to `path`.

        A job that still runs is passed over, since it is using its files.
        """
        with self._up_to_date() as steps:
            counted, chosen = [], []
            moves: list[Row] = []
            for step in _on_the_branch(steps.newest(to_undo=conversation)):
                if step.ended is None or (path and not self._has_changed(step, path, moves)):
                    continue
                chosen.append(step)
                if path or not step.is_minor:
                    counted.append(step)
                if len(counted) == count:
                    break
        if not counted:
            return [], Outcome()
        about = Kind.UNDO, conversation, f"undo {path}" if path else "undo"
        rows = self._rows_of(chosen[::-1], path)
        outcome = self._take_back(rows, chosen, None if preview else about, is_shared=False)
        if not (outcome.failed or preview or (path and outcome.left)):
            with self._history.steps(self._deadline) as steps:
                for step in chosen:
                    steps.mark_undone(step, path)
        return counted, outcome

    def _has_changed(self, step: Step, path: str, moves: list[Row]) -> bool:
        """`moves` gathers, from newer steps to older, those that took the path's folder away."""
        rows = self._rows_of([step], None)
        moves += (row for row in rows if row.source and path.startswith(f"{row.source}/"))
        own = _touching(rows, [path])
        if own and moves and moves[-1].time > own[-1].time:
            raise HistoryError(
                f"{moves[-1].source}/ has since been moved to {moves[-1].path}/; undo that first"
            )
        return bool(own)

    def _rows_of(self, steps: list[Step], path: str | None) -> list[Row]:
        """Those that have not been undone, in the order of their times."""
        found: list[Row] = []
        for step in steps:
            rows = self._history.rows([step])
            undone = set(_touching(rows, step.undone_paths))
            found += (r for r in (_touching(rows, [path]) if path else rows) if r not in undone)
        return sorted(found, key=lambda row: row.time)

    def _take_back(
        self,
        rows: list[Row],
        steps: list[Step],
        about: tuple[Kind, Conversation, str] | None,
        *,
        is_shared: bool,
    ) -> Outcome:
        """Without what the restore's own step is `about`, it is only a preview."""
        by_id = {step.id: step for step in steps}
        restore = Restore(self._history, by_id, self._deadline, is_shared=is_shared)
        return restore.run(rows, Journal(self._history, *about)) if about else restore.preview(rows)

    def _since(
        self, label: str, conversation: Conversation | None
    ) -> tuple[Step, list[Step], list[Step]]:
        """That step, the conversation's steps from then on, and everybody else's."""
        with self._up_to_date() as steps:
            target = _find(steps, label)
            later = [
                step for step in steps.since(target.position) if step.kind is not Kind.CHECKPOINT
            ]
        own = {
            step.id for step in later if conversation is None or _covers(conversation, target, step)
        }
        return target, [s for s in later if s.id in own], [s for s in later if s.id not in own]

    @contextmanager
    def _up_to_date(self) -> Iterator[Steps]:
        self._history.database.require()
        if self._history.jobs:  # whose threads read what they have changed once a tick
            time.sleep(2 * TICK)
        with self._history.steps(self._deadline) as steps:
            yield steps


def _on_the_branch(newest: Iterator[Step]) -> Iterator[Step]:
    """What came before a rewind is what came before its checkpoint."""
    below = math.inf
    for step in newest:
        if step.id >= below:
            continue
        if step.kind is Kind.RESTORE and step.title.startswith(_REWIND):
            below = int(step.title.removeprefix(_REWIND).partition("-")[0])
        else:
            yield step


def _touching(rows: list[Row], tops: Sequence[str]) -> list[Row]:
    """With both ends of a rename. A part of a repository can't be undone by itself."""

    def is_within(*paths: str | None) -> bool:
        return any(path and within(path, top) for path in paths for top in tops)

    renames = ((row.path, row.renamed_from) for row in rows if row.renamed_from)
    ends = {end for pair in renames if is_within(*pair) for end in pair}
    touching = (row for row in rows if row.path in ends or is_within(row.path, row.source))
    return [row for row in touching if not is_gits(row.path)]


def _find(steps: Steps, label: str) -> Step:
    number = str(label).partition("-")[0]
    step = steps.get(int(number)) if number.isdecimal() and len(number) < 19 else None
    if step is None or step.label != label:
        raise HistoryError(
            f"this workspace's history has no checkpoint {label!r:.80}. It is from another "
            "workspace, or was dropped to make room (setting: tools.undo.max_bytes)"
        )
    if step.position < steps.horizon:
        raise HistoryError(
            f"checkpoint {label} is too old: a part of what followed was dropped to make room "
            "(setting: tools.undo.max_bytes)"
        )
    return step


def _is_of(asked: Conversation | None, step: Step) -> bool:
    """What isn't named stands for any."""
    user, session = as_stored(asked or (None, None))
    return user in (None, step.conversation[0]) and session in (None, session_of(step.conversation))


def _whose(asked: Conversation, since: Step) -> Conversation:
    """A checkpoint remembers its conversation, for a caller who leaves that out."""
    user, session = as_stored(asked)
    if since.kind is not Kind.CHECKPOINT or user is not None:
        return user, session
    return since.conversation[0], since.conversation[1] if session is None else session


def _covers(asked: Conversation, since: Step, step: Step) -> bool:
    """Whether going back to `since` for this conversation takes in the step.

    Without a session, that is all of the user's. A checkpoint without a user stands for every
    user: a run can name one that the program knows nothing of.
    """
    user, session = _whose(asked, since)
    has_user = user == step.conversation[0] or (user is None and since.kind is Kind.CHECKPOINT)
    return has_user and session in (None, step.conversation[1], session_of(step.conversation))
