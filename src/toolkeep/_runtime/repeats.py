"""Notices a call that a framework makes again, since its process ended before it had the result."""

import hashlib
import os
import time
from contextlib import suppress

from .._core.errors import ToolError
from .._core.xdg import state_folder
from .drivers import workers

KEPT_DAYS = 7
_SWEEP_SECONDS = 3600
_CUT_OFF = "cut-off"

_salt = os.urandom(8).hex()
_next_sweeps: dict[str, float] = {}


def calls_folder() -> str:
    return os.path.join(os.path.realpath(state_folder()), "calls-1")


class Attempt:
    """A link for each call names the process that has begun it. That process may repeat it, since
    it has seen the result, and so has the middleware that asks for a retry."""

    def __init__(self, key: str) -> None:
        self._name = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]
        self._link = ""

    def begin(self) -> None:
        """Without a place for its record, the call runs all the same."""
        folder, own = calls_folder(), f"{os.getpid()}-{_salt}"
        self._link = f"{folder}/{self._name}"
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            sweep_when_due(folder, KEPT_DAYS)
            try:
                os.symlink(own, self._link)
            except FileExistsError:
                if os.readlink(self._link) != own:
                    self._write(own)
                    raise ToolError(
                        "not run again: this call was begun before a restart, and may have done "
                        "all or a part of its work. Look at the state of things, and send it "
                        "again only if it is still needed"
                    ) from None

    def paused(self) -> None:
        """By its own function, which is meant to start again."""
        with suppress(OSError):
            os.unlink(self._link)

    def cut_off(self) -> None:
        with suppress(OSError):
            self._write(_CUT_OFF)

    def _write(self, text: str) -> None:
        os.symlink(text, new := f"{self._link}-{os.urandom(4).hex()}")
        os.replace(new, self._link)


def sweep_when_due(folder: str, days: int) -> None:
    """Have what is older removed, in the background."""

    def sweep() -> None:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.stat(follow_symlinks=False).st_mtime < time.time() - days * 86400:
                    os.unlink(entry.path)

    if time.monotonic() > _next_sweeps.get(folder, 0):
        _next_sweeps[folder] = time.monotonic() + _SWEEP_SECONDS
        workers.submit(sweep)
