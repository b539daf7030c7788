"""The contents that the history keeps, each a file in its step's folder.

A spare is a copy that no step needs yet. It saves copying a file again that hasn't changed.
"""

import errno
import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, cast

from .._fs.atomic import copy_extended_attributes
from .database import Damaged
from .records import IN_PLACE, State

MAX_HASHED_BYTES = 16 << 20
_FICLONE = 0x40049409
_BLOCK = 4096


def on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def digest_of(file: BinaryIO) -> str:
    file.seek(0)
    return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


class Saved:
    def __init__(self, folder: str, max_spare_bytes: int) -> None:
        self._steps, self._spares = f"{folder}/steps", f"{folder}/spares"
        self._max_spare_bytes = max_spare_bytes

    def link(self, folder: int, name: str, saved: str) -> bool:
        """For a file that is about to lose its name. False on another file system."""
        try:
            os.link(name, f"{self._steps}/{saved}", src_dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if error.errno in (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.EOPNOTSUPP):
                return False
            raise
        return True

    def copy(self, file: BinaryIO, saved: str) -> None:
        status = os.fstat(file.fileno())
        if status.st_size <= MAX_HASHED_BYTES or not self.take_spare(status, saved):
            _copy(file, f"{self._steps}/{saved}")

    def digest(self, state: State) -> str:
        """Empty for a large file."""
        if (state.size or 0) > MAX_HASHED_BYTES:
            return ""
        with open(f"{self._steps}/{state.saved}", "rb") as file:
            return digest_of(file)

    def is_link_to(self, state: State, status: os.stat_result) -> bool:
        return self.has(state) and os.path.samestat(
            os.lstat(f"{self._steps}/{state.saved}"), status
        )

    def take_spare(self, status: os.stat_result, saved: str) -> bool:
        with suppress(FileNotFoundError):
            os.link(f"{self._spares}/{spare_name(status)}", f"{self._steps}/{saved}")
            return True
        return False

    def keep_as_spare(self, saved: str, status: os.stat_result) -> None:
        """In place of the others, if there would be too much."""
        os.makedirs(self._spares, 0o700, exist_ok=True)
        if self.spare_bytes() + status.st_size > self._max_spare_bytes:
            self.keep_only_spares(())
        with suppress(OSError):
            if status.st_size <= self._max_spare_bytes:
                os.link(f"{self._steps}/{saved}", f"{self._spares}/{spare_name(status)}")
                self._set_spare_bytes(self.spare_bytes() + status.st_size)

    def spares(self) -> set[str]:
        os.makedirs(self._spares, 0o700, exist_ok=True)
        return set(os.listdir(self._spares))

    def keep_only_spares(self, names: Collection[str]) -> None:
        there = self.spares()
        for name in there.difference(names):
            Path(self._spares, name).unlink(missing_ok=True)
        there.intersection_update(names)
        self._set_spare_bytes(sum(int(name.split("-")[1]) for name in there))

    def add_spares(self, files: Iterator[BinaryIO]) -> None:
        """As many as there is room for."""
        used = self.spare_bytes()
        try:
            for file in files:
                status = os.fstat(file.fileno())
                if used + status.st_size <= self._max_spare_bytes:
                    _copy(file, temporary := f"{self._spares}/{secrets.token_hex(8)}")
                    os.rename(temporary, f"{self._spares}/{spare_name(status)}")
                    used += status.st_size
        finally:
            self._set_spare_bytes(used)

    def spare_bytes(self) -> int:
        with suppress(OSError, ValueError):
            return int(Path(f"{self._spares}.bytes").read_text())
        return 0

    def _set_spare_bytes(self, size: int) -> None:
        if size != self.spare_bytes():
            Path(f"{self._spares}.bytes").write_text(str(size))

    def has(self, state: State) -> bool:
        return os.path.exists(f"{self._steps}/{state.saved}")

    def has_copy(self, state: State) -> bool:
        return state.saved not in ("", IN_PLACE) and self.has(state)

    @contextmanager
    def opened(self, state: State, path: str) -> Iterator[BinaryIO]:
        """A file that was linked may have been written since, as it would have been in place."""
        with open(f"{self._steps}/{state.saved}", "rb") as file:
            if state.digest and digest_of(file) != state.digest:
                raise Damaged(f"its copy of {path} is altered")
            file.seek(0)
            yield file

    def drop(self, state: State) -> int:
        """Returns the bytes that are freed."""
        with suppress(FileNotFoundError):
            size = os.lstat(path := f"{self._steps}/{state.saved}").st_size
            os.unlink(path)
            return on_disk(size)
        return 0


def spare_name(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def _copy(file: BinaryIO, path: str) -> None:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
            try:
                fcntl.ioctl(copy, _FICLONE, file.fileno())  # which shares the blocks
            except OSError:
                file.seek(0)
                shutil.copyfileobj(file, copy, 1 << 20)
            copy_extended_attributes(file.fileno(), copy.fileno())
    except BaseException:
        Path(path).unlink(missing_ok=True)
        raise
