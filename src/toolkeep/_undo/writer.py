"""Brings the index up to date, and records each difference as a change."""

import math
import time
from dataclasses import replace
from functools import cached_property

from .._core.deadline import Deadline
from .authors import authors
from .database import HistoryError
from .open_files import open_for_writing
from .pruning import prune
from .records import ABSENT, Change, Entry, Kind, Step
from .tables import Tables, digest_of

MAX_FILE_BYTES = 32 << 20
_BATCH_BYTES = 16 << 20
_ROW_BYTES = 4096  # for a batch, so that many small files make one too
_LONG_HOLD_SECONDS = 1.0


class Writer:
    """Works in one transaction, which a long scan commits in batches so that it can go on later."""

    def __init__(self, root: str, tables: Tables, capacity: int, deadline: Deadline) -> None:
        self._root = root
        self.tables = tables
        self.deadline = deadline
        self.began = time.time()  # no lease can be renewed from now on, so none runs out
        self.running = tables.running_steps()
        self.max_file_bytes = min(MAX_FILE_BYTES, capacity // 4)
        self.written_bytes = 0
        self._capacity = capacity
        self._start = tables.position()
        self._committed_bytes = 0
        self._is_full = False

    def vouch_for(self, step: Step) -> None:
        """Count a step as running, even if its lease ran out while the machine slept."""
        stored = self.tables.step(step.id)
        if stored is None or stored.time != step.time:
            raise HistoryError("the undo history was removed meanwhile")
        others = [other for other in self.running if other.id != step.id]
        alive = replace(step, kind=stored.kind, expires=math.inf)
        self.running = sorted([*others, alive], key=lambda each: each.id)

    def commit(self) -> None:
        # The first copy of a workspace needn't wait for the disk: there is no change to lose.
        is_first_copy = self.written_bytes > _BATCH_BYTES and not self._start
        flush = "off" if is_first_copy else "normal"
        self.tables.execute(f"COMMIT; PRAGMA synchronous = {flush}; BEGIN IMMEDIATE")
        self._committed_bytes = self.written_bytes

    def finish(self) -> None:
        if (held := time.time() - self.began) > _LONG_HOLD_SECONDS:
            self.tables.prolong_steps(self.began, held)
        self.tables.execute("COMMIT")

    def save(self, data: bytes, *, replaces: Entry, is_named: bool) -> bytes | None:
        """Keep this content, and return its digest. None if there is no room for it."""
        digest = digest_of(data)
        if digest == replaces.state.digest or self.tables.has_content(digest):
            return digest
        if not (is_named or self._fits_in_index(len(data), replaces)):
            return None
        if not self.make_room(len(data)):
            return None
        self.tables.add_content(digest, data)
        self.written_bytes += len(data)
        return digest

    def make_room(self, size: int) -> bool:
        if self._is_half_empty(size):
            return True
        excess = self.tables.used_bytes() + size - self._capacity
        if excess > 0 and not self._is_full:
            calls = [step.position for step in self.running if step.kind is not Kind.JOB]
            # More than is needed, since pruning reads the whole index.
            prune(self.tables, excess + self._capacity // 8, min([self._start, *calls]))
            excess = self.tables.used_bytes() + size - self._capacity
            self._is_full = excess > 0
        return excess <= 0

    def _fits_in_index(self, size: int, replaces: Entry) -> bool:
        """A workspace that is larger than the history must leave some room for changes."""
        if self._is_half_empty(size):
            return True
        growth = size - (replaces.size if replaces.state.is_saved else 0)
        if growth > 0 and self._indexed_bytes + growth > self._capacity * 3 // 4:
            return False
        self._indexed_bytes += growth
        return True

    def _is_half_empty(self, size: int) -> bool:
        """A quick estimate, on the safe side."""
        return self._used_at_start + self.written_bytes + size < self._capacity // 2

    @cached_property
    def _used_at_start(self) -> int:
        return self.tables.used_bytes()

    @cached_property
    def _indexed_bytes(self) -> int:
        return self.tables.indexed_bytes()

    def update(self, path: str, old: Entry, new: Entry, ctime: int, *, is_watched: bool) -> None:
        """`is_watched` is False where the index may be behind, as in a folder that is left out."""
        if new == old:
            return
        if old.state.is_folder and not new.state.is_folder:
            for below, entry in self.tables.remove_entries_below(path):
                if old.state.is_saved:
                    self._record(Change(None, below, entry.state, ABSENT), ctime, is_watched)
        elif old.state.is_folder and old.state.is_saved and not new.state.is_saved:
            self.tables.remove_entries_below(path)
        if self._has_readers and new.differs_from(old):
            change = Change(None, path, old.state, new.state)
            if new.is_appended_to(old) and (job := self._job_that_logs_to(path)):
                self.tables.add_change(change._replace(step=job.id))
            else:
                self._record(change, ctime, is_watched)
        self.tables.put_entry(path, new)
        self.written_bytes += _ROW_BYTES
        if self.written_bytes - self._committed_bytes > _BATCH_BYTES:
            self.commit()

    @property
    def _has_readers(self) -> bool:
        """Whether a change could matter to a step, or to a restore that must name it."""
        return bool(self.running) or "checkpoint" in self.tables.facts

    def _job_that_logs_to(self, path: str) -> Step | None:
        """A server writes its log just while a later command queries it."""
        if any(path in step.paths for step in self.running):
            return None
        jobs = [step for step in self.running if step.is_live_job(self.began)]
        for job in jobs:
            if self.tables.has_changed(job, path):
                return job
        # The log may have been begun during a later command. A command that has ended holds no
        # file open, but another conversation's may still be running.
        is_one_conversation = len({step.conversation for step in self.running}) == 1
        if jobs and is_one_conversation and path in self._open_for_writing:
            return jobs[-1]
        return None

    @cached_property
    def _open_for_writing(self) -> set[str]:
        return open_for_writing(self._root)

    def _record(self, change: Change, ctime: int, is_watched: bool) -> None:
        steps = authors(
            self.running, change.path, ctime, now=self.began, by_name_only=not is_watched
        )
        for step in steps:
            self.tables.add_change(change._replace(step=step.id, disputed=len(steps) > 1))
        if not steps and is_watched and change.is_reversible and "checkpoint" in self.tables.facts:
            self.tables.add_change(change.without_content())  # only for a restore to name it
