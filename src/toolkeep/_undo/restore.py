"""Takes changes back.

This writes on the host, into a tree that commands control. So no link is followed, each path is
held to the rules, nothing is touched unless it is as the agent left it, and what is replaced or
removed is saved first.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum

from .._core.deadline import NEVER, Deadline
from .._core.errors import ToolError
from .._fs import atomic
from .._fs.bytecode import outdate_bytecode
from .._fs.folder import Folder
from .._fs.renames import RenameLock
from .._fs.resolve import ResolvedPath
from .._git.repository import enclosing
from .._policy.paths import covers
from . import repositories
from .comparing import Comparer
from .generated import Outputs
from .history import History
from .journal import Journal, Loss
from .net import all_changes, change_of, comes_to_nothing, is_copy, merged, since_break
from .records import ABSENT, IN_PLACE, Change, Row, State, Step, folders_above, is_gits

_GRACE_NS = 5 * 10**9  # for which a command may go on writing after its host was killed
_PLAIN_FOLDER = State(stat.S_IFDIR | 0o755)


class Reason(StrEnum):
    """Why a path was left as it is."""

    SOMEONE_ELSE = "changed by someone else"
    THEIR_VERSION = "back as someone else last wrote it"
    OTHER_CONVERSATION = "changed by another conversation"
    DISPUTED = "changed while another conversation ran a command too"
    NOT_SAVED = "its earlier content is not in the history"
    GIT = "somebody else has worked in that repository since"
    BARE = "a bare repository comes and goes only as a whole"
    GUARDED = "hidden or protected"
    NOT_EMPTY = "holds files that stay"
    NO_FOLDER = "its folder is gone, or has become a link or a file"
    TAKEN = "its old place is taken"


@dataclass
class Outcome:
    restored: list[Change] = field(default_factory=list)  # what the restore did, or would do
    left: dict[str, Reason] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)  # a second try may succeed
    step: Step | None = None  # to restore to, if this is to be taken back


class _Left(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Restore:
    def __init__(
        self, history: History, steps: Mapping[int, Step], deadline: Deadline, *, is_shared: bool
    ) -> None:
        """`steps` are those of the rows. `is_shared` if they are every conversation's."""
        self._history, self._tree, self._root = history, history.tree, history.tree.root
        self._steps, self._deadline, self._is_shared = steps, deadline, is_shared
        self._saved = history.saved
        self._comparer = Comparer(history)
        self._outputs = Outputs(history.tree)
        self._outcome = Outcome()
        self._locks = ExitStack()

    def preview(self, rows: list[Row]) -> Outcome:
        with self._locks:
            for change in _with_folders(self._plan(rows, is_real=False)):
                with self._attempt(change):
                    if not comes_to_nothing(change, self._comparer.same) and self._is_due(change):
                        path = str(change.source) if change.is_moved else change.path
                        after = change.after or self._comparer.now(change.path)
                        back = Change(path, after, change.before, change.path, change.is_moved)
                        self._outcome.restored.append(back)
        return self._outcome

    def run(self, rows: list[Row], journal: Journal) -> Outcome:
        self._journal = journal
        try:
            with self._locks, RenameLock.of(self._root).held(self._deadline, alone=True):
                changes = self._plan(rows, is_real=True)
                self._remove_leftovers(rows)
                planned = {row for change in changes for row in change.rows}
                self._take_back([row for row in rows if row in planned])
                self._keep_places(changes)
        finally:
            if journal.step:
                with self._history.steps(NEVER) as steps:
                    steps.add_stamps(journal.step.id, self._comparer.written)
            self._outcome.restored = journal.close()
        self._outcome.step = journal.step if self._outcome.restored else None
        return self._outcome

    def _plan(self, rows: list[Row], *, is_real: bool) -> list[Change]:
        """Raises for a damaged copy, before anything has been touched."""
        changes = all_changes(rows, self._comparer.same)
        for change in changes:
            self._deadline.check()
            if (
                change.before.digest
                and change.before.is_file
                and self._saved.has_copy(change.before)
            ):
                with self._saved.opened(change.before, change.path):
                    pass
        out = {id(change) for change in self._left_in_repositories(changes, is_real)}
        plan = {change.path: change for change in changes if not comes_to_nothing(change)}
        for change in repositories.in_bare_repositories(self._root, plan):
            self._outcome.left[change.shown] = Reason.BARE
            out.add(id(change))
        parts = []
        for change in changes:
            if change.is_broken and not change.is_moved and id(change) not in out:
                out.add(id(change))
                part = None if is_gits(change.path) else since_break(change, self._comparer.same)
                with self._attempt(change):
                    if self._is_due(part or change) and part:
                        parts.append(part)
                        self._outcome.left[change.shown] = Reason.THEIR_VERSION
        return [change for change in changes if id(change) not in out] + parts

    def _remove_leftovers(self, rows: list[Row]) -> None:
        for row in rows:
            if row.after is None:
                with suppress(OSError, ToolError, _Left), self._opened(row.path) as place:
                    atomic.remove_leftover(place.folder, place.name)

    def _left_in_repositories(self, changes: list[Change], is_real: bool) -> Iterator[Change]:
        outer = enclosing(self._root)
        common_dir = outer.common_dir if outer else "\0"
        yield from (
            c for c in changes if c.path[:1] == "/" and not c.path.startswith(f"{common_dir}/")
        )
        for git_dir, own in repositories.by_repository(changes, common_dir).items():
            is_whole = repositories.is_whole(git_dir, own)
            if not is_whole:
                yield from (change for change in own if repositories.stays(git_dir, change))
                own = [change for change in own if not repositories.stays(git_dir, change)]
            due = [change for change in own if not comes_to_nothing(change)]
            firm = (change for change in own if not repositories.may_differ(git_dir, change))
            if not due:
                yield from own
            elif all(map(self._is_as_left, firm)) and (
                not repositories.holds_other_work(git_dir, own, self._root)
                if is_whole
                else repositories.lock(git_dir, due, self._root, self._locks)
            ):
                if is_real and not is_whole:
                    repositories.keep_commits(git_dir, due, self._root, self._comparer)
            else:
                self._outcome.left[f"{git_dir}/"] = Reason.GIT
                # Or one branch's files would come to lie on another.
                heads = (change for change in due if change.path.endswith("/HEAD") and not is_whole)
                switches = {
                    row.step
                    for c in heads
                    for row in c.rows
                    if row.after and row.after.digest != row.before.digest
                }
                for change in changes:
                    if any(row.step in switches for row in change.rows) and not is_gits(
                        change.path
                    ):
                        self._outcome.left[change.shown] = Reason.GIT
                        yield change
                yield from own

    def _is_as_left(self, change: Change) -> bool:
        try:
            self._is_due(change)
        except _Left:
            return False
        return True

    def _is_due(self, change: Change) -> bool:
        """False if it is back already. Raises if it must be left."""
        now, same = self._comparer.now(change.path), self._comparer.same
        doubts = {row.doubt for row in change.rows}
        if "unsaved" in doubts:
            raise _Left(Reason.NOT_SAVED)
        if not change.is_moved and same(change.path, change.before, now):
            # Earlier steps know a hidden copy by its stamp alone, which writing it brings back.
            is_stamped = change.before.saved == IN_PLACE or (
                self._tree.rules.is_agents_copy(change.path) and self._saved.has_copy(change.before)
            )
            if now.stamp and change.before.stamp and not is_stamped:
                self._comparer.note_same(now.stamp, change.before.stamp)
            return is_stamped and change.before.stamp != now.stamp
        if "disputed" in doubts and not self._is_shared:
            raise _Left(Reason.DISPUTED)
        if change.after is None:  # it was still open
            ended = self._steps[change.rows[-1].step].ended
            is_agents = ended is None or (now.modified_ns or 0) < ended + _GRACE_NS
        else:
            is_agents = is_copy(change.after, now) or same(change.path, change.after, now)
            is_agents |= change.is_moved and now.is_folder
        if change.is_broken or not is_agents:
            raise _Left(Reason.SOMEONE_ELSE)
        before = change.before
        is_lost = before.is_file and before.saved != IN_PLACE and not self._saved.has_copy(before)
        if is_lost or not before.can_be_made or (before.saved == IN_PLACE and not now.is_file):
            raise _Left(Reason.NOT_SAVED)
        return True

    def _take_back(self, rows: list[Row]) -> None:
        """Between two moves, each path goes straight to its first state."""
        changes: dict[str, Change] = {}
        stretches: list[Row | dict[str, Change]] = [changes]
        for row in rows:
            if row.source is not None:
                stretches += [row, changes := {}]
            elif earlier := changes.get(row.path):
                merged(row.path, earlier, change_of(row), self._comparer.same)
            else:
                changes[row.path] = change_of(row)
        for stretch in reversed(stretches):
            if isinstance(stretch, Row):
                with (
                    self._attempt(change_of(stretch)),
                    self._unlocked([stretch.path, str(stretch.source)]),
                ):
                    self._move_back(stretch)
            elif stretch:
                if stretch is not stretches[0]:  # a move knows its file by the stamp alone
                    self._comparer.note_rewritten(stretch.values())
                self._apply(_with_folders(stretch.values()))

    def _keep_places(self, changes: list[Change]) -> None:
        """A folder that the agent made and then moved may hold somebody else's files. It must not
        be left under the name that it was made with, which is often a temporary one."""
        left = self._outcome.left
        for change in changes:
            made = change.rows[0]
            stays = left.get(f"{made.path}/") is Reason.NOT_EMPTY
            if not (stays and change.after and made.before == ABSENT and made.path != change.path):
                continue
            with self._attempt(change):
                for folder in sorted(folders_above([change.path])):
                    if self._comparer.now(folder) == ABSENT:
                        self._apply([Change(folder, _PLAIN_FOLDER, ABSENT, rows=[made])])
                self._move_back(
                    Row(made.step, made.time, made.path, change.after, source=change.path)
                )
                for path in [path for path in left if path.startswith(f"{made.path}/")]:
                    left[change.path + path.removeprefix(made.path)] = left.pop(path)

    def _apply(self, changes: list[Change]) -> None:
        changes = [c for c in changes if c.before.saved == IN_PLACE or not comes_to_nothing(c)]
        with self._unlocked([change.path for change in changes]) as modes:
            due = []
            for change in changes:
                with self._attempt(change):
                    if change.path in modes and change.before.is_folder:
                        is_as_left = change.after and modes[change.path] == change.after.mode
                        modes[change.path] = (
                            change.before.mode if is_as_left else modes[change.path]
                        )
                    elif change.path in modes or self._is_due(change):
                        due.append(change)
            for change in reversed(due):
                with self._attempt(change, forgets_rows=True):
                    self._clear(change, modes)
            for change in due:
                with self._attempt(change, forgets_rows=True):
                    self._put(change, modes)

    @contextmanager
    def _attempt(self, change: Change, *, forgets_rows: bool = False) -> Iterator[None]:
        """What goes wrong with one path leaves that path, and stops no other."""
        self._deadline.check()
        try:
            yield
            return
        except _Left as left:
            reason: Reason | None = left.reason
        except (OSError, ToolError) as error:
            reason = _REASONS.get(getattr(error, "errno", 0))
            if reason is None:
                self._outcome.failed[change.shown] = getattr(error, "strerror", None) or str(error)
        is_explained = self._outcome.left.get(change.shown) is Reason.GIT
        if reason and not (
            is_explained or (is_gits(change.path) and reason is not Reason.NOT_SAVED)
        ):
            self._outcome.left[change.shown] = reason
        if forgets_rows:
            change.rows = []  # so that the next pass skips it

    @contextmanager
    def _unlocked(self, paths: list[str]) -> Iterator[dict[str, int]]:
        """Lets their owner into the folders on the way. Gives the modes to set at the end."""
        modes: dict[str, int] = {}
        try:
            for path in sorted(folders_above(path for path in paths if path[:1] != "/")):
                with suppress(OSError, ToolError, _Left), self._opened(f"{path}/") as place:
                    if place.is_folder and not os.access(place.name, 0o7, dir_fd=place.folder):
                        assert place.status
                        self._journal.before(path, Loss.ATTRIBUTES)
                        _chmod(place, place.status.st_mode | stat.S_IRWXU)
                        modes[path] = place.status.st_mode
            yield modes
        finally:
            for path, mode in sorted(modes.items(), reverse=True):
                with suppress(OSError, ToolError, _Left), self._opened(f"{path}/") as place:
                    self._journal.before(path, Loss.ATTRIBUTES)
                    _chmod(place, mode)
                    self._journal.settle(path)

    @contextmanager
    def _opened(self, shown: str) -> Iterator[ResolvedPath]:
        """The path, if it may be written."""
        path = shown.removesuffix("/")
        above, name = os.path.split(os.path.join(self._root, path))
        with Folder.at(above) as parent:
            folder = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=parent.fd)
        try:
            rules = self._tree.rules
            is_protected = covers(rules.protected_from_commands, shown)
            is_hidden = rules.conceals(shown, folder) and not rules.is_agents_copy(shown)
            if not is_gits(path) and (is_protected or is_hidden):
                raise _Left(Reason.GUARDED)
            place = ResolvedPath(shown, path, folder, [], name, None)
            place.refresh()
            yield place
        finally:
            os.close(folder)

    def _clear(self, change: Change, modes: dict[str, int]) -> None:
        """Remove what can't become the wanted thing in place."""
        now, kind = self._comparer.now(change.path), stat.S_IFMT(change.before.mode)
        if now == ABSENT or (kind == stat.S_IFMT(now.mode) and kind != stat.S_IFLNK):
            return
        shown = change.path + "/" * now.is_folder
        with self._opened(shown) as place, self._journal.making(change.path):
            self._journal.before(change.path, Loss.NAME)
            (os.rmdir if place.is_folder else os.unlink)(place.name, dir_fd=place.folder)
        modes.pop(change.path, None)

    def _put(self, change: Change, modes: dict[str, int]) -> None:
        wanted, path = change.before, change.path
        if wanted == ABSENT or not change.rows:
            return
        with self._opened(path + "/" * wanted.is_folder) as place, self._journal.making(path):
            owner, is_in_place = place.status or os.fstat(place.folder), wanted.saved == IN_PLACE
            self._journal.before(path, Loss.ATTRIBUTES if is_in_place else Loss.NAME)
            # A command chose the content, and the file may get another owner than it had.
            mode = stat.S_IMODE(wanted.mode) & ~((stat.S_ISUID | stat.S_ISGID) * wanted.is_file)
            if wanted.is_folder:
                if place.status is None:
                    os.mkdir(place.name, 0o700, dir_fd=place.folder)
                modes[path] = mode
            elif wanted.is_link:
                os.symlink(wanted.digest, place.name, dir_fd=place.folder)
            elif is_in_place:
                _chmod(place, mode)
            else:
                self._write(place, wanted, mode)
            with suppress(OSError):  # so that root's restore leaves the files to their owner
                ids = owner.st_uid, owner.st_gid
                os.chown(place.name, *ids, dir_fd=place.folder, follow_symlinks=False)
            if wanted.is_file:
                self._date(place, change)
                if contents := self._tree.rules.contents:
                    contents.note_copy(path)

    def _write(self, place: ResolvedPath, wanted: State, mode: int) -> None:
        with self._saved.opened(wanted, place.path) as file:
            data = atomic.chunks(file.fileno(), self._deadline)
            atomic.replace(place, place.folder, data, file.fileno(), self._deadline, mode=mode)
            if self._tree.rules.conceals(place.path):
                self._tree.rules.written(place.path, file.read())

    def _date(self, place: ResolvedPath, change: Change) -> None:
        """A source gets the present time, and an output its old one, so a build redoes both."""
        wanted = change.before
        if (old := wanted.modified_ns) and (wanted.saved == IN_PLACE or self._is_output(change)):
            os.utime(place.name, ns=(old, old), dir_fd=place.folder, follow_symlinks=False)
        else:
            outdate_bytecode(place.folder, place.name)
        stamp = State.of_status(os.lstat(place.name, dir_fd=place.folder)).stamp
        if wanted.stamp:
            self._comparer.note_same(stamp, wanted.stamp)

    def _is_output(self, change: Change) -> bool:
        return self._outputs.include(change.path, [self._steps[row.step] for row in change.rows])

    def _move_back(self, row: Row) -> None:
        source, now, slash = (
            str(row.source),
            self._comparer.now(row.path),
            "/" * row.before.is_folder,
        )
        is_there = self._comparer.now(source) != ABSENT
        if now == ABSENT and is_there:
            return
        is_same = is_copy(row.before, now) or self._comparer.same(row.path, row.before, now)
        if not (now.is_folder if slash else is_same):
            raise _Left(Reason.SOMEONE_ELSE)
        if is_there:
            raise _Left(Reason.TAKEN)
        with self._opened(row.path + slash) as old, self._opened(source + slash) as new:
            if slash:
                self._check_contents(row)
            with self._journal.making(source):
                self._journal.before_move(row.path, source)
                atomic.rename(old, new)

    def _check_contents(self, row: Row) -> None:
        """What was written there since must not become guarded, or lose its guard."""
        rules, written = self._tree.rules, self._comparer.written
        with Folder.at(os.path.join(self._root, row.path)) as folder:
            for rest, kind in folder.walk():
                was, now = (
                    f"{top}/{rest}{'/' * (kind == stat.S_IFDIR)}" for top in (row.source, row.path)
                )
                if rules.conceals(now) and not rules.hides_as_firmly(now, was):
                    raise _Left(Reason.GUARDED)
                status = None if kind == stat.S_IFDIR else folder.status(rest)
                if (
                    not status
                    or status.st_ctime_ns < row.time
                    or State.of_status(status).stamp in written
                ):
                    continue
                if is_gits(was) > is_gits(now) or rules.runs_by_itself(was) > rules.runs_by_itself(
                    now
                ):
                    raise _Left(Reason.GUARDED)


_REASONS = {
    **dict.fromkeys([errno.ENOENT, errno.ENOTDIR, errno.ELOOP], Reason.NO_FOLDER),
    errno.ENOTEMPTY: Reason.NOT_EMPTY,
}


def _with_folders(changes: Iterable[Change]) -> list[Change]:
    """In order of path. A folder that the agent made must be there for somebody else's file."""
    ordered = sorted(changes, key=lambda change: change.path)
    returning = (c for c in ordered if c.before != ABSENT and not c.source)
    needed = folders_above(c.path for c in returning if not comes_to_nothing(c))
    for change in ordered:
        if change.before == ABSENT and change.path in needed:
            states = (state for row in reversed(change.rows) for state in (row.after, row.before))
            change.before = next((s for s in states if s and s.is_folder), _PLAIN_FOLDER)
    return ordered


def _chmod(place: ResolvedPath, mode: int) -> None:
    try:
        os.chmod(place.name, stat.S_IMODE(mode), dir_fd=place.folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # how Python says that it is a link
        raise OSError(errno.ELOOP, "it has turned into a link") from None
