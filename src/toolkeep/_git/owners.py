"""Tells the user's repositories and commits from the agent's."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from .._fs.folder import Folder, identity_at
from .._fs.record import Record, fact
from .host import GitError, Plumbing, plumbing
from .repository import Repository, split_git_dir

Refs = Mapping[str, str]  # the object that each names

_WORK_SHOWS_IN = (
    "config",
    "HEAD",
    "logs/HEAD",
    "packed-refs",
    "refs/heads",
    "refs/tags",
    "reftable",
)


class Owners:
    """For one command. A repository is the agent's while it is in the state in which a command
    left it; the workspace's own, only during the command that makes it."""

    def __init__(self, root: str, repositories: Record, commits: Record) -> None:
        self._root = root
        self._repositories = repositories
        self._commits = commits
        self._states: dict[object, str] = {}  # by identity
        self.new_trees: set[str] = set()  # folders that were empty when they got their `.git`

    def is_own(self, git_dir: str) -> bool:
        common = split_git_dir(git_dir)[0]
        state, known = _state(common), self._states.get(identity_at(common))
        if known is None and common == f"{self._root}/.git":
            return False
        return state == known or state in self._repositories

    def claim(self, git_dir: str) -> None:
        """A command has just made it, or changed one of its own."""
        self._states[identity_at(git_dir)] = _state(git_dir)

    def save(self) -> None:
        self._repositories.add(self._states.values())
        for top in {self._root, *self.new_trees}:
            if identity_at(f"{top}/.git") in self._states:
                with suppress(OSError, GitError), Folder.at(f"{top}/.git") as common:
                    with plumbing(common) as git:
                        refs = _refs(git)
                    self.note_moved(refs if top in self.new_trees else {}, refs, refs)

    def note_moved(self, before: Refs, after: Refs, changed: Iterable[str]) -> None:
        olds = {fact("set", ref, before[ref]): before[ref] for ref in changed if ref in before}
        by_agent = self._commits.among(olds)
        facts = [fact("had", name) for setting, name in olds.items() if setting not in by_agent]
        self._commits.add(facts + [fact("set", ref, after[ref]) for ref in changed if ref in after])

    def committed(self, repository: Repository, paths: list[str], git: str | None) -> set[str]:
        """The blobs that these paths have had in commits that no command made up. A fresh clone's
        count too."""
        with Folder.at(repository.common_dir) as common, plumbing(common, git) as plumb:
            tips = self._trusted(plumb, repository)
            query = [
                "log",
                "--stdin",
                "--format=",
                "--raw",
                "--no-abbrev",
                "--no-renames",
                "--root",
            ]
            pathspecs = (f":(literal){path}" for path in paths)
            lines = (
                plumb.ask(*query, "-m", "--full-history", "--", *pathspecs, lines=tips)
                if tips
                else []
            )
        return {line.split()[3] for line in lines if line.startswith(":")}

    def _trusted(self, git: Plumbing, repository: Repository) -> set[str]:
        settings = {fact("set", ref, name): name for ref, name in _refs(git).items()}
        by_agent = self._commits.among(settings)
        if identity_at(repository.common_dir) in self._states or self.is_own(repository.git_dir):
            by_agent = set() if repository.top in self.new_trees else set(settings)
        tips = {name for setting, name in settings.items() if setting not in by_agent}
        lines = [*(settings[setting] for setting in by_agent), *(f"^{tip}" for tip in tips)]
        others = git.ask("rev-list", "--ignore-missing", "--stdin", lines=lines) if by_agent else []
        had = {fact("had", name): name for name in others}
        return tips | {had[known] for known in self._commits.among(had)}

    def note_new(self, entry: str) -> None:
        """A `.git` is about to be made."""
        if not os.listdir(top := os.path.dirname(entry)):
            self.new_trees.add(top)


def _refs(git: Plumbing) -> Refs:
    """Without the symbolic ones."""
    git.borrow_refs()
    lines = map(str.split, git.ask("for-each-ref", "--format=%(refname) %(objectname) %(symref)"))
    return {fields[0]: fields[1] for fields in lines if len(fields) == 2}


def _state(git_dir: str) -> str:
    """Changes with a commit or a setting, and not when an editor refreshes the index."""
    versions: list[object] = [identity_at(git_dir)]
    for name in _WORK_SHOWS_IN:
        with suppress(OSError):
            status = os.lstat(f"{git_dir}/{name}")  # undo's links change its ctime
            versions.append((name, status.st_ino, status.st_size, status.st_mtime_ns))
    return fact("repository", versions)
