"""The system's folders, and what in them not everyone may read.

Root owns /etc/shadow even without privileges, so the file's mode alone wouldn't stop it.
"""

import os
import stat
import time

from .._fs.ctimes import ctime_at

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/nix/store")
CONFIGURATION = ("/etc", "/usr/local/etc")

# A new or replaced file shows in its folder's ctime at once. A chmod doesn't, and waits for this.
_MAX_AGE = 2.0


class _Listing:
    def __init__(self, tops: tuple[str, ...]) -> None:
        self.tops = tops
        self.private: list[str] = []
        self._made = time.monotonic()
        self._versions: dict[str, int] = {}
        self.public = [path for top in tops for path in self._sort(top)]
        # A second change within one tick of the file system's clock would go unnoticed.
        self._is_settled = time.time_ns() - max(self._versions.values(), default=0) > 2.5e9

    def is_current(self) -> bool:
        if not self._is_settled or time.monotonic() - self._made > _MAX_AGE:
            return False
        return all(ctime_at(folder) == version for folder, version in self._versions.items())

    def _sort(self, folder: str) -> list[str]:
        """Note what is private in the folder, and return the whole trees that are public."""
        before = len(self.private)
        self._versions[folder] = ctime_at(folder)
        try:
            with os.scandir(folder) as listing:
                entries = [entry.path for entry in listing if not entry.is_symlink()]
        except OSError:
            return []
        public = []
        for path in entries:
            try:
                mode = os.lstat(path).st_mode
            except OSError:
                continue
            if stat.S_ISDIR(mode) and mode & 0o5 == 0o5:
                public += self._sort(path)
            elif stat.S_ISREG(mode) and mode & 0o4:
                public.append(path)
            else:
                self.private.append(path)
        return [folder] if len(self.private) == before else public


_latest: _Listing | None = None


def configuration() -> tuple[list[str], list[str]]:
    """The public trees in the configuration folders, and the private paths there."""
    global _latest
    listing = _latest
    if listing is None or listing.tops != CONFIGURATION or not listing.is_current():
        listing = _latest = _Listing(CONFIGURATION)
    return listing.public, listing.private
