"""The private folder that commands keep between calls."""

import os
import shutil
import stat
import tempfile
import weakref
from contextlib import suppress


class Scratch:
    """Commands write `tmp` and `home`, read `settings`, and never see `stage`."""

    def __init__(self) -> None:
        self.path = os.path.realpath(tempfile.mkdtemp(prefix="toolkeep-"))
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())
        for name in ("tmp", "home", "settings", "stage"):
            os.mkdir(f"{self.path}/{name}")


def _remove(path: str, owner: int) -> None:
    """Not `TemporaryDirectory`: some versions of its clean-up chmod the targets of links."""
    if os.getpid() != owner:
        return
    with suppress(OSError, RecursionError):
        for _, folders, _, fd in os.fwalk(path):
            for name in folders:
                mode = os.lstat(name, dir_fd=fd).st_mode
                if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
                    with suppress(NotImplementedError, ValueError):
                        os.chmod(name, 0o700, dir_fd=fd, follow_symlinks=False)
    with suppress(RecursionError):
        shutil.rmtree(path, ignore_errors=True)
