"""The two ways to wait. The way through is one coroutine, and either of these can drive it."""

import asyncio
import contextvars
import inspect
import math
import os
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from .._core.signals import Promise

T = TypeVar("T")
Stop = Callable[[], bool]
_TICK = 0.05  # an Event can't call back, so cancellation is looked for this often
_IDLE_SECONDS = 2.0  # after which a thread with no work ends


class _Workers:
    """Threads that are reused, never run out, and don't keep the process alive when stuck."""

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Callable[[], None]]] = []
        os.register_at_fork(after_in_child=self._idle.clear)

    def submit(self, work: Callable[[], None]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name="toolkeep", daemon=True).start()
        inbox.put(work)

    def _serve(self, inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with suppress(ValueError):  # it has just been given work after all
                    self._idle.remove(inbox)
                    return
            else:
                self._idle.append(inbox)


_workers = _Workers()


class Job(Promise):
    """A function at work. It is done only when the function has really returned."""

    error: BaseException | None = None
    _value: Any = None
    _task: asyncio.Task[Any] | None = None
    _aborted = False

    def result(self) -> Any:
        if not self.done:
            raise TimeoutError
        if self.error is not None:
            raise self.error
        return self._value

    def abort(self) -> None:
        """Cancel the function if it is async. A thread can't be stopped."""
        self._aborted = True
        if self._task:
            with suppress(RuntimeError):  # its loop has closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def call(self, function: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> None:
        try:
            self._value = value = function()
            if not isinstance(value, str) and inspect.isawaitable(value):
                if loop and not loop.is_closed():
                    asyncio.run_coroutine_threadsafe(self.finish(lambda: value), loop)
                    return
                self._value = asyncio.run(self._awaited(lambda: value))
        except BaseException as error:
            self.error = error
        self.keep()

    async def finish(self, function: Callable[[], Awaitable[Any]]) -> None:
        try:
            self._value = await self._awaited(function)
        except BaseException as error:
            self.error = error
        self.keep()

    async def _awaited(self, function: Callable[[], Awaitable[Any]]) -> Any:
        self._task = asyncio.current_task()
        work = function()
        if self._aborted:
            if inspect.iscoroutine(work):
                work.close()
            raise asyncio.CancelledError
        return await work


class Waiter:
    """Waits by blocking its thread, so a coroutine that uses it never suspends."""

    loop: asyncio.AbstractEventLoop | None = None

    def start(self, function: Callable[[], Any]) -> Job:
        job = Job()
        _workers.submit(partial(contextvars.copy_context().run, job.call, function, self.loop))
        return job

    def run_here(self, function: Callable[[], Any]) -> Job:
        """Like `start`, for a function that ends on time by itself. Only a loop needs a thread."""
        if self.loop:
            return self.start(function)
        job = Job()
        job.call(function, None)
        return job

    async def until(
        self, promise: Promise, deadline: float = math.inf, stop: Stop | None = None
    ) -> bool:
        """Whether the promise was kept before the deadline passed or `stop` said so."""
        if not promise.done:
            kept = threading.Lock()
            kept.acquire()
            promise.then(kept.release)
            while pause := _next_pause(promise, deadline, stop):
                kept.acquire(timeout=pause)
        return promise.done

    async def ask(self, function: Callable[[], Any], stop: Stop) -> Any:
        """The answer of a function that may block for as long as a person takes."""
        return await self.settle(function(), stop)

    async def settle(self, value: Any, stop: Stop = lambda: False) -> Any:
        """What a plain or an async function has returned, awaited if need be."""
        return await self._answer(lambda: value, stop) if inspect.isawaitable(value) else value

    def soon(self, function: Callable[[], object]) -> None:
        """Call a function, from any thread, where the caller's own code runs."""
        if self.loop and asyncio._get_running_loop() is not self.loop:
            with suppress(RuntimeError):  # the loop has closed
                self.loop.call_soon_threadsafe(function)
        else:
            function()

    async def _answer(self, function: Callable[[], Any], stop: Stop) -> Any:
        job = self.start(function)
        try:
            return job.result() if await self.until(job, stop=stop) else None
        finally:
            job.abort()

    async def gather(self, works: Sequence[Callable[[], Coroutine[Any, Any, T]]]) -> list[T]:
        if len(works) == 1:
            return [await works[0]()]
        jobs = [self._spawn(work) for work in works]
        try:
            for job in jobs:
                await self.until(job)
            return [job.result() for job in jobs]
        finally:
            for job in jobs:
                job.abort()

    def _spawn(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Job:
        try:
            return self.start(lambda: drive(work()))
        except RuntimeError:  # the process can have no more threads
            return self.run_here(lambda: drive(work()))


class AsyncWaiter(Waiter):
    """Waits on the running event loop. Async functions run on it too."""

    _tasks: set[asyncio.Task[None]] = set()  # noqa: RUF012 - a loop holds its tasks only weakly

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop = asyncio.get_running_loop()

    def start(self, function: Callable[[], Any]) -> Job:
        return (
            self._spawn(function)
            if inspect.iscoroutinefunction(function)
            else super().start(function)
        )

    def _spawn(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Job:
        job = Job()
        task = self.loop.create_task(job.finish(work))
        self._tasks.add(task)

        def forget(_: object) -> None:
            self._tasks.discard(task)
            if not job.done:  # cancelled before its first step
                job.error = asyncio.CancelledError()
                job.keep()

        task.add_done_callback(forget)
        return job

    async def until(
        self, promise: Promise, deadline: float = math.inf, stop: Stop | None = None
    ) -> bool:
        def wake() -> None:
            if not nap.done():
                nap.set_result(None)

        if not promise.done:
            nap = self.loop.create_future()
            promise.then(partial(self.soon, wake))
            while pause := _next_pause(promise, deadline, stop):
                timer = self.loop.call_later(pause, wake)
                try:
                    await nap
                finally:
                    timer.cancel()
                nap = self.loop.create_future()
        return promise.done

    async def ask(self, function: Callable[[], Any], stop: Stop) -> Any:
        return await self._answer(function, stop)


def _next_pause(promise: Promise, deadline: float, stop: Stop | None) -> float:
    """For how long to sleep, or 0 if the wait is over."""
    if promise.done or (stop and stop()):
        return 0
    return max(0, min(deadline - time.monotonic(), _TICK))


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only through a blocking `Waiter`."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        value: T = finished.value
        return value
    raise RuntimeError("a blocking call tried to suspend")
