"""Writes a workspace's history: the steps, and the changes that each of them makes."""

import json
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .._core.deadline import Deadline
from .._core.locks import fork_safe_lock
from .._fs.tree import Tree
from .database import Database, HistoryError
from .left_out import Fingerprints
from .named_paths import compare_path
from .records import Change, Conversation, Kind, Step, net_changes
from .scanner import Scan, ScanCache
from .tables import Tables
from .writer import Writer

LEASE_SECONDS = 5.0  # a command that isn't heard of for this long is taken for dead
_MAX_OPEN = 8

_open: list["weakref.ref[Recorder]"] = []  # the one used last comes last
_open_lock = fork_safe_lock()


@dataclass
class Running:
    """A step that has begun."""

    step: Step
    paths: Sequence[str]
    needs_scan: bool
    reported: int = 0  # how many of its changes have been returned


class Recorder:
    def __init__(self, tree: Tree, histories: str, max_bytes: int) -> None:
        self.tree = tree
        self.database = Database(histories, tree.root, max_bytes)
        self._max_bytes = max_bytes
        self._cache = ScanCache(Fingerprints(tree.root))
        self._rules: object = None
        self._settings = ""

    def begin(
        self,
        conversation: Conversation,
        title: str,
        paths: Sequence[str],
        *,
        runs_command: bool,
        seconds: float,
        deadline: Deadline,
    ) -> Running:
        """Save what the call could destroy. `seconds` is the time that it has left."""
        with self.writing(deadline) as writer:
            needs_scan, named = runs_command, [*paths]
            for path in paths:
                reached, entry = compare_path(self.tree, writer, path)
                needs_scan |= entry.state.is_folder
                named.append(reached)  # the first of the folders that the call will make
            if needs_scan:
                self.scan(writer, review=True)
            kind, lasts = (Kind.COMMAND, LEASE_SECONDS) if runs_command else (Kind.FILES, seconds)
            expires = time.time() + lasts
            step = writer.tables.add_step(kind, conversation, title, expires=expires, paths=named)
        return Running(step, paths, needs_scan)

    def renew(self, running: Running, kind: Kind, deadline: Deadline) -> None:
        """Say that a command is still running."""
        with self.writing(deadline) as writer:
            deadline.check()  # it may have ended while this waited for the lock
            writer.vouch_for(running.step)
            writer.tables.extend_step(running.step.id, kind, time.time() + LEASE_SECONDS)

    def collect(self, running: Running, deadline: Deadline, *, is_over: bool) -> list[Change]:
        """What the step has changed since the last look. If it isn't over, it goes on as a job."""
        with self.writing(deadline) as writer:
            tables, step = writer.tables, running.step
            writer.vouch_for(step)
            for path in running.paths:
                compare_path(self.tree, writer, path)
            if running.needs_scan:
                self.scan(writer, review=False)
            changes = tables.changes_of(step)
            if not is_over:
                tables.extend_step(step.id, Kind.JOB, time.time() + LEASE_SECONDS)
            elif changes:
                tables.end_step(step.id)
            else:
                tables.remove_step(step.id)
            writer.make_room(0)
        new, running.reported = changes[running.reported :], len(changes)
        return net_changes(new)

    def scan(self, writer: Writer, *, review: bool) -> None:
        dead = [step for step in writer.running if step.expires and step.expires < writer.began]
        Scan(self.tree, self._cache, writer, review=review).run()
        for step in dead:
            writer.tables.end_step(step.id)

    @contextmanager
    def writing(self, deadline: Deadline) -> Iterator[Writer]:
        """The history, locked and in a transaction."""
        _note_use(self)
        with self.database.locked(deadline) as connection:
            connection.execute("BEGIN IMMEDIATE")
            try:
                tables = Tables(connection)
                tables.set_fact("settings", self._current_settings())
                writer = Writer(self.tree.root, tables, self.database.capacity, deadline)
                yield writer
                writer.finish()
            except OSError as error:  # SQLite raises its own kind
                raise HistoryError(f"the workspace can't be read ({error})") from error
            finally:
                if connection.in_transaction:  # after some errors SQLite has rolled back already
                    connection.execute("ROLLBACK; PRAGMA synchronous = normal")
            if writer.written_bytes > self.database.max_log_bytes:
                self.database.settle(connection)

    def recorded_settings(self, deadline: Deadline) -> dict[str, Any]:
        """`hide` and `max_bytes` of the program that last wrote the history."""
        self.database.require()
        with self.database.locked(deadline) as connection:
            return dict(json.loads(Tables(connection).facts.get("settings", "{}")))

    def close(self) -> None:
        """Give back descriptors and memory. It can still be used afterwards."""
        self.database.close()
        self._cache = ScanCache(Fingerprints(self.tree.root))

    def _current_settings(self) -> str:
        """Kept in the history, so that the command line hides what the program hides."""
        if self._rules is not self.tree.rules:
            self._rules = rules = self.tree.rules
            self._settings = json.dumps({"hide": rules.firm_patterns, "max_bytes": self._max_bytes})
            self._cache.epoch = None
        return self._settings


def _note_use(recorder: Recorder) -> None:
    """Only a few histories stay open, however many workspaces a process serves."""
    used = weakref.ref(recorder)
    with _open_lock:
        if _open and _open[-1] == used:
            return
        _open[:] = [*(other for other in _open if other != used), used]
        oldest = _open.pop(0)() if len(_open) > _MAX_OPEN else None
    if oldest:
        oldest.database.close()
