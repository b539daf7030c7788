"""Judges one request to a host that secrets are bound to, and puts their values into it."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress

import h11
import httpx

from ...._core.errors import ToolError
from ...._policy.addresses import host_of, parse_url
from ...._policy.secrets.placeholders import SentSecret
from ..messages import FRAMING, Headers, body_length, end_to_end, has_header, tokens, without
from ..stream import Channel
from .swapping import Speller, Swap, as_bytes, for_json, for_url

MAX_BODY_BYTES = 1 << 20
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")


class Refused(Exception):
    """Its text is for the model, and has nothing of a secret."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def check_request(request: h11.Request, url: httpx.URL) -> None:
    """`url` is where the connection leads. Another `Host` could reach another site there."""
    host = host_of(url)
    stated = dict(request.headers).get(b"host")
    if stated is not None and not _names(stated, url):
        raise Refused(421, f"a request to {host} named another site in Host; leave Host as it is")
    if request.method.upper() in (b"CONNECT", b"TRACE"):
        raise Refused(405, f"{host} gets a secret, so it can't be sent {request.method.decode()}")
    if b"websocket" in tokens(request, b"upgrade"):
        raise Refused(501, f"{host} gets a secret, so a WebSocket can't be opened; use plain HTTP")


def _names(stated: bytes, url: httpx.URL) -> bool:
    if not re.fullmatch(rb"[\w.:\[\]-]+", stated):
        return False
    try:
        named = parse_url(f"http://{stated.decode()}")
    except ToolError:
        return False
    return host_of(named) == host_of(url) and named.port in (None, url.port)


class Outgoing:
    """A request with the values in it."""

    def __init__(self, request: h11.Request, secrets: Sequence[SentSecret]) -> None:
        self._request = request
        self._secrets = secrets
        self._swap = Swap({secret.placeholder: secret.value for secret in secrets})
        self._body_start = b""
        self._has_whole_body = False
        self.encoded: dict[str, str] = {}  # the Basic credentials that we send, to the command's
        kept = without(end_to_end(request), b"host", b"accept-encoding")
        self._headers = [(name, self._filled(name, value)) for name, value in kept]
        self._headers.append((b"Accept-Encoding", b"identity"))

    async def read_small_body(self, client: Channel) -> None:
        """A form or JSON is read before anything is sent, since its length may change."""
        spell = _speller(self._request)
        if not spell or (body_length(self._request) or 0) > MAX_BODY_BYTES:
            return
        if b"100-continue" in tokens(self._request, b"expect"):
            await client.send(h11.InformationalResponse(status_code=100, headers=[]))
            self._headers = without(self._headers, b"expect")
        body = bytearray()
        while isinstance(event := await client.receive(), h11.Data):
            body += event.data
            if len(body) > MAX_BODY_BYTES:
                self._body_start = bytes(body)
                return
        self._body_start, self._has_whole_body = self._swap.apply(bytes(body), spell), True
        length = (b"Content-Length", b"%d" % len(self._body_start))
        self._headers = [*without(self._headers, *FRAMING), length]

    def head(self, origin: bytes, path: bytes, own_headers: Headers) -> h11.Request:
        target = origin + self._swap.apply(path, for_url)
        headers = [*own_headers, *self._headers]
        return h11.Request(method=self._request.method, target=target, headers=headers)

    async def send_body(self, client: Channel, server: Channel) -> None:
        if self._body_start:
            await server.send(h11.Data(data=self._body_start))
        if not self._has_whole_body:
            while isinstance(event := await client.receive(), h11.Data):
                await server.send(event)
        await server.send(h11.EndOfMessage())

    def _filled(self, name: bytes, value: bytes) -> bytes:
        if name.lower() in FRAMING:
            return value
        scheme, _, credentials = value.partition(b" ")
        if scheme.lower() == b"basic" and (basic := self._filled_basic(credentials.strip())):
            return b"%s %s" % (scheme, basic)
        filled = self._swap.apply(value)
        if filled != value and _CONTROL.search(filled):
            unfit = (each.name for each in self._secrets if _CONTROL.search(as_bytes(each.value)))
            raise Refused(
                400,
                f"{' or '.join(unfit)} has a line break or the like, so it can't go in a header; "
                "send it in a JSON body, or tell the user",
            )
        return filled.strip()

    def _filled_basic(self, credentials: bytes) -> bytes | None:
        with suppress(ValueError):
            plain = base64.b64decode(credentials, validate=True)
            if (filled := self._swap.apply(plain)) != plain:
                encoded = base64.b64encode(filled)
                self.encoded[encoded.decode()] = credentials.decode()
                return encoded
        return None


def _speller(request: h11.Request) -> Speller | None:
    """How text is escaped in the body, if it has one that we fill in."""
    has_body = any(has_header(request, name) for name in FRAMING)
    if not has_body or has_header(request, b"content-encoding"):
        return None
    kind = dict(request.headers).get(b"content-type", b"").partition(b";")[0].strip().lower()
    if kind == b"application/x-www-form-urlencoded":
        return for_url
    return for_json if b"json" in kind else None
