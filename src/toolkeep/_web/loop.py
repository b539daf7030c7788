"""Runs a coroutine under one deadline. httpx's timeouts are per read, so a drip outlasts them."""

import asyncio
import socket
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

from .._core.deadline import Deadline
from .._core.threads import in_thread

T = TypeVar("T")
_THREAD_NAME = "toolkeep-web"


def run_within(deadline: Deadline, work: Coroutine[Any, Any, T]) -> T:
    """Raises TimeoutError, or the error of a cancelled deadline, once its sockets are closed."""
    interval = min(0.05, deadline.remaining)

    async def watch() -> T:
        task = asyncio.create_task(work)
        try:
            while not (await asyncio.wait([task], timeout=interval))[0]:
                if deadline.remaining <= 0:
                    raise TimeoutError
                deadline.raise_if_cancelled()
            return task.result()
        finally:
            while task.cancel():  # anyio can take one for its own, while it connects
                await asyncio.wait([task], timeout=0.05)

    def run() -> T:
        with asyncio.Runner(loop_factory=Loop) as runner:
            return runner.run(watch())

    return in_thread(run, _THREAD_NAME).result()  # the caller's thread may be running a loop


class Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        # A lookup can't be stopped, and asyncio's own threads are waited for at close and at exit.
        order = [options.get(key, 0) for key in ("family", "type", "proto", "flags")]
        look_up = partial(socket.getaddrinfo, host, port, *order)
        return await asyncio.wrap_future(in_thread(look_up, _THREAD_NAME))
