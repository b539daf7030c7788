"""The private folder that commands keep between calls."""

import os
import secrets
import stat
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = "toolkeep-"


class Scratch:
    """Commands write `tmp`, `home` and `own`, and read `settings`, `output` and `stand-ins`.

    It lasts until `close`, or until nothing refers to it.
    """

    def __init__(self) -> None:
        self.path = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX, dir=_temporary_folder()))
        self._pid = os.getpid()
        self._collect = weakref.finalize(self, remove_later, self.path, self._pid)
        Path(self.path, "owner").write_text(f"{_process_table()} {self._pid}")
        for name in ("tmp", "home", "own", "own/tmp", "settings", "output", "stand-ins", "stage"):
            os.mkdir(f"{self.path}/{name}")
        _sweep_once(os.path.dirname(self.path))

    def is_intact(self) -> bool:
        """Some systems clean /tmp of what is old."""
        return os.path.isdir(f"{self.path}/stage")

    def close(self) -> None:
        if self._collect.detach() and os.getpid() == self._pid:
            _remove(self.path)


def scratch_around(path: str) -> str:
    """The name of the scratch folder that a path would lie in, if it lay in any."""
    start = f"{os.path.realpath(_temporary_folder())}/{_PREFIX}"
    return start + path.removeprefix(start).partition("/")[0]


def _temporary_folder() -> str:
    """macOS gives each user one so long that a socket's path in it would overflow."""
    return "/tmp" if sys.platform == "darwin" else tempfile.gettempdir()


def remove_later(path: str, owner: int) -> None:
    """The last reference can be dropped anywhere, even on an event loop."""
    if os.getpid() != owner:
        return
    if threading.main_thread().is_alive():
        with suppress(RuntimeError):  # no thread to be had
            threading.Thread(target=_remove, args=[path], name="toolkeep", daemon=False).start()
            return
    _remove(path)


def _remove(path: str) -> None:
    """Commands can leave links, shut folders and any depth, which `shutil.rmtree` can't take.

    So each folder is moved to the top before it is emptied. `owner` goes last, so that a removal
    that is cut short is finished by a sweep.
    """
    with suppress(OSError), _opened(path) as top:
        pending = [name for name in os.listdir(top) if name != "owner"]
        while pending:
            name = pending.pop()
            with suppress(OSError):
                if stat.S_ISDIR(os.lstat(name, dir_fd=top).st_mode):
                    pending += _empty(name, top)
                    os.rmdir(name, dir_fd=top)
                else:
                    os.unlink(name, dir_fd=top)
        Path(path, "owner").unlink(missing_ok=True)
        os.rmdir(path)


def _empty(name: str, top: int) -> list[str]:
    """Remove a folder's files, move its folders to the top, and return their names there."""
    moved = []
    with _opened(name, top) as fd, os.scandir(fd) as entries:
        for entry in list(entries):
            with suppress(OSError, NotImplementedError, ValueError):  # the last two are of chmod
                if not entry.is_dir(follow_symlinks=False):
                    os.unlink(entry.name, dir_fd=fd)
                    continue
                if entry.stat(follow_symlinks=False).st_mode & 0o700 != 0o700:
                    os.chmod(entry.name, 0o700, dir_fd=fd, follow_symlinks=False)
                os.rename(entry.name, new := secrets.token_hex(8), src_dir_fd=fd, dst_dir_fd=top)
                moved.append(new)
    return moved


@contextmanager
def _opened(name: str, folder: int | None = None) -> Iterator[int]:
    if os.lstat(name, dir_fd=folder).st_mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=folder)  # in the top folder, which no command can change
    fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)


@cache
def _sweep_once(folder: str) -> None:
    """Remove the scratch folders of hosts that were killed."""
    for path in Path(folder).glob(f"{_PREFIX}*"):
        if _is_abandoned(path):
            remove_later(str(path), os.getpid())


def _is_abandoned(path: Path) -> bool:
    try:
        status = path.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            return False
        table, _, pid = (path / "owner").read_text().rpartition(" ")
        if table == _process_table():
            os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except (OSError, ValueError):
        pass
    return False


def _process_table() -> str:
    """Where a process id has its meaning. Machines and containers can share a /tmp."""
    try:
        return f"{os.uname().nodename} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return os.uname().nodename
