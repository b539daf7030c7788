"""One end of a CONNECT tunnel that the proxy looks into."""

import ssl
from contextlib import suppress

from .stream import CHUNK_BYTES, Channel, Stream

_HANDSHAKE = b"\x16"


class Tunnel(Channel):
    """It does TLS itself, since asyncio's can't start on bytes that have been read already."""

    def __init__(self, outer: Stream, role: type) -> None:
        super().__init__(role)
        self._outer = outer
        self._early = outer.unparsed
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None

    async def peer_starts_tls(self) -> bool:
        self._early = await self._read_outer()
        return self._early.startswith(_HANDSHAKE)

    async def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """Without a name to verify, we are the server."""
        tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        while self._tls is None:
            try:
                tls.do_handshake()
                self._tls = tls
            except ssl.SSLWantReadError:
                await self._fill()
            finally:
                self._flush()  # also the alert that tells the peer what went wrong

    async def read(self) -> bytes:
        if self._tls is None:
            return await self._read_outer()
        while True:
            try:
                return self._tls.read(CHUNK_BYTES)
            except ssl.SSLWantReadError:
                await self._fill()
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):  # many peers just hang up
                return b""

    async def write(self, data: bytes) -> None:
        if self._tls:
            self._tls.write(data)
            data = self._outgoing.read()
        await self._outer.write(data)

    def end(self) -> None:
        if self._tls:
            with suppress(ssl.SSLError):  # the peer's own goodbye is not waited for
                self._tls.unwrap()
            self._flush()
        self._outer.end()

    async def _read_outer(self) -> bytes:
        early, self._early = self._early, b""
        return early or await self._outer.read()

    async def _fill(self) -> None:
        self._flush()
        if data := await self._read_outer():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    def _flush(self) -> None:
        if data := self._outgoing.read():
            self._outer.write_soon(data)
