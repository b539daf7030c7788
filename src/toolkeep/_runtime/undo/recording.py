"""Records one call for undo, and the jobs that it leaves running."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Protocol, Self

from ..._core.deadline import NEVER, Deadline
from ..._core.errors import ToolError
from ..._sandbox.changes import Watcher
from ..._undo import wording
from ..._undo.database import Damaged, HistoryError
from ..._undo.history import History
from ..._undo.journal import Journal
from ..._undo.records import Change, Conversation, Kind
from ..._undo.snapshot import Snapshot
from ..._undo.watcher import JournalWatcher

log = logging.getLogger("toolkeep")

COLLECT_TIMEOUT = 300.0  # a call that was cancelled or timed out is recorded all the same


class CallState(Protocol):
    """The part of a call's `Scope` that undo needs. The scope itself leads to undo."""

    deadline: Deadline
    notes: list[str]
    changed_files: Sequence[str]
    own_work: Callable[[], AbstractContextManager[None]]

    @property
    def conversation(self) -> Conversation: ...


class Recording:
    """A context manager around a call's function, which tells its scope what changed.

    A change that can't be recorded is not made. Once it is made, a failure only goes into a note.
    """

    def __init__(
        self,
        history: History,
        scope: CallState,
        journal: Journal,
        compared: Sequence[str] | None,
        *,
        has_notes: bool,
    ) -> None:
        """`compared` are the paths that may change unannounced; with None, any may."""
        self.journal = journal
        self._history, self._scope = history, scope
        self._compared = compared
        self._has_notes = has_notes
        self._snapshot: Snapshot | None = None
        self._watchers: list[JournalWatcher] = []
        self._holders = 1  # the call, and each of its commands
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        if self._compared is None or self._compared:
            try:
                self._snapshot = self._take_snapshot()
            except HistoryError as error:
                raise HistoryError(f"not run, since it couldn't be undone: {error}") from error
        return self

    def __exit__(self, *_: object) -> None:
        with self._scope.own_work():
            changes, notes = self._release(self._snapshot)
        self._scope.changed_files = wording.changed_paths(changes)
        self._scope.notes += notes

    def watcher(self) -> Watcher:
        """For a command of the call's."""
        self._watchers.append(watcher := JournalWatcher(self.journal))
        return watcher

    def command_end(self) -> Callable[[], list[str]]:
        """The step stays open until this is called. It gives notes if the call has returned."""
        with self._lock:
            self._holders += 1
        return cache(lambda: self._release(None, is_call=False)[1])

    def _take_snapshot(self) -> Snapshot:
        try:
            return Snapshot(self._history, self._compared, self._scope.deadline)
        except Damaged:
            self._history.database.set_aside(self._scope.deadline)
            self._scope.notes.append("the undo history was damaged; earlier calls can't be undone")
            return Snapshot(self._history, self._compared, self._scope.deadline)

    def _release(
        self, snapshot: Snapshot | None, *, is_call: bool = True
    ) -> tuple[list[Change], list[str]]:
        journal, failure, changes = self.journal, None, []
        with self._lock:
            self._holders -= 1
            try:
                try:
                    if snapshot:
                        snapshot.record(journal, NEVER.within(COLLECT_TIMEOUT))
                finally:
                    if not self._holders:
                        self._history.jobs.discard(journal)
                        changes = journal.close()
                if self._holders and is_call:
                    self._history.jobs.add(journal)
                    journal.kind, changes = Kind.JOB, journal.take_changes()
            except (ToolError, OSError) as error:  # the call has run, and its result must stand
                log.warning("a call could not be recorded for undo", exc_info=True)
                failure = str(error)
            if not is_call and self._holders:
                return [], []
        failure = failure or next((each.failure for each in self._watchers if each.failure), None)
        notes, journal.notes = journal.notes, []
        if failure:
            notes.append(f"not all that this call changed can be undone: {failure}")
        elif self._has_notes:
            is_command = journal.kind is not Kind.FILES
            notes += filter(None, [wording.note(changes, names_deleted=is_command)])
        return changes, notes
