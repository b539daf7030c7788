"""Keeps a write from reaching a file outside the workspace that is a hard link to one inside."""

import os
import secrets
import stat
from collections.abc import Callable, Sequence

from .._fs.folder import Folder
from .._fs.links import LinkedNames
from .._sandbox.changes import ALLOW, Action, Answer, Change


class HardLinks:
    """One command's watcher. Such a file is replaced with a copy, under all of its names inside."""

    def __init__(self, tops: Sequence[str], is_guarded: Callable[[str], bool]) -> None:
        """A name that is guarded counts as one outside."""
        self._linked = LinkedNames(tops)
        self._is_guarded = is_guarded

    def announce(self, change: Change) -> Answer:
        if change.has_source_file and change.kind == stat.S_IFREG:
            self._linked.note(change.path, str(change.source))
        if change.waits and change.links > 1 and change.action in (Action.WRITE, Action.ATTRIBUTES):
            self._detach(change.path)
        return ALLOW

    def _detach(self, path: str) -> None:
        others = {name for name in self._linked.of(path) - {path} if not self._is_guarded(name)}
        above, name = os.path.split(path)
        with Folder.at(above) as folder:
            if not (status := folder.status(name)) or len(others) + 1 >= status.st_nlink:
                return
            folder.replace_with_copy(name)
            for other in others:
                with Folder.at(os.path.dirname(other)) as target:
                    temporary = f"{secrets.token_hex(8)}.lock"
                    folders = {"src_dir_fd": folder.fd, "dst_dir_fd": target.fd}
                    os.link(name, temporary, follow_symlinks=False, **folders)
                    target.rename(temporary, os.path.basename(other))
        self._linked.forget(status.st_ino)
        self._linked.note(path, *others)
