"""An audit trail in JSON Lines."""

import fcntl
import hashlib
import io
import json
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ._core.errors import ConfigError
from ._core.event import ToolEvent
from ._fs import own_files
from ._runtime.drivers import running_loop

__all__ = ["AuditLog"]

_MAX_CHARACTERS = 128 * 1024  # of one argument; every command fits


class AuditLog:
    """A listener that appends each event but progress to a file. Processes may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))
        own_files.claim(os.path.expanduser(path))
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            self._open().close()
        except OSError as error:
            raise ConfigError(f"can't write the audit log {path}: {error}") from error

    def __call__(self, event: ToolEvent) -> Future[None] | None:
        """On an event loop, or while the file is locked, a thread writes the lines, in order."""
        if event.kind == "progress":
            return None
        record = event.to_dict() | {"pid": os.getpid()}
        if event.kind == "start" or event.duration is not None:
            del record["args"]  # they are on the line of its decision
        backlog = _backlog_of(self.path, os.getpid())
        if backlog.is_empty and running_loop() is None:
            with suppress(BlockingIOError):
                self._append(record, fcntl.LOCK_NB)
                return None
        return backlog.add(partial(self._append, record))

    def _open(self) -> io.FileIO:
        """Each time, so the file may be rotated, and nothing is held or inherited."""
        return open(self.path, "a+b", 0, opener=lambda path, flags: os.open(path, flags, 0o600))

    def _append(self, record: dict[str, Any], flags: int = 0) -> None:
        # As ASCII, no text can end the line or drive the terminal of someone who reads it.
        line = json.dumps(_shortened(record)).replace("\x7f", "\\u007f").encode() + b"\n"
        with self._open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | flags)
            try:
                size = os.fstat(file.fileno()).st_size
                if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    line = b"\n" + line  # after a line that a full disk cut short
                while line:
                    line = line[file.write(line) :]
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing wouldn't, after a fork


class _Backlog:
    """Writes that are left to a thread. They are finished before the program exits."""

    def __init__(self) -> None:
        self._writer = ThreadPoolExecutor(1, "toolkeep-audit")
        self._last: Future[None] | None = None

    @property
    def is_empty(self) -> bool:
        return self._last is None or self._last.done()

    def add(self, write: Callable[[], None]) -> Future[None] | None:
        try:
            self._last = written = self._writer.submit(write)
        except RuntimeError:  # the interpreter is shutting down
            write()
            return None
        return written


@lru_cache(maxsize=64)
def _backlog_of(path: str, pid: int) -> _Backlog:
    """A forked child has none of its parent's threads, and so needs its own."""
    return _Backlog()


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_shortened, value))
    if isinstance(value, str) and len(value) > _MAX_CHARACTERS:
        digest = hashlib.sha256(value.encode()).hexdigest()
        return f"{value[:1000]}... [{len(value)} characters, sha256 {digest}]"
    return value
