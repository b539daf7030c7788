"""Finds a path inside the workspace, by descriptor.

Each step opens one name in a folder that is already open, and never follows a link: a link is
read, and its target walked like any other path. So swapping a folder for a link can't lead out.
"""

import difflib
import errno
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from .._core.errors import ToolError
from .._policy.paths import PathRules

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_PASS_THROUGH = FOLDER | getattr(os, "O_PATH", 0)
_MAX_LINKS = 40
_KINDS = {
    stat.S_IFDIR: "a folder; list it with list_files, or name a file in it",
    stat.S_IFIFO: "a FIFO (named pipe), not a regular file",
    stat.S_IFSOCK: "a socket, not a regular file",
    stat.S_IFCHR: "a device, not a regular file",
    stat.S_IFBLK: "a device, not a regular file",
}


@dataclass
class ResolvedPath:
    """Where a path leads: `name` in the open `folder`, below any folders still `missing`."""

    shown: str  # as the model wrote it
    path: str  # from the workspace, with links resolved; empty for the workspace itself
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

    def _require_regular(self, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            kind = _KINDS.get(stat.S_IFMT(status.st_mode), "not a regular file")
            raise ToolError(f"{self.shown} is {kind}")

    def make_parents(self) -> None:
        while self.missing:
            name = self.missing.pop(0)
            with suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=self.folder)
            below = os.open(name, _PASS_THROUGH, dir_fd=self.folder)
            os.close(self.folder)
            self.folder = below

    def refresh(self) -> None:
        self.status = None if self.missing else _status(self.folder, self.name)


class Tree:
    def __init__(self, root: str, rules: PathRules) -> None:
        self.root = root
        self.rules = rules

    @contextmanager
    def locate(
        self, path: str, *, write: bool = False, follow: bool = True, exists: bool = False
    ) -> Iterator[ResolvedPath]:
        """Walk to `path` under the rules. System errors inside become errors for the model."""
        shown = path or "."
        place = None
        try:
            place = self._walk(shown, write, follow)
            if exists and place.status is None:
                linked = place.name != os.path.basename(os.path.normpath(shown))
                what = f"{shown} leads to {place.path}, which" if linked else shown
                raise ToolError(f"{what} does not exist. {self._near(place)}")
            yield place
        except OSError as error:
            raise ToolError(_explained(shown, error)) from error
        finally:
            if place is not None:
                os.close(place.folder)

    def _walk(self, shown: str, write: bool, follow: bool) -> ResolvedPath:
        if "\0" in shown or not _encodable(shown):
            raise ToolError(f"{shown!r} holds a character that no path can; leave it out")
        if len(shown) > 4096:
            raise ToolError("the path is over 4096 characters; send the path alone")
        if shown == "~" or shown.startswith("~/"):
            raise self._outside(shown)
        folders = [os.open(self.root, _PASS_THROUGH)]
        names: list[str] = []  # the path so far; the last of them, and missing ones, aren't open
        pending, links, status = [shown], 0, None
        try:
            while pending:
                name = pending.pop()
                if name.startswith("/") or (name == ".." and not names):
                    rest = os.path.join(self.root, name, *reversed(pending))
                    names, pending, links = [], [self._inside(rest, shown)], links + 1
                elif "/" in name:
                    pending += (part for part in reversed(name.split("/")) if part not in ("", "."))
                elif name == "..":
                    names.pop()
                elif name != ".":
                    reachable = self._enter(folders, names, shown)
                    name, status = _entry(folders[-1], name) if reachable else (name, None)
                    if status and stat.S_ISLNK(status.st_mode) and (pending or follow):
                        # The rules hold for the path as spelled, not only for where it leads.
                        ahead = takewhile(lambda part: part != "..", reversed(pending))
                        self.rules.enforce("/".join([*names, name, *ahead]), shown, write=write)
                        pending.append(os.readlink(name, dir_fd=folders[-1]))
                        links += 1
                    else:
                        names.append(name)
                if links > _MAX_LINKS:
                    raise ToolError(f"{shown} is a loop of links; name the real file")
                while len(folders) > len(names) + 1:
                    os.close(folders.pop())
            if names and len(folders) > len(names):
                os.close(folders.pop())
            name, missing = (names or ["."])[-1], names[len(folders) - 1 : -1]
            status = None if missing else _status(folders[-1], name)
            path = "/".join(names)
            slash = "/" if path and status and stat.S_ISDIR(status.st_mode) else ""
            self.rules.enforce(path + slash, shown, write=write)
            return ResolvedPath(shown, path, folders.pop(), missing, name, status)
        finally:
            for fd in folders:
                os.close(fd)

    def _enter(self, folders: list[int], names: list[str], shown: str) -> bool:
        """Open the last of `names` as a folder. False if it, or one above it, is missing."""
        if len(folders) == len(names):
            self.rules.enforce("/".join(names) + "/", shown, write=False)
            with suppress(FileNotFoundError):
                folders.append(os.open(names[-1], _PASS_THROUGH, dir_fd=folders[-1]))
        return len(folders) > len(names)

    def _inside(self, absolute: str, shown: str) -> str:
        """An absolute path as one from the workspace. It may spell the workspace another way."""
        parts = [part for part in absolute.split("/") if part not in ("", ".")]
        root = self.root.split("/")[1:]
        for count in (len(root), *range(len(parts) + 1)):
            head, rest = parts[:count], parts[count:]
            if rest[:1] != [".."] and (
                head == root or os.path.realpath("/" + "/".join(head)) == self.root
            ):
                return "/".join(rest) or "."
        # A link outside may point straight at something inside.
        real = os.path.realpath(absolute)
        if real.startswith(f"{self.root}/"):
            return real[len(self.root) + 1 :]
        raise self._outside(shown)

    def _outside(self, shown: str) -> ToolError:
        """Models guess at the root, so the end of an absolute path is often right."""
        names = os.path.normpath(shown).lstrip("/").split("/")[-8:] if shown[:1] == "/" else []
        ends = ("/".join(names[start:]) for start in range(len(names)))
        example = next(filter(self._is_there, ends), "src/main.py")
        advice = f"Send a path inside it, such as {example}"
        if shown.startswith("/tmp/") and not self.root.startswith("/tmp/"):
            advice += ". Only commands see the /tmp that commands write to"
        return ToolError(f"{shown} leads outside the workspace ({self.root}). {advice}")

    def _is_there(self, path: str) -> bool:
        with suppress(ToolError, OSError), self.locate(f"./{path}") as place:
            return bool(path and place.status)
        return False

    def _near(self, place: ResolvedPath) -> str:
        """Names like the first missing one, from the folder where it should have been."""
        parts = place.path.split("/")
        depth = len(parts) - len(place.missing) - 1
        above, after = "".join(f"{part}/" for part in parts[:depth]), parts[depth + 1 :]
        known: dict[str, str] = {}
        with suppress(OSError), listing(place.folder) as entries:
            for entry in islice(entries, 5000):
                if not self.rules.hidden.match(above + entry.name + "/" * entry.is_dir()):
                    known[entry.name.casefold()] = entry.name
        close = difflib.get_close_matches(parts[depth].casefold(), known, cutoff=0.6)
        if close:
            choices = (above + "/".join([known[name], *after]) for name in close)
            return f"Did you mean {' or '.join(choices)}?"
        if "\\" in place.shown:
            return "Separate folders with /, not a backslash"
        return f"To find it, call list_files with glob='**/{parts[-1]}'"


@contextmanager
def listing(folder: int, name: str = ".") -> Iterator[Iterator[os.DirEntry[str]]]:
    fd = os.open(name, FOLDER, dir_fd=folder)
    try:
        with os.scandir(fd) as entries:
            yield entries
    finally:
        os.close(fd)


def _encodable(path: str) -> bool:
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        return False
    return True


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _entry(folder: int, name: str) -> tuple[str, os.stat_result | None]:
    """The entry called `name`, or one that differs from it only in Unicode form."""
    status = _status(folder, name)
    if status is None and "\\udc" in name:  # how results show a byte that isn't UTF-8
        raw = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), name)
        if status := _status(folder, raw):
            return raw, status
    if status is None and not name.isascii():
        wanted = unicodedata.normalize("NFC", name)
        with suppress(PermissionError), listing(folder) as entries:
            for entry in entries:
                if unicodedata.normalize("NFC", entry.name) == wanted:
                    return entry.name, _status(folder, entry.name)
    return name, status


def _explained(shown: str, error: OSError) -> str:
    advice = {
        errno.ENOTDIR: "a part of the path is a file, not a folder; check it with list_files",
        errno.ELOOP: "it turned into a link while it was being opened; try again",
        errno.ENOSPC: "no space left on the disk. Nothing was changed; free some space first",
        errno.EDQUOT: "the disk quota is used up. Nothing was changed; free some space first",
        errno.EACCES: "permission denied; use another path, or ask the user",
    }
    return f"{shown}: {advice.get(error.errno or 0, error.strerror or error)}"
