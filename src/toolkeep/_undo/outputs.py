"""Tells a build's outputs from its sources."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from .._files.ignore import IgnoreRules
from .._fs.tree import Tree
from .._git.index import index_entries
from .._git.repository import enclosing
from .records import Kind, Step, is_gits

_BUILDS = re.compile(r"\b(make|ninja|cmake|meson|cargo|gradlew?|mvn|tsc|g?cc|g\+\+|clang|build)\b")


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
