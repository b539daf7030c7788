"""Keeps the head and the tail of a stream, and makes plain text of them."""

import codecs
import re

from .._files.encoding import UTF8, Binary, Encoding, detect

_FRESH_BYTES = 16 * 1024
_TERMINAL_CODES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
_COLOURS = re.compile(rb"\x1b\[[0-?]*[@-~]")  # chardet takes many of them for binary data
_UNFINISHED_CODE = re.compile(rb"\x1b(?:\[[0-?]*)?\Z")


class Capture:
    def __init__(self, max_bytes: int) -> None:
        self._most = max_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self._fresh = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.size = 0
        self.encoding = UTF8  # of the last `text`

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
        data = bytes(self._head + self._tail)
        self.encoding = _encoding_of(data if not lost else bytes(self._head))
        if not lost:
            head = tail = self._decoded(data)
            if len(head) <= max_bytes:
                return head.decode()
            total = len(head)
        else:
            # The tail starts at a whole code unit, in case the encoding is a wide one.
            rest = bytes(self._tail[(len(self._tail) - self.size) % 4 :])
            head, tail, total = self._decoded(bytes(self._head)), self._decoded(rest), self.size
        half = max(1, (max_bytes - 70) // 2)
        head, tail = head[:half], tail[-half:]
        if (end := head.rfind(b"\n")) > half // 2:
            head = head[:end]
        if -1 < (start := tail.find(b"\n")) < half // 2:
            tail = tail[start + 1 :]
        mark = f"\n... [output truncated: {total - len(head) - len(tail)} bytes left out] ...\n"
        return head.decode(errors="ignore") + mark + tail.decode(errors="ignore")

    def _decoded(self, data: bytes) -> bytes:
        return _plain(self.encoding.decode(data, "backslashreplace")).encode()


def _encoding_of(data: bytes) -> Encoding:
    try:
        return detect(_COLOURS.sub(b"", data))
    except Binary:
        return UTF8


def _plain(text: str) -> str:
    return _TERMINAL_CODES.sub("", text).replace("\0", "\\0")
