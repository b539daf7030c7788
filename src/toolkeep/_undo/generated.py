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
        """A virtual environment says that it is one, but what is installed there is meant."""
        folder = path.rpartition("/")[0]
        if (known := self._known.get(folder)) is None:
            top = os.path.join(self._root, folder)
            has_tag = os.path.exists(f"{top}/CACHEDIR.TAG")
            is_tagged = has_tag and not os.path.exists(f"{top}/pyvenv.cfg")
            is_named = os.path.basename(folder) in _FOLDERS
            known = self._known[folder] = is_named or is_tagged or self.hold(folder)
        return known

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
