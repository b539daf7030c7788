"""Whether a path is in the state that the history recorded."""

import os
from collections.abc import Iterable
from contextlib import suppress

from .._core.deadline import NEVER
from .._fs.folder import Folder, read_at
from .._git.host import GitError
from .._git.index import staged_in
from .history import History
from .journal import look_at
from .records import ABSENT, IN_PLACE, Change, State, is_gits
from .saved import MAX_HASHED_BYTES, digest_of

_HERE = "."  # for `State.saved`: the content is in the workspace


class Comparer:
    def __init__(self, history: History) -> None:
        self._history = history
        self._root = history.tree.root
        self.written: dict[str, str] = {}  # by this restore: each new stamp, with the saved one's

    def now(self, path: str) -> State:
        state = look_at(os.path.join(self._root, path))
        return state._replace(saved=_HERE) if state.is_file else state

    def same(self, path: str, one: State, other: State) -> bool:
        if one.mode != other.mode:
            return False
        if not one.is_file:
            return one.digest == other.digest
        if not (one.digest or other.digest) and one.stamp == other.stamp:
            return True
        if None in (one.size, other.size) or one.size == other.size:
            digests = self._digest(path, one), self._digest(path, other)
            if digests[0] == digests[1] if all(digests) else self._has_same_stamp(one, other):
                return True
        return is_gits(path) and path.endswith("/index") and self._stage_the_same(path, one, other)

    def note_rewritten(self, changes: Iterable[Change]) -> None:
        """A file that was changed and changed back needs no restoring, but has a new stamp."""
        for change in changes:
            before, after = change.before, change.after or ABSENT
            if before.stamp and after.stamp and self.same(change.path, before, after):
                self.note_same(after.stamp, before.stamp)

    def note_same(self, new: str, old: str) -> None:
        """Of two stamps that stand for one content."""
        if (new := self._oldest(new)) != (old := self._oldest(old)):
            self.written[new] = old

    def _oldest(self, stamp: str) -> str:
        while stamp in self.written:
            stamp = self.written[stamp]
        return stamp

    def content(self, path: str, state: State) -> bytes | None:
        """From the history, or from the workspace if it is still there."""
        if not state.is_file:
            return os.fsencode(state.digest)
        with suppress(OSError):
            if state.saved != _HERE and self._history.saved.has_copy(state):
                with self._history.saved.opened(state, path) as file:
                    return file.read()
            if state.saved == _HERE or self._is_here(path, state):
                return read_at(os.path.join(self._root, path))
        return None

    def _is_here(self, path: str, state: State) -> bool:
        now = self.now(path)
        return now.is_file and self.same(path, state._replace(mode=now.mode), now)

    def _has_same_stamp(self, one: State, other: State) -> bool:
        stamps = [self._oldest(one.stamp), self._oldest(other.stamp)]
        if stamps[0] == stamps[1]:
            return bool(stamps[0])
        with self._history.steps(NEVER) as steps:
            return steps.first_stamp(stamps[0]) == steps.first_stamp(stamps[1])

    def _digest(self, path: str, state: State) -> str:
        if state.digest or not state.saved or state.saved == IN_PLACE:
            return state.digest
        if (state.size or 0) > 2 * MAX_HASHED_BYTES:
            return ""
        with suppress(OSError):
            if state.saved != _HERE:
                with self._history.saved.opened(state, path) as file:
                    return digest_of(file)
            above, name = os.path.split(os.path.join(self._root, path))
            with Folder.at(above) as folder, folder.open(name) as file:
                return digest_of(file)
        return ""

    def _stage_the_same(self, path: str, *states: State) -> bool:
        """An editor's `git status` rewrites the index with new times."""
        git_dir = os.path.dirname(os.path.join(self._root, path))
        with suppress(OSError, GitError):
            kept = (state for state in states if state.saved and state.saved != IN_PLACE)
            contents = [content for state in kept if (content := self.content(path, state))]
            return len(contents) == 2 and len({staged_in(git_dir, each) for each in contents}) == 1
        return False
