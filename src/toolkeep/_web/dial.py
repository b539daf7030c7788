"""Resolves a name once, judges its addresses, and connects to one of those."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from .._config.settings import WebSettings
from .._core.errors import ToolError
from .._policy.addresses import Address, as_address, check_address, check_unresolved

T = TypeVar("T")

LOOKUP_TIMEOUT = 3.0  # behind a proxy, which may be the only one that knows public names
ATTEMPT_DELAY = 0.2  # before the next address is tried as well
MAX_ADDRESSES = 32


class HostNotFound(ToolError):
    def __init__(self, host: str) -> None:
        super().__init__(f"can't find the host {host}; check its spelling")


async def checked_addresses(host: str, settings: WebSettings) -> list[Address]:
    """All of the host's addresses, if none is refused. Behind a proxy there may be none."""
    addresses = await resolve(host, LOOKUP_TIMEOUT if settings.proxy else None)
    if not addresses:
        if not settings.proxy:
            raise HostNotFound(host)
        check_unresolved(host, settings)
    for address in addresses:
        check_address(host, address, settings)
    return addresses


async def resolve(host: str, timeout: float | None = None) -> list[Address]:
    if literal := as_address(host):
        return [literal]
    lookup = asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    try:
        found = await asyncio.wait_for(lookup, timeout)
    except OSError:
        return []
    return list(dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found))


async def race(
    addresses: Sequence[Address],
    attempt: Callable[[Address, Callable[[], None]], Coroutine[Any, Any, T]],
    is_unreachable: Callable[[Exception], bool],
) -> T:
    """Try addresses side by side, so that a dead one delays the next only briefly (RFC 8305).

    `attempt(address, claim)` calls `claim` once it is connected, before it sends anything. That
    returns for the first attempt alone, whose outcome is then the race's.
    """
    untried = list(addresses[:MAX_ADDRESSES])
    running: set[asyncio.Task[T]] = set()
    is_claimed = False

    def claim() -> None:
        nonlocal is_claimed
        if is_claimed:  # anyio can swallow a cancellation while it connects
            raise asyncio.CancelledError
        is_claimed = True
        untried.clear()
        for loser in running - {asyncio.current_task()}:
            loser.cancel()

    failure: Exception = OSError("it has no address")
    try:
        while untried or running:
            if untried:
                running.add(asyncio.create_task(attempt(untried.pop(0), claim)))
            delay = ATTEMPT_DELAY if untried else None
            done, _ = await asyncio.wait(running, timeout=delay, return_when="FIRST_COMPLETED")
            running.difference_update(done)
            for task in (task for task in done if not task.cancelled()):
                try:
                    return task.result()
                except Exception as error:
                    if not is_unreachable(error):
                        raise
                    failure = error
        raise failure
    finally:
        for task in running:
            task.cancel()


async def dial(addresses: Sequence[Address], port: int) -> socket.socket:
    """A TCP connection to whichever address answers first."""

    async def connect(address: Address, claim: Callable[[], None]) -> socket.socket:
        connection = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
        try:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, (str(address), port))
            claim()
        except BaseException:
            connection.close()
            raise
        return connection

    return await race(addresses, connect, lambda error: isinstance(error, OSError))
