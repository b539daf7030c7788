"""Finds the names that a file has within some folders."""

import os
from collections import defaultdict
from collections.abc import Sequence

from .folder import Folder
from .paths import within


class LinkedNames:
    """A folder is walked when it is first asked about. All paths are absolute."""

    def __init__(self, tops: Sequence[str]) -> None:
        self._tops = tops
        self._names: dict[str, dict[int, set[str]]] = {}  # by top and inode
        self._noted: set[str] = set()

    def note(self, *paths: str) -> None:
        """These may have become names since."""
        if self._names:
            self._noted.update(paths)

    def of(self, path: str) -> set[str]:
        top = next(top for top in self._tops if within(path, top))
        with Folder.at(top) as folder:
            if not (file := folder.status(path[len(top) + 1 :])):
                return set()

            def leads_to_it(name: str) -> bool:
                return (status := folder.status(name)) is not None and os.path.samestat(
                    status, file
                )

            names = self._names_in(folder)[file.st_ino]
            if sum(map(leads_to_it, names)) < min(len(names), file.st_nlink):  # a folder has moved
                del self._names[top]
                names = self._names_in(folder)[file.st_ino]
            return {path, *(f"{top}/{name}" for name in names if leads_to_it(name))}

    def forget(self, inode: int) -> None:
        for names in self._names.values():
            names.pop(inode, None)

    def _names_in(self, top: Folder) -> dict[int, set[str]]:
        if top.path not in self._names:
            self._names[top.path] = defaultdict(set)
            for name, _, inode in top.walk_inodes(OSError):
                self._names[top.path][inode].add(name)
        names = self._names[top.path]
        for path in [path for path in self._noted if within(path, top.path)]:
            self._noted.remove(path)
            if status := top.status(name := path[len(top.path) + 1 :]):
                names[status.st_ino].add(name)
        return names
