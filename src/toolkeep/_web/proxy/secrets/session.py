"""Serves one connection to a host that secrets are bound to, a request at a time."""

import asyncio
import ssl
from collections.abc import Callable
from typing import TYPE_CHECKING

import h11
import httpx

from ...._core.errors import ConfigError
from ...._policy.addresses import host_of
from ...credentials import SHORTEST
from ..messages import CLOSE, Headers, final_response, refuse
from ..stream import Channel, Stream, Tunnel
from ..upstream import CONNECT_TIMEOUT, Connection, Upstream, cause_of
from .reply import Reply, Withheld, stand_ins
from .request import Outgoing, Refused, check_request
from .swapping import Swap

if TYPE_CHECKING:
    from .sender import Sender


class Session:
    def __init__(
        self, sender: "Sender", url: httpx.URL, report: Callable[[Connection], None]
    ) -> None:
        self._sender = sender
        self._url = url
        self._host = host_of(url)
        self._secrets = sender.bound_to(self._host)
        self._report = report
        # For a plain request through a company proxy.
        self._origin = b""
        self._proxy_headers: Headers = []
        self._proxy_secrets: list[str] = []

    async def serve_plain(
        self, request: h11.Request, client: Stream, server: Stream, upstream: Upstream
    ) -> None:
        if upstream.proxy:
            self._origin = b"http://" + self._url.netloc
            self._proxy_headers = upstream.proxy_headers
            self._proxy_secrets = [each for each in upstream.secrets if len(each) >= SHORTEST]
        try:
            await self._exchange(request, self._url.raw_path, client, server, is_last=True)
        except Refused as refusal:
            await self._refuse(client, refusal)

    async def serve_tunnel(self, outer_client: Stream, outer_server: Stream) -> None:
        client, server = Tunnel(outer_client, h11.SERVER), Tunnel(outer_server, h11.CLIENT)
        try:
            if await client.peer_starts_tls():
                await self._open_tls(client, server)
            request = await self._next_request(client)
            while request and await self._exchange(request, request.target, client, server):
                request = await self._next_request_if_open(client, server)
        except Refused as refusal:
            await self._refuse(client, refusal)
        client.end()

    async def _open_tls(self, client: Tunnel, server: Tunnel) -> None:
        """The command's side comes first, so that it can be told what is wrong with the other."""
        names: list[str | None] = []
        context = self._sender.authority.server_context(self._host)
        context.sni_callback = lambda _socket, name, _context: names.append(name)
        try:
            await client.start_tls(context)
        except ssl.SSLError as error:
            if not isinstance(error, ssl.SSLEOFError):
                self._tell(
                    f"{self._host} gets a secret, so the proxy answers for it, and the command's "
                    "TLS failed; its client must trust the file that SSL_CERT_FILE names"
                )
            raise
        try:
            if any(name and name.lower().removesuffix(".") != self._host for name in names):
                raise Refused(421, f"a connection to {self._host} named another site in TLS")
            await self._verify(server)
        except Refused:
            await self._next_request(client)  # some clients drop an answer that comes before it
            raise

    async def _verify(self, server: Tunnel) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await server.start_tls(self._sender.client_context(), self._host)
        except (OSError, ConfigError) as error:
            reason = f"{self._host} was sent nothing: {cause_of(error)}"
            if isinstance(error, ssl.SSLCertVerificationError):
                reason += "; the user can name a private authority in tools.web.ca_bundle"
            raise Refused(502, reason) from None

    async def _next_request(self, client: Tunnel) -> h11.Request | None:
        try:
            request = await client.receive()
        except h11.RemoteProtocolError:
            reason = f"{self._host} gets a secret, so it can only be sent valid HTTP/1.1"
            raise Refused(400, reason) from None
        if not isinstance(request, h11.Request):
            return None
        if not request.target.startswith(b"/"):  # a full URL would overrule Host
            raise Refused(400, f"a request in a tunnel to {self._host} must ask for a path")
        return request

    async def _next_request_if_open(self, client: Tunnel, server: Tunnel) -> h11.Request | None:
        """When the server drops an idle connection, the command must see that too."""
        asking = asyncio.create_task(self._next_request(client))
        dropping = asyncio.create_task(server.read_ahead())
        try:
            await asyncio.wait([asking, dropping], return_when=asyncio.FIRST_COMPLETED)
            return None if dropping.done() else asking.result()
        finally:
            asking.cancel()
            dropping.cancel()
            await asyncio.gather(asking, dropping, return_exceptions=True)

    async def _exchange(
        self,
        request: h11.Request,
        path: bytes,
        client: Channel,
        server: Channel,
        *,
        is_last: bool = False,
    ) -> bool:
        """Whether another request may follow."""
        check_request(request, self._url)
        outgoing = Outgoing(request, self._secrets)
        await outgoing.read_small_body(client)
        host = dict(request.headers).get(b"host", self._url.netloc)
        own_headers = [(b"Host", host), *self._proxy_headers]
        await server.send(outgoing.head(self._origin, path, own_headers))
        uploading = asyncio.create_task(_upload(outgoing, client, server))
        try:
            response = await final_response(server, client)
            if response is None:
                raise Refused(502, f"{self._host} gave no valid answer")
            reply = Reply(request.method, response, self._swap(outgoing, response))
            await self._pass_on(reply, server, client, [CLOSE] if is_last or reply.is_last else [])
        finally:
            uploading.cancel()
            await asyncio.gather(uploading, return_exceptions=True)
        return client.reuse() and server.reuse()

    def _swap(self, outgoing: Outgoing, response: h11.Response) -> Swap:
        pairs = stand_ins(self._secrets) | outgoing.encoded
        if response.status_code >= 300:  # a company proxy's own page can quote its password
            pairs |= dict.fromkeys(self._proxy_secrets, "***")
        return Swap(pairs)

    async def _pass_on(
        self, reply: Reply, server: Channel, client: Channel, own_headers: Headers
    ) -> None:
        try:
            await reply.pass_on(server, client, own_headers)
        except Withheld as error:
            reason = f"a reply from {self._host} was withheld, since {error}"
            if not reply.has_started:
                raise Refused(502, reason) from None
            self._tell(reason)
            raise ConnectionAbortedError from None  # so that a part can't pass for the whole

    async def _refuse(self, client: Channel, refusal: Refused) -> None:
        self._tell(str(refusal), is_refusal=refusal.status != 502)
        await refuse(client, refusal.status, str(refusal))

    def _tell(self, reason: str, *, is_refusal: bool = False) -> None:
        port = self._url.port or 80
        self._report(
            Connection(self._host, port, "refused" if is_refusal else "failed", reason=reason)
        )


async def _upload(outgoing: Outgoing, client: Channel, server: Channel) -> None:
    """It goes on beside the reply. If the command hangs up, the server gets to know."""
    try:
        await outgoing.send_body(client, server)
        if await client.read_ahead():
            return
    except (OSError, h11.ProtocolError):
        pass
    server.end()
