"""Records one step: before each change, what it would destroy is saved."""

import errno
import itertools
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from enum import Enum, auto

from .._core.deadline import NEVER
from .._fs.folder import Folder, identity_at
from .._fs.paths import parents
from .._sandbox.changes import Status
from .database import Damaged, HistoryError
from .generated import Caches
from .history import History
from .lines import LineWriter
from .net import is_same, net_changes
from .records import (
    ABSENT,
    IN_PLACE,
    Change,
    Conversation,
    Kind,
    Row,
    State,
    Step,
    is_gits,
)
from .saved import on_disk

_MAX_RESULT_BYTES = 1 << 20  # of what a change leaves, which is kept for diffs
_MAX_WATCHED_BYTES, _MAX_WATCHED_FILES = 1 << 20, 500  # a step copies these, and links the rest
_GOING_BACK = (Kind.RESTORE, Kind.UNDO)
_DROPPED = "the undo history is full, so the oldest calls can no longer be undone"


class Loss(Enum):
    """What a change takes from the file that is at its path."""

    ATTRIBUTES = auto()
    CONTENT = auto()
    NAME = auto()  # the file itself stays as it is, so a link to it will do


class _ByPath:
    """The last row for each path. A folder's rows move with it, at no cost for their number."""

    def __init__(self) -> None:
        self.row: Row | None = None
        self.below: dict[str, _ByPath] = {}

    def at(self, path: str) -> "_ByPath":
        node = self
        for name in path.split("/"):
            node = node.below.get(name) or node.below.setdefault(name, _ByPath())
        return node

    def move(self, source: str, path: str) -> Row | None:
        """Returns the row of `source` itself, which doesn't move."""
        old, new = self.at(source), self.at(path)
        row, new.row, new.below = old.row, None, old.below
        old.row, old.below = None, {}
        return row

    def unsettled(self) -> Iterator[str]:
        pending = [(node, name) for name, node in self.below.items()]
        for node, path in pending:
            if node.row and node.row.after is None:
                yield path
            pending += ((below, f"{path}/{name}") for name, below in node.below.items())


class Journal:
    """The step gets into the history with its first change. Any thread may use it."""

    def __init__(
        self, history: History, kind: Kind, conversation: Conversation, title: str
    ) -> None:
        self.kind = kind
        self.step: Step | None = None
        self.notes: list[str] = []
        self._last_move = 0  # its row's time
        self.root = history.tree.root
        self._history = history
        self._about = conversation, title
        self._lock = threading.RLock()
        self._lines: LineWriter | None = None
        self._rows: list[Row] = []
        self._last = _ByPath()
        self._moving: dict[str, tuple[Row, int]] = {}  # by destination, with the inode
        self._copied: dict[str, int] = {}  # the ctime of each large file that was saved
        self._names = itertools.count()
        self._reported = 0  # how many of the rows
        self._shift = self._time = 0
        self._size = self._room = 0  # in bytes: what it has saved, and what it still may
        self._caches = Caches(self.root)
        self._is_closed = self._is_full = False

    def before(self, path: str, loss: Loss) -> None:
        """Raises `HistoryError` if the change must not be made."""
        with self._lock, self._writing(), _parent(os.path.join(self.root, path)) as (folder, name):
            now, row = look(folder, name), self._current_row(path)
            is_as_left = row and (row.after is None or is_same(path, row.after, now))
            is_as_left = is_as_left and (now.is_file or not self._is_before_a_move(row))
            if row and is_as_left and (loss is Loss.ATTRIBUTES or row.before.saved != IN_PLACE):
                row.after = None
            elif folder and now.is_file:
                self._add(path, self._saved(path, folder, name, now, loss))
            else:
                self._add(path, now)

    def note_new(self, path: str, at: int | None = None) -> None:
        """The change, made at that time, destroys nothing that is older than the step."""
        with self._lock:
            row = self._last.at(path).row
            if row and row.after and not row.after.is_file and self._is_before_a_move(row):
                with self._writing(at):
                    self._add(path, row.after, at)
            elif row and (row.after != ABSENT or self._current_row(path)):
                row.after = None
            else:
                with self._writing(at):
                    self._add(path, ABSENT, at)

    def before_move(self, source: str, path: str) -> None:
        with self._lock, self._writing():
            if self.look(path).mode:
                self.before(path, Loss.NAME)
                self._set_after(self._last.at(path).row, ABSENT)
            inode = os.lstat(os.path.join(self.root, source)).st_ino
            self._moving[path] = self._add_move(source, path, self.look(source)), inode

    def note_rename(self, source: str, path: str) -> None:
        """Ties the rows of both paths together, if the file is older than the step."""
        with self._lock, self._writing():
            old, new = self._last.at(source).row, self._last.at(path).row
            if old and new and (origin := source if old.before.is_file else old.renamed_from):
                self._write("from", new.time, origin)
                new.renamed_from = origin

    def note_move(self, source: str, path: str, state: State) -> None:
        """For one that was made already, to a path where nothing was."""
        with self._lock, self._writing():
            self._finish_move(self._add_move(source, path, state))

    def note_change(self, path: str, before: State, status: os.stat_result | None) -> None:
        """For one that was made already. A spare may have the content that `status` had."""
        with self._lock, self._writing():
            saved = self._new_name()
            if status and before.is_file and self._history.saved.take_spare(status, saved):
                self._size += on_disk(status.st_size)
                before = before._replace(saved=saved)
                before = before._replace(digest=self._history.saved.digest(before))
            self._add(path, before)
            self.settle(path)

    def settle(self, path: str, status: Status | None = None) -> None:
        """Note what the change has left. Without `status`, that is what is there now."""
        with self._lock, suppress(OSError, HistoryError):  # then it stays unknown
            if self._is_closed:
                return
            state = status and (State.of(*status) if status[0] else ABSENT)
            if moving := self._moving.pop(path, None):
                found = status or identity_at(os.path.join(self.root, path))
                if found and found[1] == moving[1]:
                    self._finish_move(moving[0])
                    return
                self._write("cancel", moving[0].time)
                self._rows.remove(moving[0])
            if (row := self._last.at(path).row) and (row.after is None or moving):
                self._set_after(row, self._result(row, path, state))
                self._tell_listeners(path)

    def has_content_of(self, path: str) -> bool:
        """Whether it knows what was there before the step changed it."""
        return bool((row := self._current_row(path)) and row.before.saved != IN_PLACE)

    def has_made(self, path: str) -> bool:
        return bool((row := self._last.at(path).row) and row.before == ABSENT)

    def look(self, path: str) -> State:
        return look_at(os.path.join(self.root, path))

    @contextmanager
    def making(self, path: str) -> Iterator[None]:
        """Around a change by the host, which may make the folders above."""
        missing = list(itertools.takewhile(lambda up: not self.look(up).mode, parents(path)))
        for folder in reversed(missing):
            self.note_new(folder)
        try:
            yield
        finally:
            for each in (*missing, path):
                self.settle(each)

    def take_changes(self) -> list[Change]:
        """Those that are new since the last time."""
        with self._lock:
            rows, self._reported = self._rows[self._reported :], len(self._rows)
            return net_changes(rows)

    def close(self) -> list[Change]:
        """Returns the changes that were not yet taken."""
        with self._lock:
            for path in [*self._moving, *self._last.unsettled()]:
                self.settle(path)
            step, lines, self._lines, self._is_closed = self.step, self._lines, None, True
            if not (step and lines):
                return []
            is_all, new = not self._reported, self.take_changes()
            changes = new if is_all else net_changes(self._rows)
            is_empty = not changes and not any(map(_gives_new_stamp, self._rows))
            is_minor = all(map(self._caches.is_minor, changes))
            with closing(lines), self._history.steps(NEVER) as steps:
                if steps.get(step.id) is None:
                    raise HistoryError("the undo history was removed meanwhile")
                steps.end(step, self.kind, self._time, self._size + lines.size, is_minor=is_minor)
                made = (c.after.size or 0 for c in changes if c.before == ABSENT and c.after)
                steps.note_made(step.id, sum(made))
                if is_empty and self.kind is not Kind.JOB:
                    steps.remove(step)
                if steps.room < 0 and self.kind not in _GOING_BACK:
                    steps.make_room(0)
            return new

    @contextmanager
    def _writing(self, at: int | None = None) -> Iterator[None]:
        if self._is_closed:
            raise HistoryError("the call is over, so its changes can't be recorded")
        try:
            if self.step is None:
                self._begin((at or time.time_ns()) - 1)
            yield
        except OSError as error:
            raise self._history.database.unwritable(error) from error

    def _begin(self, at: int) -> None:
        for is_last_try in (False, True):
            try:
                with self._history.steps(NEVER) as steps:
                    step = steps.add(self.kind, *self._about, at)
                    self._lines, self._room = steps.begin(step), steps.room
                break
            except Damaged:
                if is_last_try:
                    raise
                self._history.database.set_aside(NEVER)
                self.notes.append("the undo history was damaged; earlier calls can't be undone")
        self.step, self._time, self._shift = step, step.position, step.position - at

    @property
    def _id(self) -> int:
        assert self.step
        return self.step.id

    def _new_name(self) -> str:
        return f"{self._id}/{next(self._names)}"

    def _write(self, *fields: object) -> None:
        assert self._lines
        self._lines.write(fields)

    def _tick(self, at: int | None) -> int:
        self._time = max(self._time + 1, (at or time.time_ns()) + self._shift)
        return self._time

    def _current_row(self, path: str) -> Row | None:
        """None for one of a job's from before a checkpoint, which must be able to come back."""
        row = self._last.at(path).row
        return (
            row
            if row and (row.after is None or row.time > self._history.last_checkpoint())
            else None
        )

    def _is_before_a_move(self, row: Row | None) -> bool:
        """A move is taken back in its turn, and needs the folders that were there then."""
        return bool(row and row.time < self._last_move)

    def _add(self, path: str, before: State, at: int | None = None) -> None:
        is_cache = self._caches.hold(path)
        row = Row(self._id, self._tick(at), path, before, is_cache=is_cache)
        self._write("change", row.time, path, before, is_cache, "")
        self._last.at(path).row = row
        self._rows.append(row)

    def _add_move(self, source: str, path: str, state: State) -> Row:
        state = state._replace(saved=IN_PLACE) if state.is_file else state
        row = Row(self._id, self._tick(None), path, state, state, source)
        self._write("move", row.time, path, state, source)
        self._last_move = row.time
        self._rows.append(row)
        return row

    def _finish_move(self, row: Row) -> None:
        """What is changed in a folder from now on counts as changed before it moved."""
        own = self._last.move(str(row.source), row.path)
        if own and row.before.is_folder:  # what becomes of the folder itself follows the move
            self._set_after(own, row.before)
            self._add(row.path, row.before)
            self._set_after(self._rows[-1], row.before)
        self._tell_listeners(str(row.source), row.path)

    def _tell_listeners(self, *paths: str) -> None:
        for listener in list(self._history.listeners):
            for path in paths:
                listener(path)

    def _set_after(self, row: Row | None, state: State) -> None:
        assert row
        settled = time.time_ns() + self._shift
        self._write("after", row.time, state, settled)
        row.after, row.settled = state, settled
        if state.is_file:
            self._caches.note_written(row.path)

    def _result(self, row: Row, path: str, state: State | None) -> State:
        """A small file gets a digest and a copy, unless a command has only made it."""
        is_new = (
            row.before == ABSENT and self.kind in (Kind.COMMAND, Kind.JOB) and not is_gits(path)
        )
        is_enough = state and (is_new or row.before.saved == IN_PLACE or not state.is_file)
        if state is not None and is_enough and not state.is_link:
            return state
        with _parent(os.path.join(self.root, path)) as (folder, name):
            now = look(folder, name)
            if state is not None and (now.mode, now.stamp) != (state.mode, state.stamp):
                return state  # it has changed again since
            if not (folder and now.is_file) or row.before.saved == IN_PLACE:
                return now
            if self._is_untouched(row, os.lstat(name, dir_fd=folder.fd)):
                return now
            is_small = (now.size or 0) <= min(_MAX_RESULT_BYTES, self._room)
            if is_gits(path):
                is_wanted = name == "index" or (is_small and "/objects/" not in path)
            else:
                is_wanted = is_small and not self._history.tree.rules.conceals(path)
            return self._with_copy(folder, name, now) if is_wanted else now

    def _is_untouched(self, row: Row, status: os.stat_result) -> bool:
        """If so, its saved content goes. A link would change along with the file."""
        before, saved = row.before, self._history.saved
        if not before.saved or before.digest or before.stamp != State.of_status(status).stamp:
            return False
        if self._copied.get(before.saved) == status.st_ctime_ns:
            saved.keep_as_spare(before.saved, status)
        elif not saved.is_link_to(before, status):
            return False
        row.before = before._replace(saved=IN_PLACE)
        self._write("before", row.time, row.before)
        self._size -= saved.drop(before)
        return True

    def _with_copy(self, folder: Folder, name: str, now: State) -> State:
        copy = now._replace(saved=self._new_name())
        with folder.open(name) as file:
            self._history.saved.copy(file, copy.saved)
            is_steady = State.of_status(os.fstat(file.fileno())) == now
        self._size += on_disk(now.size or 0)
        self._room -= on_disk(now.size or 0)
        return copy._replace(digest=self._history.saved.digest(copy)) if is_steady else now

    def _saved(self, path: str, folder: Folder, name: str, now: State, loss: Loss) -> State:
        if loss is Loss.ATTRIBUTES:
            return now._replace(saved=IN_PLACE)
        size, saved, kept = (
            on_disk(now.size or 0),
            self._history.saved,
            now._replace(saved=self._new_name()),
        )
        # A restore may pass the bound, or a full history could never be undone.
        if (
            size > self._room
            and self.kind not in _GOING_BACK
            and not self._make_room(path, now, size)
        ):
            return now
        may_link = loss is Loss.NAME
        # A new link wakes a dev server's watcher, which then sleeps through the change itself.
        may_be_watched = size <= _MAX_WATCHED_BYTES and len(self._copied) < _MAX_WATCHED_FILES
        if may_be_watched or not (may_link and saved.link(folder.fd, name, kept.saved)):
            try:
                with folder.open(name) as file:
                    self._copied[kept.saved] = os.fstat(file.fileno()).st_ctime_ns
                    saved.copy(file, kept.saved)
                kept = kept._replace(digest=saved.digest(kept))
            except OSError as error:
                if may_link and saved.link(folder.fd, name, kept.saved):  # as on a full disk
                    self._copied.pop(kept.saved, None)
                elif isinstance(error, PermissionError):
                    raise HistoryError(
                        "it can't be read, so it couldn't be saved for undo"
                    ) from None
                elif error.errno in (errno.ENOSPC, errno.EDQUOT) and self._caches.hold(path):
                    return now
                else:
                    raise
        self._size += size
        self._room -= size
        return kept

    def _make_room(self, path: str, now: State, size: int) -> bool:
        """False if the file can be done without."""
        is_cache = self._caches.hold(path)
        if is_cache and self._is_full:
            return False
        with self._history.steps(NEVER) as steps:
            steps.resize(self._id, self._size)
            horizon = steps.horizon
            is_replaceable = steps.make_room(size, is_cache=is_cache, stamp=now.stamp)
            if steps.horizon > horizon and _DROPPED not in self.notes:
                self.notes.append(_DROPPED)
            self._size, self._room = steps.size_of(self._id), steps.room
        if size > self._room and not is_replaceable:
            raise HistoryError(
                "the undo history has no room for what would be lost. The user can do it, or raise "
                "tools.undo.max_bytes"
            )
        self._is_full = size > self._room
        return not self._is_full


def _gives_new_stamp(row: Row) -> bool:
    """Earlier steps may know the file by its old one, so even a row that changes nothing counts."""
    if row.before.saved == IN_PLACE:
        return True
    is_rewritten = row.after and row.before.stamp and row.before.stamp != row.after.stamp
    return bool(is_rewritten) and not is_gits(row.path)


@contextmanager
def _parent(path: str) -> Iterator[tuple[Folder | None, str]]:
    above, name = os.path.split(path)
    try:
        folder = Folder.at(above)
    except (FileNotFoundError, NotADirectoryError):
        yield None, name
        return
    with folder:
        yield folder, name


def look_at(path: str) -> State:
    with _parent(path) as (folder, name):
        return look(folder, name)


def look(folder: Folder | None, name: str) -> State:
    try:
        status = os.lstat(name, dir_fd=folder.fd) if folder else None
        if folder and status and stat.S_ISLNK(status.st_mode):
            return State(status.st_mode, digest=os.readlink(name, dir_fd=folder.fd))
    except FileNotFoundError:
        return ABSENT
    return State.of_status(status) if status else ABSENT
