"""A journal's file. Each line is a checksum of all lines so far, and a JSON array.

["change", time, path, before, is_cache, doubt]   something is about to change
["move", time, path, state, source]               something is about to move
["after", time, state, settled]                   what the change of that time has left
["before", time, state]                           it has left the content as it was
["from", time, path]                              it was a rename of the file at that path
["cancel", time]                                  the move of that time didn't happen
"""

import fcntl
import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from .database import Damaged
from .records import Row, State

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class LineWriter:
    """It holds a lock on the file, by which others tell that its process is alive."""

    def __init__(self, path: str) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        self._checksum = 0
        self.size = 0

    def write(self, fields: Sequence[object]) -> None:
        text = _encode(fields).encode()
        checksum = zlib.crc32(text, self._checksum)
        line = b"%08x %b\n" % (checksum, text)
        written = 0
        while written < len(line):  # after an error, the next line overwrites the torn one
            written += os.pwrite(self._fd, line[written:], self.size + written)
        self._checksum = checksum
        self.size += written

    def close(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)  # closing isn't enough, if the host has forked
        os.close(self._fd)


def has_writer(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def read_rows(path: str, step: int) -> list[Row]:
    """A wrong row could make a restore delete a file, so each is checked."""
    *lines, _torn = Path(path).read_bytes().split(b"\n")
    rows: dict[int, Row] = {}  # by time
    checksum = 0
    for line in lines:
        checksum = zlib.crc32(line[9:], checksum)
        if line[:8] != b"%08x" % checksum:
            raise Damaged("a record of a change is missing or altered")
        match json.loads(line[9:]):
            case ["change", time, name, before, is_cache, doubt]:
                rows[time] = Row(step, time, name, State(*before), is_cache=is_cache, doubt=doubt)
            case ["move", time, name, state, source]:
                rows[time] = Row(step, time, name, State(*state), State(*state), source)
            case ["after", time, state, *settled]:  # which a migrated line lacks
                rows[time].after, rows[time].settled = State(*state), max(settled, default=0)
            case ["before", time, state]:
                rows[time].before = State(*state)
            case ["from", time, name]:
                rows[time].renamed_from = name
            case ["cancel", time]:
                del rows[time]
    return list(rows.values())
