"""The private folder that commands keep between calls."""

import os
import shutil
import stat
import tempfile
import threading
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

_PREFIX = "toolkeep-"


class Scratch:
    """Commands write `tmp` and `home`, and read `settings`, `output` and `stand-ins`.

    It lasts until `close`, or until nothing refers to it.
    """

    def __init__(self) -> None:
        self.path = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX))
        self._pid = os.getpid()
        self._collect = weakref.finalize(self, _remove_later, self.path, self._pid)
        Path(self.path, "owner").write_text(f"{_process_table()} {self._pid}")
        for name in ("tmp", "home", "settings", "output", "stand-ins", "stage"):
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
    start = f"{os.path.realpath(tempfile.gettempdir())}/{_PREFIX}"
    return start + path.removeprefix(start).partition("/")[0]


def _remove_later(path: str, owner: int) -> None:
    """The last reference can be dropped anywhere, even on an event loop."""
    if os.getpid() != owner:
        return
    if threading.main_thread().is_alive():
        with suppress(RuntimeError):  # no thread to be had
            threading.Thread(target=_remove, args=[path], name="toolkeep", daemon=False).start()
            return
    _remove(path)


def _remove(path: str) -> None:
    """Not `TemporaryDirectory`: some versions of its clean-up chmod the targets of links."""
    with suppress(OSError, RecursionError):
        for _, folders, _, fd in os.fwalk(path):
            for name in folders:
                mode = os.lstat(name, dir_fd=fd).st_mode
                if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
                    with suppress(NotImplementedError, ValueError):
                        os.chmod(name, 0o700, dir_fd=fd, follow_symlinks=False)
    with suppress(RecursionError, OSError):
        for name in set(os.listdir(path)) - {"owner"}:  # which marks what is left for a sweep
            shutil.rmtree(f"{path}/{name}", ignore_errors=True)
        shutil.rmtree(path, ignore_errors=True)


@cache
def _sweep_once(folder: str) -> None:
    """Remove the scratch folders of hosts that were killed."""
    for path in Path(folder).glob(f"{_PREFIX}*"):
        if _is_abandoned(path):
            _remove_later(str(path), os.getpid())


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
