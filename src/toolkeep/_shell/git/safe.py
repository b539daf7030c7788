"""`git_write = "safe"` for one command."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..._core.notes import listed
from ..._fs.folder import Folder, Identity, identity_at
from ..._fs.paths import parents, within
from ..._git.host import GitError, plumbing
from ..._git.index import Entries
from ..._git.repository import Repository, enclosing, split_git_dir, work_tree
from ..._git.user import UserSettings
from ..hooks import CommandSetup
from ..ledger import Ledger
from ..scan import Findings
from .broker import Broker, install_script
from .disarm import dangers
from .metadata import Metadata
from .nested import Repositories
from .update import Update


class SafeGit:
    def __init__(
        self, setup: CommandSetup, found: Findings, origins: Ledger, user: UserSettings
    ) -> None:
        self._writable = [*setup.writable, setup.scratch]
        self._repositories = Repositories(setup.root, found, origins)
        self.read_only = sorted(self._repositories.guarded)
        self._inodes: set[Identity | None] = set(self._repositories.inodes)
        self._subfolders: dict[str, str] = {}
        self._broker: Broker | None = None
        self._is_job = False
        outer = user.repository
        if outer and _may_be_shown(outer, user, setup):
            self._show(setup, outer)
            self.read_only.append(outer.common_dir)
            self._inodes.add(identity_at(outer.common_dir))
            if user.subfolder:
                self._subfolders[outer.git_dir] = f"{user.subfolder}/"

    def _show(self, setup: CommandSetup, outer: Repository) -> None:
        """The metadata, and of the working tree above only what git reads on its way down."""
        above = [folder for folder in parents(setup.root) if within(folder, outer.top)]
        files = [f"{path}/{name}" for path in above for name in (".gitignore", ".gitattributes")]
        files += [f"{outer.top}/.git"] if above else []
        regular = (path for path in files if os.path.isfile(path) and not os.path.islink(path))
        setup.readable += [outer.common_dir, *regular]
        setup.guards.listable += above

    def start(self, setup: CommandSetup) -> None:
        if self._inodes:
            install_script(setup)
            self._broker = Broker(setup, self._inodes, self._subfolders)

    def stop(self) -> None:
        if self._broker:
            self._broker.close()

    def conclude(self, found: Findings, finished: bool) -> Iterator[str]:
        """With `finished`, after `stop`."""
        yield from self._broker.take_notes() if self._broker else ()
        yield from self._repositories.disarm(found, self._writable)
        if self._broker and finished:
            for git_dir, withheld in self._broker.withheld.items():
                yield from _record_gitlinks(git_dir, withheld.gitlinks)
        if not self._is_job:  # which runs for so long that the user may well have made them
            self._repositories.claim(found)
        self._is_job = not finished


def _may_be_shown(outer: Repository, user: UserSettings, setup: CommandSetup) -> bool:
    """A repository has all its files, so one that starts above the workspace is the user's call."""
    if not user.is_tracked or within(outer.common_dir, setup.root):
        return False
    return not user.subfolder or outer.lies_in([*setup.readable, *setup.writable])


def _record_gitlinks(git_dir: str, gitlinks: Entries) -> Iterator[str]:
    """Add nested repositories to the index, now that the command can't change them any more."""
    top = work_tree(git_dir) if gitlinks else None
    if top is None:
        return
    folders = {path: os.path.join(top, os.fsdecode(path)) for path in gitlinks}
    harmless = {path: gitlinks[path] for path in gitlinks if _is_harmless(folders[path])}
    if refused := gitlinks.keys() - harmless.keys():
        yield (
            f"left the repository {listed(map(os.fsdecode, refused))} out of the index, since the "
            "user's `git status` would obey its config; ask the user to add it"
        )
    common_dir, prefix = split_git_dir(git_dir)
    with Folder.at(common_dir) as real, plumbing(real) as git:
        before = Metadata.read_at_rest(real, prefix)
        after = replace(before, index=before.index.with_entries(git, harmless))
        Update(real, prefix, git, before, after, harmless).apply()


def _is_harmless(folder: str) -> bool:
    if not os.path.lexists(f"{folder}/.git"):
        return True
    nested = enclosing(folder)
    with suppress(OSError, GitError):
        if nested and nested.git_dir == nested.common_dir:
            with Folder.at(nested.git_dir) as git_dir:
                return not any(dangers(git_dir))
    return False
