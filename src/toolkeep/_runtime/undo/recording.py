"""Records one call for undo, and the jobs that it leaves running."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from ..._core.deadline import Deadline
from ..._core.errors import ToolError
from ..._shell.notes import ResultNotes
from ..._undo import wording
from ..._undo.database import Damaged, HistoryError
from ..._undo.recorder import LEASE_SECONDS, Recorder, Running
from ..._undo.records import Change, Kind

if TYPE_CHECKING:
    from ..scope import Scope

log = logging.getLogger("toolkeep")

COLLECT_TIMEOUT = 300.0  # a call that was cancelled or timed out is recorded all the same


class Recording:
    """A context manager around a call's function, which tells its scope what changed.

    A call that can't be recorded is not run. Once it has run, a failure only goes into the note.
    """

    def __init__(
        self, recorder: Recorder, scope: "Scope", title: str, paths: Sequence[str], command: bool
    ) -> None:
        self._recorder = recorder
        self._scope = scope
        self._title = title
        self._paths = paths
        self._runs_command = command
        self._kind = Kind.COMMAND
        self._holders = 1  # the call, and each of its jobs
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        try:
            self._running = self._begin_in_a_sound_history()
        except HistoryError as error:
            raise HistoryError(f"not run, since it couldn't be undone: {error}") from error
        if self._runs_command:
            self._heartbeat = _Heartbeat(self._renew)
        return self

    def __exit__(self, *_: object) -> None:
        with self._scope.own_work():
            changes, note = self._release()
        self._scope.changed_files = wording.changed_paths(changes)
        if note:
            self._scope.notes.append(note)

    def follow(self, notes: ResultNotes) -> None:
        """Keep the step open for as long as this command goes on as a job."""
        is_job = False

        def after(finished: bool) -> list[str]:
            nonlocal is_job
            if not finished:
                is_job = True
                with self._lock:
                    self._holders += 1
            elif is_job and (note := self._release()[1]):
                return [note]
            return []

        notes.after(after)

    def _begin_in_a_sound_history(self) -> Running:
        try:
            return self._begin()
        except Damaged as error:
            log.warning("%s, and was started anew", error)
            self._recorder.database.set_aside(self._scope.deadline)
            self._scope.notes.append("the undo history was damaged; earlier calls can't be undone")
            return self._begin()

    def _begin(self) -> Running:
        return self._recorder.begin(
            self._scope.conversation,
            self._title,
            self._paths,
            runs_command=self._runs_command,
            seconds=self._scope.deadline.remaining,
            deadline=replace(self._scope.deadline, error=self._not_begun),
        )

    def _not_begun(self) -> ToolError:
        if self._scope.deadline.remaining < 0:
            return HistoryError("the workspace is still being saved. Try again; that work goes on")
        return self._scope.deadline.error()

    def _renew(self, deadline: Deadline) -> None:
        self._recorder.renew(self._running, self._kind, deadline)

    def _release(self) -> tuple[list[Change], str]:
        with self._lock:
            self._holders -= 1
            is_over, self._kind = not self._holders, Kind.JOB
            if is_over and self._runs_command:
                self._heartbeat.stop()
            deadline = Deadline(time.monotonic() + COLLECT_TIMEOUT, error=_not_collected)
            try:
                changes = self._recorder.collect(self._running, deadline, is_over=is_over)
            except Exception as error:  # the call has run, so its result must not be lost
                log.warning("a call could not be recorded for undo", exc_info=True)
                return [], f"what this call changed can't be undone for now: {error}"
        return changes, wording.note(changes, only_irreversible=not self._runs_command)


class _Heartbeat:
    """Tells other processes that a command still runs, and so when its host was killed."""

    def __init__(self, renew: Callable[[Deadline], None]) -> None:
        self._renew = renew
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="toolkeep-undo", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.wait(LEASE_SECONDS / 3):
            with suppress(ToolError):
                self._renew(Deadline(is_cancelled=self._stopped.is_set))


def _not_collected() -> HistoryError:
    return HistoryError("looking for its changes took too long")
