"""Tells the files that can be made again, caches and a build's outputs, from somebody's work."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from .._files.ignore import IgnoreRules
from .._fs.tree import Tree
from .._git.index import index_entries
from .._git.repository import enclosing
from .records import Change, Kind, Step, git_dir_of, is_gits

_FOLDERS = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".cache", ".hypothesis"}
_FILES = ("/.coverage", "/.eslintcache", ".tsbuildinfo")

_BUILDS = re.compile(r"\b(make|ninja|cmake|meson|cargo|gradlew?|mvn|tsc|g?cc|g\+\+|clang|build)\b")


class Caches:
    """A model wouldn't call a change to one a change."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._known = {"": False}  # by folder

    def hold(self, path: str) -> bool:
        known, unknown = self._known, []
        while (path := path.rpartition("/")[0]) not in known:
            unknown.append(path)
        is_held = known[path]
        for folder in reversed(unknown):
            is_held = known[folder] = is_held or self._is_cache(folder)
        return is_held

    def _is_cache(self, folder: str) -> bool:
        """A virtual environment says that it is one, but what is installed there is meant."""
        if os.path.basename(folder) in _FOLDERS:
            return True
        top = os.path.join(self._root, folder)
        return os.path.exists(f"{top}/CACHEDIR.TAG") and not os.path.exists(f"{top}/pyvenv.cfg")

    def note_written(self, path: str) -> None:
        if path.endswith(("/CACHEDIR.TAG", "/pyvenv.cfg")):
            self._known = {"": False}

    def is_minor(self, change: Change) -> bool:
        if git_dir := git_dir_of(change.path):
            return change.path.removeprefix(git_dir).startswith(("/FETCH_HEAD", "/lfs", "/gc."))
        if change.action == "deleted" and change.is_folder:  # no test run removes a whole cache
            return self.hold(change.path)
        return self.hold(change.shown) or f"/{change.path}".endswith(_FILES)


class Outputs:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def include(self, path: str, steps: Sequence[Step]) -> bool:
        """`steps` are those that changed the file."""
        if is_gits(path) or any(step.kind is Kind.FILES for step in steps):
            return False
        if self._ignores.ignores(path):
            return True
        return all(_BUILDS.search(step.title) for step in steps) and not self._is_tracked(path)

    @cached_property
    def _ignores(self) -> IgnoreRules:
        return IgnoreRules(self._tree)

    def _is_tracked(self, path: str) -> bool:
        if not (repository := enclosing(self._tree.root)):
            return False
        inside = os.path.relpath(f"{self._tree.root}/{path}", repository.top)
        return os.fsencode(inside) in index_entries(repository)
