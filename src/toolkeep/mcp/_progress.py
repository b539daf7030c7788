"""Sends a call's progress to the client, in order and ahead of its result."""

import asyncio
from itertools import count
from typing import Any

from mcp.server import ServerRequestContext

from .._runtime.drivers import AsyncDriver
from ._content import sendable

_MAX_WAITING = 1000  # messages; a client that doesn't keep up misses the rest


class Progress:
    def __init__(self, request: ServerRequestContext[Any], driver: AsyncDriver) -> None:
        self.request = request  # a call that is sent again with an answer has a new one
        self._driver = driver
        self._waiting: list[str] = []
        self._numbers = count(1)
        self._sender: asyncio.Task[None] | None = None

    def send(self, message: str) -> None:
        """From any thread."""
        self._driver.soon(lambda: self._queue(sendable(message)))

    async def flush(self) -> None:
        if self._sender:
            await self._sender

    def _queue(self, message: str) -> None:
        if len(self._waiting) < _MAX_WAITING:
            self._waiting.append(message)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._waiting:
            message = self._waiting.pop(0)
            await self.request.session.report_progress(next(self._numbers), None, message)
