"""Runs a coroutine under one deadline. httpx's timeouts are per read, so a drip outlasts them."""

import asyncio
import socket
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


def run_within(seconds: float, work: Coroutine[Any, Any, T], checkpoint: Callable[[], None]) -> T:
    """Raises TimeoutError, or what `checkpoint` raises, once the work's sockets are closed."""
    deadline = time.monotonic() + seconds

    async def watch() -> T:
        task = asyncio.create_task(work)
        try:
            while not (await asyncio.wait([task], timeout=min(0.05, seconds)))[0]:
                if time.monotonic() >= deadline:
                    raise TimeoutError
                checkpoint()
            return task.result()
        finally:
            while task.cancel():  # anyio can take one for its own, while it connects
                await asyncio.wait([task], timeout=0.05)

    def run() -> T:
        with asyncio.Runner(loop_factory=Loop) as runner:
            return runner.run(watch())

    return _in_thread(run).result()  # the caller's thread may be running a loop


class Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        # A lookup can't be stopped, and asyncio's own threads are waited for at close and at exit.
        order = [options.get(key, 0) for key in ("family", "type", "proto", "flags")]
        return await asyncio.wrap_future(_in_thread(lambda: socket.getaddrinfo(host, port, *order)))


def _in_thread(function: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    Thread(target=run, name="toolkeep-web", daemon=True).start()
    return outcome
