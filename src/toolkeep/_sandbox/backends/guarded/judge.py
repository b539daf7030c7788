"""Says whether a command may read or change an entry, with the errors that level full gives.

Guards are held by inode, so they follow a folder that is renamed. Landlock decides what can be
read outside the writable folders; it knows nothing of modes, times or guards.
"""

from __future__ import annotations

import errno
import os
import stat
import unicodedata

from .calls import PATH_MAX, error
from .paths import Entry, Identity, Unnamed, identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


class _Guard:
    def __init__(self, hidden: bool, stand_in: str | None = None) -> None:
        self.hidden = hidden
        self.stand_in = stand_in


def _folded(name: bytes) -> bytes:
    """Some file systems, such as a Mac's that is shared with a container, ignore case and form."""
    if name.isascii():
        return name.lower()
    return os.fsencode(unicodedata.normalize("NFD", os.fsdecode(name)).casefold())


class Judge:
    def __init__(self, writable: list[str], may_become_job: bool) -> None:
        self.is_job = False
        self._may_become_job = may_become_job
        self._with_secrets: dict[Identity, int] = {}  # open folders that hold a hidden entry
        self._tops = {identity(os.stat(path)) for path in writable if os.path.exists(path)}
        self._pinned = set(self._tops)
        # By name and folder, which also holds when an editor replaces the file.
        self._entries: dict[bytes, dict[Identity, _Guard]] = {}
        self._folders: dict[Identity, _Guard] = {}
        self._hides_folders = False

    def add_guards(self, guards: dict[str, Any]) -> None:
        for path in guards["protected"]:
            self._add(path, _Guard(hidden=False))
        for path in guards["hidden"]:
            self._add(path, _Guard(hidden=True, stand_in=guards["stand_ins"].get(path)))
        for path in guards["pinned"]:
            if status := _status(path):
                self._pinned.add(identity(status))

    def _add(self, path: str, guard: _Guard) -> None:
        above, name = os.path.split(os.fsencode(path))
        if (fd := _reach(above)) is None:
            return
        folder = identity(os.fstat(fd))
        self._entries.setdefault(_folded(name), {})[folder] = guard
        if guard.hidden and self._may_become_job and folder not in self._with_secrets:
            self._with_secrets[folder] = fd
        else:
            os.close(fd)
        if (status := _status(path)) and stat.S_ISDIR(status.st_mode):
            self._folders[identity(status)] = guard
            self._hides_folders |= guard.hidden

    def stand_in(self, entry: Entry) -> str | None:
        """The file to read in place of a hidden one; None if the entry itself may be read."""
        if self._hides_folders:
            self._surroundings(entry)
        guard = self._guard(entry)
        if not guard or not guard.hidden:
            return None
        if guard.stand_in is None:
            raise error(errno.EACCES)
        return guard.stand_in

    def check_change(self, entry: Entry) -> Identity:
        """For creating the entry, or changing its content or attributes. Returns the writable
        folder that it lies in."""
        if self._guard(entry):
            raise error(errno.EROFS)
        if entry.status and identity(entry.status) in self._tops:
            return identity(entry.status)
        top, protected = self._surroundings(entry)
        if top is None:
            raise error(errno.EACCES)
        if protected:
            raise error(errno.EROFS)
        return top

    def check_removal(self, entry: Entry) -> Identity:
        """For taking the name away, or giving it to another file."""
        if self._guard(entry) or (entry.status and identity(entry.status) in self._pinned):
            raise error(errno.EBUSY)
        return self.check_change(entry)

    def check_move(self, entry: Entry) -> Identity:
        """A job that kept moving a secret's folder could hide it from the next command's survey."""
        if self.is_job and entry.status and entry.kind == stat.S_IFDIR:
            moved = identity(entry.status)
            if any(moved in _upwards(fd, at) for at, fd in list(self._with_secrets.items())):
                raise error(errno.EBUSY)
        return self.check_removal(entry)

    def check_unnamed(self, file: Unnamed) -> None:
        """Pipes and deleted files are free, except one that may have been guarded: a command can
        keep an O_PATH descriptor of a secret until the user replaces it."""
        if file.former_path.startswith((b"pipe:", b"socket:")):
            return
        names = map(_folded, file.former_path.split(b"/"))
        if file.status.st_nlink or any(name in self._entries for name in names):
            raise error(errno.EACCES)

    def _guard(self, entry: Entry) -> _Guard | None:
        places = self._entries.get(_folded(entry.name))
        return places.get(entry.folder_id) if places else None

    def _surroundings(self, entry: Entry) -> tuple[Identity | None, bool]:
        """Climb to the writable folder above an entry. Returns that, if there is one, and whether
        a protected folder lay on the way. Nothing moves into or out of a guarded folder, so a
        rename during the climb can't change the answer."""
        protected = False
        for folder in _upwards(entry.folder, entry.folder_id):
            if guard := self._folders.get(folder):
                if guard.hidden:
                    raise error(errno.EACCES)
                protected = True
            if folder in self._tops:
                return folder, protected
        return None, protected


def _upwards(start: int, here: Identity) -> Iterator[Identity]:
    """An open folder, and each folder above it."""
    fd, below = start, None
    try:
        while here != below:
            yield here
            previous, fd = fd, os.open(b"..", os.O_PATH, dir_fd=fd)
            if previous != start:
                os.close(previous)
            below, here = here, identity(os.fstat(fd))
    finally:
        if fd != start:
            os.close(fd)


def _status(path: str) -> os.stat_result | None:
    if (fd := _reach(os.fsencode(path))) is None:
        return None
    try:
        return os.fstat(fd)
    finally:
        os.close(fd)


def _reach(path: bytes, start: int | None = None) -> int | None:
    """None if it has gone. It takes several steps where folders nest past the longest path."""
    try:
        if len(path) < PATH_MAX:
            return os.open(path, os.O_PATH | os.O_NOFOLLOW, dir_fd=start)
        cut = path.rindex(b"/", 0, PATH_MAX)
        above = os.open(path[:cut], os.O_PATH, dir_fd=start)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        return _reach(path[cut + 1 :], above)
    finally:
        os.close(above)
