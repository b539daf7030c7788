"""Which paths git ignores: those that `git ls-files -co --exclude-standard` leaves out."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from .._core.errors import ToolError
from .._fs.tree import Tree
from .._policy.globs import Patterns, gitignore
from .repository import Repository, read_small

_MAX_IGNORE_BYTES = 1 << 20


@dataclass(frozen=True)
class FolderRules:
    """The rules in force for one folder's entries. Paths count from the tree's root."""

    repository: Repository | None = None
    lead: str = ""  # from the top of the repository around the tree down to the tree's root
    top: int = 0  # where, in `lead` and a path, the part inside `repository` starts
    files: tuple[tuple[int, Patterns], ...] = ()  # the strongest first, each with such a start
    is_ignored: bool = False  # the folder itself, so that only what is tracked counts

    def ignored_among(self, paths: Collection[str]) -> list[str]:
        # One match for a whole folder rules most folders out.
        if self.is_ignored or any(
            patterns.may_match((self.lead + path)[start:] for path in paths)
            for start, patterns in self.files
        ):
            return [path for path in paths if self.ignores(path)]
        return []

    def ignores(self, path: str) -> bool:
        if not self.matches(path):
            return False
        return not (self.repository and self.repository.tracks((self.lead + path)[self.top :]))

    def matches(self, path: str) -> bool:
        """Whether the patterns exclude the path, tracked or not."""
        if self.is_ignored:
            return True
        for start, patterns in self.files:
            if (verdict := patterns.match((self.lead + path)[start:])) is not None:
                return verdict
        return False

    def with_file(self, folder: str, text: str) -> "FolderRules":
        """These rules under those of an ignore file in `folder`."""
        if not text:
            return self
        patterns = gitignore(text, bool(self.repository and self.repository.ignores_case))
        return replace(self, files=((len(self.lead + folder), patterns), *self.files))


class IgnoreRules:
    """The rules for one walk of a tree. A folder's path ends in `/`, and the root's is empty.

    Outside a repository, .gitignore files count all the same. Asking for an ignored folder by
    name means wanting what is in it, so the rules above it are dropped.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._known: dict[str, FolderRules] = {}

    def ignores(self, path: str) -> bool:
        """Whether a path is ignored, given that no folder above it is."""
        return self._of(_parent(path)).ignores(path)

    def starting_at(self, folder: str) -> FolderRules:
        rules = self._at_root()
        for end in (at + 1 for at, char in enumerate(folder) if char == "/"):
            if rules.matches(folder[:end]):
                rules = replace(rules, files=())
            rules = self.below(rules, folder[:end])
        return rules

    def below(
        self, above: FolderRules, folder: str, paths: Collection[str] | None = None
    ) -> FolderRules:
        """The rules inside `folder`. Knowing its entries' `paths` saves looking for files."""
        rules = above
        may_be_repository = paths is None or f"{folder}.git/" in paths or f"{folder}.git" in paths
        if may_be_repository and (nested := Repository.at(f"{self._tree.root}/{folder}")):
            rules = _rules_of(nested, above.lead, folder)
        elif above.matches(folder):
            return replace(above, is_ignored=True)
        if paths is None or f"{folder}.gitignore" in paths:
            rules = rules.with_file(folder, self._gitignore(folder))
        return rules

    def _of(self, folder: str) -> FolderRules:
        if folder not in self._known:
            rules = self.below(self._of(_parent(folder)), folder) if folder else self._at_root()
            self._known[folder] = rules
        return self._known[folder]

    def _at_root(self) -> FolderRules:
        root = self._tree.root
        rules = FolderRules()
        if repository := Repository.around(root):
            rules = _rules_of(repository, "", "")
            folder = ""
            for name in filter(None, root.removeprefix(repository.top).split("/")):
                text = read_small(os.path.join(repository.top, folder, ".gitignore"))
                rules = rules.with_file(folder, text)
                folder += f"{name}/"
                if rules.matches(folder):
                    rules = replace(rules, files=())
            rules = replace(rules, lead=folder)
        return rules.with_file("", self._gitignore(""))

    def _gitignore(self, folder: str) -> str:
        with (
            suppress(ToolError),
            self._tree.locate(f"./{folder}.gitignore", follow=False) as place,
            open(place.open_file(), "rb") as file,
        ):
            return file.read(_MAX_IGNORE_BYTES).decode("utf-8-sig", "replace")
        return ""


def _rules_of(repository: Repository, lead: str, folder: str) -> FolderRules:
    """The rules with which a repository starts. None from above it count."""
    rules = FolderRules(repository, lead, len(lead + folder))
    for text in reversed(repository.excludes()):
        rules = rules.with_file(folder, text)
    return rules


def _parent(path: str) -> str:
    return path[: path.rfind("/", 0, len(path) - 1) + 1]
