"""Reads a workspace's history, and goes back in it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice

from .._core.deadline import Deadline
from .database import Damaged, HistoryError
from .diff import unified_diff
from .recorder import Recorder
from .records import Change, Conversation, Kind, Step, as_stored, net_changes
from .restore import Outcome, Reason, Restore
from .tables import Tables
from .writer import Writer


class Timeline:
    """For `diff` and `restore`, None stands for every conversation. See `_covers` for the rest."""

    def __init__(self, recorder: Recorder, deadline: Deadline) -> None:
        self._recorder = recorder
        self._deadline = deadline

    def mark(self, conversation: Conversation) -> Step:
        with self._recorder.writing(self._deadline) as writer:
            tables = writer.tables
            self._recorder.scan(writer, review=True)
            tables.set_fact("checkpoint", 1)
            last, same = (
                next(tables.steps(), None),
                (Kind.CHECKPOINT, as_stored(conversation), tables.position()),
            )
            if last and (last.kind, last.conversation, last.position) == same:
                return last
            return tables.add_step(Kind.CHECKPOINT, conversation, "checkpoint")

    def find(self, label: str) -> Step:
        with self._up_to_date() as writer:
            return _find(writer.tables, label)

    def last_change(self) -> Step:
        with self._up_to_date() as writer:
            for step in writer.tables.steps():
                if step.kind is not Kind.CHECKPOINT and writer.tables.changes_of(step):
                    return step
        raise HistoryError("no call has changed a file")

    def steps(self, limit: int) -> list[tuple[Step, list[Change]]]:
        """The newest steps, each with its changes."""
        with self._up_to_date() as writer:
            steps = list(islice(writer.tables.steps(), limit))
            changes = defaultdict(list)
            for change in writer.tables.changes_since(steps[-1].position) if steps else ():
                changes[change.step].append(change)
        return [(step, net_changes(changes[step.id])) for step in steps]

    def diff(self, label: str, conversation: Conversation | None) -> tuple[list[Change], str]:
        with self._up_to_date() as writer:
            tables, rules = writer.tables, self._recorder.tree.rules
            own, _ = _split(tables, _find(tables, label), conversation)
            changes = [
                # The settings may hide more than they did when the change was made.
                change.without_content() if rules.conceals(change.shown) else change
                for change in net_changes(own)
            ]
            return changes, unified_diff(tables, changes, self._deadline)

    def restore(self, label: str, conversation: Conversation | None) -> Outcome:
        self._recorder.database.require()
        with self._recorder.writing(self._deadline) as writer:
            self._recorder.scan(writer, review=not writer.running)
            target = _find(writer.tables, label)
            own, others = _split(writer.tables, target, conversation)
            outcome = Restore(self._recorder.tree, writer).run(
                own, Kind.RESTORE, conversation or target.conversation, f"restore {label}"
            )
        restored = {change.path for change in outcome.restored}
        for change in net_changes(others):
            if change.path not in restored and not self._recorder.tree.rules.conceals(change.shown):
                reason = Reason.OTHER_CONVERSATION if change.step else Reason.SOMEONE_ELSE
                if outcome.left.get(change.shown, Reason.SOMEONE_ELSE) is Reason.SOMEONE_ELSE:
                    outcome.left[change.shown] = reason
        return outcome

    def undo(self, count: int, conversation: Conversation) -> tuple[list[Step], Outcome]:
        """Take back the last `count` steps that changed something which can be taken back.

        A job that still runs is passed over, since it is using its files.
        """
        with self._up_to_date() as writer:
            tables = writer.tables
            steps, passed = _last_steps(tables, count, as_stored(conversation), writer.began)
            if not steps and not passed:
                return [], Outcome()
            if steps and steps[-1].position < tables.horizon:
                raise _expired("that call")
            numbers = {step.id for step in [*steps, *passed]}
            since = tables.changes_since(min(step.position for step in [*steps, *passed]))
            changes = [change for change in since if change.step in numbers]
            restore = Restore(self._recorder.tree, writer)
            outcome = restore.run(changes, Kind.UNDO, conversation, "undo")
            if not outcome.failed:
                for number in numbers:
                    tables.mark_undone(number)
        return steps, outcome

    @contextmanager
    def _up_to_date(self) -> Iterator[Writer]:
        """With what jobs, and commands whose process died, have changed so far."""
        self._recorder.database.require()
        with self._recorder.writing(self._deadline) as writer:
            if writer.running:
                self._recorder.scan(writer, review=False)
            yield writer


def _find(tables: Tables, label: str) -> Step:
    number = str(label).partition("-")[0]
    step = tables.step(int(number)) if number.isdecimal() and len(number) < 19 else None
    if step is None or step.label != label:
        raise HistoryError(
            f"this workspace's history has no checkpoint {label!r:.80}. It is from another "
            "workspace, or was dropped to make room (setting: tools.undo.max_bytes)"
        )
    if step.position < tables.horizon:
        raise _expired(f"checkpoint {label}")
    return step


def _expired(what: str) -> HistoryError:
    return HistoryError(
        f"{what} is too old: a part of what followed was dropped to make room "
        "(setting: tools.undo.max_bytes)"
    )


def _split(
    tables: Tables, since: Step, conversation: Conversation | None
) -> tuple[list[Change], list[Change]]:
    """The conversation's changes since a step began, and everybody else's."""
    changes, own_steps = tables.changes_since(since.position), set()
    for number in {change.step for change in changes if change.step}:
        step = tables.step(number)
        if step is None:
            raise Damaged("a record of a step is missing")
        if conversation is None or _covers(conversation, since, step):
            own_steps.add(number)
    own, others = [], []
    # A disputed change is there once for each step that may have made it.
    for _, group in groupby(changes, lambda change: change._replace(step=bool(change.step))):
        copies = list(group)
        claimed = [change for change in copies if change.step in own_steps]
        if claimed:
            own.append(claimed[0]._replace(disputed=len(claimed) < len(copies)))
        else:
            others.append(copies[0])
    return own, others


def _covers(asked: Conversation, since: Step, step: Step) -> bool:
    """Whether going back to `since` for this conversation takes in the step.

    Without a session, that is all of the user's. Without a user, a checkpoint stands for its own,
    or else for every user: a run can name one that the program knows nothing of.
    """
    user, session = as_stored(asked)
    is_checkpoint = since.kind is Kind.CHECKPOINT
    if is_checkpoint and user is None:
        user = since.conversation[0]
    step_user, step_session = step.conversation
    has_user = user == step_user or (user is None and is_checkpoint)
    return has_user and session in (None, step_session)


def _last_steps(
    tables: Tables, count: int, conversation: Conversation, now: float
) -> tuple[list[Step], list[Step]]:
    """Those to take back, and those on the way that changed only what the history leaves out."""
    steps: list[Step] = []
    passed: list[Step] = []
    by_step, read_from = defaultdict(list), tables.position()
    for step in tables.steps():
        if step.conversation != conversation or step.undone:
            continue
        if step.kind in (Kind.CHECKPOINT, Kind.UNDO) or step.is_live_job(now):
            continue
        for change in reversed(tables.changes_since(step.position, until=read_from)):
            by_step[change.step].append(change)
        read_from = step.position
        changes = net_changes(by_step[step.id][::-1])
        if any(change.is_reversible for change in changes):
            steps.append(step)
        elif changes:
            passed.append(step)
        if len(steps) == count:
            break
    return steps, passed
