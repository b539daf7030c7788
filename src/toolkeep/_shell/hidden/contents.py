"""Files that are hidden for what they hold: keys under any name, and copies of hidden files."""

import hashlib
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress

from cachetools import LRUCache

from ..._core.locks import fork_safe_lock
from ..._fs.ctimes import is_settled, version
from ..._fs.folder import Folder
from ..._fs.record import Record
from ..._policy.secrets import kinds

MAX_COPY_BYTES = 16 << 20
_MAX_LINES = 200  # by which a copy is recognised


class HiddenContents:
    """A copy is known by its name and by any of its secret lines, so it stays hidden when its
    folder moves and when the user edits it. Any thread may use this."""

    def __init__(self, root: str, writable: Sequence[str]) -> None:
        self._root = root
        self._copies = Record(root, writable, "-copies")
        self._keys: LRUCache[tuple[int, int, int], bool] = LRUCache(4096)  # by version
        self._lock = fork_safe_lock()

    @property
    def can_note_copies(self) -> bool:
        return self._copies.is_durable

    def candidates(self, paths: Iterable[str]) -> list[str]:
        names = self._copies.after("name ")
        return [
            path
            for path in paths
            if kinds.may_be_a_key(path) or (names and _name_of(path) in names)
        ]

    def is_key(self, path: str, folder: int | None = None) -> bool:
        status = self._status(path, folder)
        if not (status and kinds.MIN_KEY_BYTES <= status.st_size <= kinds.MAX_KEY_BYTES):
            return False
        with self._lock:
            is_key = self._keys.get(version(status))
        if is_key is None:
            is_key = kinds.is_key(self._read(path, folder, kinds.MAX_KEY_BYTES))
            if is_settled(status.st_ctime_ns):
                with self._lock:
                    self._keys[version(status)] = is_key
        return is_key

    def is_copy(self, path: str, folder: int | None = None) -> bool:
        if f"name {_name_of(path)}" not in self._copies:
            return False
        return self.is_copy_of(path, self._read(path, folder, 2 * MAX_COPY_BYTES))

    def is_copy_of(self, path: str, content: bytes, kind: str = "line") -> bool:
        """With the `kind` "opaque", only if nothing of it may be shown."""
        if f"name {_name_of(path)}" not in self._copies:
            return False
        return bool(self._copies.among(_facts(kind, path, content.splitlines())))

    def is_agents_copy(self, path: str) -> bool:
        status = self._status(path, None)
        return bool(status and _made(status) in self._copies)

    def expect_copy(self, path: str, content: bytes, stand_in: bytes, *, is_opaque: bool) -> None:
        """Before the copy is written."""
        shown = set(stand_in.splitlines())
        lines = [line for line in content.splitlines() if line.strip() and line not in shown]
        facts = [f"name {_name_of(path)}", *_facts("line", path, lines[:_MAX_LINES])]
        self._copies.add([*facts, *_facts("opaque", path, lines[: _MAX_LINES * is_opaque])])

    def note_copy(self, path: str) -> None:
        if self.is_copy(path) and (status := self._status(path, None)):
            self._copies.add([_made(status)])

    def _status(self, path: str, folder: int | None) -> os.stat_result | None:
        """Of a regular file."""
        name = f"{self._root}/{path}" if folder is None else os.path.basename(path)
        try:
            status = os.lstat(name, dir_fd=folder)
        except OSError:
            return None
        return status if stat.S_ISREG(status.st_mode) else None

    def _read(self, path: str, folder: int | None, max_bytes: int) -> bytes:
        above, name = os.path.split(f"{self._root}/{path}")
        with suppress(OSError):
            parent = Folder.at(above) if folder is None else Folder(os.dup(folder), above)
            with parent, parent.open(name) as file:
                return file.read(min(max_bytes, os.fstat(file.fileno()).st_size))
        return b""


def _name_of(path: str) -> str:
    return os.fsencode(os.path.basename(path).casefold()).hex()


def _facts(kind: str, path: str, lines: Iterable[bytes]) -> Iterable[str]:
    name = _name_of(path).encode()
    return (f"{kind} {hashlib.sha256(name + b' ' + line).hexdigest()}" for line in lines)


def _made(status: os.stat_result) -> str:
    return f"file {status.st_ino} {status.st_mtime_ns}"
