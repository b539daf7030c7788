"""Keeps what commands write in the user's home and stores, from one conversation to the next."""

import fcntl
import hashlib
import itertools
import os
import stat
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..._core.locks import fork_safe_lock
from ..._core.xdg import state_folder
from ..._fs.folder import Folder
from ..._fs.resolve import scanned
from ..._sandbox.resident import IDLE_TIMEOUT, MAX_IDLE
from ..._sandbox.scratch import remove_later

HOLD_INSTALLS = ("site-packages", "conda-meta", "node_modules", "bin")
UNUSED_SECONDS = 30 * 24 * 3600

_lock = fork_safe_lock()
_holders: "weakref.WeakValueDictionary[str, Layer]" = weakref.WeakValueDictionary()  # by path


def layers_folder() -> str:
    return os.path.join(os.path.realpath(state_folder()), "homes-1")


class Layer:
    """One conversation's hold on the layer of its workspace and user.

    The kernel can have a layer in only one overlay at a time. So where it makes them, a
    conversation takes the layer over from one that is idle, or else gets another.
    """

    def __init__(self, unmount: Callable[[], None]) -> None:
        self._unmount = unmount
        self._path: str | None = None
        self._unlock: Callable[[], object] | None = None
        self._commands = 0
        self._has_installed, self._last_used = False, 0.0
        self.filled_for: object = None  # what its user last put there

    def take(self, owner: object, *, is_exclusive: bool) -> str:
        """For a command, until `give_back`."""
        name = f"{layers_folder()}/{hashlib.sha256(ascii(owner).encode()).hexdigest()[:16]}"
        with _lock:
            if not (self._path and self._path.startswith(name) and os.path.isdir(self._path)):
                self.release()
                self._path = self.filled_for = None
            if not self._unlock:
                paths = itertools.chain(
                    filter(None, [self._path]), (f"{name}-{n}" for n in itertools.count())
                )
                self._path = next(path for path in paths if self._claim(path, is_exclusive))
            assert self._path
            self._commands += 1
            os.utime(self._path)
            return self._path

    def keep(self) -> None:
        """It has installed something, which it would miss in another layer."""
        self._has_installed = True

    def give_back(self) -> None:
        with _lock:
            self._commands -= 1
            self._last_used = time.monotonic()

    def release(self) -> None:
        with _lock:
            if self._unlock and not self._commands:
                self._unmount()
                self._unlock()
                self._unlock = None
                _holders.pop(str(self._path), None)

    def _is_needed(self) -> bool:
        return self._has_installed and time.monotonic() < self._last_used + IDLE_TIMEOUT

    def _claim(self, path: str, is_exclusive: bool) -> bool:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        _remove_unused(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
        if not is_exclusive:
            return True
        for other in list(_holders.values())[:-MAX_IDLE]:
            other.release()
        if (holder := _holders.get(path)) and not holder._is_needed():
            holder.release()
        fd = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                os.close(fd)
                return False
        self._unlock, _holders[path] = weakref.finalize(self, _close, fd, os.getpid()), self
        return True


def drop_outdated(upper: str, lower: str) -> None:
    """Where the user has changed a file since a command did, theirs shows again. So does a whole
    environment, since files of two versions of a package don't work together."""
    pending, environments = [""], set()
    with suppress(OSError), Folder.at(upper) as top:
        for above in pending:
            with suppress(OSError), top.folder(above) as folder, scanned(folder.fd) as entries:
                for entry in entries:
                    with suppress(OSError):
                        theirs = os.lstat(f"{lower}/{above}{entry.name}")
                        is_newer = (
                            theirs.st_ctime_ns > entry.stat(follow_symlinks=False).st_ctime_ns
                        )
                        if not entry.is_dir(follow_symlinks=False):
                            if is_newer:
                                folder.remove(entry.name)
                        elif is_newer and entry.name in HOLD_INSTALLS:
                            environments.add(_environment_of(lower, above + entry.name))
                        elif stat.S_ISDIR(theirs.st_mode):
                            pending.append(f"{above}{entry.name}/")
    for path in environments:
        with suppress(OSError):
            old = f"{layers_folder()}/{os.urandom(8).hex()}-old"
            os.rename(os.path.normpath(f"{upper}/{path}"), old)
            os.makedirs(upper, exist_ok=True)
            remove_later(old, os.getpid())


def _environment_of(lower: str, path: str) -> str:
    """Both are counted from `lower`."""
    for folder in map(str, Path(path).parents):
        if any(os.path.exists(f"{lower}/{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta")):
            return folder
    return path


def _close(fd: int, owner: int) -> None:
    if os.getpid() == owner:  # closing isn't enough, if the host has forked meanwhile
        fcntl.flock(fd, fcntl.LOCK_UN)
    os.close(fd)


@cache
def _remove_unused(folder: str) -> None:
    for path in Path(folder).iterdir():
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - UNUSED_SECONDS:
                remove_later(str(path.rename(f"{path}-old")), os.getpid())
