"""Runs functions on threads that nobody has to wait for."""

import asyncio
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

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


class Work(Future[Any]):
    """A plain or async function that has been started. It is done only when that has returned."""

    loop: asyncio.AbstractEventLoop | None = None  # the caller's, once the function runs there
    _task: asyncio.Task[Any] | None = None
    _aborted = False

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
            if not isinstance(value, str) and inspect.isawaitable(value):
                awaitable = value
                if loop and not loop.is_closed():
                    self.loop = loop
                    asyncio.run_coroutine_threadsafe(self.run_async(lambda: awaitable), loop)
                    return
                value = asyncio.run(self._awaited(lambda: awaitable))
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(value)

    async def run_async(self, function: Callable[[], Awaitable[Any]]) -> None:
        try:
            value = await self._awaited(function)
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(value)

    async def _awaited(self, function: Callable[[], Awaitable[Any]]) -> Any:
        self._task = asyncio.current_task()
        awaitable = function()
        if self._aborted:
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise asyncio.CancelledError
        return await awaitable
