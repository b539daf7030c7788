"""Looks at one path of the workspace. No link is ever followed."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from .._fs.ctimes import is_settled
from .._fs.resolve import FOLDER
from .records import NO_CONTENT, Entry, State
from .writer import Writer


@contextmanager
def parent_folder(root: str, path: str) -> Iterator[tuple[int, str]]:
    """The open folder of a path, and the path's last name. Raises if a link is on the way."""
    *folders, name = path.split("/")
    fd = os.open(root, FOLDER)
    try:
        for folder in folders:
            above, fd = fd, os.open(folder, FOLDER, dir_fd=fd)
            os.close(above)
        yield fd, name
    finally:
        os.close(fd)


def folder_entry(status: os.stat_result) -> Entry:
    return Entry(State(status.st_mode, NO_CONTENT))


def unsaved_entry(status: os.stat_result) -> Entry:
    version = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
    ctime = status.st_ctime_ns if is_settled(status.st_ctime_ns) else 0
    return Entry(State(status.st_mode, None), status.st_size, version, ctime)


def file_entry(
    writer: Writer, folder: int, name: str, status: os.stat_result, old: Entry, *, is_named: bool
) -> Entry:
    """The entry for anything but a folder, with its content saved if that can be done."""
    new = unsaved_entry(status)
    is_same_version = old.state.is_saved and new.version == old.version
    if is_same_version and old.ctime == status.st_ctime_ns and old.state.mode == status.st_mode:
        return old
    if status.st_size > writer.max_file_bytes:
        return new
    writer.deadline.check()
    try:
        data = _read(folder, name, status)
    except PermissionError:  # after `chmod 000`, the content is still the one that is known
        digest = old.state.digest if is_same_version else None
    except OSError:  # it has just been replaced
        digest = None
    else:
        digest = None if data is None else writer.save(data, replaces=old, is_named=is_named)
    return Entry(State(status.st_mode, digest), new.size, new.version, new.ctime)


def _read(folder: int, name: str, status: os.stat_result) -> bytes | None:
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(os.fsencode(name), dir_fd=folder)
    if not stat.S_ISREG(status.st_mode):
        return None
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        if not os.path.samestat(status, os.fstat(fd)):
            return None
        data = os.read(fd, status.st_size)
        while len(data) < status.st_size and (more := os.read(fd, status.st_size - len(data))):
            data += more
        return data
    finally:
        os.close(fd)
