"""Which headers pass the proxy, and the answers that it gives itself."""

from collections.abc import Iterable
from contextlib import suppress

import h11

from .stream import Channel

CLOSE = (b"Connection", b"close")
FRAMING = (b"content-length", b"transfer-encoding")
_HOP_BY_HOP = (
    b"connection",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"upgrade",
)

Headers = list[tuple[bytes, bytes]]
Message = h11.Request | h11.Response


def end_to_end(message: Message) -> Headers:
    """The headers for the next hop, which must find the body's end where we do."""
    named = [name for name in tokens(message, b"connection") if name not in FRAMING]
    headers = without(message.headers.raw_items(), *_HOP_BY_HOP, *named)
    if has_header(message, b"transfer-encoding"):
        return without(headers, b"content-length")
    return headers


def body_length(message: Message) -> int | None:
    """None unless `Content-Length` says where the body ends."""
    length = dict(message.headers).get(b"content-length")
    return None if length is None or has_header(message, b"transfer-encoding") else int(length)


def has_header(message: Message, name: bytes) -> bool:
    return name in dict(message.headers)


def tokens(message: Message, name: bytes) -> list[bytes]:
    """The items of a header that is a list, in lower case."""
    joined = b",".join(value for key, value in message.headers if key == name)
    return [item.strip() for item in joined.lower().split(b",") if item.strip()]


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


async def final_response(server: Channel, client: Channel) -> h11.Response | None:
    """None if no valid one comes. Of those before it, the client gets a bare 100."""
    try:
        while isinstance(response := await server.receive(), h11.InformationalResponse):
            await client.send(h11.InformationalResponse(status_code=100, headers=[]))
    except h11.ProtocolError:
        return None
    return response if isinstance(response, h11.Response) else None


async def refuse(client: Channel, status: int, reason: str) -> None:
    """The reason is in the status line too, which is all that most clients show of a CONNECT."""
    text = f"toolkeep: {reason}".encode("ascii", "replace")
    headers = [(b"Content-Type", b"text/plain"), CLOSE]
    await send_whole(client, status, text, headers, text + b"\n")


async def send_whole(
    client: Channel, status: int, reason: bytes, headers: Headers, body: bytes
) -> None:
    headers = [*without(headers, *FRAMING), (b"Content-Length", b"%d" % len(body))]
    await client.send(h11.Response(status_code=status, reason=reason, headers=headers))
    with suppress(h11.LocalProtocolError):  # the answer to a HEAD has no body
        await client.send(h11.Data(data=body), h11.EndOfMessage())
