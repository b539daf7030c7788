"""Notices when git stops tracking a hidden file, or stages something else in its place."""

import os
from collections.abc import Iterator
from contextlib import suppress

from ..folder import Folder, version_at
from ..notes import listed
from .host import GitError, plumbing
from .index import Index, changes
from .repository import Repository, hash_algorithm, split_git_dir


class HiddenEntries:
    """Made as a command starts. Git can't add a hidden file at its new place, so `git add -A`
    after a move drops it; and the files in a hidden folder look deleted."""

    def __init__(self, repository: Repository, hidden: list[str]) -> None:
        self._common_dir, self._prefix = split_git_dir(repository.git_dir)
        self._path = f"{repository.git_dir}/index"
        self._names = {os.fsencode(os.path.basename(path.rstrip("/"))) for path in hidden}
        self._version = version_at(self._path)
        self._before = self._read()

    def _read(self) -> Index:
        with suppress(OSError, GitError), Folder.at(self._common_dir) as common:
            return Index.read(common, self._prefix)
        return Index()

    def notes(self, finished: bool) -> Iterator[str]:
        if version_at(self._path) == self._version:
            return
        before, self._before = self._before, self._read()
        entries = {}
        with (
            suppress(OSError, GitError),
            Folder.at(self._common_dir) as common,
            plumbing(common, hash_algorithm(common)) as git,
        ):
            entries = changes(before.entries(git), self._before.entries(git))
        paths = [path for path in entries if self._names.intersection(path.split(b"/"))]
        if dropped := [os.fsdecode(path) for path in paths if not entries[path]]:
            yield (
                f"git no longer tracks {listed(dropped)}, so commits now lack it: git can't add a "
                "hidden file (setting: hide), even one that was only moved. Use `git mv` on its "
                "folder, or `git reset COMMIT -- PATH` to track it again, and tell the user"
            )
        if staged := [os.fsdecode(path) for path in paths if entries[path]]:
            yield (
                f"git's index changed for {listed(staged)}, which is hidden (setting: hide). If "
                "it was added from the workspace, it holds filler: check `git show :PATH`"
            )
