"""What threads share: a lock that outlives a fork, and light forms of `Event` and `Future`.

Each call needs several of those two, and seldom waits for any.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
os.register_at_fork(after_in_child=lambda: [lock._at_fork_reinit() for lock in _locks])


def lasting_lock() -> "threading.RLock":
    """A lock that is free after a fork, since the thread that held it isn't in the child."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


class Flag(threading.Event):
    """An `Event` that makes its lock only when somebody waits."""

    _raised = False
    _waited: threading.Event | None = None

    def __init__(self) -> None:
        pass

    def is_set(self) -> bool:
        return self._raised

    def set(self) -> None:
        self._raised = True
        if self._waited:
            self._waited.set()

    def clear(self) -> None:
        self._raised = False
        if self._waited:
            self._waited.clear()

    def wait(self, timeout: float | None = None) -> bool:
        waited: threading.Event = vars(self).setdefault("_waited", threading.Event())
        return self._raised or waited.wait(timeout)

    def __repr__(self) -> str:
        return f"<Event: {'set' if self._raised else 'unset'}>"


class Promise:
    """Something that happens once, in any thread. Each callback runs exactly once."""

    done = False

    def __init__(self) -> None:
        self._callbacks: list[Callable[[], Any]] = []

    def keep(self) -> None:
        self.done = True
        while self._callbacks:
            try:
                callback = self._callbacks.pop(0)
            except IndexError:  # another thread has taken it
                return
            callback()

    def then(self, callback: Callable[[], Any]) -> None:
        self._callbacks.append(callback)
        if self.done:
            self.keep()
