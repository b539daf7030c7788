"""Compares the whole workspace with the index.

A command is scanned for twice, so the usual case must be quick: a folder in which no time has
moved since this process last compared it is passed over without a look at the index.
"""

import os
import stat
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from .._files.ignore import IgnoreRules
from .._fs import own_files
from .._fs.ctimes import ctime_at, is_settled
from .._fs.resolve import FOLDER
from .._fs.tree import Tree
from .entries import file_entry, folder_entry, unsaved_entry
from .left_out import Fingerprints
from .records import NO_ENTRY, Entry, State
from .writer import Writer

MAX_DEPTH = 128

_TIMES = attrgetter("st_ctime_ns", "st_mtime_ns")


@dataclass(slots=True)
class _Listing:
    """A folder as this process last found it."""

    names: list[bytes] = field(default_factory=list)  # the first is the folder itself
    times: int | None = None  # a hash of their times
    folders: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # paths, and their fingerprints


@dataclass
class ScanCache:
    """What one scan leaves for the next.

    It stays true whatever other processes index, since to see other files they must see other
    times. The exception is a folder that is dropped from the index whole, which starts an epoch.
    """

    fingerprints: Fingerprints
    epoch: str | None = None
    listings: dict[str, _Listing] = field(default_factory=dict)
    ignore_files: dict[str, int | None] = field(default_factory=dict)  # their times when applied


class Scan:
    """`review` is for a scan before a call. Only then does a folder that has become ignored get
    left out, or one command could both ignore a folder and delete what is in it."""

    def __init__(self, tree: Tree, cache: ScanCache, writer: Writer, *, review: bool) -> None:
        self._tree = tree
        self._cache = cache
        self._writer = writer
        self._review = review
        self._known = cache.listings
        if cache.epoch != writer.tables.facts["epoch"] or (review and self._has_new_rules()):
            self._known = cache.listings = {}
            cache.ignore_files.clear()
        self._found: dict[str, _Listing] = {}

    def run(self) -> None:
        self._visit(os.open(self._tree.root, FOLDER), "", is_watched=True)
        self._writer.commit()  # the cache must never be ahead of the index
        self._cache.listings, self._cache.epoch = self._found, self._writer.tables.facts["epoch"]

    def _has_new_rules(self) -> bool:
        return any(ctime_at(path) != was for path, was in self._cache.ignore_files.items())

    @cached_property
    def _ignores(self) -> IgnoreRules:
        return IgnoreRules(self._tree)

    def _visit(self, fd: int, prefix: str, *, is_watched: bool) -> None:
        """Takes over the open folder."""
        try:
            if not len(self._found) % 64:
                self._writer.deadline.check()
            listing = self._known.get(prefix)
            if listing is None or not is_watched or not self._is_current(listing, fd):
                listing = self._compare(fd, prefix, is_watched)
            self._found[prefix] = listing
            for name in listing.folders:
                self._descend(fd, name, f"{prefix}{name}/", is_watched=is_watched)
        finally:
            os.close(fd)

    def _descend(self, above: int, name: str, prefix: str, *, is_watched: bool) -> None:
        try:
            fd = os.open(name, FOLDER, dir_fd=above)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return  # the index keeps what it knew, until a later scan knows better
        self._visit(fd, prefix, is_watched=is_watched)

    def _is_current(self, listing: _Listing, fd: int) -> bool:
        try:
            times = [_TIMES(os.lstat(name, dir_fd=fd)) for name in listing.names]
        except OSError:
            return False
        if hash(tuple(times)) != listing.times:
            return False
        return not listing.left_out or all(
            self._fingerprint(path) == was for path, was in listing.left_out.items()
        )

    def _compare(self, fd: int, prefix: str, is_watched: bool) -> _Listing:
        self._writer.deadline.check()
        try:
            own, statuses = os.fstat(fd), self._statuses(fd, prefix)
        except PermissionError:  # it can be listed, but not entered
            return _Listing()
        listing = _Listing([b".", *map(os.fsencode, statuses)])
        listing.times = _settled_times([own, *statuses.values()])
        if ".gitignore" in statuses:
            self._note_ignore_file(f"{self._tree.root}/{prefix}.gitignore")

        indexed = self._writer.tables.entries_in(prefix)
        may_hide = self._tree.rules.hidden.may_match(
            _shown(prefix + name, status) for name, status in statuses.items()
        )
        for name, status in statuses.items():
            path, old = prefix + name, indexed.pop(name, NO_ENTRY)
            is_hidden = may_hide and self._tree.rules.hides(_shown(path, status), fd)
            if stat.S_ISDIR(status.st_mode):
                new = self._folder_entry(fd, path, status, old, is_hidden)
                if new.state.is_saved:
                    listing.folders.append(name)
                    if may_hide and self._tree.rules.hidden.match(f"{path}/"):
                        listing.times = None  # a write into any file below can make it hidden
                else:
                    listing.left_out[path] = new.version
            elif is_hidden or name == ".git":
                new = unsaved_entry(status)
            else:
                new = file_entry(self._writer, fd, name, status, old, is_named=False)
            if new is not old:
                self._writer.update(path, old, new, status.st_ctime_ns, is_watched=is_watched)
        for name, old in indexed.items():
            self._writer.update(prefix + name, old, NO_ENTRY, 0, is_watched=is_watched)
        return listing

    def _statuses(self, fd: int, prefix: str) -> dict[str, os.stat_result]:
        """Without this process's own files, such as an audit log, which change with every call."""
        folder, statuses = f"{self._tree.root}/{prefix}", {}
        for name in os.listdir(fd):
            if folder + name not in own_files.claimed:
                try:  # noqa: SIM105 - it is quicker
                    statuses[name] = os.lstat(name, dir_fd=fd)
                except FileNotFoundError:
                    pass
        return statuses

    def _folder_entry(
        self, above: int, path: str, status: os.stat_result, old: Entry, is_hidden: bool
    ) -> Entry:
        name = path.rpartition("/")[2]
        was_kept = old.state.is_folder and old.state.is_saved
        was_left_out = old.state.is_folder and not was_kept
        if is_hidden or name == ".git" or path.count("/") >= MAX_DEPTH:
            is_left_out = True
        elif old.state.is_folder and not self._review:
            is_left_out = was_left_out
        elif was_kept or os.access(name, os.R_OK | os.X_OK, dir_fd=above):
            is_left_out = self._ignores.ignores(f"{path}/")
        else:
            is_left_out = True
        if is_left_out:
            return Entry(State(status.st_mode, None), version=self._fingerprint(path))
        if was_left_out:  # what is in it is new to the index, but no running command made it
            self._descend(above, name, f"{path}/", is_watched=False)
        return folder_entry(status)

    def _fingerprint(self, path: str) -> str:
        return self._cache.fingerprints.of(path, self._writer.deadline)

    def _note_ignore_file(self, path: str) -> None:
        """Its rules reach every folder below only in a review that compares them all."""
        is_applied = self._review and not self._known
        self._cache.ignore_files.setdefault(path, ctime_at(path) if is_applied else None)


def _settled_times(statuses: list[os.stat_result]) -> int | None:
    """None while a further change could leave the times as they are."""
    if is_settled(max(status.st_ctime_ns for status in statuses)):
        return hash(tuple(map(_TIMES, statuses)))
    return None


def _shown(path: str, status: os.stat_result) -> str:
    return f"{path}/" if stat.S_ISDIR(status.st_mode) else path
