"""Sorts a workspace's repositories into the user's, which commands can only read, and the agent's.

A repository is the agent's while it is in the state in which a command left it. Commands can
write and remove those, so each is disarmed whenever a command ends.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from ..._core.notes import listed
from ..._fs.ctimes import version_at
from ..._fs.folder import Folder, identity_at
from ..._fs.paths import is_below, within
from ..._git.host import GitError
from ..._git.index import index_entries, is_gitlink
from ..._git.repository import Repository, enclosing, pointer_target, work_tree
from .. import ledger
from ..scan import Findings
from .disarm import SET_ASIDE, danger_versions, disarm, set_aside

_WORK_SHOWS_IN = ("config", "hooks", "HEAD", "logs/HEAD", "packed-refs", "refs/heads", "refs/tags")


class Repositories:
    """As they are when a command starts."""

    def __init__(self, root: str, found: Findings, origins: ledger.Ledger) -> None:
        self._root, self._ledger = root, origins
        self.guarded: set[str] = set()
        # One of the user's may lie within one of the agent's, where a command has moved it.
        for path in self._paths(found):
            if not (is_below(path, self.guarded) or self._is_agents(path)):
                self.guarded.add(path)
        # A command can rename the folder around one, so they are known by inode.
        self.inodes = {inode for path in self.guarded if (inode := identity_at(path))}
        self._targets = {identity_at(path): pointer_target(path) for path in self.guarded}
        # A workspace that is itself a bare repository can't be read-only, and may be the user's.
        self._spared = danger_versions(root) if "" in found.git_folders else {}

    def _paths(self, found: Findings) -> list[str]:
        """Each `.git` and each bare repository below the workspace, the outer ones first."""
        return sorted({f"{self._root}/{path.rstrip('/')}" for path in _all(found) if path})

    def _still_guarded(self, found: Findings) -> set[str]:
        return {path for path in self._paths(found) if identity_at(path) in self.inodes}

    def _is_agents(self, path: str) -> bool:
        if path == f"{self._root}/.git" or _state(path) not in self._ledger:
            return False
        # The user's `git status` looks into a repository that their index records.
        top = os.path.dirname(path)
        outer = enclosing(os.path.dirname(top)) if path.endswith("/.git") else None
        if outer is None or (
            within(outer.top, self._root) and self._is_agents(f"{outer.top}/.git")
        ):
            return True
        return top not in _recorded(outer, version_at(f"{outer.git_dir}/index"))

    def disarm(self, found: Findings, writable: Sequence[str]) -> Iterator[str]:
        """After a command, for all that it could write. Returns a note."""
        guarded = self._still_guarded(found)
        paths = {f"{self._root}/{path}".rstrip("/") for path in _all(found)}
        paths = {path for path in paths if not is_below(path, guarded)}
        folders = {path for path in paths if os.path.isdir(path) and not os.path.islink(path)}
        changed, failed = [], []
        for path in sorted(paths - (folders & guarded)):
            try:
                if path in folders:
                    changed += disarm(path, self._spared if path == self._root else {})
                elif self._misleads(path, folders - guarded, guarded, writable):
                    with Folder.at(os.path.dirname(path)) as above:
                        set_aside(above, os.path.basename(path))
                    changed.append(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                failed.append(path)
        if changed:
            yield (
                f"dropped what the user's git could run from {self._names(changed)}; what was "
                f"there now ends in {SET_ASIDE} (setting: git_write)"
            )
        if failed:
            yield f"could not check {self._names(failed)}; tell the user not to run git there"

    def _misleads(
        self, pointer: str, disarmed: set[str], guarded: set[str], writable: Sequence[str]
    ) -> bool:
        """Whether a `.git` file or link sends git to config that a command could have written,
        or has the user's config applied to a command's files."""
        target = pointer_target(pointer)
        if target is None or target in disarmed:
            return False
        is_as_before = target == self._targets.get(identity_at(pointer))
        if pointer in guarded and (is_as_before or not os.path.exists(target)):
            return False
        is_safe = target in guarded or is_below(target, guarded)
        is_safe = is_safe or not any(within(target, folder) for folder in writable)
        return not (is_safe and work_tree(target) == os.path.dirname(pointer))

    def claim(self, found: Findings) -> None:
        """Record as the agent's what the command could write."""
        others = {*self._still_guarded(found), f"{self._root}/.git"}
        paths = (path for path in self._paths(found) if path not in others)
        if own := [path for path in paths if not is_below(path, others)]:
            self._ledger.add(map(_state, own))

    def _names(self, paths: list[str]) -> str:
        return listed(path.removeprefix(f"{self._root}/") for path in paths)


def _all(found: Findings) -> list[str]:
    return [*found.git_entries, *found.git_folders]


@lru_cache(maxsize=16)
def _recorded(repository: Repository, index_version: object) -> set[str]:
    with suppress(OSError, GitError):
        entries = index_entries(repository).items()
        return {f"{repository.top}/{os.fsdecode(path)}" for path, of in entries if is_gitlink(of)}
    return set()


def _state(path: str) -> str:
    """Changes with a commit or a setting, and not when an editor refreshes the index."""
    if os.path.isdir(path):
        versions: list[object] = [
            identity_at(path),
            *(version_at(f"{path}/{name}") for name in _WORK_SHOWS_IN),
        ]
    else:
        versions = [version_at(path)]
    return ledger.made(f"\0repository {versions}".encode())
