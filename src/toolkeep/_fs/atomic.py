"""Changes files so that a failure at any moment leaves them whole."""

import errno
import fcntl
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .errors import NoPermission
from .resolve import FOLDER, ResolvedPath

LOCK_TIMEOUT = 6
TEMPORARY_NAMES = ".toolkeep-*.tmp"


@contextmanager
def locked(place: ResolvedPath, deadline: Deadline, *others: ResolvedPath) -> Iterator[int]:
    """Keep other toolkeep processes out of the file's folder, which is made if need be.

    The folders of `others` are locked too. All processes lock folders in the same order.
    """
    with place.with_parents(), ExitStack() as stack:
        folders = {}
        for each in (*others, place):
            folder = os.open(".", FOLDER, dir_fd=each.folder)
            stack.callback(_unlock, folder)
            status = os.fstat(folder)
            folders[status.st_dev, status.st_ino] = folder
        for key in sorted(folders):
            _lock(folders[key], place.shown, deadline)
        for each in (*others, place):
            each.refresh()
        yield folder


def _lock(folder: int, shown: str, deadline: Deadline) -> None:
    give_up_at = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            deadline.check()
        except OSError:
            return  # a file system without locks, where `replace` still notices most changes
        else:
            return
        if time.monotonic() > give_up_at:
            raise ToolError(
                f"{shown} was not changed: another program has held the lock on its folder for "
                f"{LOCK_TIMEOUT} s. Try again, or stop that program"
            )
        time.sleep(0.001)


@contextmanager
def holding(fd: int, kind: int, deadline: Deadline, interval: float) -> Iterator[None]:
    """Wait for a lock on `fd`, trying every `interval` seconds. It closes `fd` at the end."""
    try:
        while not _try_lock(fd, kind):
            deadline.check()
            time.sleep(interval)
        yield
    finally:
        _unlock(fd)


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _unlock(fd: int) -> None:
    with suppress(OSError):  # closing isn't enough, if the host has forked meanwhile
        fcntl.flock(fd, fcntl.LOCK_UN)
    os.close(fd)


def chunks(fd: int, deadline: Deadline) -> Iterator[bytes]:
    offset = 0
    while chunk := os.pread(fd, 1 << 20, offset):
        deadline.check()
        offset += len(chunk)
        yield chunk


def replace(
    place: ResolvedPath,
    folder: int,
    data: Iterable[bytes],
    like: int | None,
    deadline: Deadline,
    mode: int | None = None,
) -> None:
    """Put a new file at `place`, with the mode, owner and attributes of the open file `like`.

    With `mode`, the file gets that one and no other owner, and even a read-only file is replaced.
    """
    before = place.status
    if before and mode is None:
        _require_writable(place, folder)
    name = TEMPORARY_NAMES.replace("*", secrets.token_hex(8))
    fd, unnamed = _temporary(folder, name, 0o644 if like is None and mode is None else 0o600)
    try:
        for chunk in data:
            _write_all(fd, chunk)
        if like is not None:
            copy_extended_attributes(like, fd)
        if mode is not None:
            os.fchmod(fd, mode)
        elif like is not None:
            _copy_owner_and_mode(like, fd)
        os.fsync(fd)
        deadline.check()
        place.refresh()
        if _version(place.status) != _version(before):
            raise _changed_meanwhile(place)
        if unnamed:
            with suppress(OSError):  # something else has that name
                remove_leftover(folder, place.name)
                name = _last_step_name(place.name)
            os.link(f"/proc/self/fd/{fd}", name, dst_dir_fd=folder, follow_symlinks=True)
        os.rename(name, place.name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(name, dir_fd=folder)
        raise
    finally:
        os.close(fd)
    with suppress(OSError):  # the change is made; not every file system can flush a folder
        os.fsync(folder)


def remove_leftover(folder: int, name: str) -> None:
    """Of a `replace` whose process was killed between its last two steps."""
    with suppress(FileNotFoundError):
        os.unlink(_last_step_name(name), dir_fd=folder)


def _last_step_name(name: str) -> str:
    return TEMPORARY_NAMES.replace("*", hashlib.sha256(os.fsencode(name)).hexdigest()[:16])


def append(place: ResolvedPath, data: bytes, deadline: Deadline) -> None:
    fd = place.open_file(os.O_WRONLY | os.O_APPEND)
    try:
        before = os.fstat(fd)
        if before.st_nlink > 1:
            raise _changed_meanwhile(place)
        deadline.check()
        try:
            _write_all(fd, data)
            os.fsync(fd)
        except BaseException:
            os.ftruncate(fd, before.st_size)
            raise
    finally:
        os.close(fd)


def rename(source: ResolvedPath, target: ResolvedPath) -> None:
    """Move without replacing: a link fails on a name that is taken, where a rename wouldn't."""
    folders = {"src_dir_fd": source.folder, "dst_dir_fd": target.folder}
    if not source.is_folder:
        try:
            os.link(source.name, target.name, follow_symlinks=False, **folders)
        except OSError as error:
            if error.errno == errno.EEXIST:
                raise
        else:
            try:
                os.unlink(source.name, dir_fd=source.folder)
            except OSError:
                os.unlink(target.name, dir_fd=target.folder)
                raise
            return
    os.rename(source.name, target.name, **folders)  # a folder, or no hard links to be had


def _changed_meanwhile(place: ResolvedPath) -> ToolError:
    return ToolError(f"{place.shown} is being changed by something else; try again", retryable=True)


def _require_writable(place: ResolvedPath, folder: int) -> None:
    if os.access(place.name, os.W_OK, dir_fd=folder):
        return
    with suppress(PermissionError):  # the system knows the cause, which may be a read-only mount
        os.close(place.open_file(os.O_WRONLY))
    raise NoPermission(f"{place.shown} is read-only; ask the user, or chmod it first")


def _temporary(folder: int, name: str, mode: int) -> tuple[int, bool]:
    """Without a name if possible, so that a killed writer leaves nothing behind."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder), True
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), False


def _write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def _copy_owner_and_mode(source: int, target: int) -> None:
    status = os.fstat(source)
    for user, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(target, user, group)
    with suppress(PermissionError):  # some file systems have no modes
        os.fchmod(target, stat.S_IMODE(status.st_mode))


def copy_extended_attributes(source: int, target: int) -> None:
    with suppress(OSError, AttributeError):
        for key in os.listxattr(source):
            if key != "security.capability":  # new content must not inherit privileges
                with suppress(OSError):
                    os.setxattr(target, key, os.getxattr(source, key))


def _version(status: os.stat_result | None) -> object:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)
