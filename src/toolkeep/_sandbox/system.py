"""The system's folders, and what in them not everyone may read.

Root owns /etc/shadow even without privileges, so the file's mode alone wouldn't stop it.
"""

import os
import stat
from contextlib import suppress

from .._core.locks import fork_safe_lock
from .._fs.watch import FolderWatch

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/nix/store")
# What packages generate as they are installed, and their programs then need. Nothing else in /var.
_GENERATED = (
    *("lib/dpkg", "lib/rpm", "lib/ca-certificates", "lib/gems", "lib/ghc", "lib/ghostscript"),
    *("lib/texmf", "lib/aspell", "lib/xkb", "lib/libreoffice", "spool/libreoffice"),
    "cache/fontconfig",
)
SYSTEM = (*_PROGRAMS, *(f"/var/{name}" for name in _GENERATED))
CONFIGURATION = ("/etc", "/usr/local/etc")


class _Listing:
    def __init__(self, tops: tuple[str, ...]) -> None:
        self._tops = tops
        self._watch = FolderWatch(with_modes=True)
        self.private: list[str] = []
        for top in tops:
            self._look_into(top)

    def is_current(self) -> bool:
        return self._tops == CONFIGURATION and self._watch.take() == []

    def _look_into(self, folder: str) -> None:
        with suppress(OSError):
            self._watch.add(folder, folder)
            for entry in list(os.scandir(folder)):
                with suppress(OSError):
                    mode = entry.stat(follow_symlinks=False).st_mode
                    if stat.S_ISDIR(mode) and mode & 0o5 == 0o5:
                        self._look_into(entry.path)
                    elif not (stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and mode & 0o4)):
                        self.private.append(entry.path)


_latest: _Listing | None = None
_lock = fork_safe_lock()


def private_paths() -> list[str]:
    global _latest
    with _lock:
        if _latest is None or not _latest.is_current():
            _latest = _Listing(CONFIGURATION)
        return _latest.private
