"""Follows a path from a root, by descriptor.

Each step opens one name in a folder that is already open, and never follows a link: a link is
read, and its target walked like any other path. So swapping a folder for a link can't lead out.
"""

import errno
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile

from .._core.errors import ToolError
from .._policy.paths import PathRules
from .errors import IsFolder, NoPermission

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
PASS_THROUGH = FOLDER | getattr(os, "O_PATH", 0)
_MAX_LINKS = 40
_KINDS = {
    stat.S_IFIFO: "a FIFO (named pipe)",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


@dataclass
class ResolvedPath:
    """Where a path leads: `name` in the open `folder`, below any folders still `missing`."""

    shown: str  # as the model wrote it
    path: str  # from the root, with links resolved; empty for the root itself
    folder: int
    missing: list[str]
    name: str
    status: os.stat_result | None

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)

    def open_file(self, flags: int = os.O_RDONLY) -> int:
        """Open a regular file. Nothing else is ever waited for."""
        if self.status is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        self._require_regular(self.status)
        fd = os.open(self.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.folder)
        try:
            self.status = os.fstat(fd)
            self._require_regular(self.status)
        except BaseException:
            os.close(fd)
            raise
        return fd

    @contextmanager
    def opened(self) -> Iterator[int]:
        fd = self.open_file()
        try:
            yield fd
        finally:
            os.close(fd)

    def _require_regular(self, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            raise IsFolder(
                lambda tools: (
                    f"{self.shown} is a folder; list it with {tools.listing}, or name a file in it"
                )
            )
        if not stat.S_ISREG(status.st_mode):
            kind = _KINDS.get(stat.S_IFMT(status.st_mode), "a link")
            raise ToolError(f"{self.shown} is {kind}, not a regular file")

    @contextmanager
    def with_parents(self) -> Iterator[None]:
        """Make the missing folders, and take them away again if the work in them fails."""
        with ExitStack() as above, ExitStack() as on_failure:
            while self.missing:
                name = self.missing.pop(0)
                with suppress(FileExistsError):
                    os.mkdir(name, 0o755, dir_fd=self.folder)
                    on_failure.callback(_remove_if_empty, self.folder, name)
                below = os.open(name, PASS_THROUGH, dir_fd=self.folder)
                above.callback(os.close, self.folder)
                self.folder = below
            yield
            on_failure.pop_all()

    def refresh(self) -> None:
        self.status = None if self.missing else _status(self.folder, self.name)


class Resolver:
    """One walk along one path.

    `inside` turns an absolute path into one from the root, or raises. `root` is how such paths
    spell the root, and `root_fd` is the open root, which the resolver closes.
    """

    def __init__(
        self,
        root: str,
        root_fd: int,
        inside: Callable[[str], str],
        rules: PathRules,
        shown: str,
        *,
        write: bool,
    ) -> None:
        self._root = root
        self._inside = inside
        self._rules = rules
        self._shown = shown
        self._write = write
        self._pending = [shown]  # what is left of the path, the next part last
        self._names: list[str] = []  # the path so far
        self._folders = [root_fd]  # those of its folders that exist, open
        self._links = 0

    def resolve(self, *, follow: bool) -> ResolvedPath:
        """With `follow`, a link at the path's end is followed like those before it."""
        try:
            while self._pending:
                self._step(self._pending.pop(), follow)
            return self._arrive()
        finally:
            self._keep_open(0)

    def _step(self, part: str, follow: bool) -> None:
        if part.startswith("/") or (part == ".." and not self._names):
            self._start_over(os.path.join(self._root, part, *reversed(self._pending)))
        elif "/" in part:
            self._pending += (name for name in reversed(part.split("/")) if name not in ("", "."))
        elif part == "..":
            self._names.pop()
            self._keep_open(len(self._names) + 1)
        elif part != ".":
            self._descend(part, follow)

    def _start_over(self, absolute: str) -> None:
        self._count_link()
        self._names, self._pending = [], [self._inside(absolute)]
        self._keep_open(1)

    def _descend(self, name: str, follow: bool) -> None:
        status = None
        if self._enter_last():
            name, status = _entry(self._folders[-1], name)
        if status and stat.S_ISLNK(status.st_mode) and (self._pending or follow):
            self._follow(name)
        else:
            self._names.append(name)

    def _enter_last(self) -> bool:
        """Open the last name as a folder. False if it, or one above it, is missing."""
        if len(self._folders) == len(self._names):
            path, above = "/".join(self._names) + "/", self._folders[-1]
            if self._rules.hides(path, above):  # those above it were judged on the way
                self._enforce(path, above, write=False)
            with suppress(FileNotFoundError):
                self._folders.append(os.open(self._names[-1], PASS_THROUGH, dir_fd=above))
        return len(self._folders) > len(self._names)

    def _follow(self, link: str) -> None:
        # The rules hold for the path as spelled, not only for where it leads.
        ahead = takewhile(lambda part: part != "..", reversed(self._pending))
        self._enforce("/".join([*self._names, link, *ahead]), None, write=self._write)
        self._pending.append(os.readlink(link, dir_fd=self._folders[-1]))
        self._count_link()

    def _count_link(self) -> None:
        self._links += 1
        if self._links > _MAX_LINKS:
            raise ToolError(f"{self._shown} is a loop of links; name the real file")

    def _arrive(self) -> ResolvedPath:
        names = self._names
        self._keep_open(max(len(names), 1))
        name = names[-1] if names else "."
        missing = names[len(self._folders) - 1 : -1]
        folder = None if missing else self._folders[-1]
        status = None if folder is None else _status(folder, name)
        path = "/".join(names)
        slash = "/" if path and status and stat.S_ISDIR(status.st_mode) else ""
        self._enforce(path + slash, folder, write=self._write)
        return ResolvedPath(self._shown, path, self._folders.pop(), missing, name, status)

    def _enforce(self, path: str, folder: int | None, *, write: bool) -> None:
        try:
            self._rules.enforce(path, self._shown, write=write, folder=folder)
        except ToolError as refusal:
            raise NoPermission(refusal.message) from None

    def _keep_open(self, count: int) -> None:
        while len(self._folders) > count:
            os.close(self._folders.pop())


@contextmanager
def scanned(folder: int, name: str = ".") -> Iterator[Iterator[os.DirEntry[str]]]:
    fd = os.open(name, FOLDER, dir_fd=folder)
    try:
        with os.scandir(fd) as entries:
            yield entries
    finally:
        os.close(fd)


def _remove_if_empty(folder: int, name: str) -> None:
    with suppress(OSError):
        os.rmdir(name, dir_fd=folder)


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _entry(folder: int, name: str) -> tuple[str, os.stat_result | None]:
    """The entry called `name`, or one that a result would show just like it."""
    status = _status(folder, name)
    if status is None and "\\" in name:  # how results show a newline, or a byte that isn't UTF-8
        raw = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), name)
        raw = raw.replace("\\n", "\n")
        if status := _status(folder, raw):
            return raw, status
    if status is None and not name.isascii():
        wanted = unicodedata.normalize("NFC", name)
        with suppress(PermissionError), scanned(folder) as entries:
            for entry in entries:
                if unicodedata.normalize("NFC", entry.name) == wanted:
                    return entry.name, _status(folder, entry.name)
    return name, status
