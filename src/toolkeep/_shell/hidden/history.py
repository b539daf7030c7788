"""Learns what hidden files held when they were committed."""

import os
from contextlib import suppress

from ..._core.locks import fork_safe_lock
from ..._fs.tree import Tree
from ..._git import credentials
from ..._git.repository import Repository, enclosing
from ..._policy.secrets.filter import KnownSecrets
from ..._policy.secrets.settings_file import read_settings
from .files import format_of, teach
from .opens import OpenWatch


class CommittedSecrets:
    """A long history takes seconds to read, so that waits until a program opens git's objects.
    Any thread may use it."""

    def __init__(self, tree: Tree, known: KnownSecrets) -> None:
        self._tree, self._known = tree, known
        self._repository: Repository | None = None
        self._watch: OpenWatch | None = None
        self._is_due = False
        self._lock = fork_safe_lock()

    def expect_command(self) -> None:
        if not self._repository and (repository := enclosing(self._tree.root)):
            with self._lock:
                packs = f"{repository.common_dir}/objects/pack"  # listed before any object is read
                self._watch = OpenWatch(os.path.dirname(packs))
                self._watch.add(packs)
                self._is_due |= not os.path.isdir(packs)
                self._repository = repository

    @property
    def is_due(self) -> bool:
        """It takes microseconds."""
        if not self._is_due and (watch := self._watch) and watch.may_have_seen_any:
            self._is_due = watch is self._watch
        return self._is_due

    def catch_up(self) -> None:
        """Before anything that a command has produced is shown."""
        if self.is_due:
            with self._lock:
                if self._watch and self._repository:
                    self._read(self._repository)
                self._watch, self._is_due = None, False

    def _read(self, repository: Repository) -> None:
        rules = self._tree.rules
        versions = list(credentials.committed_files(repository, rules.is_named_as_hidden))
        tracked = {path: content for path, content, is_tracked in versions if is_tracked}
        for path, content, _ in reversed(versions):
            with suppress(ValueError):
                if content != tracked.get(path) and (kind := format_of(rules, path, content)):
                    settings, public = read_settings(content, kind), tracked.get(path, b"")
                    gone = [
                        each for each in settings.secrets if os.fsencode(each.raw) not in public
                    ]
                    teach(self._known, settings, gone, f"committed {path}")
