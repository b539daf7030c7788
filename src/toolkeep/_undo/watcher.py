"""Fills a journal from what a command's supervisor announces, and from the file tools."""

import os
import secrets
import stat
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property

from .._fs.links import LinkedNames
from .._git.repository import enclosing, read_small
from .._sandbox.changes import ALLOW, Action, Answer, Change, Refused
from .database import HistoryError
from .journal import Journal, Loss
from .records import State, git_dir_of, is_gits

_LOSSES = {Action.WRITE: Loss.CONTENT, Action.ATTRIBUTES: Loss.ATTRIBUTES}


class JournalWatcher:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._top = f"{journal.root}/"
        self._linked = LinkedNames([journal.root])
        self._siblings: dict[str, list[str]] = {}  # other names of a file that is being changed
        self._repositories: set[str] = set()
        self._exchange: tuple[str, str, list[State], int] | None = None
        self.failure: str | None = None  # why a change that didn't wait is not in the journal

    def announce(self, change: Change) -> Answer:
        path = self._relative(change.path)
        if not path or change.action is Action.READ:
            return ALLOW
        try:
            if change.action is Action.SETTLED:
                self._settle(path, change)
            elif not (path.endswith(".lock") and is_gits(path) and not change.has_source_file):
                self._record(path, change)
        except HistoryError as error:
            if change.waits:
                raise Refused(error.message) from None
            self.failure = error.message
        return ALLOW

    @cached_property
    def _outer(self) -> tuple[str | None, str | None]:
        """The workspace's repository may lie outside it."""
        repository = enclosing(self._journal.root)
        return (repository.git_dir, repository.common_dir) if repository else (None, None)

    def _relative(self, path: str) -> str | None:
        if path.startswith(self._top):
            return path[len(self._top) :]
        return path if self._outer[1] and path.startswith(f"{self._outer[1]}/") else None

    def _settle(self, path: str, change: Change) -> None:
        if self._exchange and self._exchange[1] == path:
            (source, _, states, inode), self._exchange = self._exchange, None
            if change.status and change.status[1] == inode:
                aside = f"{path}.{secrets.token_hex(4)}"
                self._journal.note_move(path, aside, states[1])
                self._journal.note_move(source, path, states[0])
                self._journal.note_move(aside, source, states[1])
            return
        self._journal.settle(path, change.status)
        for sibling in self._siblings.pop(path, ()):
            self._journal.settle(sibling)

    def _record(self, path: str, change: Change) -> None:
        journal = self._journal
        source = self._relative(str(change.source)) if change.action is Action.RENAME else None
        if change.has_source_file and change.kind == stat.S_IFREG:
            self._linked.note(change.path, str(change.source))
        if source and source.endswith(".lock") and is_gits(source):
            source = None
        if is_gits(path) and "/objects/" not in path:
            self._pin_repository(path)
        if not change.waits:
            for each in filter(None, (source, path)):
                journal.note_new(each, change.time)
        elif source and change.is_exchange:  # which destroys nothing, and is announced twice
            states, inode = (
                [journal.look(source), journal.look(path)],
                os.lstat(str(change.source)).st_ino,
            )
            self._exchange = self._exchange or (source, path, states, inode)
        elif source and (change.is_folder or not journal.has_content_of(source)):
            journal.before_move(source, path)
        else:
            for each in filter(None, (source, path)):
                journal.before(each, _LOSSES.get(change.action, Loss.NAME))
        if source and not (change.is_exchange or change.is_folder):
            journal.note_rename(source, path)
        if change.links > 1 and change.action in _LOSSES and change.path.startswith(self._top):
            self._record_siblings(path, change)

    def _record_siblings(self, path: str, change: Change) -> None:
        names = [name[len(self._top) :] for name in self._linked.of(change.path)]
        self._siblings[path] = [name for name in names if name != path]
        for name in self._siblings[path]:
            if change.waits:
                self._journal.before(name, _LOSSES[change.action])
            else:
                self._journal.note_new(name, change.time)

    def _pin_repository(self, path: str) -> None:
        """Note where its HEAD is, so that a restore can tell whether anybody has moved it since."""
        git_dir, common_dir = self._outer if path.startswith("/") else [git_dir_of(path)] * 2
        if not git_dir or git_dir in self._repositories or self._journal.has_made(git_dir):
            return
        self._repositories.add(git_dir)
        head = os.fsdecode(read_small(os.path.join(self._top, git_dir, "HEAD"))).strip()
        pinned = {f"{git_dir}/HEAD": Loss.CONTENT, f"{common_dir}/packed-refs": Loss.ATTRIBUTES}
        if head.startswith("ref: refs/") and ".." not in head:
            pinned[f"{common_dir}/{head[5:]}"] = Loss.CONTENT
        for name, loss in pinned.items():
            with suppress(HistoryError):  # the change itself will tell
                self._journal.before(name, loss)
                self._journal.settle(name)


@dataclass(frozen=True)
class FileJournal:
    """What the file tools tell a journal."""

    journal: Journal

    def changing(self, path: str) -> AbstractContextManager[None]:
        return self.journal.making(path)

    def before_replacing(self, path: str) -> None:
        self.journal.before(path, Loss.NAME)

    def before_appending(self, path: str) -> None:
        self.journal.before(path, Loss.CONTENT)

    def before_moving(self, source: str, path: str) -> None:
        self.journal.before_move(source, path)
