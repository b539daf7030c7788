"""For watchers that judge a file by its content, which a command must not change afterwards."""

import errno
import os
import secrets
import stat
from collections.abc import Callable
from contextlib import suppress

from .._core.deadline import NEVER
from .._fs.folder import MAX_READ_BYTES, Folder
from .._fs.renames import RenameLock
from .changes import ALLOW, Action, Answer, Change, Outcome, Refuse, Refused, Serve, memory_file

Judge = Callable[[bytes], bytes]  # returns what to write, or raises `Refused`


class Staging:
    """The command writes a file without a name, which gets one once it is closed and judged."""

    def __init__(self, root: str, report: Callable[[str, str], None]) -> None:
        """`report` gets the reason and the path of a refusal that the command can't be told of."""
        self._root = root
        self._report = report

    def write(self, change: Change, judge: Judge, start: bytes | None = None) -> Answer:
        """Have a file's new content judged, whether it is renamed into place or written there.

        One that is written begins as `start`, or else as a copy of the one that it replaces.
        """
        if change.kind != stat.S_IFREG:
            raise Refused("only a regular file can have that name")
        if change.action is Action.LINK:
            return Refuse(errno.EXDEV)
        if change.action is not Action.RENAME:
            return self._serve(change.path, judge, start)
        seal(change)
        above, name = os.path.split(str(change.source))
        with Folder.at(above) as folder:
            written = folder.read(name) or b""
            if (content := judge(written)) != written:
                folder.write(name, content)
        return ALLOW

    def _serve(self, path: str, judge: Judge, content: bytes | None) -> Serve:
        above, name = os.path.split(path)
        with Folder.at(above) as folder:
            start = folder.read(name) or b"" if content is None else content
            status, fd = folder.status(name), _filled(_nameless(folder), start)
        if status:
            os.fchmod(fd, stat.S_IMODE(status.st_mode))

        def after(outcome: Outcome) -> None:
            if outcome.open_file:
                return
            try:
                if outcome.succeeded:
                    with RenameLock.of(self._root).held(NEVER, alone=True):
                        if not status or os.path.lexists(path):  # or it was removed while open
                            _publish(fd, path, judge)
            except Refused as refused:
                self._report(refused.reason, path)
            except OSError as error:
                self._report(f"it could not be written ({error.strerror})", path)
            finally:
                os.close(fd)

        return Serve(f"/proc/self/fd/{fd}", after)


def in_memory(content: bytes) -> Serve:
    """What the command writes to it is lost."""
    fd = _filled(memory_file("served"), content)
    return Serve(f"/proc/self/fd/{fd}", lambda outcome: None if outcome.open_file else os.close(fd))


def seal(change: Change) -> None:
    """Before the source of a rename is judged: from now on, only its name leads to its content."""
    if change.source_is_shared:
        above, name = os.path.split(str(change.source))
        with Folder.at(above) as folder:
            folder.replace_with_copy(name)


def _nameless(folder: Folder) -> int:
    try:
        return os.open(".", os.O_TMPFILE | os.O_RDWR, 0o600, dir_fd=folder.fd)
    except OSError:  # not every file system has such files
        return memory_file("staged")


def _filled(fd: int, content: bytes) -> int:
    """Open for reading alone, or nothing could tell when the last writer has closed it."""
    with open(fd, "wb") as file:
        file.write(content)
        return os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)


def _publish(fd: int, path: str, judge: Judge) -> None:
    status, (above, name) = os.fstat(fd), os.path.split(path)
    if status.st_size > MAX_READ_BYTES:
        raise Refused(f"it is too large to check (over {MAX_READ_BYTES >> 20} MB)")
    written = os.pread(fd, status.st_size, 0)
    content = judge(written)
    with Folder.at(above) as folder:
        if content == written and not status.st_nlink:
            # The very file, since git's index has its inode.
            with suppress(OSError):
                temporary = f"{secrets.token_hex(8)}.lock"
                os.link(f"/proc/self/fd/{fd}", temporary, dst_dir_fd=folder.fd)
                folder.rename(temporary, name)
                return
        with folder.replacing(name) as file:
            file.write(content)
            os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
