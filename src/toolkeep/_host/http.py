"""Makes an HTTP request to an address that has been checked, and to no other."""

import asyncio
import ipaddress
import socket
import zlib
from collections.abc import Callable, Mapping

import httpx

from .._rules.addresses import check_address, check_url
from .._values.config import WebSettings
from .._values.errors import ToolError

MOST_BYTES = 10 * 1024 * 1024
_FOR_ANY_ORIGIN = {"accept", "accept-language", "content-type", "user-agent"}


async def request(
    method: str,
    text: str,
    headers: Mapping[str, str],
    body: bytes | None,
    settings: WebSettings,
    checkpoint: Callable[[], None],
) -> httpx.Response:
    """Follow redirects, judging each. httpx's timeouts are per read, so a drip outlasts them."""
    task = asyncio.ensure_future(_follow(method, text, headers, body, settings))
    try:
        while not (await asyncio.wait([task], timeout=0.05))[0]:
            checkpoint()
        return task.result()
    except (httpx.HTTPError, httpx.InvalidURL, OSError, zlib.error) as error:
        raise ToolError(f"the request to {text} failed: {error!r}; check the URL") from error
    finally:
        task.cancel()


async def _follow(
    method: str, text: str, headers: Mapping[str, str], body: bytes | None, settings: WebSettings
) -> httpx.Response:
    url = check_url(text, settings)
    for _ in range(settings.max_redirects + 1):
        response = await _send(httpx.Request(method, url, headers=headers, content=body), settings)
        if not response.has_redirect_location:
            return response
        following = check_url(str(url.join(response.headers["location"])), settings)
        if (following.scheme, following.netloc) != (url.scheme, url.netloc):
            headers = {k: v for k, v in headers.items() if k.lower() in _FOR_ANY_ORIGIN}
        if method != "HEAD" and response.status_code in (301, 302, 303):
            method, body = "GET", None
        url = following
    raise ToolError(f"{text} redirects more than {settings.max_redirects} times; use another URL")


async def _send(original: httpx.Request, settings: WebSettings) -> httpx.Response:
    url, host = original.url, original.url.raw_host.decode()
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found))
    for address in addresses:
        check_address(host, address, settings)
    headers = original.headers.copy()
    headers.update({"host": url.netloc.decode(), "accept-encoding": "gzip"})
    # A transport of its own: a pooled connection would skip the next name's certificate check,
    # and a proxy from the environment would resolve the name again.
    async with httpx.AsyncHTTPTransport() as transport:
        for address in addresses:
            pinned = httpx.Request(
                original.method,
                url.copy_with(host=str(address)),
                headers=headers,
                content=original.content,
                extensions={"sni_hostname": host, "timeout": {"connect": 10}},
            )
            try:
                response = await transport.handle_async_request(pinned)
                break
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if address == addresses[-1]:
                    raise
        content = await _bounded(response)
    kept = [(k, v) for k, v in response.headers.multi_items() if k != "content-encoding"]
    return httpx.Response(response.status_code, headers=kept, content=content, request=original)


async def _bounded(response: httpx.Response) -> bytes:
    zipped = response.headers.get("content-encoding", "").lower() == "gzip"
    unzip, content = zlib.decompressobj(16 + zlib.MAX_WBITS), bytearray()
    async for chunk in response.aiter_raw():
        content += unzip.decompress(chunk, MOST_BYTES + 1 - len(content)) if zipped else chunk
        if len(content) > MOST_BYTES:
            raise ToolError(f"the response is over {MOST_BYTES} bytes; ask for something smaller")
    return bytes(content)
