"""Passes a reply on to a command without the secrets that it may echo."""

import base64
import re
import sys
import zlib
from collections.abc import AsyncIterator, Iterator, Sequence

import h11

from ...._policy.secrets.placeholders import SentSecret
from ...inflater import STEP, Inflater
from ..messages import FRAMING, Headers, body_length, end_to_end, send_whole, tokens, without
from ..stream import Channel
from .request import MAX_BODY_BYTES
from .swapping import StreamSwap, Swap, as_bytes

_UNPACKED = (b"identity", b"none", b"utf-8")  # servers put all these in Content-Encoding
_INFLATABLE = (b"gzip", b"x-gzip", b"deflate")
_ARCHIVE = re.compile(rb"zip|[/-]g?tar\b|tgz|compressed|octet-stream")
_SHORTEST_IN_BASE64 = 12  # a shorter one could turn up by chance

Chunks = AsyncIterator[bytes]


class Withheld(Exception):
    """The reply, or the rest of it, can't be passed on. Its text says why."""


def stand_ins(secrets: Sequence[SentSecret]) -> dict[str, str]:
    """Each text that would give a secret away, and what a command gets in its place."""
    pairs = {}
    for secret in secrets:
        value = secret.value.strip() or secret.value  # as a server would take it
        pairs[value] = secret.placeholder
        if len(value) >= _SHORTEST_IN_BASE64:  # an earlier request's Basic credentials
            pairs.update(zip(_in_base64(value), _in_base64(secret.placeholder), strict=True))
    return pairs


def _in_base64(text: str) -> Iterator[str]:
    """What the text becomes at each of three offsets, less the ends that its neighbours affect."""
    data = as_bytes(text)
    for offset, start in enumerate((0, 2, 3)):
        end = (offset + len(data)) * 4 // 3
        yield base64.b64encode(bytes(offset) + data)[start:end].decode()


class Reply:
    def __init__(self, method: bytes, response: h11.Response, swap: Swap) -> None:
        self._response = response
        self._swap = swap
        self._has_body = method != b"HEAD" and response.status_code not in (204, 304)
        self.has_started = False

    @property
    def is_last(self) -> bool:
        """Whether the server closes the connection after it."""
        response = self._response
        is_framed = not self._has_body or any(name in FRAMING for name, _ in response.headers)
        says_so = response.http_version < b"1.1" or b"close" in tokens(response, b"connection")
        return says_so or not is_framed

    async def pass_on(self, server: Channel, client: Channel, own_headers: Headers) -> None:
        headers = [*map(self._cleaned, end_to_end(self._response)), *own_headers]
        body = _body(server)
        if not self._has_body:
            await self._stream(client, headers, body)
        elif _ARCHIVE.search(dict(self._response.headers).get(b"content-type", b"").lower()):
            await self._pass_archive(client, headers, body)
        else:
            await self._pass_swapped(client, headers, body)

    async def _pass_archive(self, client: Channel, headers: Headers, body: Chunks) -> None:
        """Byte for byte, or not at all. Some servers call a tarball's own gzip a coding."""
        body = _unchanged(body, self._swap)
        if self._is_packed():
            body = _searched_inside(body, self._swap)
        await self._stream(client, headers, body)

    async def _pass_swapped(self, client: Channel, headers: Headers, body: Chunks) -> None:
        """The length may change, so it is stated only if the body is small enough to wait for."""
        length = body_length(self._response)
        if self._is_packed():
            headers, body, length = without(headers, b"content-encoding"), _inflated(body), None
        body = _swapped(body, self._swap)
        if length is None or length > MAX_BODY_BYTES:
            await self._stream(client, without(headers, b"content-length"), body)
        else:
            whole = b"".join([chunk async for chunk in body])
            await send_whole(client, self._response.status_code, self._reason, headers, whole)

    @property
    def _reason(self) -> bytes:
        return self._swap.apply(self._response.reason)

    def _cleaned(self, header: tuple[bytes, bytes]) -> tuple[bytes, bytes]:
        name, value = header
        if name.lower() in FRAMING:
            return header
        return self._swap.apply(name), self._swap.apply(value)

    def _is_packed(self) -> bool:
        named = tokens(self._response, b"content-encoding")
        codings = [coding for coding in named if coding not in _UNPACKED]
        if len(codings) > 1 or (codings and codings[0] not in _INFLATABLE):
            raise Withheld("it is packed in a way that can't be searched for the secret")
        return bool(codings)

    async def _stream(self, client: Channel, headers: Headers, body: Chunks) -> None:
        status, self.has_started = self._response.status_code, True
        await client.send(h11.Response(status_code=status, reason=self._reason, headers=headers))
        async for chunk in body:
            if chunk:
                await client.send(h11.Data(data=chunk))
        await client.send(h11.EndOfMessage())  # without any trailers


async def _body(server: Channel) -> Chunks:
    while isinstance(event := await server.receive(), h11.Data):
        yield bytes(event.data)


async def _swapped(body: Chunks, swap: Swap) -> Chunks:
    stream = StreamSwap(swap)
    async for chunk in body:
        yield stream.feed(chunk)
    yield stream.finish()


async def _unchanged(body: Chunks, swap: Swap) -> Chunks:
    stream = StreamSwap(swap)
    async for chunk in body:
        searched = stream.feed(chunk)
        _check_clean(stream)
        yield searched
    rest = stream.finish()
    _check_clean(stream)
    yield rest


def _check_clean(stream: StreamSwap) -> None:
    if stream.has_swapped:
        raise Withheld("it is a download that holds the secret")


async def _inflated(body: Chunks) -> Chunks:
    inflater = Inflater(room=sys.maxsize)
    async for chunk in body:
        for piece in _inflate(inflater, chunk):
            yield piece
    if not inflater.is_whole:
        raise Withheld("its compressed body is cut short")


async def _searched_inside(body: Chunks, swap: Swap) -> Chunks:
    """A packed body as it is, each part once it is known to unpack to nothing of a secret."""
    inflater, inside, waiting = Inflater(room=sys.maxsize), StreamSwap(swap), bytearray()
    async for chunk in body:
        unpacked = 0
        for piece in _inflate(inflater, chunk):
            inside.feed(piece)
            unpacked += len(piece)
        _check_clean(inside)
        if unpacked >= len(inside.held):  # so all that the earlier chunks gave has been searched
            yield bytes(waiting)
            waiting.clear()
        elif len(waiting) > MAX_BODY_BYTES:
            raise Withheld("its compressed body is damaged")
        waiting += chunk
    inside.finish()
    _check_clean(inside)
    yield bytes(waiting)


def _inflate(inflater: Inflater, chunk: bytes) -> Iterator[bytes]:
    """In small steps, since a chunk can grow a thousandfold."""
    try:
        for start in range(0, len(chunk), STEP):
            yield inflater.inflate(chunk[start : start + STEP])
    except zlib.error:
        raise Withheld("its compressed body is damaged") from None
