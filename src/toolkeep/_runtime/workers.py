"""Runs functions on threads that nobody has to wait for."""

import asyncio
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from .._core.limits import SCALARS

_IDLE_TIMEOUT = 2.0  # after which a thread with no work ends

_Inbox = queue.SimpleQueue[Callable[[], None]]


class WorkerPool:
    """Unlike a `ThreadPoolExecutor`, it never runs out, and a stuck thread doesn't block exit."""

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        os.register_at_fork(after_in_child=self._idle.clear)

    def submit(self, work: Callable[[], None]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = _Inbox()
            threading.Thread(target=self._serve, args=[inbox], name="toolkeep", daemon=True).start()
        inbox.put(work)

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_TIMEOUT)()
            except queue.Empty:
                with suppress(ValueError):  # it has just been given work after all
                    self._idle.remove(inbox)
                    return
            else:
                self._idle.append(inbox)


workers = WorkerPool()


class Work:
    """A plain or async function that has been started. It is done only when that has returned.

    It reads like a `Future`, whose locking would be a tenth of a trivial call. Nothing here waits.
    """

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None  # the caller's, once it runs there
        self._task: asyncio.Task[Any] | None = None
        self._aborted = False
        self._is_done = False
        self._value: Any = None
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[Work], object]] = []
        self._lock = threading.Lock()

    def done(self) -> bool:
        return self._is_done

    def exception(self) -> BaseException | None:
        assert self._is_done
        return self._error

    def result(self) -> Any:
        if (error := self.exception()) is not None:
            raise error
        return self._value

    def add_done_callback(self, callback: Callable[["Work"], object]) -> None:
        with self._lock:
            if not self._is_done:
                self._callbacks.append(callback)
                return
        callback(self)

    def finish(self, value: object = None, error: BaseException | None = None) -> None:
        with self._lock:
            self._value, self._error, self._is_done = value, error, True
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback(self)

    def abort(self) -> None:
        """Cancel the function if it is async. A thread can't be stopped."""
        self._aborted = True
        if self._task and not self.done():
            with suppress(RuntimeError):  # its loop has closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def run(self, function: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> None:
        """If the function returns an awaitable, that runs on `loop`, or else on a new one."""
        try:
            value = function()
            if not isinstance(value, SCALARS) and inspect.isawaitable(value):
                awaitable = value
                if loop and not loop.is_closed():
                    self.loop = loop
                    asyncio.run_coroutine_threadsafe(self.run_async(lambda: awaitable), loop)
                    return
                value = asyncio.run(self._awaited(lambda: awaitable))
        except BaseException as error:
            self.finish(error=error)
        else:
            self.finish(value)

    async def run_async(self, function: Callable[[], Awaitable[Any]]) -> None:
        try:
            value = await self._awaited(function)
        except BaseException as error:
            self.finish(error=error)
        else:
            self.finish(value)

    async def _awaited(self, function: Callable[[], Awaitable[Any]]) -> Any:
        self._task = asyncio.current_task()
        awaitable = function()
        if self._aborted:
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise asyncio.CancelledError
        return await awaitable
