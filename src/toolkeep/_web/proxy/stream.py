"""One end of a relayed connection: bytes, or HTTP/1.1 messages."""

import asyncio
import socket
import ssl
import struct
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Self

import h11

CHUNK_BYTES = 256 * 1024
MAX_HEAD_BYTES = 64 * 1024

_HANDSHAKE = b"\x16"


class Channel(ABC):
    """HTTP/1.1 messages, over whatever carries bytes."""

    def __init__(self, role: type) -> None:
        self._http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)

    @abstractmethod
    async def read(self) -> bytes: ...

    @abstractmethod
    async def write(self, data: bytes) -> None: ...

    @abstractmethod
    def end(self) -> None:
        """Tell the peer that nothing more will come."""

    async def receive(self) -> object:
        """The next h11 event."""
        while (event := self._http.next_event()) is h11.NEED_DATA:
            await self.read_ahead()
        return event

    async def read_ahead(self) -> bool:
        """Wait for more bytes, and keep them for `receive`. False if the peer has ended."""
        data = await self.read()
        self._http.receive_data(data)
        return bool(data)

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self._http.send(event) or b"" for event in events))

    @property
    def unparsed(self) -> bytes:
        """What has been read beyond the last event."""
        return self._http.trailing_data[0]

    def reuse(self) -> bool:
        """Get ready for another request, if the last exchange allows one."""
        if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            return False
        self._http.start_next_cycle()
        return True


class Stream(Channel):
    """Holds a few chunks at most, so a slow reader slows the writer."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, role: type
    ) -> None:
        super().__init__(role)
        self._reader, self._writer = reader, writer
        self._has_ended = False
        writer.transport.set_write_buffer_limits(0)  # so that `close` loses nothing that was sent

    @classmethod
    async def of(
        cls, connection: socket.socket, role: type, tls: tuple[ssl.SSLContext, str] | None = None
    ) -> Self:
        """`role` is ours: `h11.CLIENT` or `h11.SERVER`. `tls` is a context and the peer's name."""
        with suppress(OSError):  # it may be a Unix socket
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        context, name = tls or (None, None)
        reader, writer = await asyncio.open_connection(
            sock=connection, limit=CHUNK_BYTES, ssl=context, server_hostname=name
        )
        return cls(reader, writer, role)

    @property
    def peer_address(self) -> str | None:
        peer = self._writer.get_extra_info("peername")
        return peer[0] if peer else None

    async def read(self) -> bytes:
        return await self._reader.read(CHUNK_BYTES)

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    def write_soon(self, data: bytes) -> None:
        """For a few bytes, without waiting for the peer."""
        if not (self._has_ended or self._writer.is_closing()):
            self._writer.write(data)

    async def copy_to(self, other: "Stream") -> None:
        """Pass on all that follows the last event as it is."""
        await other.write(self.unparsed)
        while chunk := await self.read():
            await other.write(chunk)

    def end(self) -> None:
        self._has_ended = True
        if self._writer.can_write_eof():  # TLS has no half-closed state
            with suppress(OSError):
                self._writer.write_eof()

    async def discard_input(self) -> None:
        while await self.read():
            pass

    def close(self) -> None:
        self._writer.transport.abort()

    def reset(self) -> None:
        """Close so that the peer sees an error, and can't take a cut body for a whole one."""
        if connection := self._writer.get_extra_info("socket"):
            with suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Tunnel(Channel):
    """One end of a CONNECT tunnel that the proxy looks into.

    It does TLS itself, since asyncio's can't start on bytes that have been read already.
    """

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
