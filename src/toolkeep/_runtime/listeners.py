"""Delivers one call's events in order, to plain and async listeners alike."""

import inspect
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from .waiting import Job, Stop, Waiter

log = logging.getLogger("toolkeep")

PATIENCE = 1.0  # how long a call waits for a slow async listener, which then goes on alone


class Listeners:
    """A listener's failure is logged, and never changes the call."""

    def __init__(self, waiter: Waiter) -> None:
        self._waiter = waiter
        self._last: Future[None] | None = None
        self._lock = threading.Lock()

    def tell(self, listener: Callable[[Any], Any], news: object) -> None:
        try:
            value = listener(news)
        except Exception:
            log.exception("a listener failed")
            return
        if not inspect.isawaitable(value):
            return
        done: Future[None] = Future()

        def finish(job: Future[Any]) -> None:
            if error := job.exception():
                log.error("a listener failed", exc_info=error)
            done.set_result(None)

        def begin(_: object = None) -> None:
            job: Job = self._waiter.start(lambda: value)
            job.add_done_callback(finish)

        with self._lock:
            earlier, self._last = self._last, done
        if earlier:
            earlier.add_done_callback(begin)
        else:
            begin()

    async def heard(self, stop: Stop) -> None:
        if self._last:
            await self._waiter.until(self._last, time.monotonic() + PATIENCE, stop)
