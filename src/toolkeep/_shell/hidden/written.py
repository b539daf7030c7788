"""The files that a command has written."""

import stat
import time
from contextlib import suppress

from ..._fs.folder import Folder
from ..._sandbox.changes import ALLOW, Action, Answer, Change

_CLOCK_NS = 20_000_000  # a file's time can lag this far
_WRITING_NS = 5_000_000_000


class WrittenFiles:
    """One command's watcher. Other threads may look."""

    def __init__(self) -> None:
        self.times: dict[str, int] = {}  # by path: when it was opened
        self._start = time.time_ns()
        self.heard_until = self._start  # of every earlier change, it has been told

    def announce(self, change: Change) -> Answer:
        if change.action in (Action.CREATE, Action.WRITE) and change.kind == stat.S_IFREG:
            self.times[change.path] = change.time or time.time_ns()
        elif change.action is Action.DELETE:
            self.times.pop(change.path, None)
        elif change.has_source_file:
            for rest in ("", *(f"/{rest}" for rest, _ in change.contents)):
                if written := self.times.get(f"{change.source}{rest}"):
                    self.times[change.path + rest] = (
                        written if rest else change.time or time.time_ns()
                    )
        return ALLOW

    def found_in(self, root: str) -> list[str]:
        """Where no supervisor tells: the files that have changed since the command began."""
        with suppress(OSError), Folder.at(root) as top:
            files = ((path, top.status(path)) for path, kind in top.walk() if kind == stat.S_IFREG)
            since = self._start - _CLOCK_NS
            return [f"{root}/{path}" for path, each in files if each and each.st_ctime_ns > since]
        return []

    def has_written(self, path: str, ctime: int) -> bool:
        """Whether the file's last change was this command's."""
        return -_CLOCK_NS < ctime - self.times.get(path, 0) < _WRITING_NS

    def may_not_have_heard_of(self, ctime: int) -> bool:
        return self.heard_until - _CLOCK_NS < ctime < time.time_ns() + _CLOCK_NS
