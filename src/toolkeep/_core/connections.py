"""Lends SQLite connections to threads, and closes them all before a fork.

A child has none of its parent's file locks. With a connection left open, SQLite would believe
that it had, even on new connections, and the two processes would corrupt the file.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import apsw

MAX_IDLE = 8

_changed = threading.Condition()
_pools: "weakref.WeakSet[Connections]" = weakref.WeakSet()
_busy = _forks = 0


@contextmanager
def unforked() -> Iterator[None]:
    """A fork waits for this to end."""
    global _busy
    with _changed:
        _changed.wait_for(lambda: not _forks)
        _busy += 1
    try:
        yield
    finally:
        with _changed:
            _busy -= 1
            _changed.notify_all()


class Connections:
    def __init__(self, connect: Callable[[], apsw.Connection]) -> None:
        self._connect = connect
        self._idle: list[apsw.Connection] = []
        self._closed = False
        self._max_idle = MAX_IDLE
        with _changed:
            _pools.add(self)

    @contextmanager
    def lend(self) -> Iterator[apsw.Connection]:
        with unforked():
            with _changed:
                if self._closed:
                    raise OSError("the store is closed")
                connection = self._idle.pop() if self._idle else None
            connection = connection or self._connect()
            try:
                yield connection
            finally:
                with _changed:
                    self._idle.append(connection)
                    self.trim(self._max_idle)

    def retire(self) -> None:
        """Keep no connection from now on. A thread that was about to borrow one still can."""
        with _changed:
            self._max_idle = 0
            self.trim(0)

    def close(self) -> None:
        with _changed:
            self._closed = True
            self.retire()

    def trim(self, keep: int) -> None:
        """Close all but `keep` of the idle connections."""
        while len(self._idle) > keep:
            self._idle.pop().close()


def _before_fork() -> None:
    global _forks
    with _changed:
        _forks += 1
        _changed.wait_for(lambda: not _busy)
        for pool in _pools:
            pool.trim(0)


def _in_parent() -> None:
    global _forks
    with _changed:
        _forks -= 1
        _changed.notify_all()


def _in_child() -> None:
    global _changed, _forks
    _changed, _forks = threading.Condition(), 0


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
