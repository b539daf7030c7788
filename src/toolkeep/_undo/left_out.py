"""Notices a change in a folder whose content the history doesn't keep."""

import os
from contextlib import suppress
from typing import NamedTuple

from .._core.deadline import Deadline
from .._fs.ctimes import ctime_at, is_settled

MAX_WATCHED_FILES = 5000


class _Listing(NamedTuple):
    ctime: int
    files: list[str]
    folders: list[str]


class Fingerprints:
    """A fingerprint is made of times alone. Nothing is read, so a planted link can do no harm."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._listings: dict[str, dict[str, _Listing]] = {}

    def of(self, path: str, deadline: Deadline) -> str:
        top = f"{self._root}/{path}"
        if path.rpartition("/")[2] == ".git":  # even `git status` writes in there
            return str(ctime_at(f"{top}/HEAD") + ctime_at(f"{top}/logs/HEAD"))
        known, listings, pending = self._listings.get(path, {}), {}, [top]
        total, files = 0, []
        for count, folder in enumerate(pending):
            if not count % 256:
                deadline.check()
            ctime = ctime_at(folder)
            listing = known.get(folder)
            if listing is None or listing.ctime != ctime:
                listing = _list(folder, ctime)
            listings[folder] = listing
            total += ctime
            files += listing.files
            pending += listing.folders
        self._listings[path] = listings
        # A folder's own time tells of all but a write into a file that exists.
        if len(files) <= MAX_WATCHED_FILES:
            total += sum(map(ctime_at, files))
        return str(total)


def _list(folder: str, ctime: int) -> _Listing:
    listing = _Listing(ctime if is_settled(ctime) else 0, [], [])
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            paths = listing.folders if entry.is_dir(follow_symlinks=False) else listing.files
            paths.append(entry.path)
    return listing
