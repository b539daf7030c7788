"""A lock that a forked child can use."""

import os
import threading
import weakref
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def fork_safe_lock() -> "threading.RLock":
    """A lock that is free after a fork, since the thread that held it isn't in the child."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _free_all() -> None:
    for lock in _locks:
        lock._at_fork_reinit()  # as the standard library's logging does


os.register_at_fork(after_in_child=_free_all)
