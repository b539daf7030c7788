"""Takes changes back.

This writes on the host, into a tree that commands control. So each folder is opened name by name
without following a link, each path is held to the rules, and nothing is replaced or removed
unless it is, byte for byte, what the history has a copy of.
"""

import errno
import os
import stat
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise

from .._core.errors import ToolError
from .._files.ignore import IgnoreRules
from .._fs import atomic
from .._fs.resolve import ResolvedPath
from .._fs.tree import Tree
from .entries import folder_entry, parent_folder, unsaved_entry
from .named_paths import compare_path
from .records import (
    ABSENT,
    NO_ENTRY,
    Change,
    Conversation,
    Entry,
    Kind,
    State,
    Step,
    folders_above,
    net_changes,
)
from .repositories import in_repositories
from .writer import Writer


class Reason(StrEnum):
    """Why a path was left as it is."""

    SOMEONE_ELSE = "changed by someone else"
    OTHER_CONVERSATION = "changed by another conversation"
    DISPUTED = "changed while another conversation ran a command too"
    NOT_SAVED = "not in the history: ignored, hidden or too large"
    GIT = "commits, branches and the index are never taken back"
    GUARDED = "hidden or protected"
    NOT_EMPTY = "holds files that stay"
    NO_FOLDER = "its folder is gone, or has become a link or a file"


@dataclass
class Outcome:
    restored: list[Change] = field(default_factory=list)
    left: dict[str, Reason] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)  # a second try may succeed
    ignored: list[str] = field(default_factory=list)  # restored files that git ignores
    during_job: list[str] = field(default_factory=list)  # restored, and maybe the user's work
    step: Step | None = None  # to restore to, if this is to be taken back


class _Left(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Restore:
    def __init__(self, tree: Tree, writer: Writer) -> None:
        self._tree = tree
        self._writer = writer
        self._outcome = Outcome()
        self._plan: dict[str, Change] = {}  # what is still to be taken back
        self._modes: dict[str, int] = {}  # of folders, to be set when the work in them is done

    def run(
        self, changes: list[Change], kind: Kind, conversation: Conversation, title: str
    ) -> Outcome:
        self._make_plan(changes)
        for path, change in self._plan.items():  # raises, before anything has been touched
            self._writer.tables.content(change.before, path)
            self._writer.tables.content(change.after, path)
        if self._plan:
            with self._as_step(kind, conversation, title):
                self._apply()
            self._outcome.ignored = self._ignored_files()
            self._outcome.during_job = self._changed_during_job(changes)
        return self._outcome

    def _changed_during_job(self, changes: list[Change]) -> list[str]:
        """A server runs for hours, and what the user edits meanwhile counts as its doing."""
        steps = map(self._writer.tables.step, {change.step for change in changes if change.step})
        jobs = {step.id for step in steps if step and step.kind is Kind.JOB}
        paths = {change.path for change in changes if change.step in jobs}
        return [change.shown for change in self._outcome.restored if change.path in paths]

    def _ignored_files(self) -> list[str]:
        """They are mostly a build's outputs. One that was stale is now newer than its sources."""
        rules = IgnoreRules(self._tree)
        files = (c.path for c in self._outcome.restored if stat.S_ISREG(c.after.mode))
        return [path for path in files if rules.ignores(path)]

    def _make_plan(self, changes: list[Change]) -> None:
        by_path = defaultdict(list)
        for change in changes:
            by_path[change.path].append(change)
        spellings = Counter(map(_folded, by_path))
        for net in net_changes(changes):
            self._writer.deadline.check()
            self._plan[net.path] = net
            with self._attempt(net):
                if not net.is_reversible:
                    is_git = net.path.rpartition("/")[2] == ".git"
                    raise _Left(Reason.GIT if is_git else Reason.NOT_SAVED)
                # After `mv a A`, a file system that ignores case would say that both are there.
                is_ambiguous = spellings[_folded(net.path)] > 1
                current = self._indexed(net.path) if is_ambiguous else self._current(net.path)
                if _matches(current, net.before):
                    del self._plan[net.path]
                    continue
                if any(change.disputed for change in by_path[net.path]):
                    raise _Left(Reason.DISPUTED)
                is_unbroken = all(a.after == b.before for a, b in pairwise(by_path[net.path]))
                if not (is_unbroken and _matches(current, net.after)):
                    raise _Left(Reason.SOMEONE_ELSE)
        for change in in_repositories(self._tree.root, self._plan):
            self._outcome.left[change.shown] = Reason.GIT
            del self._plan[change.path]

    def _current(self, path: str) -> State:
        try:
            reached, entry = compare_path(self._tree, self._writer, path)
        except PermissionError:  # a folder that was locked. The path is checked once it is open
            return self._indexed(path)
        return entry.state if reached == path else ABSENT

    def _indexed(self, path: str) -> State:
        return self._writer.tables.entry(path).state

    @contextmanager
    def _as_step(self, kind: Kind, conversation: Conversation, title: str) -> Iterator[None]:
        """If the process dies, the next scan finds how far it had come."""
        tables, expires = self._writer.tables, time.time() + 5 + len(self._plan) / 100
        step = tables.add_step(kind, conversation, title, expires=expires, paths=self._plan)
        self._writer.commit()
        self._writer.running = []
        self._writer.vouch_for(step)
        yield
        tables.end_step(step.id)
        self._outcome.restored = net_changes(tables.changes_of(step))
        if self._outcome.restored:
            self._outcome.step = step

    def _apply(self) -> None:
        try:
            self._unlock_folders()
            for change in reversed([*self._plan.values()]):
                if change.after != ABSENT and not _can_replace(change.after, change.before):
                    with self._attempt(change):
                        self._remove(change)
            for change in [*self._plan.values()]:
                if change.before != ABSENT:
                    with self._attempt(change):
                        self._put(change)
        finally:
            for path, mode in sorted(self._modes.items(), reverse=True):
                with self._attempt(Change(None, path, State(mode, b""), ABSENT)):
                    self._set_mode(path, mode)

    @contextmanager
    def _attempt(self, change: Change) -> Iterator[None]:
        """What goes wrong with one path leaves that path, and stops no other."""
        try:
            yield
        except _Left as left:
            self._outcome.left[change.shown] = left.reason
        except (OSError, ToolError) as error:
            self._outcome.failed[change.shown] = getattr(error, "strerror", None) or str(error)
        else:
            return
        self._plan.pop(change.path, None)

    def _unlock_folders(self) -> None:
        """Let their owner into the folders on the way, until the work in them is done."""
        for path in sorted(folders_above(self._plan)):
            with (
                suppress(OSError, ToolError),
                parent_folder(self._tree.root, path) as (folder, name),
            ):
                mode = os.lstat(name, dir_fd=folder).st_mode
                if stat.S_ISDIR(mode) and not os.access(name, 0o7, dir_fd=folder):
                    self._tree.rules.enforce(f"{path}/", path, write=True)
                    _chmod(folder, name, mode | stat.S_IRWXU)
                    self._modes[path] = mode

    @contextmanager
    def _opened(self, change: Change) -> Iterator[tuple[ResolvedPath, Entry]]:
        """The path, if it may be written and is still what the index says."""
        self._writer.deadline.check()
        try:
            with parent_folder(self._tree.root, change.path) as (folder, name):
                try:
                    self._tree.rules.enforce(change.shown, change.shown, write=True, folder=folder)
                except ToolError:
                    raise _Left(Reason.GUARDED) from None
                place = ResolvedPath(change.shown, change.path, folder, [], name, None)
                place.refresh()
                indexed = self._writer.tables.entry(change.path)
                if not _is_as_indexed(place.status, indexed):
                    raise _Left(Reason.SOMEONE_ELSE)
                yield place, indexed
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise _Left(Reason.NO_FOLDER) from None
            if error.errno == errno.ENOTEMPTY:
                raise _Left(Reason.NOT_EMPTY) from None
            raise

    def _remove(self, change: Change) -> None:
        with self._opened(change) as (place, indexed):
            remove = os.rmdir if place.is_folder else os.unlink
            remove(place.name, dir_fd=place.folder)
        self._modes.pop(change.path, None)
        self._writer.update(change.path, indexed, NO_ENTRY, 0, is_watched=True)

    def _put(self, change: Change) -> None:
        wanted = change.before
        with self._opened(change) as (place, indexed):
            owner = place.status or os.fstat(place.folder)
            if wanted.is_folder:
                if place.status is None:
                    os.mkdir(place.name, 0o700, dir_fd=place.folder)
                self._modes[change.path] = wanted.mode
            else:
                self._write(place, wanted)
            with suppress(OSError):  # so that root's restore leaves the files to their owner
                ids = owner.st_uid, owner.st_gid
                os.chown(place.name, *ids, dir_fd=place.folder, follow_symlinks=False)
            status = os.lstat(place.name, dir_fd=place.folder)
        if not wanted.is_folder:
            entry = unsaved_entry(status)._replace(state=State(status.st_mode, wanted.digest))
            self._writer.update(change.path, indexed, entry._replace(ctime=0), 0, is_watched=True)
        elif indexed == NO_ENTRY:
            self._writer.update(change.path, indexed, folder_entry(status), 0, is_watched=True)

    def _write(self, place: ResolvedPath, wanted: State) -> None:
        data = self._writer.tables.content(wanted, place.path)
        if stat.S_ISLNK(wanted.mode):
            os.symlink(data, place.name, dir_fd=place.folder)
            return
        # A command chose the content, and the file may get another owner than it had.
        mode = stat.S_IMODE(wanted.mode) & ~(stat.S_ISUID | stat.S_ISGID)
        atomic.replace(place, place.folder, [data], None, self._writer.deadline, mode=mode)
        self._tree.rules.written(place.path, data)

    def _set_mode(self, path: str, mode: int) -> None:
        with parent_folder(self._tree.root, path) as (folder, name):
            _chmod(folder, name, mode)
        old = self._writer.tables.entry(path)
        new = old._replace(state=old.state._replace(mode=mode))
        self._writer.update(path, old, new, 0, is_watched=True)


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _matches(current: State, recorded: State) -> bool:
    """A folder that has been left out since is still that folder."""
    return current.mode == recorded.mode if current.is_folder else current == recorded


def _can_replace(current: State, wanted: State) -> bool:
    """Whether the one can become the other without being removed first."""
    kind = stat.S_IFMT(wanted.mode)
    return kind == stat.S_IFMT(current.mode) and kind != stat.S_IFLNK


def _is_as_indexed(status: os.stat_result | None, indexed: Entry) -> bool:
    if status is None:
        return indexed == NO_ENTRY
    if stat.S_ISDIR(status.st_mode):
        return indexed.state.is_folder
    return unsaved_entry(status).version == indexed.version


def _chmod(folder: int, name: str, mode: int) -> None:
    try:
        os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # how Python says that it is a link
        raise OSError(errno.ELOOP, "it has turned into a link") from None
