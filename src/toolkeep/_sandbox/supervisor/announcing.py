"""The supervisor's end of the seam: tells the host of each change, and gets its answers.

Most changes need no answer, such as a new file with an ordinary name. Those are appended to a log
that the host reads when it likes, and always before it answers a question.
"""

from __future__ import annotations

import _socket
import errno
import fcntl
import marshal
import os
import struct
import time

from ..launcher.channel import receive, send
from ..launcher.kernel import Kernel
from .calls import Call, Done, error
from .paths import Identity, identity, through_proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..launcher.plans import Notice

_MAX_UNREAD = 4096  # notices in the log, before the host is made to read and empty it


_IN_CLOSE_WRITE, _IN_ONESHOT = 0x8, 0x80000000
_EVENT = struct.Struct("iIII")  # the watch, the kind, a cookie, the length of the name
_MAX_FILES = 512  # of any more, only the command's end tells
_RECENT = 8


class OpenFiles:
    """Tells when a file that the command writes has been closed, which no call announces."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._files: dict[int, Callable[[int], None]] = {}  # by a descriptor of ours
        self._inotify = -1
        self._watched: dict[int, list[int]] = {}  # those that no lease can be had on, by watch
        self._checks = 0

    def __bool__(self) -> bool:
        return bool(self._files)

    def add(self, fd: int, on_close: Callable[[int], None]) -> bool:
        """`fd` is open for writing. `on_close` gets another descriptor of the file. False if
        nothing will tell."""
        if len(self._files) >= _MAX_FILES:
            return False
        try:
            own = os.open(through_proc(fd), os.O_RDONLY | os.O_NONBLOCK)
        except PermissionError:
            return False
        try:
            fcntl.fcntl(own, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:  # as it should be
            pass
        except OSError:  # only a file's owner gets a lease, and not on every file system
            self._watch(own)
        self._files[own] = on_close
        return True

    def check(self, *, thoroughly: bool = False) -> None:
        """Before each call, so a program that keeps many files open is spared most of the work."""
        self._checks += 1
        files = list(self._files)
        if not thoroughly and self._checks % (len(files) or 1):
            files = files[-_RECENT:]
        for fd in [*filter(has_no_writer, files), *self._closed_by_events()]:
            if on_close := self._files.pop(fd, None):
                try:
                    on_close(fd)
                finally:
                    os.close(fd)

    def _watch(self, fd: int) -> None:
        """It tells of the first writer that closes the file, which is less exact."""
        try:
            if self._inotify < 0:
                self._inotify = self._kernel("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
            kinds = _IN_CLOSE_WRITE | _IN_ONESHOT
            watch = self._kernel("inotify_add_watch", self._inotify, through_proc(fd), kinds)
        except OSError:
            return
        self._watched.setdefault(watch, []).append(fd)

    def _closed_by_events(self) -> list[int]:
        if not self._watched:
            return []
        try:
            events = os.read(self._inotify, 1 << 16)
        except BlockingIOError:
            return []
        return [
            fd for watch, *_ in _EVENT.iter_unpack(events) for fd in self._watched.pop(watch, ())
        ]


def has_no_writer(fd: int) -> bool:
    """Only then does the kernel give a lease. That covers mappings, and descriptors in transit."""
    try:
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return False
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return True


class HostGone(OSError):
    """Nobody is left to judge a change, so it fails."""


class Host:
    def __init__(
        self, questions: int, log: int, open_files: OpenFiles, tells_results: bool
    ) -> None:
        self._questions = _socket.socket(fileno=questions)
        self._log = log
        fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)  # the host empties it now and then
        self._unread = 0
        self._number = 0  # of the last question
        self.awaited: list[int] = []  # questions whose outcome the host wants
        self.open_files = open_files
        self._tells_results = tells_results
        self.unsettled: list[bytes] = []  # the paths that the present call may have changed
        self._open_paths: dict[bytes, Identity] = {}  # with the file that was last opened there

    def tell(self, notice: Notice) -> None:
        self._expect_result(notice)
        self._append(notice, None)

    def settle(self) -> None:
        """The call has been made, or has failed."""
        paths, self.unsettled = self.unsettled, []
        for path in paths:
            self._tell_result(path)

    def _expect_result(self, notice: Notice) -> None:
        action, path, source, *_ = notice
        if not self._tells_results or action == "read":
            return
        moved = source if action == "rename" else None
        if moved and moved in self._open_paths:  # its closing will tell
            self._open_paths[path] = self._open_paths[moved]
        elif action != "attributes" or path not in self._open_paths:
            self.unsettled.append(path)
        if moved:
            self.unsettled.append(moved)

    def _tell_result(self, path: bytes, status: os.stat_result | None = None) -> None:
        try:
            status = status or os.lstat(path)
            fields: tuple[int, ...] | None = (
                status.st_mode,
                status.st_ino,
                status.st_size,
                status.st_mtime_ns,
            )
        except (FileNotFoundError, NotADirectoryError):
            fields = 0, 0, 0, 0
        except OSError:  # such as a path that is too long; the host then looks for itself
            fields = None
        self._append(("settled", path, None, 0, 0), fields)

    def _append(self, notice: Notice, status: tuple[int, ...] | None) -> None:
        record = marshal.dumps((notice, time.time_ns(), status))
        os.write(self._log, len(record).to_bytes(4, "little") + record)
        self._unread += 1
        if self._unread > _MAX_UNREAD:
            self._report({})

    def ask(
        self, call: Call, notice: Notice, *, is_notable: bool = True, is_shared: bool = False
    ) -> int | None:
        """Raises a refusal. Returns a file to open in place of the one named, if there is one."""
        self._number += 1
        self._expect_result(notice)
        details = is_notable, call.program() if is_notable else b"", is_shared
        answer, fds = self._exchange({"number": self._number, "notice": notice, "details": details})
        for fd in fds:
            call.hold(fd)
        if answer["errno"] is not None:
            raise error(answer["errno"]) if answer["errno"] else Done
        if answer["wants_outcome"]:
            self.awaited.append(self._number)
        if answer["serves"] and not fds:
            raise error(errno.EMFILE)
        return fds[0] if fds else None

    def report_opened(self, fd: int, *, is_served: bool) -> None:
        """The file that the last question was about is open for writing."""
        number = self.awaited.pop() if self.awaited else None
        path = self.unsettled.pop() if self.unsettled else None

        def on_close(file: int) -> None:
            if number:
                self._report({"number": number, "succeeded": True})
            if path and is_served:
                self._open_paths.pop(path, None)
                self._tell_result(path)
            elif path:
                self._tell_closed(file, path)

        opened = identity(os.fstat(fd))
        if (number or path) and self.open_files.add(fd, on_close) and path:
            self._open_paths[path] = opened
        if number:
            self._report({"number": number, "opened": opened})

    def _tell_closed(self, fd: int, opened_as: bytes) -> None:
        """Of this very file, since the user may have saved another in its place."""
        status, paths = os.fstat(fd), {opened_as}
        try:
            present = os.readlink(through_proc(fd))
            paths.add(present.removesuffix(b" (deleted)"))
        except OSError:
            present = opened_as
        for path in paths:
            if self._open_paths.get(path) == identity(status):
                del self._open_paths[path]
            elif path != present:
                continue
            self._tell_result(path, status)

    def report(self, *, succeeded: bool) -> None:
        """What has come of the changes that were asked about."""
        while self.awaited:
            self._report({"number": self.awaited.pop(), "succeeded": succeeded})

    def report_failure(self, reason: str) -> None:
        send(self._questions, {"error": reason})

    def _report(self, message: dict[str, Any]) -> None:
        try:  # noqa: SIM105
            self._exchange(message)
        except HostGone:  # the command still gets its moment to tidy up
            pass

    def _exchange(self, message: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
        try:
            send(self._questions, message)
            answer, fds = receive(self._questions)
        except ConnectionError:
            answer = None
        if answer is None:
            raise HostGone(errno.EIO, "the host has gone")
        self._unread = 0
        return answer, fds
