"""Keeps a write from reaching a file outside the workspace that is a hard link to one inside."""

import os
import secrets
import stat
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from .._fs.folder import Folder
from .._fs.paths import within
from .._sandbox.changes import ALLOW, Action, Answer, Change


class HardLinks:
    """One command's watcher. Such a file is replaced with a copy, under all of its names inside."""

    def __init__(self, tops: Sequence[str], is_guarded: Callable[[str], bool]) -> None:
        """A name that is guarded counts as one outside."""
        self._tops = tops
        self._is_guarded = is_guarded
        self._names: dict[str, dict[int, set[str]]] = {}  # by top and inode; made when first needed
        self._linked: set[str] = set()  # since then

    def announce(self, change: Change) -> Answer:
        if self._names and change.has_source_file and change.kind == stat.S_IFREG:
            self._linked.update((change.path, str(change.source)))
        if change.waits and change.links > 1 and change.action in (Action.WRITE, Action.ATTRIBUTES):
            top = next(top for top in self._tops if within(change.path, top))
            with Folder.at(top) as folder:
                self._detach(folder, change.path[len(top) + 1 :])
        return ALLOW

    def _detach(self, top: Folder, path: str) -> None:
        if not (status := top.status(path)):
            return
        names = self._names_of(top, status)
        inside = {path, *(name for name in names if not self._is_guarded(f"{top.path}/{name}"))}
        if len(inside) < status.st_nlink:
            top.replace_with_copy(path)
            for name in inside - {path}:
                temporary = f"{secrets.token_hex(8)}.lock"
                with top.parent(path) as (source, own), top.parent(name) as (target, other):
                    os.link(
                        own, temporary, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False
                    )
                    os.rename(temporary, other, src_dir_fd=target, dst_dir_fd=target)
            self._names[top.path].pop(status.st_ino, None)
            self._linked.update(f"{top.path}/{name}" for name in inside)

    def _names_of(self, top: Folder, file: os.stat_result) -> set[str]:
        def leads_to_it(name: str) -> bool:
            return (status := top.status(name)) is not None and os.path.samestat(status, file)

        names = self._names_in(top)[file.st_ino]
        if sum(map(leads_to_it, names)) < min(len(names), file.st_nlink):  # a folder may have moved
            del self._names[top.path]
            names = self._names_in(top)[file.st_ino]
        return set(filter(leads_to_it, names))

    def _names_in(self, top: Folder) -> dict[int, set[str]]:
        if top.path not in self._names:
            self._names[top.path] = defaultdict(set)
            for above, _, _, fd in os.fwalk(dir_fd=top.fd):
                with suppress(OSError), os.scandir(fd) as entries:
                    for entry in entries:
                        self._names[top.path][entry.inode()].add(f"{above}/{entry.name}"[2:])
        names = self._names[top.path]
        for path in [path for path in self._linked if within(path, top.path)]:
            self._linked.remove(path)
            if status := top.status(name := path[len(top.path) + 1 :]):
                names[status.st_ino].add(name)
        return names
