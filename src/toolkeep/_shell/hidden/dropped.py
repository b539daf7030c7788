"""Notices when git stops tracking a hidden file, or stages something else in its place."""

import os
from collections.abc import Iterator

from ..._core.notes import listed
from ..._git.index import Entries, blob_names, index_entries
from ..._git.repository import Repository
from ..._sandbox.changes import ALLOW, Answer, Change
from ..notes import ResultNotes
from .secrets import WorkspaceSecrets


class HiddenEntries:
    """One command's watcher. Git can't add a hidden file at its new place, so `git add -A` after
    a move drops it; and the files in a hidden folder look deleted."""

    def __init__(
        self,
        repository: Repository,
        hidden: list[str],
        secrets: WorkspaceSecrets,
        notes: ResultNotes,
    ) -> None:
        self._secrets, self._notes = secrets, notes
        self._repository = repository
        self._names = {os.fsencode(os.path.basename(path.rstrip("/"))) for path in hidden}
        self._before: Entries | None = None

    def announce(self, change: Change) -> Answer:
        if self._before is None and change.path == f"{self._repository.git_dir}/index":
            self._before = self._entries()
        return ALLOW

    def _entries(self) -> Entries:
        return {
            path: objects
            for path, objects in index_entries(self._repository, self._names).items()
            if not self._names.isdisjoint(path.split(b"/"))
        }

    def notes(self) -> Iterator[str]:
        before, self._before = self._before, None
        if before is None:
            return
        after = self._entries()
        if dropped := [os.fsdecode(path) for path in before.keys() - after.keys()]:
            yield (
                f"git no longer tracks {listed(dropped)}, so commits now lack it: git can't add a "
                "hidden file (setting: hide), even one that was only moved. Use `git mv` on its "
                "folder, or `git reset COMMIT -- PATH` to track it again, and tell the user"
            )
        staged = after.items() - before.items()
        if wrong := [os.fsdecode(path) for path, names in staged if self._is_stand_in(path, names)]:
            self._notes.errors.append(
                f"git's index now has placeholders or filler for the hidden {listed(wrong)} "
                "(setting: hide). Take it out of the index and of any new commit"
            )

    def _is_stand_in(self, path: bytes, objects: bytes) -> bool:
        file = self._secrets.file(f"{self._repository.top}/{os.fsdecode(path)}")
        if not file or file.is_unchanged:
            return False
        is_large = file.size > len(file.head)
        return is_large or any(name.encode() in objects for name in blob_names(file.head))
