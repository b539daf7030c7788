"""Tells which changes a model wouldn't call changes, and which files can be made again."""

import os

from .records import Change, git_dir_of

_FOLDERS = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".cache", ".hypothesis"}
_FILES = ("/.coverage", "/.eslintcache", ".tsbuildinfo")


class Caches:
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

    def is_minor(self, change: Change) -> bool:
        if git_dir := git_dir_of(change.path):
            return change.path.removeprefix(git_dir).startswith(("/FETCH_HEAD", "/lfs", "/gc."))
        if change.action == "deleted" and change.is_folder:  # no test run removes a whole cache
            return self.hold(change.path)
        return self.hold(change.shown) or f"/{change.path}".endswith(_FILES)
