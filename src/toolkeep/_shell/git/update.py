"""Makes in the real repository the changes that git made to a private copy's metadata."""

import os
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from ..._fs.folder import Folder
from ..._git import index, refs
from ..._git.host import GitError, Plumbing
from . import history
from .metadata import LOCK_TIMEOUT, Metadata, log_path, shallow_file, wait_for_lock
from .state import STATE_FOLDERS

Value = TypeVar("Value")
_STASH = "refs/stash"


class Conflict(GitError):
    def __init__(self, name: str) -> None:
        super().__init__(f"another git changed {name} at the same time")


def changed(before: dict[str, Value], after: dict[str, Value]) -> dict[str, Value | None]:
    """The new value of each key that differs; None for one that is gone."""
    keys = before | after
    return {key: after.get(key) for key in keys if before.get(key) != after.get(key)}


@dataclass
class Update:
    """From `before` to `after`, which has been checked. The user's git may be at work too, so
    this takes git's own locks, and changes nothing if a ref or an index entry has moved since."""

    real: Folder
    prefix: str
    git: Plumbing
    before: Metadata
    after: Metadata
    index_changes: index.Entries
    _locks: ExitStack = field(default_factory=ExitStack)

    def apply(self) -> list[str]:
        """Returns the branches and tags that lost commits."""
        moved = changed(self.before.refs, self.after.refs)
        logs = self._log_changes(moved)
        lost, reasons = self._to_keep(moved, logs)
        with self._locks:
            new_index = self._merged_index()
            self._lock_refs(moved)
            # In this order, a crash at any point loses no commit.
            history.keep(self.real, self.git, reasons)
            self._write_shallow()
            self._remove_refs({ref for ref, value in moved.items() if value is None})
            self._write_refs(moved, logs)
            if new_index is not None:
                new_index.write(self.real, self.prefix)
            self._write_state()
        for ref in (ref for ref, value in moved.items() if value is None):
            self._remove_empty_folders(ref)
        return lost

    def _log_changes(self, moved: dict[str, str | None]) -> dict[str, bytes]:
        """A reflog only grows, unless its ref changed. The stash is a list kept in its reflog."""
        logs = {}
        for ref, log in changed(self.before.logs, self.after.logs).items():
            grew = (log or b"").startswith(self.before.logs.get(ref, b""))
            if ref in self.after.refs and log and (grew or ref in moved or ref == _STASH):
                logs[ref] = log
        return logs

    def _to_keep(
        self, moved: dict[str, str | None], logs: dict[str, bytes]
    ) -> tuple[list[str], dict[str, str]]:
        reasons: dict[str, str] = {}
        for ref, log in self.before.logs.items():
            new = b"" if moved.get(ref, "") is None else logs.get(ref, log)
            if not new.startswith(log):
                remaining = set(history.logged(new))
                gone = (name for name in history.logged(log) if name not in remaining)
                reasons |= dict.fromkeys(gone, f"{ref}: dropped from its reflog")
        old = {ref: self.before.refs.get(ref, "") for ref in moved}
        old = {ref: name for ref, name in old.items() if refs.is_object_name(name)}
        candidates = {*reasons, *old.values()}
        lost = history.unreachable(self.git, candidates, refs.tips(self.after.refs))
        reasons = {name: reason for name, reason in reasons.items() if name in lost}
        for ref, name in old.items():
            if name in lost or moved[ref] is None:
                reasons.pop(name, None)  # so that it comes last
                reasons[name] = f"{ref}: {'moved' if moved[ref] else 'deleted'}"
        named = (ref for ref in old if ref.startswith(("refs/heads/", "refs/tags/")))
        return [ref.split("/", 2)[2] for ref in named if old[ref] in lost], reasons

    def _lock(self, path: str) -> None:
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            with suppress(FileExistsError):
                self.real.create(f"{path}.lock").close()
                self._locks.callback(self.real.remove, f"{path}.lock")
                return
            wait_for_lock(f"{self.real.path}/{path}.lock", deadline)

    def _merged_index(self) -> index.Index | None:
        if self.after.index == self.before.index:
            return None
        self._lock(f"{self.prefix}index")
        current = index.Index.read(self.real, self.prefix)
        if current == self.before.index:
            return self.after.index
        theirs = index.changes(self.before.index.entries(self.git), current.entries(self.git))
        for path, entries in theirs.items():
            if self.index_changes.get(path, entries) != entries:
                raise Conflict(f"the index entry of {os.fsdecode(path)}")
        return self.after.index.with_entries(self.git, theirs)

    def _lock_refs(self, moved: dict[str, str | None]) -> None:
        if None in moved.values():
            self._lock("packed-refs")
        for ref in moved:
            with suppress(NotADirectoryError):  # `a` is being renamed to `a/b`
                self._lock(ref)
        current = refs.read_refs(self.real, self.prefix) if moved else {}
        for ref in moved:
            if current.get(ref) != self.before.refs.get(ref):
                raise Conflict(ref)

    def _remove_refs(self, removed: set[str]) -> None:
        if removed:
            refs.remove_packed(self.real, removed)
        for ref in removed:
            for path in (ref, log_path(ref, self.prefix)):
                if not self.real.entries(path):  # a packed `a` is being renamed to `a/b`
                    self._make_way(path)
                    self.real.remove(path)

    def _write_refs(self, moved: dict[str, str | None], logs: dict[str, bytes]) -> None:
        for ref, log in logs.items():
            path, old = log_path(ref, self.prefix), self.before.logs.get(ref, b"")
            self._make_way(path)
            if log.startswith(old):
                self.real.append(path, self._valid_lines(log[len(old) :]))
            else:
                self.real.write(path, self._valid_lines(log))
        for ref, value in moved.items():
            if value is not None:
                self._make_way(ref)
                self.real.write(ref, os.fsencode(f"{value}\n"))

    def _make_way(self, path: str) -> None:
        """Clear away the folder that a removed `a/b` leaves where `a` belongs."""
        for name in self.real.entries(path):
            if name.endswith(".lock"):
                self.real.remove(f"{path}/{name}")
            self._make_way(f"{path}/{name}")
        self.real.remove_if_empty(path)

    def _valid_lines(self, log: bytes) -> bytes:
        """A line that names a missing object would stop the user's `git gc`."""
        lines = list(history.LOG_LINE.finditer(log))
        names = {name.decode() for line in lines for name in line.groups()}
        known = {self.git.null_name, *refs.tips(self.before.refs), *refs.tips(self.after.refs)}
        known.update(self.git.kinds(list(names - known)) if names - known else ())
        return b"".join(
            line[0] for line in lines if known.issuperset(map(bytes.decode, line.groups()))
        )

    def _write_shallow(self) -> None:
        if self.after.shallow == self.before.shallow:
            return
        if self.after.shallow:
            self.real.write("shallow", shallow_file(self.after.shallow))
        else:
            self.real.remove("shallow")

    def _write_state(self) -> None:
        for name, content in changed(self.before.state, self.after.state).items():
            if content is None:
                self.real.remove(self.prefix + name)
            else:
                self.real.write(self.prefix + name, content)
        for folder in STATE_FOLDERS:
            if any(name.startswith(f"{folder}/") for name in self.before.state):
                self.real.remove_if_empty(self.prefix + folder)

    def _remove_empty_folders(self, ref: str) -> None:
        folder = os.path.dirname(ref)
        while folder.removeprefix(self.prefix).count("/") > 1:  # git keeps `refs/heads`
            self.real.remove_if_empty(folder)
            self.real.remove_if_empty(log_path(folder, self.prefix))
            folder = os.path.dirname(folder)
