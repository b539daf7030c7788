"""Accepts a command's connections, and serves each: a CONNECT tunnel, or one plain request."""

import asyncio
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import h11
import httpx

from ..._config.settings import ToolSettings
from ..._core.errors import ToolError
from ..._policy.addresses import as_address, host_of, is_listed, parse_url
from ..credentials import hidden_bytes
from ..route import Loop
from .messages import CLOSE, body_length, end_to_end, final_response, refuse, send_whole, without
from .secrets.session import Session
from .stream import MAX_HEAD_BYTES, Stream
from .upstream import Connection, NotConnected, Upstream

if TYPE_CHECKING:
    from .secrets.sender import Sender  # which needs an extra

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

log = logging.getLogger("toolkeep")

MAX_CONNECTIONS = 128  # of one command; more wait in the listener's backlog
ACCEPT_RETRY_DELAY = 0.1

REQUEST_TIMEOUT = 60.0
LINGER_TIMEOUT = 2.0
MAX_ERROR_PAGE_BYTES = 64 * 1024


def proxy_environment(
    port: int | str, settings: ToolSettings, hosts: Sequence[str] = ()
) -> dict[str, str]:
    """Loopback means the commands' own servers, unless the user has listed the machine's.

    `port` may be a placeholder, for a listener that the sandbox has yet to make.
    """
    url = f"http://127.0.0.1:{port}"
    shell = settings.shell

    def is_allowed(host: str) -> bool:
        return is_listed(host, as_address(host), (*shell.allow_hosts, *hosts))

    direct = ",".join(host for host in _LOOPBACK if not (shell.allow_private and is_allowed(host)))
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
    upper_case = {name.upper(): value for name, value in variables.items()}
    return {**variables, **upper_case, "NODE_USE_ENV_PROXY": "1"}


class CommandProxy:
    """Serves one command or job on `listener`, which it takes over, until `close`.

    `hosts` were approved for this command, beyond `allow_hosts`. `on_connection` is called on the
    proxy's thread, before the command gets an answer; if it raises, the connection is dropped.
    """

    def __init__(
        self,
        listener: socket.socket,
        settings: ToolSettings,
        hosts: Sequence[str] = (),
        on_connection: Callable[[Connection], None] = lambda connection: None,
        sender: "Sender | None" = None,
    ) -> None:
        self._listener = listener
        self._report = on_connection
        self._sender = sender
        self._closing = asyncio.Event()
        try:
            self._upstream = Upstream(settings, hosts)
            self._loop = Loop()
        except BaseException:
            listener.close()
            raise
        listener.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="toolkeep-proxy", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Cut all connections. No descriptor or report outlasts this call."""
        try:
            self._loop.call_soon_threadsafe(self._closing.set)
        except RuntimeError:  # it is closed already
            return
        self._thread.join()

    def _run(self) -> None:
        with self._listener, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._accept_until_closed())  # the runner cancels the tasks that are left

    async def _accept_until_closed(self) -> None:
        accepting = asyncio.create_task(self._accept())
        await self._closing.wait()
        accepting.cancel()

    async def _accept(self) -> None:
        serving: set[asyncio.Task[None]] = set()
        while True:
            if len(serving) >= MAX_CONNECTIONS:
                await asyncio.wait(serving, return_when=asyncio.FIRST_COMPLETED)
            try:
                connection, _ = await self._loop.sock_accept(self._listener)
            except OSError:  # out of descriptors, or the client has gone
                await asyncio.sleep(ACCEPT_RETRY_DELAY)
                continue
            task = asyncio.create_task(self._serve(connection))
            serving.add(task)
            task.add_done_callback(serving.discard)

    async def _serve(self, connection: socket.socket) -> None:
        client = await Stream.of(connection, h11.SERVER)
        try:
            await serve(client, self._upstream, self._report, self._sender)
        except (OSError, h11.ProtocolError):  # one side has broken off
            client.reset()
        except Exception:
            log.exception("the proxy dropped a connection")
            client.reset()
        finally:
            client.close()


async def serve(
    client: Stream,
    upstream: Upstream,
    report: Callable[[Connection], None],
    sender: "Sender | None" = None,
) -> None:
    try:
        async with asyncio.timeout(REQUEST_TIMEOUT):
            request = await client.receive()
        if not isinstance(request, h11.Request):
            return
        url = _destination(request)
    except (h11.ProtocolError, ToolError, ValueError) as error:
        reason = "this is an HTTP proxy; send CONNECT, or a full http:// URL"
        if isinstance(error, h11.ProtocolError) and error.error_status_hint == 431:
            reason = f"the URL and the headers have over {MAX_HEAD_BYTES >> 10} KiB; send less"
        await refuse(client, 400, reason)
    else:
        await _relay(client, request, url, upstream.for_host(host_of(url)), report, sender)
    # Closing with unread input resets the connection, and the client may lose the answer.
    client.end()
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_TIMEOUT):
            await client.discard_input()


def _destination(request: h11.Request) -> httpx.URL:
    target = request.target.decode()
    if request.method == b"CONNECT":
        return parse_url(f"http://{target}")
    url = parse_url(target)
    if url.scheme != "http" or request.method.upper() == b"TRACE":  # which echoes credentials
        raise ValueError
    return url


async def _relay(
    client: Stream,
    request: h11.Request,
    url: httpx.URL,
    upstream: Upstream,
    report: Callable[[Connection], None],
    sender: "Sender | None",
) -> None:
    host, port = host_of(url), url.port or 80
    is_tunnel = request.method == b"CONNECT"
    try:
        async with upstream.opened(host, port, tunnel=is_tunnel) as (server, connection):
            report(connection)
            if is_tunnel:
                await client.send(h11.Response(status_code=200, reason=b"OK", headers=[]))
            if sender and sender.bound_to(host):
                session = Session(sender, url, report)
                if is_tunnel:
                    await session.serve_tunnel(client, server)
                else:
                    await session.serve_plain(request, client, server, upstream)
            elif is_tunnel:
                await _exchange(client.copy_to(server), server.copy_to(client), server)
            else:
                await server.send(_forwarded(request, url, upstream))
                download = _send_response(server, client, upstream.secrets)
                await _exchange(_send_body(client, server), download, server)
    except NotConnected as error:
        failed = error.connection
        report(failed)
        setting = f" (tools.shell.{failed.setting})" if failed.setting else ""
        status = 403 if failed.outcome == "refused" else 502
        await refuse(client, status, failed.reason + setting)


def _forwarded(request: h11.Request, url: httpx.URL, upstream: Upstream) -> h11.Request:
    """Another name in `Host` would reach another site on the same server, so it is the URL's."""
    headers = without(end_to_end(request), b"host")
    origin = b"http://" + url.netloc if upstream.proxy else b""
    return h11.Request(
        method=request.method,
        target=origin + url.raw_path,
        headers=[(b"Host", url.netloc), *headers, *upstream.proxy_headers, CLOSE],
    )


async def _exchange(upload: Awaitable[None], download: Awaitable[None], server: Stream) -> None:
    """It is over when the server has finished, which may be before it has read everything."""
    uploading = asyncio.ensure_future(upload)
    uploading.add_done_callback(lambda _: server.end())
    try:
        await download
    finally:
        uploading.cancel()
        await asyncio.gather(uploading, return_exceptions=True)


async def _send_body(client: Stream, server: Stream) -> None:
    while isinstance(event := await client.receive(), h11.Data):
        await server.send(event)
    await server.send(h11.EndOfMessage())
    await client.discard_input()  # a second request would not have been judged


async def _send_response(server: Stream, client: Stream, secrets: list[str]) -> None:
    response = await final_response(server, client)
    if response is None:
        await refuse(client, 502, "the server gave no valid answer")
        return
    status, reason = response.status_code, hidden_bytes(response.reason, secrets)
    kept = end_to_end(response)
    headers = [*((name, hidden_bytes(value, secrets)) for name, value in kept), CLOSE]
    if secrets and status >= 400:
        # A company proxy's error page can quote the request, with the proxy's password.
        page = hidden_bytes(await _error_page(server), secrets)
        await send_whole(client, status, reason, headers, page)
        return
    await client.send(h11.Response(status_code=status, reason=reason, headers=headers))
    if body_length(response) is not None:
        await server.copy_to(client)  # faster, and the client can count for itself
        return
    while isinstance(event := await server.receive(), h11.Data):
        await client.send(event)
    await client.send(h11.EndOfMessage())


async def _error_page(server: Stream) -> bytes:
    page = b""
    while len(page) < MAX_ERROR_PAGE_BYTES and isinstance(part := await server.receive(), h11.Data):
        page += part.data
    return page
