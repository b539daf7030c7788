"""Starts work, and waits for it in either of two ways.

A call's steps are one coroutine, and either driver can run it.
"""

import asyncio
import contextvars
import inspect
import math
import os
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from .._core.limits import SCALARS

T = TypeVar("T")
P = ParamSpec("P")
Stop = Callable[[], bool]
_Inbox = queue.SimpleQueue[Callable[[], None]]

_IDLE_TIMEOUT = 2.0  # after which a thread with no work ends
_POLL_INTERVAL = 0.05  # an Event can't call back, so cancellation is looked for this often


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


Pending = Future[Any] | Work


def never() -> bool:
    return False


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


_holds_a_loop = contextvars.ContextVar("toolkeep_holds_a_loop", default=False)


def is_for_a_loop() -> bool:
    """Whether an event loop waits for the running code."""
    return _holds_a_loop.get() or running_loop() is not None


def brief(function: Callable[P, T]) -> Callable[P, T]:
    """For a plain function that looks up a few paths, and that async code calls too, as a graph's
    factory does. A server that watches its loop refuses even `getcwd` on the loop's thread."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        def in_thread() -> T:
            _holds_a_loop.set(True)
            return function(*args, **kwargs)

        if running_loop() is None:
            return function(*args, **kwargs)
        value: T = run_sync(Driver()._result_of(in_thread, never))
        return value

    return call


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only through a sync `Driver`, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        value: T = finished.value
        return value
    raise RuntimeError("a blocking call tried to suspend")


class Driver:
    """Waits by blocking its thread."""

    loop: asyncio.AbstractEventLoop | None = None

    def start(self, function: Callable[[], Any]) -> Work:
        work = Work()
        workers.submit(partial(contextvars.copy_context().run, work.run, function, self.loop))
        return work

    def run_here(self, function: Callable[[], Any]) -> Work:
        """Like `start`, for a function that ends on time by itself. Only a loop needs a thread."""
        work = Work()
        work.run(function, None)
        return work

    async def wait(self, future: Pending, deadline: float = math.inf, stop: Stop = never) -> bool:
        """Whether the future was done before the deadline passed or `stop` said so."""
        if future.done():
            return True
        done = threading.Lock()
        done.acquire()
        future.add_done_callback(lambda _: done.release())
        while not stop() and (left := deadline - time.monotonic()) > 0:
            if done.acquire(timeout=min(left, _POLL_INTERVAL)):
                return True
        return future.done()

    async def off_loop(self, function: Callable[[], T]) -> T:
        """Call a function of ours that may block or take long, but does end."""
        return function()

    async def ask(self, function: Callable[[], Any], stop: Stop) -> Any:
        """The answer of a function that may block for as long as a person takes."""
        return await self.settle(function(), stop)

    async def settle(self, value: Any, stop: Stop = never) -> Any:
        """What a plain or an async function has returned, awaited if need be."""
        if inspect.isawaitable(value):
            return await self._result_of(lambda: value, stop)
        return value

    def soon(self, function: Callable[[], object]) -> None:
        """Call a function, from any thread, where the caller's own code runs."""
        function()

    async def gather(self, functions: Sequence[Callable[[], Coroutine[Any, Any, T]]]) -> list[T]:
        if len(functions) == 1:
            return [await functions[0]()]
        started = [self._spawn(function) for function in functions]
        try:
            for work in started:
                await self.wait(work)
            return [work.result() for work in started]
        finally:
            for work in started:
                work.abort()

    async def _result_of(self, function: Callable[[], Any], stop: Stop) -> Any:
        """None, if it is stopped first."""
        work = self.start(function)
        try:
            return work.result() if await self.wait(work, stop=stop) else None
        finally:
            work.abort()

    def _spawn(self, function: Callable[[], Coroutine[Any, Any, Any]]) -> Work:
        try:
            return self.start(lambda: run_sync(function()))
        except RuntimeError:  # the process can have no more threads
            return self.run_here(lambda: run_sync(function()))


class AsyncDriver(Driver):
    """Waits on the running event loop. Async functions run on it too."""

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop = asyncio.get_running_loop()

    def start(self, function: Callable[[], Any]) -> Work:
        if inspect.iscoroutinefunction(function):
            return self._spawn(function)
        return super().start(function)

    def run_here(self, function: Callable[[], Any]) -> Work:
        return self.start(function)

    async def wait(self, future: Pending, deadline: float = math.inf, stop: Stop = never) -> bool:
        if future.done() or stop():
            return future.done()
        woken: asyncio.Future[None] = self.loop.create_future()
        future.add_done_callback(lambda _: self.soon(partial(_wake, woken)))
        poller = _Poller.of(self.loop)
        poller.add(woken, stop)
        timer = None
        if deadline < math.inf:
            timer = self.loop.call_later(deadline - time.monotonic(), _wake, woken)
        try:
            await woken
        finally:
            poller.remove(woken)
            if timer:
                timer.cancel()
        return future.done()

    async def off_loop(self, function: Callable[[], T]) -> T:
        value: T = await self._result_of(function, never)
        return value

    async def ask(self, function: Callable[[], Any], stop: Stop) -> Any:
        return await self._result_of(function, stop)

    def soon(self, function: Callable[[], object]) -> None:
        if running_loop() is self.loop:
            function()
        else:
            with suppress(RuntimeError):  # the loop has closed
                self.loop.call_soon_threadsafe(function)

    def _spawn(self, function: Callable[[], Coroutine[Any, Any, Any]]) -> Work:
        def forget(task: asyncio.Task[None]) -> None:
            _tasks.discard(task)
            if not work.done():  # cancelled before its first step
                work.finish(error=asyncio.CancelledError())

        work = Work()
        work.loop = self.loop
        task = self.loop.create_task(work.run_async(function))
        _tasks.add(task)
        task.add_done_callback(forget)
        return work


_tasks: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly


def _wake(woken: asyncio.Future[None]) -> None:
    if not woken.done():
        woken.set_result(None)


class _Poller:
    """Looks for cancellation on behalf of all that wait on a loop.

    With a timer each, a long queue of calls would spend its time waking up.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._waiting: dict[asyncio.Future[None], Stop] = {}
        self._timer = loop.call_later(_POLL_INTERVAL, self._poll)

    @classmethod
    def of(cls, loop: asyncio.AbstractEventLoop) -> "_Poller":
        if loop not in _pollers:
            _pollers[loop] = cls(loop)
        return _pollers[loop]

    def add(self, woken: asyncio.Future[None], stop: Stop) -> None:
        self._waiting[woken] = stop

    def remove(self, woken: asyncio.Future[None]) -> None:
        del self._waiting[woken]
        if not self._waiting:
            self._timer.cancel()
            del _pollers[self._loop]

    def _poll(self) -> None:
        self._timer = self._loop.call_later(_POLL_INTERVAL, self._poll)
        for woken, stop in self._waiting.items():
            if stop():
                _wake(woken)


_pollers: dict[asyncio.AbstractEventLoop, _Poller] = {}
