"""Files that keep the whole of an output that was cut."""

import os
import secrets
import time
from contextlib import suppress

MAX_FILE_BYTES = 64 << 20
MAX_FOLDER_BYTES = 256 << 20
MAX_FILES = 100


class SavedOutput:
    """A new file in a scratch folder's `output`, which commands can read but not change."""

    def __init__(self, folder: str, seen_as: str, label: str) -> None:
        name = f"{label}-{secrets.token_hex(3)}.txt"
        self.path = f"{seen_as}/{name}"
        self._real = f"{folder}/{name}"
        self._size = 0
        self._is_whole = True
        self._fd: int | None = None
        try:
            _make_room(folder)
            self._fd = os.open(self._real, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError:
            self._is_whole = False

    def write(self, data: bytes) -> None:
        if self._fd is None or not self._is_whole:
            return
        try:
            written = os.write(self._fd, data[: MAX_FILE_BYTES - self._size])
        except OSError:  # the disk is full
            written = 0
        self._size += written
        self._is_whole = written == len(data)

    def close(self) -> None:
        if self._fd is not None:
            with suppress(OSError):  # the file system's own clock is too coarse to order files by
                os.utime(self._fd, ns=(time.time_ns(),) * 2)
            os.close(self._fd)
            self._fd = None

    def note(self, what: str) -> str:
        if not (self._size and os.path.exists(self._real)):
            return f"the whole {what} could not be saved"
        part = "the whole" if self._is_whole else f"only the first {self._size} bytes of"
        return f"{part} {what}: {self.path} (you can read or search it)"


def _make_room(folder: str) -> None:
    """Remove the oldest files, until one more of the largest size fits."""
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = MAX_FILE_BYTES
    for count, (_, size, path) in enumerate(sorted(files, reverse=True), 2):
        total += size
        if count > MAX_FILES or total > MAX_FOLDER_BYTES:
            with suppress(FileNotFoundError):
                os.unlink(path)
