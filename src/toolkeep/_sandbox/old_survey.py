"""Looks, before every command, for what must be covered or made read-only."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from .._policy.paths import PathRules, covers
from .spec import Guards
from .stand_ins import stand_ins

Notes = TypeVar("Notes")


class _Folders(Generic[Notes]):
    """Notes on folders, each kept for as long as the folder's own entries stay the same."""

    def __init__(self, look: Callable[[str], Notes]) -> None:
        self._look = look
        self._known: dict[str, tuple[tuple[int, int], Notes]] = {}

    def notes(self, folder: str) -> Notes:
        status = os.lstat(folder)
        version = status.st_ino, status.st_ctime_ns  # unlike mtime, ctime can't be set back
        known = self._known.get(folder)
        if known and known[0] == version:
            return known[1]
        # A second change within one tick of the file system's clock would go unnoticed.
        tick = 0.05 if status.st_ctime_ns % 10**9 else 2.5
        settled = time.time() - status.st_ctime > tick
        notes = self._look(folder)
        if len(self._known) > 200_000:
            self._known.clear()
        if settled:
            self._known[folder] = version, notes
        return notes


class WorkspaceSurvey:
    def __init__(self, root: str, rules: PathRules, git_write: bool) -> None:
        self._root = root
        self._rules = rules
        self._git_write = git_write
        self._folders = _Folders(self._look)

    def _look(self, folder: str) -> tuple[list[str], list[str], list[str]]:
        """The folder's hidden entries, its protected ones, and the folders to look into."""
        if not os.access(folder, os.R_OK | os.X_OK):
            raise PermissionError
        prefix = f"{folder}/"[len(self._root) + 1 :]
        with os.scandir(folder) as entries:
            paths = {prefix + e.name + "/" * e.is_dir(follow_symlinks=False): e for e in entries}
        hidden, protected = (
            [paths[p].path for p in paths if rules.match(p)] if rules.may_match(paths) else []
            for rules in (self._rules.hidden, self._rules.protected)
        )
        if self._git_write:
            protected = [path for path in protected if not path.endswith("/.git")]
        below = [e.path for path, e in paths.items() if path[-1] == "/" and e.path not in hidden]
        return hidden, protected, below

    def guards(self, scratch: str, checkpoint: Callable[[], None]) -> Guards:
        found, pending = Guards(), [self._root]
        for count, folder in enumerate(pending):
            if not count % 64:
                checkpoint()
            try:
                hidden, protected, below = self._folders.notes(folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # a command could open it up again, and nobody knows what is in it
                found.hidden.append(folder)
                continue
            found.hidden += hidden
            found.protected += protected
            pending += below
        links = [link for path in (*found.hidden, *found.protected) for link in self._chain(path)]
        by_link = {*links, *map(os.path.realpath, links)}
        found.hidden = list(self._resolved(found.hidden))
        found.protected = [*self._resolved(found.protected), *set(links)]
        for path in (*found.hidden, *found.protected):
            inside = path[len(self._root) + 1 :]
            if path in by_link or covers(self._rules.by_place, inside + "/" * os.path.isdir(path)):
                while (path := os.path.dirname(path)) > self._root:
                    found.pinned.add(path)
        found.stand_ins = stand_ins(found.hidden, scratch)
        return found

    def _chain(self, path: str) -> Iterator[str]:
        """The links in the workspace by which a path leads to its file."""
        for _ in range(40):
            if not (os.path.islink(path) and path.startswith(f"{self._root}/")):
                return
            yield path
            above, name = os.path.split(os.path.join(os.path.dirname(path), os.readlink(path)))
            path = os.path.join(os.path.realpath(above), name)

    def _resolved(self, paths: list[str]) -> Iterator[str]:
        """A link is only kept from changing. Its guard goes to its target in the workspace."""
        for path in paths:
            if not os.path.islink(path):
                yield path
            elif (real := os.path.realpath(path)).startswith(f"{self._root}/"):
                yield from [real] if os.path.exists(real) else []
