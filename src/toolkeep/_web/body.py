"""Reads a response's body up to a limit. httpx's own decoders inflate without one."""

import zlib

import httpx

from .._documents.reading import is_document
from .._files.encoding import HEAD_BYTES

_READABLE = {"gzip", "x-gzip", "deflate"}
_UNREADABLE = {"br", "zstd", "compress"}
_MAX_LAYERS = 3
_STEP = 4096  # zlib copies what follows a gzip member, and there can be thousands of those


async def read_body(
    response: httpx.Response, path: str, max_bytes: int, max_document_bytes: int
) -> tuple[bytes, str]:
    """The body, and what is wrong with it if it is not whole."""
    names = response.headers.get_list("content-encoding", split_commas=True)
    # Browsers pass over a name that they don't know; servers put "none" and charsets there.
    names = [name for name in map(str.lower, names) if name in _READABLE | _UNREADABLE]
    ceiling = max(max_bytes, max_document_bytes)
    layers = [_Layer(room=2 * ceiling + _STEP) for _ in names[:_MAX_LAYERS]]
    content = bytearray()
    try:
        async for chunk in response.aiter_raw():
            if len(names) > _MAX_LAYERS or _UNREADABLE.intersection(names):
                return b"", f"the body is packed as {', '.join(names):.60}, which can't be read"
            for layer in layers:
                chunk = layer.inflate(chunk)
            content += chunk[: ceiling + 1 - len(content)]
            if len(content) > max_bytes and is_document(path, bytes(content[:HEAD_BYTES])):
                max_bytes = ceiling
            if len(content) > max_bytes or any(not layer.room for layer in layers):
                return bytes(content[:max_bytes]), (
                    f"the body is over {max_bytes} bytes and was truncated there (setting: "
                    "max_response_bytes); ask for something smaller or a Range of text, or have "
                    "the user raise the setting"
                )
        whole = all(layer.is_whole for layer in layers)
    except (httpx.TransportError, OSError, zlib.error):
        whole = False
    return bytes(content), "" if whole else "the body is incomplete: it broke off or is damaged"


class _Layer:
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
        for start in range(0, len(data), _STEP):
            self._pending += b"" if self._over else data[start : start + _STEP]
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
