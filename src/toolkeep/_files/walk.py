"""Walks a folder by descriptor, in sorted order, and counts what it leaves out."""

import os
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass

from .._core.errors import ToolError
from .._policy.globs import Patterns, gitignore
from .tree import FOLDER, ResolvedPath, Tree

IGNORED = "ignored by git (include_ignored=true shows them)"
HIDDEN = "hidden by the policy"
UNREADABLE = "unreadable"
TOO_DEEP = "folders below max_depth"
_MAX_IGNORE_BYTES = 1 << 20

Ignores = list[tuple[int, Patterns]]  # innermost first, each with the length of its folder's path


@dataclass
class _Level:
    fd: int
    entries: list[tuple[str, os.DirEntry[str]]]  # those still to come, the next one last
    ignores: Ignores


class Walk:
    """Links are reported and never followed, so a loop of them is harmless."""

    def __init__(
        self,
        tree: Tree,
        checkpoint: Callable[[], None],
        *,
        include_ignored: bool = False,
        everything: bool = False,
    ) -> None:
        self._tree = tree
        self._checkpoint = checkpoint
        self._everything = everything
        self._honour_ignores = not (include_ignored or everything)
        self.left_out: Counter[str] = Counter()

    def entries(
        self, place: ResolvedPath, max_depth: int | None = None
    ) -> Generator[tuple[int, os.DirEntry[str], str]]:
        """Each entry with its open folder and its path, which for a folder ends in `/`."""
        prefix = f"{place.path}/" if place.path else ""
        levels = [self._level(place.folder, place.name, prefix, self._ignores_above(prefix))]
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
                    self.left_out[TOO_DEEP] += 1
                    continue
                try:
                    levels.append(self._level(level.fd, entry.name, path, level.ignores))
                except OSError:
                    self.left_out[UNREADABLE] += 1
        finally:
            for level in levels:
                os.close(level.fd)

    def _level(self, above: int, name: str, prefix: str, ignores: Ignores) -> _Level:
        self._checkpoint()
        fd = os.open(name, FOLDER, dir_fd=above)
        try:
            with os.scandir(fd) as found:
                entries = {
                    prefix + e.name + "/" if e.is_dir(follow_symlinks=False) else prefix + e.name: e
                    for e in found
                }
            if self._honour_ignores and f"{prefix}.gitignore" in entries:
                ignores = self._ignore_file(prefix, ".gitignore") + ignores
            if not self._everything:
                self._leave_out(entries, prefix, ignores)
        except BaseException:
            os.close(fd)
            raise
        return _Level(fd, sorted(entries.items(), reverse=True), ignores)

    def _leave_out(
        self, entries: dict[str, os.DirEntry[str]], prefix: str, ignores: Ignores
    ) -> None:
        entries.pop(f"{prefix}.git", None)
        entries.pop(f"{prefix}.git/", None)
        hidden = self._tree.rules.hidden
        speaking = [
            (at, rules) for at, rules in ignores if rules.may_match(p[at:] for p in entries)
        ]
        for path in list(entries) if speaking or hidden.may_match(entries) else ():
            why = HIDDEN if hidden.match(path) else IGNORED if _is_ignored(speaking, path) else None
            if why:
                self.left_out[why] += 1
                del entries[path]

    def _ignores_above(self, prefix: str) -> Ignores:
        if not self._honour_ignores:
            return []
        ignores, above = self._ignore_file("", ".git/info/exclude"), ""
        for name in prefix.split("/")[:-1]:
            ignores = self._ignore_file(above, ".gitignore") + ignores
            above += f"{name}/"
            if _is_ignored(ignores, above):
                ignores = []  # asking for an ignored folder by name means wanting what is in it
        return ignores

    def _ignore_file(self, prefix: str, name: str) -> Ignores:
        with (
            suppress(ToolError),
            self._tree.locate(f"./{prefix}{name}") as place,
            open(place.open_file(), "rb") as file,
        ):
            text = file.read(_MAX_IGNORE_BYTES).decode("utf-8-sig", "replace")
            return [(len(prefix), gitignore(text))]
        return []


def _is_ignored(ignores: Ignores, path: str) -> bool:
    for start, patterns in ignores:
        if (verdict := patterns.match(path[start:])) is not None:
            return verdict
    return False
