"""Where nothing announces changes, compares the tree before a call with the tree after it.

That can't tell who wrote. Only files that git doesn't ignore are copied, but a move is found
anywhere, by its inode.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

from .._core.deadline import Deadline
from .._files.ignore import IgnoreRules
from .._fs import own_files
from .._fs.folder import Folder
from .._fs.paths import is_below, parents, within
from .history import History
from .journal import Journal, look
from .records import ABSENT, IN_PLACE, State
from .saved import spare_name

MAX_FILE_BYTES = 32 << 20

_Entry = tuple[State, os.stat_result]


class Snapshot:
    def __init__(self, history: History, paths: Sequence[str] | None, deadline: Deadline) -> None:
        """Of these paths and all below them, or with None, of the whole workspace."""
        self._history, self._root = history, history.tree.root
        self._paths = paths
        self._before = self._walk(paths, deadline)
        self._accepted: set[str] = set()
        wanted = {spare_name(status): path for path, status in self._to_copy()}
        with history.steps(deadline):  # which also keeps other processes from the spares
            if paths is None or history.saved.spare_bytes() > history.database.capacity // 4:
                history.saved.keep_only_spares(wanted)
            there = history.saved.spares()
            missing = [path for name, path in wanted.items() if name not in there]
            history.saved.add_spares(self._opened(missing, deadline))
        history.listeners.add(self._accept)

    def record(self, journal: Journal, deadline: Deadline) -> None:
        self._history.listeners.discard(self._accept)
        before, after = self._before, self._walk(self._paths, deadline)
        for entries in (before, after) if self._accepted else ():
            for path in [path for path in entries if self._is_accepted(path)]:
                del entries[path]
        self._record_moves(journal, before, after)
        for path in sorted(before.keys() | after.keys()):
            old, status = before.get(path, (ABSENT, None))
            new, now = after.get(path, (ABSENT, None))
            is_touched = status and now and old.is_file and status.st_ctime_ns != now.st_ctime_ns
            if old.is_file and old.stamp == new.stamp and old.mode != new.mode:
                journal.note_change(path, old._replace(saved=IN_PLACE), status)
            elif old != new or is_touched:
                journal.note_change(path, old, status)

    def _accept(self, path: str) -> None:
        """Another journal has what happened there."""
        self._accepted.add(path)

    def _is_accepted(self, path: str) -> bool:
        return path in self._accepted or is_below(path, self._accepted)

    def _record_moves(
        self, journal: Journal, before: dict[str, _Entry], after: dict[str, _Entry]
    ) -> None:
        gone = {entry[1].st_ino: path for path, entry in before.items() if path not in after}
        for path in sorted(after.keys() - before.keys()):
            state, status = after[path]
            source = gone.get(status.st_ino)
            if not source or source not in before or path in before or before[source][0] != state:
                continue
            above = list(parents(path))[::-1]
            is_free = all(up not in before or before[up][0].is_folder for up in above)
            if not is_free or within(path, source):
                continue
            for folder in (up for up in above if up not in before):
                journal.note_change(folder, ABSENT, None)
                before[folder] = after[folder]
            journal.note_move(source, path, state)
            before.pop(source)
            before[path] = after[path]
            for old in (
                [old for old in before if is_below(old, [source])] if state.is_folder else ()
            ):
                before[new := path + old[len(source) :]] = before.pop(old)
                gone[before[new][1].st_ino] = new if new not in after else ""

    def _walk(self, paths: Sequence[str] | None, deadline: Deadline) -> dict[str, _Entry]:
        found: dict[str, _Entry] = {}
        with Folder.at(self._root) as root:
            named = paths or ()
            for each in {*named, *(up for path in named for up in parents(path))}:
                with suppress(OSError), root.folder(os.path.dirname(each)) as folder:
                    self._add(found, folder, each)
            tops = (f"{path}/" for path in named if path in found and found[path][0].is_folder)
            pending = [""] if paths is None else list(tops)
            for above in pending:
                deadline.check()
                with suppress(OSError), root.folder(above) as folder:
                    for name in folder.entries():
                        if self._add(found, folder, above + name).is_folder:
                            pending.append(f"{above}{name}/")
        return found

    def _add(self, found: dict[str, _Entry], folder: Folder, path: str) -> State:
        """Without this process's own files, such as an audit log, which change with every call."""
        name = os.path.basename(path)
        with suppress(FileNotFoundError):
            if f"{self._root}/{path}" not in own_files.claimed:
                status = os.lstat(name, dir_fd=folder.fd)
                is_link = stat.S_ISLNK(status.st_mode)
                found[path] = look(folder, name) if is_link else State.of_status(status), status
                return found[path][0]
        return ABSENT

    def _to_copy(self) -> Iterator[tuple[str, os.stat_result]]:
        rules, ignores = self._history.tree.rules, IgnoreRules(self._history.tree)
        left_out: set[str] = set()
        for path, (state, status) in sorted(self._before.items()):
            above, is_objects = os.path.dirname(path), path.endswith((".git/objects", ".git/lfs"))
            if state.is_folder:
                may_be_ignored = self._paths is None and ".git" not in path.split("/")
                if (
                    above in left_out
                    or is_objects
                    or (may_be_ignored and ignores.ignores(f"{path}/"))
                ):
                    left_out.add(path)
            elif state.is_file and above not in left_out and not rules.conceals(path):
                is_named = self._paths is not None
                yield from [(path, status)] if is_named or status.st_size <= MAX_FILE_BYTES else ()

    def _opened(self, paths: list[str], deadline: Deadline) -> Iterator[BinaryIO]:
        with Folder.at(self._root) as root:
            for path in paths:
                deadline.check()
                with suppress(FileNotFoundError, PermissionError), root.open(path) as file:
                    yield file
