"""The way to a server: to an address that has been checked, or through the user's proxy.

A name is resolved once, and only the addresses that were judged are dialled.
"""

import asyncio
import ipaddress
import os
import socket
import ssl
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache, partial
from typing import Any, TypeVar

import httpx
from aiohappyeyeballs import start_connection

from .._config.settings import WebSettings
from .._core.deadline import Deadline
from .._core.errors import ConfigError, ToolError
from .._core.threads import in_thread
from .._policy.addresses import (
    Address,
    as_address,
    check_address,
    check_unresolved,
    host_of,
    parse_url,
)

LOOKUP_TIMEOUT = 3.0  # behind a proxy, which may be the only one that knows public names
ATTEMPT_DELAY = 0.2  # before the next address is tried as well
MAX_ADDRESSES = 32
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}

T = TypeVar("T")
_THREAD_NAME = "toolkeep-web"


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


def check_route(settings: WebSettings) -> None:
    """Show a mistake in the settings at set-up."""
    proxy_of(settings)
    if settings.ca_bundle:
        trust(settings.ca_bundle)


def proxy_of(settings: WebSettings) -> httpx.URL | None:
    try:
        return parse_url(settings.proxy) if settings.proxy else None
    except ToolError:
        raise ConfigError(
            "the proxy is not a valid http(s) URL; percent-encode any signs in its password"
        ) from None


def trust(ca_bundle: str | None) -> ssl.SSLContext:
    """The usual authorities, and those of the bundle."""
    try:
        changed = os.stat(ca_bundle).st_mtime_ns if ca_bundle else 0
        return _trust(ca_bundle, changed, os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))
    except OSError as error:
        source = f"ca_bundle ({ca_bundle})" if ca_bundle else "SSL_CERT_FILE"
        raise ConfigError(f"can't read PEM certificates from {source}: {error}") from None


@lru_cache(maxsize=8)  # loading takes longer than most requests
def _trust(ca_bundle: str | None, *_version: object) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
    return context


@asynccontextmanager
async def opened(request: httpx.Request, settings: WebSettings) -> AsyncIterator[httpx.Response]:
    """Send the request, once. Its response has yet to be read."""
    proxy, host = proxy_of(settings), host_of(request.url)
    addresses = await checked_addresses(host, settings)
    through = None
    if proxy:
        secure = trust(settings.ca_bundle) if proxy.scheme == "https" else None
        through = httpx.Proxy(proxy, ssl_context=secure)
    plain = request.url.scheme == "http"
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else trust(settings.ca_bundle)
    # A transport of its own: a pooled connection would skip the next name's certificate check.
    # Unlike a client, it knows nothing of cookies, .netrc or the environment's proxies.
    async with httpx.AsyncHTTPTransport(verify=verify, proxy=through) as transport:
        send = transport.handle_async_request
        response = await (send(request) if proxy else _pinned(transport, request, addresses))
        async with aclosing(response):
            yield response


async def _pinned(
    transport: httpx.AsyncHTTPTransport, request: httpx.Request, addresses: list[Address]
) -> httpx.Response:
    """Send the request to one of the addresses, with no second lookup.

    They are tried side by side, as in `dial`, whose socket httpx has no way to take. Only the first
    attempt that is connected sends anything, and its outcome is the request's.
    """
    untried = addresses[:MAX_ADDRESSES]
    running: set[asyncio.Task[httpx.Response]] = set()
    is_sent = False

    async def trace(event: str, _details: object) -> None:
        nonlocal is_sent
        if event != "http11.send_request_headers.started":
            return
        if is_sent:  # anyio can swallow a cancellation while it connects
            raise asyncio.CancelledError
        is_sent = True
        untried.clear()
        for loser in running - {asyncio.current_task()}:
            loser.cancel()

    def attempt(address: Address) -> asyncio.Task[httpx.Response]:
        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=str(address)),
            headers=request.headers,  # with the name in Host
            content=request.content,
            extensions={"sni_hostname": host_of(request.url), "trace": trace},
        )
        return asyncio.create_task(transport.handle_async_request(pinned))

    failure: Exception = OSError("it has no address")
    try:
        while untried or running:
            if untried:
                running.add(attempt(untried.pop(0)))
            delay = ATTEMPT_DELAY if untried else None
            done, _ = await asyncio.wait(running, timeout=delay, return_when="FIRST_COMPLETED")
            running.difference_update(done)
            for task in (task for task in done if not task.cancelled()):
                try:
                    return task.result()
                except httpx.ConnectError as error:
                    if certificate_error(error):
                        raise
                    failure = error
        raise failure
    finally:
        for task in running:
            task.cancel()


def certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """The failed verification behind one of httpx's errors."""
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    return certificate_error(error.__cause__ or error.__context__)


def run_within(deadline: Deadline, work: Coroutine[Any, Any, T]) -> T:
    """httpx's timeouts are per read, so a drip outlasts them.

    Raises TimeoutError, or the error of a cancelled deadline, once its sockets are closed.
    """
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
