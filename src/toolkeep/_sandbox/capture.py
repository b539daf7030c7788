"""Keeps the head and the tail of a stream, and makes plain text of them."""

import codecs
import re
from contextlib import suppress

from .._files.encoding import Binary, declared, guess

_FRESH_BYTES = 16 * 1024
_TERMINAL_CODES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
_UNFINISHED_CODE = re.compile(rb"\x1b(?:\[[0-?]*)?\Z")


class Capture:
    def __init__(self, max_bytes: int) -> None:
        self._most = max_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self._fresh = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._fresh = (self._fresh + data[-_FRESH_BYTES:])[-_FRESH_BYTES:]
        room = self._most - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._most]

    def fresh(self) -> str:
        """What came since the last look; of a flood, only its end."""
        unfinished = _UNFINISHED_CODE.search(self._fresh)
        cut = unfinished.start() if unfinished else len(self._fresh)
        data, self._fresh = self._fresh[:cut], self._fresh[cut:]
        return _plain(self._decoder.decode(data))

    def text(self, max_bytes: int) -> str:
        """At most this much UTF-8, with any cut made in the middle and at line ends."""
        lost = self.size - len(self._head) - len(self._tail)
        if not lost:
            head = tail = _decoded(bytes(self._head + self._tail), self.size)[0].encode()
            if len(head) <= max_bytes:
                return head.decode()
            total = len(head)
        else:
            text, codec = _decoded(bytes(self._head), self.size)
            rest = bytes(self._tail[-(len(self._tail) // 4 * 4) :])
            ending = _plain(rest.decode(codec, "replace")) if codec else _decoded(rest, 1)[0]
            head, tail, total = text.encode(), ending.encode(), self.size
        half = max(1, (max_bytes - 70) // 2)
        head, tail = head[:half], tail[-half:]
        if (end := head.rfind(b"\n")) > half // 2:
            head = head[:end]
        if -1 < (start := tail.find(b"\n")) < half // 2:
            tail = tail[start + 1 :]
        mark = f"\n... [output truncated: {total - len(head) - len(tail)} bytes left out] ...\n"
        return head.decode(errors="ignore") + mark + tail.decode(errors="ignore")


def _decoded(data: bytes, size: int) -> tuple[str, str | None]:
    """The text, and its codec if that is a wide one."""
    with suppress(Binary):
        encoding = declared(data, size, "")
        # Without a BOM, the NULs of `find -print0` can pass for UTF-16; real lines settle it.
        if encoding and encoding.is_wide:
            text = data[len(encoding.bom) :].decode(encoding.codec, "replace")
            if encoding.bom or ("\n" in text and text.isascii()):
                return _plain(text), encoding.codec
    try:
        return _plain(data.decode()), None
    except UnicodeDecodeError:
        pass
    # Lines may come from programs, or files, in different encodings.
    lines = data.split(b"\n")
    odd = {line for line in lines if line.decode(errors="ignore").encode() != line}
    encoding = guess(b"\n".join(line for line in lines if line in odd) + b"\n")
    codec = encoding.codec if encoding else "utf-8"
    texts = (line.decode(codec if line in odd else "utf-8", "backslashreplace") for line in lines)
    return _plain("\n".join(texts)), None


def _plain(text: str) -> str:
    return _TERMINAL_CODES.sub("", text).replace("\0", "\\0")
