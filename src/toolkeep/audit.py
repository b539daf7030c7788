"""An audit trail in JSON Lines."""

import fcntl
import hashlib
import json
import os
from typing import Any

from ._core.errors import ConfigError
from ._core.event import ToolEvent
from ._files import own_files

__all__ = ["AuditLog"]

_LONGEST = 128 * 1024  # characters of one argument; every command fits


class AuditLog:
    """A listener that appends each decision, start and end to a file. Processes may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))
        own_files.claim(os.path.expanduser(path))
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            self._append(b"")
        except OSError as error:
            raise ConfigError(f"can't write the audit log {path}: {error}") from error

    def __call__(self, event: ToolEvent) -> None:
        if event.kind == "progress":
            return
        record = event.to_dict() | {"pid": os.getpid()}
        if event.kind == "start" or event.duration is not None:
            del record["args"]  # they are on the line of its decision
        # As ASCII, no text can end the line or drive the terminal of someone who reads it.
        self._append(json.dumps(_shortened(record)).replace("\x7f", "\\u007f").encode() + b"\n")

    def _append(self, line: bytes) -> None:
        # Opened each time, so the file may be rotated, and nothing is held or inherited.
        with open(self.path, "a+b", 0, opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                size = os.fstat(file.fileno()).st_size
                if line and size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    line = b"\n" + line  # after a line that a full disk cut short
                while line:
                    line = line[file.write(line) :]
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing wouldn't, after a fork


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_shortened, value))
    if isinstance(value, str) and len(value) > _LONGEST:
        digest = hashlib.sha256(value.encode()).hexdigest()
        return f"{value[:1000]}... [{len(value)} characters, sha256 {digest}]"
    return value
