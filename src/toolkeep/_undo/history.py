"""A workspace's steps: listing them, reading their journals, and making room."""

import heapq
import json
import math
import os
import shutil
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .._core.deadline import Deadline
from .._core.locks import fork_safe_lock
from .._fs.tree import Tree
from .database import Damaged, Database
from .lines import LineWriter, has_writer, read_rows
from .migration import from_format_1
from .records import ABSENT, IN_PLACE, PART, Conversation, Kind, Row, Step, as_stored
from .saved import Saved, on_disk

_MAX_OPEN = 8
_NUMBERS = ("horizon", "latest", "used")  # among the facts
# Making room holds the lock. So it reads the journals of only so many of the latest steps and of
# those that saved or made much, and drops only so many more steps than it must.
_MAX_AT_ONCE, _LARGE_STEP_BYTES = 500, 256 << 10
_PAGE = 20  # steps
_STEP_BYTES = 8192  # its folder, and its row

_open: list["weakref.ref[History]"] = []  # the one used last comes last
_open_lock = fork_safe_lock()


class History:
    def __init__(self, tree: Tree, histories: str, max_bytes: int) -> None:
        self.tree = tree
        self.database = Database(histories, tree.root, max_bytes, from_format_1)
        self.saved = Saved(self.database.folder, self.database.capacity // 2)
        self._max_bytes = max_bytes
        self.jobs: set[object] = set()  # this process's journals that have outlived their calls
        # Each is told of a path that a journal has recorded, so that no snapshot claims it too.
        self.listeners: set[Callable[[str], None]] = set()

    @contextmanager
    def steps(self, deadline: Deadline) -> Iterator["Steps"]:
        """Locked, and in a transaction."""
        _note_use(self)
        with self.database.locked(deadline) as connection:
            with connection:
                steps = Steps(self, connection.execute)
                # So that the command line hides what the program hides.
                settings = {"hide": self.tree.rules.firm_patterns, "max_bytes": self._max_bytes}
                steps.set_fact("settings", json.dumps(settings))
                yield steps
            for number in steps.removed:  # only now, or a kill would leave a step without its files
                shutil.rmtree(self.folder_of(number), ignore_errors=True)

    def recorded_settings(self, deadline: Deadline) -> dict[str, Any]:
        """`hide` and `max_bytes` of the program that last wrote the history."""
        self.database.require()
        with self.database.locked(deadline) as connection:
            query = "SELECT value FROM facts WHERE name = 'settings'"
            return dict(json.loads(connection.execute(query).get or "{}"))

    def folder_of(self, step: int) -> str:
        return f"{self.database.folder}/steps/{step}"

    def rows(self, steps: Iterable[Step], after: int = -1) -> list[Row]:
        """In the order of their times."""
        journals = (self._rows_of(step) for step in steps if step.kind is not Kind.CHECKPOINT)
        return [row for row in heapq.merge(*journals, key=lambda row: row.time) if row.time > after]

    def _rows_of(self, step: Step) -> list[Row]:
        try:
            return read_rows(f"{self.folder_of(step.id)}/journal", step.id)
        except FileNotFoundError:
            if step.ended is None:  # it has ended since it was listed, and had changed nothing
                return []
            raise Damaged("a journal is missing") from None

    def last_checkpoint(self) -> int:
        """Differs once any process has taken another."""
        with suppress(OSError):
            return os.stat(f"{self.database.folder}/checkpoint").st_mtime_ns
        return 0

    def close(self) -> None:
        """Give back descriptors. It can still be used afterwards."""
        self.database.close()


class Steps:
    def __init__(self, history: History, execute: Any) -> None:
        self._history = history
        self._execute = execute
        self.removed: list[int] = []  # their folders are still there
        self.facts: dict[str, Any] = dict(execute("SELECT name, value FROM facts"))
        if not all(isinstance(self.facts.get(name, 0), int) for name in _NUMBERS):
            raise Damaged("a count is altered")

    def set_fact(self, name: str, value: str | int) -> None:
        if self.facts.get(name) != value:
            self._execute("REPLACE INTO facts VALUES (?, ?)", (name, value))
            self.facts[name] = value

    @property
    def horizon(self) -> int:
        """Changes up to this time have been dropped to make room."""
        return int(self.facts.get("horizon", 0))

    @property
    def room(self) -> int:
        used = int(self.facts.get("used", 0)) + self._history.saved.spare_bytes()
        return self._history.database.capacity - used

    def add(self, kind: Kind, conversation: Conversation, title: str, at: int) -> Step:
        """A clock that is set back puts no step before an earlier one. Otherwise it keeps its
        true time, even if that is reported late, or steps that overlap would be out of order."""
        latest = int(self.facts.get("latest", 0))
        position = max(at, latest + 1) if latest >= time.time_ns() else at
        self.set_fact("latest", max(latest, position))
        title = title.encode(errors="backslashreplace").decode()
        now, ended = time.time(), position if kind is Kind.CHECKPOINT else None
        number = self._execute(
            "INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, ?, 0, 0, '[]', 0);"
            "SELECT last_insert_rowid()",
            (kind, json.dumps(as_stored(conversation)), title, now, position, ended),
        ).get
        if kind is Kind.CHECKPOINT:
            (marker := Path(self._history.database.folder, "checkpoint")).touch()
            os.utime(marker, ns=(position, position))
        return Step(number, kind, conversation, title, now, position, ended)

    def begin(self, step: Step) -> LineWriter:
        folder = self._history.folder_of(step.id)
        shutil.rmtree(folder, ignore_errors=True)  # of a step that never got into the database
        os.makedirs(folder, 0o700)
        return LineWriter(f"{folder}/journal")

    def end(self, step: Step, kind: Kind, ended: int, size: int, *, is_minor: bool) -> None:
        self._execute(
            "UPDATE steps SET kind = ?, ended = ?, is_minor = ? WHERE id = ? AND time = ?",
            (kind, ended, is_minor, step.id, step.time),
        )
        self.set_fact("latest", max(ended, int(self.facts.get("latest", 0))))
        self.resize(step.id, size + _STEP_BYTES)

    def size_of(self, step: int) -> int:
        return int(self._execute("SELECT bytes FROM steps WHERE id = ?", [step]).get or 0)

    def resize(self, step: int, size: int) -> None:
        if (was := self._execute("SELECT bytes FROM steps WHERE id = ?", [step]).get) is not None:
            self._execute("UPDATE steps SET bytes = ? WHERE id = ?", (size, step))
            self.set_fact("used", int(self.facts.get("used", 0)) + size - was)

    def remove(self, step: Step) -> None:
        self.resize(step.id, 0)
        self._execute("DELETE FROM steps WHERE id = ? AND time = ?", (step.id, step.time))
        self.removed.append(step.id)

    def mark_undone(self, step: Step, path: str | None) -> None:
        paths = json.dumps([*step.undone_paths, path] if path else [])
        query = "UPDATE steps SET undone = ?, undone_paths = ? WHERE id = ?"
        self._execute(query, (path is None, paths, step.id))

    def get(self, number: int) -> Step | None:
        return next(iter(self._where("id = ?", number)), None)

    def since(self, position: int) -> list[Step]:
        """Those that may have changed something later."""
        self.end_dead()
        return sorted(self._where("ended > ?", position) + self.running(), key=lambda step: step.id)

    def running(self) -> list[Step]:
        return self._where("ended IS NULL")

    def newest(self, to_undo: Conversation | None = None) -> Iterator[Step]:
        """With `to_undo`, only the steps of that conversation and its parts that can be undone."""
        self.end_dead()
        clause, values, below = "", [], 1 << 62
        if to_undo:
            user, session = as_stored(to_undo)
            parts = json.dumps([user, f"{session or ''}{PART}"]).removesuffix('"]')
            clause = "AND (conversation = ? OR conversation BETWEEN ? AND ?) "
            clause += "AND NOT undone AND kind NOT IN ('checkpoint', 'undo')"
            values = [json.dumps([user, session]), parts, f"{parts}\x7f"]
        while page := self._where(
            f"id < ? {clause} ORDER BY id DESC LIMIT {_PAGE}", below, *values
        ):
            yield from page
            below = page[-1].id

    def end_dead(self) -> None:
        """The steps whose host was killed."""
        for step in self.running():
            folder = self._history.folder_of(step.id)
            if not has_writer(f"{folder}/journal"):
                with suppress(FileNotFoundError):
                    sizes = (on_disk(path.lstat().st_size) for path in Path(folder).iterdir())
                    written = os.stat(f"{folder}/journal").st_mtime_ns + 10**7  # a coarse clock's
                    ended = max(min(written, time.time_ns()), step.position + 1)
                    self.end(step, step.kind, ended, sum(sizes), is_minor=False)

    def first_stamp(self, stamp: str) -> str:
        """A file that a restore has written stands for the one that was saved."""
        return str(self._execute("SELECT first FROM stamps WHERE stamp = ?", [stamp]).get or stamp)

    def add_stamps(self, step: int, stamps: dict[str, str]) -> None:
        for stamp, was in stamps.items():
            self._execute(
                "REPLACE INTO stamps VALUES (?, ?, ?)", (stamp, self.first_stamp(was), step)
            )

    def note_made(self, step: int, size: int) -> None:
        """Bytes of new files. They take no room until they are deleted, and can go first then."""
        if size > _LARGE_STEP_BYTES:
            self._execute("REPLACE INTO stamps VALUES (?, '', ?)", (f"made by {step}", step))

    def make_room(self, size: int, *, is_cache: bool = False, stamp: str = "") -> bool:
        """For a file with this size and stamp. Returns whether it could be done without.

        Caches and what the agent made go first. Then the oldest steps do, but not for a cache.
        The latest steps, which are the likeliest to be undone, lose only caches before that.
        """
        self.end_dead()
        capacity = self._history.database.capacity
        wanted = size + capacity // 8  # so that this is seldom needed
        self._remove_strays()
        spare, made = self._replaceable()
        if size <= capacity:
            # A change that is refused anyway must cost no step.
            freeable = self._execute("SELECT total(bytes) FROM steps WHERE ended IS NOT NULL").get
            is_of_use = not is_cache and (not size or self.room + freeable >= size)
            latest = self._last_before(capacity // 4)
            for last in (latest, math.inf):
                for row in spare:
                    if (row.is_cache or row.step <= last) and self.room < wanted:
                        self._drop_content(row)
                if is_of_use:
                    self._drop_oldest(last, size, wanted)
                if self.room >= size and len(self.removed) >= _MAX_AT_ONCE:
                    break
        return is_cache or stamp in made

    def _drop_oldest(self, last: float, needed: int, wanted: int) -> None:
        while page := self._where(f"id <= ? AND ended NOTNULL ORDER BY id LIMIT {_PAGE}", last):
            for step in page:
                if self.room >= (wanted if len(self.removed) < _MAX_AT_ONCE else needed):
                    return
                self._drop(step)

    def _replaceable(self) -> tuple[list[Row], set[str]]:
        """The rows that have saved a cache or the agent's own file, and the stamps of its files."""
        spare: list[Row] = []
        made: set[str] = set()
        latest = f"SELECT id FROM steps ORDER BY id DESC LIMIT {_MAX_AT_ONCE}"
        makers = "SELECT step FROM stamps WHERE first = ''"
        clause = f"bytes > ? OR id IN ({latest}) OR id IN ({makers}) ORDER BY id"
        for step in self._where(clause, _LARGE_STEP_BYTES):
            is_call = step.kind not in (Kind.RESTORE, Kind.UNDO)
            with suppress(Damaged):
                for row in self._history.rows([step]):
                    is_saved = row.before.saved not in ("", IN_PLACE)
                    if is_saved and (row.is_cache or row.before.stamp in made):
                        spare.append(row)
                    if is_call and row.before == ABSENT and row.after and row.after.is_file:
                        made.add(row.after.stamp)
        return spare, made

    def _last_before(self, size: int) -> int:
        """The step after which the rest take at most this many bytes."""
        for number, used in list(self._execute("SELECT id, bytes FROM steps ORDER BY id DESC")):
            if (size := size - used) < 0:
                return int(number)
        return 0

    def _remove_strays(self) -> None:
        """The folders of steps that a host had removed when it was killed."""
        known = {number for (number,) in self._execute("SELECT id FROM steps")}
        with suppress(FileNotFoundError):
            names = os.listdir(f"{self._history.database.folder}/steps")
            self.removed += {int(name) for name in names if name.isdecimal()} - known

    def _drop_content(self, row: Row) -> None:
        if freed := self._history.saved.drop(row.before):
            self.resize(row.step, self.size_of(row.step) - freed)

    def _drop(self, step: Step) -> None:
        if step.kind is not Kind.CHECKPOINT:
            self.set_fact("horizon", max(self.horizon, step.ended or 0))
        self._execute("DELETE FROM stamps WHERE step = ?", [step.id])
        self.remove(step)

    def _where(self, clause: str, *values: object) -> list[Step]:
        return [_step(*row) for row in self._execute(f"SELECT * FROM steps WHERE {clause}", values)]


def _step(*row: Any) -> Step:
    number, kind, conversation, title, started, position, ended, undone, is_minor, paths, size = row
    with suppress(ValueError, TypeError):
        user, session = json.loads(conversation)
        marks = bool(undone), bool(is_minor), tuple(json.loads(paths))
        match title, started, position, ended, size, all(isinstance(p, str) for p in marks[2]):
            case str(), float(), int(), int() | None, int(), True if 0 <= started < 1e11:
                return Step(
                    number, Kind(kind), (user, session), title, started, position, ended, *marks
                )
    raise Damaged("a record of a step is altered")


def _note_use(history: History) -> None:
    """Only a few histories stay open, however many workspaces a process serves."""
    used = weakref.ref(history)
    with _open_lock:
        if _open and _open[-1] == used:
            return
        _open[:] = [*(other for other in _open if other != used), used]
        oldest = _open.pop(0)() if len(_open) > _MAX_OPEN else None
    if oldest:
        oldest.database.close()
