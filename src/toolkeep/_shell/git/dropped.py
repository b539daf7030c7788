"""Notices when git stops tracking a hidden file, or stages something else in its place."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from ..._core.notes import listed
from ..._fs.ctimes import version_at
from ..._fs.folder import Folder
from ..._git.host import GitError, plumbing
from ..._git.index import Entries, Index, changes
from ..._git.repository import Repository, split_git_dir


class HiddenEntries:
    """Made as a command starts. Git can't add a hidden file at its new place, so `git add -A`
    after a move drops it; and the files in a hidden folder look deleted."""

    def __init__(self, repository: Repository, hidden: list[str]) -> None:
        self._common_dir, self._prefix = split_git_dir(repository.git_dir)
        self._path = f"{repository.git_dir}/index"
        self._names = {os.fsencode(os.path.basename(path.rstrip("/"))) for path in hidden}
        self._file: BinaryIO | None = None
        self._open_index()

    def _open_index(self) -> None:
        """Git replaces the index and never writes into it, so an open one stays as it is."""
        self._version, self._file = version_at(self._path), None
        with suppress(OSError), Folder.at(self._common_dir) as common:
            self._file = common.open(f"{self._prefix}index")

    def _changes(self) -> Entries:
        if version_at(self._path) == self._version:
            return {}
        with (
            suppress(OSError, GitError),
            Folder.at(self._common_dir) as common,
            plumbing(common) as git,
        ):
            before = Index.from_file(self._file, common, self._prefix) if self._file else Index()
            return changes(before.entries(git), Index.read(common, self._prefix).entries(git))
        return {}

    def notes(self, finished: bool) -> Iterator[str]:
        entries = self._changes()
        if self._file:
            self._file.close()
        if not finished:
            self._open_index()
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
