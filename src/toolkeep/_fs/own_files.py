"""Files that this process keeps for itself, such as a memory store or an audit log.

Every workspace hides them, whichever registry they were given to: merely opening and closing
a database's file here would drop the locks that SQLite holds on it.
"""

import os

from .._core.locks import fork_safe_lock

_lock = fork_safe_lock()
claimed: frozenset[str] = frozenset()  # replaced, never changed, so `is` tells whether it grew


def claim(*paths: str | os.PathLike[str]) -> None:
    """Hide these paths from now on, whether or not they exist yet."""
    global claimed
    spellings = {way(path) for path in paths for way in (os.path.abspath, os.path.realpath)}
    with _lock:
        if not spellings <= claimed:
            claimed |= spellings
