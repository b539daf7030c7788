"""Keeps a restore out of git's folders that aren't called `.git`, such as a bare repository."""

import os
from collections.abc import Mapping

from .records import ABSENT, Change, folders_above

# What git takes for a repository, or for the shared part of a worktree's.
_LAYOUTS = (("HEAD", "objects", "refs"), ("HEAD", "commondir"), ("worktrees", "objects", "refs"))


def in_repositories(root: str, plan: Mapping[str, Change]) -> list[Change]:
    """The changes within a repository that is there after the restore, unless it comes back whole.

    Taking back a part could remove commits that the user pushed, or bring back hooks and config
    that a command wrote while the folder was no repository yet.
    """

    def will_exist(path: str) -> bool:
        change = plan.get(path)
        if change is None:
            return os.path.lexists(f"{root}/{path}")
        return change.before != ABSENT or change.after.is_folder  # which may not get empty

    def stays_a_folder(path: str) -> bool:
        change = plan.get(path)
        return change is None or (change.before.is_folder and change.after.is_folder)

    prefixes = ["", *(f"{path}/" for path in folders_above(plan) if stays_a_folder(path))]
    repositories = tuple(
        prefix
        for prefix in prefixes
        if any(all(will_exist(prefix + name) for name in layout) for layout in _LAYOUTS)
    )
    return [change for path, change in plan.items() if path.startswith(repositories)]
