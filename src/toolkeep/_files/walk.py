"""Walks a folder by descriptor, in sorted order, and counts what it leaves out."""

import os
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from enum import Enum, auto

from .._core.deadline import Deadline
from .._fs.resolve import FOLDER, ResolvedPath
from .._fs.tree import Tree
from .ignore import FolderRules, IgnoreRules


class LeftOut(Enum):
    IGNORED = auto()
    HIDDEN = auto()
    UNREADABLE = auto()
    TOO_DEEP = auto()
    BINARY = auto()
    LINK = auto()
    SPECIAL = auto()


@dataclass
class _Level:
    fd: int
    entries: list[tuple[str, os.DirEntry[str]]]  # those still to come, the next one last
    rules: FolderRules | None


class Walk:
    """Links are reported, and followed only on request.

    With `everything`, hidden paths and `.git` come too.
    """

    def __init__(
        self,
        tree: Tree,
        deadline: Deadline,
        *,
        include_ignored: bool = False,
        everything: bool = False,
    ) -> None:
        self._tree = tree
        self._deadline = deadline
        self._everything = everything
        self._ignores = None if include_ignored or everything else IgnoreRules(tree)
        self._following: list[str] = []
        self.left_out: Counter[LeftOut] = Counter()

    def entries(
        self, place: ResolvedPath, max_depth: int | None = None
    ) -> Generator[tuple[int, os.DirEntry[str], str]]:
        """Each entry with its open folder and its path, which for a folder ends in `/`."""
        levels = [self._level(place.folder, place.name, f"{place.path}/".lstrip("/"), None)]
        try:
            while levels:
                level = levels[-1]
                if not level.entries:
                    os.close(levels.pop().fd)
                    continue
                path, entry = level.entries.pop()
                yield level.fd, entry, path
                if path[-1] != "/":
                    continue
                if len(levels) == max_depth:
                    self.left_out[LeftOut.TOO_DEEP] += 1
                    continue
                try:
                    levels.append(self._level(level.fd, entry.name, path, level.rules))
                except OSError:
                    self.left_out[LeftOut.UNREADABLE] += 1
        finally:
            for level in levels:
                os.close(level.fd)

    def entries_through(
        self,
        follows: Callable[[str], object],
        place: ResolvedPath,
        max_depth: int | None = None,
        link: str = "",
    ) -> Generator[tuple[int, os.DirEntry[str], str]]:
        """Also what lies behind the links that `follows`, under their names. The rules judge it
        where it really lies. `link` is the one that led to `place`."""
        top = f"{place.path}/".lstrip("/")
        with closing(self.entries(place, max_depth)) as entries:
            for folder, entry, real in entries:
                if link and self._tree.rules.hides_by_content(real, folder):
                    self.left_out[LeftOut.HIDDEN] += 1
                    continue
                path = f"{link}/{real.removeprefix(top)}" if link else real
                yield folder, entry, path
                if entry.is_symlink() and follows(path) and self._tree.has_folder(f"./{real}"):
                    depth = max_depth and max_depth - 1 - real.removeprefix(top).count("/")
                    if depth != 0 and real not in self._following:  # which would be a loop
                        self._following.append(real)
                        with self._tree.locate(f"./{real}") as behind:
                            yield from self.entries_through(follows, behind, depth, path)
                        self._following.pop()

    def _level(self, above: int, name: str, folder: str, rules: FolderRules | None) -> _Level:
        self._deadline.check()
        fd = os.open(name, FOLDER, dir_fd=above)
        try:
            with os.scandir(fd) as found:
                entries = {
                    folder + e.name + "/" if e.is_dir(follow_symlinks=False) else folder + e.name: e
                    for e in found
                }
            if self._ignores and rules:
                rules = self._ignores.below(rules, folder, entries)
            elif self._ignores:
                rules = self._ignores.starting_at(folder)
            if not self._everything:
                entries.pop(f"{folder}.git", None)
                entries.pop(f"{folder}.git/", None)
                self._leave_out(entries, self._hidden_among(entries, fd), LeftOut.HIDDEN)
            if rules:
                self._leave_out(entries, rules.ignored_among(entries), LeftOut.IGNORED)
        except BaseException:
            os.close(fd)
            raise
        return _Level(fd, sorted(entries.items(), reverse=True), rules)

    def _hidden_among(self, entries: dict[str, os.DirEntry[str]], fd: int) -> list[str]:
        rules = self._tree.rules
        if not rules.hidden.may_match(entries):
            return []
        return [path for path in entries if rules.hidden.match(path) and rules.hides(path, fd)]

    def _leave_out(
        self, entries: dict[str, os.DirEntry[str]], paths: list[str], why: LeftOut
    ) -> None:
        for path in paths:
            del entries[path]
            self.left_out[why] += 1
