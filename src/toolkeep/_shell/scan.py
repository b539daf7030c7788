"""Finds what in a workspace needs a guard.

It runs for every command, so it lists a folder only when that has changed. Where inotify can't
tell which have, it costs one `lstat` for each.
"""

import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakSet

from .._core.deadline import NEVER, Deadline
from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .._fs.ctimes import is_settled
from .._fs.paths import is_below, parents, resolve, within
from .._fs.resolve import FOLDER
from .._fs.watch import Event, FolderWatch
from .._git.repository import LAYOUTS
from .._policy.globs import Patterns
from .._policy.paths import AUTO_RUN, PathRules, covers, is_auto_run

_MAX_STEP = 250  # characters, of up to four bytes, that any system takes as one path
# Depth times length of path: about 10,000 levels of short names. What lies deeper is hidden.
_MAX_NESTING = 200_000_000
_IN_REPOSITORIES = sorted({name for layout in LAYOUTS for name in layout})
_OF_GIT = (".git", *_IN_REPOSITORIES, "**/.git/config", "**/.git/**/hooks")
_NOTABLE = Patterns([*_OF_GIT, "**/.git/**/hooks/*", *AUTO_RUN], ignore_case=True)


@dataclass
class Findings:
    """Paths from the workspace. A folder's ends in `/`."""

    hidden: list[str] = field(default_factory=list)
    exempt: list[str] = field(default_factory=list)  # has a secret's name, and holds none
    by_content: set[str] = field(default_factory=set)  # of those two kinds, the ones not by name
    protected: list[str] = field(default_factory=list)  # apart from `.git`
    auto_run: list[str] = field(default_factory=list)
    links: set[str] = field(default_factory=set)  # with one of those names, or one of git's
    repositories: list[str] = field(default_factory=list)  # bare ones, and all that is `.git`
    changes: int = 0  # the scanner's count


@dataclass(frozen=True, slots=True)
class _Listing:
    inode: int
    changed_ns: int | None  # None if the folder was too fresh for its time to tell of a change
    below: frozenset[str]  # the folders in it


_resting: "WeakSet[Scanner]" = WeakSet()


def _new_watch() -> FolderWatch:
    """Workspaces that were closed would hold all there are until they are collected."""
    if (watch := FolderWatch()).is_intact:
        return watch
    for scanner in _resting.copy():
        scanner.give_up_watch()
    return FolderWatch()


class Scanner:
    """Any thread may use it."""

    def __init__(self, root: str, rules: PathRules) -> None:
        self._root = root
        self.rules = rules
        self._lock = fork_safe_lock()
        self._watch = _new_watch()
        self._can_watch = True
        self._listings: dict[str, _Listing] = {}
        self._notable: dict[str, Findings] = {}  # by folder; `hidden` goes by name alone
        self._unreadable: set[str] = set()
        self._pending = OrderedDict.fromkeys([""])  # so that the upper folders come first
        self.changes = 0  # grows with each change that could matter

    @property
    def is_watching(self) -> bool:
        return self._watch.is_intact

    def scan(self, deadline: Deadline) -> Findings:
        with self._lock:
            self._take_events()
            self._pending |= dict.fromkeys(self._unreadable)
            if self._pending:
                self._refresh_pending(deadline)
            return self._findings()

    def scan_for(self, seconds: float) -> Findings:
        """What is found by then. The next scan goes on from there."""
        with self._lock:
            if self.is_watching or not self._pending:
                self._take_events()
            with suppress(ToolError):
                self._refresh_pending(NEVER.within(seconds))
            return self._findings()

    def has_news_since(self, changes: int) -> bool:
        """Quickly. Where nothing tells of changes, only those that a scan has met."""
        return changes != self.changes or bool(self._pending) or self._watch.has_events()

    def wait(self, seconds: float) -> None:
        """Until something may have changed."""
        if self._watch.wait(seconds) or not self.is_watching:
            with self._lock:
                self._take_events()

    def rest(self) -> None:
        """Until its next scan, another scanner may have its watch."""
        _resting.add(self)

    def give_up_watch(self) -> None:
        if self._lock.acquire(blocking=False):
            if self in _resting:
                self._watch.close()
                _resting.discard(self)
            self._lock.release()

    def _take_events(self) -> None:
        _resting.discard(self)
        events = self._watch.take()
        if events is None:
            self.changes += 1
            if self._can_watch and (watch := _new_watch()).is_intact:
                self._watch = watch
                self._forget("")
            self._pending |= dict.fromkeys(["", *self._listings])
        elif events := self._relevant(events):
            self.changes += 1
            for folder, name, is_folder in events:
                self._pending[folder] = None
                if is_folder and name:
                    self._forget(f"{folder}{name}/")

    def _relevant(self, events: list[Event]) -> list[Event]:
        """A build makes many, so they are matched all at once first."""
        kinds = (self.rules.hidden, self.rules.protected, _NOTABLE)
        folders = {event.folder for event in events}
        named = {folder for folder in folders if covers(self.rules.hidden, folder)}
        paths = [event.folder + event.name for event in events]
        kinds_seen = [patterns for patterns in kinds if events and patterns.may_match(paths)]
        keys = self._by_content(set(paths))
        keys.update(*(self._notable[each].by_content for each in folders & self._notable.keys()))
        return [
            event
            for event, path in zip(events, paths, strict=True)
            if event.is_folder
            or event.folder in named
            or path in keys
            or any(patterns.match(path) for patterns in kinds_seen)
        ]

    def _refresh_pending(self, deadline: Deadline) -> None:
        was_watching, root = self.is_watching, os.open(self._root, FOLDER)
        try:
            while self._pending:
                deadline.check()
                self._refresh(root, self._pending.popitem(last=False)[0])
        finally:
            os.close(root)
        if was_watching and not self.is_watching:  # too many folders, or another file system
            self._can_watch = False

    def _refresh(self, root: int, folder: str) -> None:
        known = self._listings.get(folder)
        self._unreadable.discard(folder)
        try:
            listing = self._listing(root, folder, known)
        except (FileNotFoundError, NotADirectoryError):
            self._forget(folder)
        except OSError:  # a command could open it up again, and nobody knows what is in it
            self._forget(folder)
            self._unreadable.add(folder)
        else:
            for gone in known.below - listing.below if known and known is not listing else ():
                self._forget(gone)
            self._listings[folder] = listing
            self._pending |= dict.fromkeys(
                path for path in listing.below if path not in self._listings
            )

    def _forget(self, top: str) -> None:
        folders = [top]
        for folder in folders:
            self._watch.remove(folder)
            self._notable.pop(folder, None)
            self._unreadable.discard(folder)
            if listing := self._listings.pop(folder, None):
                folders += listing.below

    def _listing(self, root: int, folder: str, known: _Listing | None) -> _Listing:
        if known and len(folder) <= _MAX_STEP and not self.is_watching:
            status = os.lstat(folder[:-1] or ".", dir_fd=root)
            # Unlike mtime, ctime can't be set back.
            if known.changed_ns == status.st_ctime_ns and known.inode == status.st_ino:
                return known
        if folder.count("/") * len(folder) > _MAX_NESTING:
            raise PermissionError
        with _opened(root, folder) as fd:
            status = os.lstat(".", dir_fd=fd)  # which also needs the right to enter
            if not known or known.inode != status.st_ino:
                self._watch.add(f"/proc/self/fd/{fd}", folder)
            changed_ns = status.st_ctime_ns if is_settled(status.st_ctime_ns) else None
            with os.scandir(fd) as listed:
                entries = {
                    folder + entry.name + "/" * entry.is_dir(follow_symlinks=False): entry
                    for entry in listed
                }
                self._note(folder, entries, fd)
        below = frozenset(path for path in entries if path.endswith("/"))
        return _Listing(status.st_ino, changed_ns, below)

    def _note(self, folder: str, entries: dict[str, os.DirEntry[str]], fd: int) -> None:
        hidden, protected, others = (
            list(filter(patterns.match, entries)) if patterns.may_match(entries) else []
            for patterns in (self.rules.hidden, self.rules.protected_from_commands, _NOTABLE)
        )
        names = {entries[path].name.lower() for path in others}
        is_bare = any({*map(str.lower, layout)} <= names for layout in LAYOUTS)
        repositories = [path for path in others if entries[path].name.lower() == ".git"]
        repositories += [folder] if is_bare and not f"/{folder}".endswith("/.git/") else []
        auto_run = list(filter(is_auto_run, others))
        of_git = (path for path in others if "/.git/" in f"/{path}/")
        links = {p for p in (*hidden, *protected, *auto_run, *of_git) if entries[p].is_symlink()}
        by_content = self._by_content(entries.keys() - hidden, fd)
        hidden += sorted(by_content)
        self._notable.pop(folder, None)
        if hidden or protected or auto_run or links or repositories:
            self._notable[folder] = Findings(
                hidden, [], by_content, protected, auto_run, links, repositories
            )

    def _by_content(self, paths: Iterable[str], folder: int | None = None) -> set[str]:
        if not (contents := self.rules.contents):
            return set()
        return {
            path
            for path in contents.candidates(paths)
            if contents.is_key(path, folder) or contents.is_copy(path, folder)
        }

    def _findings(self) -> Findings:
        found = Findings(sorted(self._unreadable), changes=self.changes)
        closed = {f"/{path}"[:-1] for path in found.hidden}
        for folder, notable in sorted(self._notable.items()):
            if closed and is_below(f"/{folder}", closed):
                continue
            found.by_content |= notable.by_content
            found.protected += notable.protected
            found.auto_run += notable.auto_run
            found.links |= notable.links
            found.repositories += notable.repositories
            for path in notable.hidden:
                is_hidden = self.rules.hides(path)
                (found.hidden if is_hidden else found.exempt).append(path)
                if is_hidden and path.endswith("/"):
                    closed.add(f"/{path}"[:-1])
        return found


class Links:
    """Where links lead. A guard that a link's name asks for goes to its target. All paths are
    absolute."""

    def __init__(self, root: str, links: Iterable[str]) -> None:
        self.steps: set[str] = set()  # the links themselves, and those that they go through
        self.targets: dict[str, str] = {}  # by link; those in the workspace
        for link in links:
            steps: dict[str, str] = {}
            with suppress(RecursionError):  # it leads back to itself
                if (target := resolve(link, steps)).startswith(f"{root}/"):
                    self.targets[link] = target
            self.steps.update(step for step in steps if within(step, root))

    def spellings(self, path: str) -> list[str]:
        """The path, and what it is called through each link."""
        through = (link + path[len(to) :] for link, to in self.targets.items() if within(path, to))
        return [path, *through]

    def folders_above(self) -> set[str]:
        return {up for path in (*self.steps, *self.targets.values()) for up in parents(path)}


@contextmanager
def _opened(root: int, folder: str) -> Iterator[int]:
    """In several steps if need be, since folders can nest past the longest path."""
    fd, start = os.dup(root), 0
    try:
        while start < len(folder):
            end = max(folder.rfind("/", start, start + _MAX_STEP), folder.find("/", start))
            above, fd = fd, os.open(folder[start:end], FOLDER, dir_fd=fd)
            os.close(above)
            start = end + 1
        yield fd
    finally:
        os.close(fd)
