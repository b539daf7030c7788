"""Unpacks a body as it arrives."""

import zlib

STEP = 4096  # zlib copies what follows a gzip member, and there can be thousands of those


class Inflater:
    """One gzip or deflate coding, of which no more than `room` bytes come out."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._stream: zlib._Decompress | None = None
        self._pending = b""
        self._over = False

    @property
    def is_whole(self) -> bool:
        return self._stream.eof if self._stream else not self._pending

    def inflate(self, data: bytes) -> bytes:
        out = bytearray()
        for start in range(0, len(data), STEP):
            self._pending += b"" if self._over else data[start : start + STEP]
            while self._pending and self.room and (stream := self._current()):
                piece = stream.decompress(self._pending, self.room)
                out += piece
                self.room -= len(piece)
                self._pending = stream.unused_data
        return bytes(out)

    def _current(self) -> "zlib._Decompress | None":
        if self._stream and not self._stream.eof:
            return self._stream
        head = self._pending[:2]
        if len(head) < 2:
            return None
        if head == b"\x1f\x8b":
            self._stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
        elif self._stream:  # padding after the end
            self._over, self._pending = True, b""
            return None
        else:  # "deflate" comes with zlib's header or without
            wrapped = head[0] & 0x0F == 8 and int.from_bytes(head) % 31 == 0
            self._stream = zlib.decompressobj(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
        return self._stream
