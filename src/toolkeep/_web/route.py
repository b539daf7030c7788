"""The way to a server: to an address that has been checked, or through the user's proxy."""

import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache

import httpx

from .._config.settings import WebSettings
from .._core.errors import ConfigError, ToolError
from .._policy.addresses import Address, host_of, parse_url
from .dial import checked_addresses, race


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
    """Send the request to one of the addresses, with no second lookup."""

    async def send(address: Address, claim: Callable[[], None]) -> httpx.Response:
        async def trace(event: str, _details: object) -> None:
            if event == "http11.send_request_headers.started":
                claim()

        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=str(address)),
            headers=request.headers,  # with the name in Host
            content=request.content,
            extensions={"sni_hostname": host_of(request.url), "trace": trace},
        )
        return await transport.handle_async_request(pinned)

    def is_unreachable(error: Exception) -> bool:
        return isinstance(error, httpx.ConnectError) and not certificate_error(error)

    return await race(addresses, send, is_unreachable)


def certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """The failed verification behind one of httpx's errors."""
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    return certificate_error(error.__cause__ or error.__context__)
