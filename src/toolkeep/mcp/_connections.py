"""The connections of `remote_tools`: one process for each command, started when it is needed."""

import asyncio
import os
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any, TypeVar

from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.shared.exceptions import MCPError

from .._runtime.adapter import Cancelled, ToolError
from . import _wire

R = TypeVar("R", bound=types.Result)
Argv = tuple[str, ...]

CONNECT_TIMEOUT = 60.0
IDLE_TIMEOUT = 3600.0  # after which the server is let go, and its jobs with it
_STDERR_SHOWN = 500  # bytes


class ConnectionLost(ToolError):
    """The request may or may not have arrived."""


class _Connection:
    def __init__(self, argv: Argv) -> None:
        self._argv = argv
        self._session: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._ending = asyncio.Event()
        self._requests = 0
        self._last_used = time.monotonic()
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(self._note_end)

    @property
    def is_over(self) -> bool:
        return self._ending.is_set()

    def end(self) -> None:
        self._ending.set()
        if not self._session.done():
            self.task.cancel()

    async def send(self, request: types.Request[Any, Any], answer: type[R], **options: Any) -> R:
        self._requests += 1
        try:
            session = await asyncio.shield(self._session)
            return await session.send_request(request, answer, **options)
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:
                raise ToolError("the command starts a server, but not `toolkeep serve`") from error
            if error.code not in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT):
                raise
            self.end()
            raise ConnectionLost("the connection to the workspace's machine was lost") from error
        finally:
            self._requests -= 1
            self._last_used = time.monotonic()

    async def _run(self) -> None:
        # With all the environment: ssh and kubectl find their keys and settings there.
        server = StdioServerParameters(
            command=self._argv[0], args=list(self._argv[1:]), env=dict(os.environ)
        )
        with tempfile.TemporaryFile("w+", errors="replace") as stderr:
            try:
                async with (
                    stdio_client(server, stderr) as (reading, writing),
                    ClientSession(reading, writing) as session,
                ):
                    async with asyncio.timeout(CONNECT_TIMEOUT):
                        await session.initialize()
                    self._session.set_result(session)
                    await self._until_ended_or_idle()
            except Exception as error:
                raise ToolError(
                    f"not run: {os.path.basename(self._argv[0])} did not start toolkeep serve "
                    f"({_tail_of(stderr) or _innermost(error)!r}); tell the user"
                ) from error

    def _note_end(self, task: asyncio.Task[None]) -> None:
        """However the task ends, even before its first step, no request is left waiting."""
        self._ending.set()
        failure = Cancelled() if task.cancelled() else task.exception()
        if not isinstance(failure, ToolError):
            failure = ToolError(f"not run: no connection could be made ({failure}); tell the user")
        if not self._session.done():
            self._session.set_exception(failure)
            self._session.exception()  # there may be nobody left to ask

    async def _until_ended_or_idle(self) -> None:
        while not self._ending.is_set():
            idle = 0 if self._requests else time.monotonic() - self._last_used
            if idle >= IDLE_TIMEOUT:
                self._ending.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ending.wait(), IDLE_TIMEOUT - idle)


class Connections:
    """They live on an event loop of their own, so that any thread or loop can use them."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="toolkeep-mcp")
        self._thread.daemon = True
        self._thread.start()
        self._open: dict[Argv, _Connection] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False
        self._lock = threading.Lock()

    def send(
        self,
        argv: Argv,
        method: str,
        params: types.RequestParams,
        answer: type[R],
        *,
        repeatable: bool,
        timeout: float | None = None,
        on_notification: Callable[[_wire.Notification], None] | None = None,
    ) -> Future[R]:
        """A `repeatable` request is sent once more if the connection is lost."""

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if on_notification and message:
                on_notification(_wire.Notification.model_validate_json(message))

        async def send_once() -> R:
            request = types.Request[Any, str](method=method, params=params)
            return await self._to(argv).send(
                request, answer, request_read_timeout_seconds=timeout, progress_callback=on_progress
            )

        async def send() -> R:
            try:
                return await send_once()
            except ConnectionLost:
                if not repeatable:
                    raise
            return await send_once()

        with self._lock:
            if self._closed:
                raise Cancelled()
            return asyncio.run_coroutine_threadsafe(send(), self._loop)

    def release(self, argv: Argv) -> None:
        def end() -> None:
            if connection := self._open.get(argv):
                connection.end()

        self._loop.call_soon_threadsafe(end)

    def close(self) -> None:
        """Returns when the processes have ended."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        asyncio.run_coroutine_threadsafe(self._end_all(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _to(self, argv: Argv) -> _Connection:
        if self._closed:
            raise Cancelled()
        connection = self._open.get(argv)
        if connection is None or connection.is_over:
            connection = self._open[argv] = _Connection(argv)
            self._tasks.add(connection.task)
            connection.task.add_done_callback(lambda task: self._forget(argv, task))
        return connection

    def _forget(self, argv: Argv, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if argv in self._open and self._open[argv].task is task:
            del self._open[argv]

    async def _end_all(self) -> None:
        for connection in self._open.values():
            connection.end()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*others, return_exceptions=True)


def _tail_of(stderr: IO[str]) -> str:
    size = os.fstat(stderr.fileno()).st_size
    tail = os.pread(stderr.fileno(), _STDERR_SHOWN, max(0, size - _STDERR_SHOWN))
    return tail.decode(errors="replace").strip()


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
