"""Resolves a name once, judges its addresses, and connects to one of those."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence

from aiohappyeyeballs import start_connection

from .._config.settings import WebSettings
from .._core.errors import ToolError
from .._policy.addresses import Address, as_address, check_address, check_unresolved

LOOKUP_TIMEOUT = 3.0  # behind a proxy, which may be the only one that knows public names
ATTEMPT_DELAY = 0.2  # before the next address is tried as well
MAX_ADDRESSES = 32
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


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


async def dial(addresses: Sequence[Address], port: int) -> socket.socket:
    """A TCP connection to whichever address answers first. No name is looked up."""
    if not addresses:
        raise OSError("it has no address")
    targets = [
        (_FAMILIES[address.version], socket.SOCK_STREAM, 0, "", (str(address), port))
        for address in addresses[:MAX_ADDRESSES]
    ]
    try:
        return await start_connection(targets, happy_eyeballs_delay=ATTEMPT_DELAY)
    except OSError as error:
        if error.errno is None:  # they failed in different ways, and its text lists them all
            raise OSError("none of its addresses took the connection") from error
        raise
