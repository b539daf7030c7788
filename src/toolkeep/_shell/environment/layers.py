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
from ..._sandbox.resident import MAX_IDLE
from ..._sandbox.scratch import remove_later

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

    def give_back(self) -> None:
        with _lock:
            self._commands -= 1

    def release(self) -> None:
        with _lock:
            if self._unlock and not self._commands:
                self._unmount()
                self._unlock()
                self._unlock = None
                _holders.pop(str(self._path), None)

    def _claim(self, path: str, is_exclusive: bool) -> bool:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        _remove_unused(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
        if not is_exclusive:
            return True
        for other in [_holders.get(path), *list(_holders.values())[:-MAX_IDLE]]:
            if other:
                other.release()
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
    """Where the user has changed a file since a command did, theirs shows again."""
    pending = [""]
    with suppress(OSError), Folder.at(upper) as top:
        for above in pending:
            with suppress(OSError), top.folder(above) as folder, folder.scan() as entries:
                for entry in entries:
                    with suppress(OSError):
                        theirs = os.lstat(f"{lower}/{above}{entry.name}")
                        if entry.is_dir(follow_symlinks=False):
                            pending += [f"{above}{entry.name}/"] * stat.S_ISDIR(theirs.st_mode)
                        elif theirs.st_ctime_ns > entry.stat(follow_symlinks=False).st_ctime_ns:
                            folder.remove(entry.name)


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
