"""Reads a text file of any size and encoding as lines of UTF-8.

Reading and searching both start here, so they agree on the text and on line numbers.
"""

import codecs
import os
from collections.abc import Iterator

from .._core.deadline import Deadline
from .._policy.secrets.filter import Filter, Stream
from .encoding import HEAD_BYTES, SAMPLE_BYTES, Encoding, detect, for_ascii, named

BLOCK_BYTES = 256 * 1024
_BATCH_BYTES = 16 * 1024


class Clipped(str):
    """A part of a line that goes on after it."""

    length: int  # of the whole line


class Text:
    """The text in an open file, or in bytes.

    A line ends at LF, as for grep; in a text without any LF, at CR.
    """

    def __init__(
        self,
        source: int | bytes,
        shown: str,
        deadline: Deadline,
        encoding: str | Encoding | None = None,
    ) -> None:
        """`encoding` is one that the model has named, or in which it knows the file."""
        self._source = source
        self.shown = shown
        self.deadline = deadline
        self._first = self._read(BLOCK_BYTES, 0)
        self.size = len(self._first)
        if self.size == BLOCK_BYTES:
            self.size = len(source) if isinstance(source, bytes) else os.fstat(source).st_size
        self.encoding: Encoding | None = None  # while all that was read is ASCII
        self.damaged = False
        self.notes: list[str] = []  # on how it is shown, for the model
        asked = named(encoding, self._first) if encoding and isinstance(encoding, str) else encoding
        has_nul = 0 in self._first[:HEAD_BYTES]
        # Some models name UTF-8 for every file, and that must not make text of a binary one.
        if asked and not (has_nul and asked.codec == "utf-8"):
            self.encoding = asked
        elif has_nul or not self._first.isascii():
            self.encoding = self._detect(0)

    def _read(self, size: int, offset: int) -> bytes:
        if isinstance(self._source, bytes):
            return self._source[offset : offset + size]
        return os.pread(self._source, size, offset)

    def whole(self) -> bytes:
        return self._read(self.size, 0)

    def final_encoding(self) -> Encoding:
        """The encoding, even if the whole file must be read to learn it."""
        for _ in self._raw():
            if self.encoding:
                break
        return self.encoding or for_ascii(self._first[:HEAD_BYTES])

    def _detect(self, offset: int) -> Encoding:
        """The encoding, by the file's head and the block at `offset`, where ASCII ends."""
        data = self._first
        if self.size > len(data):
            block = self._read(BLOCK_BYTES + SAMPLE_BYTES, offset)
            data = data[:HEAD_BYTES] + block if offset else block
        return detect(data, self.shown, self.size)

    def _raw(self) -> Iterator[bytes]:
        """The bytes after the BOM."""
        block, offset = self._first, 0
        while block:
            if self.encoding is None and not block.isascii():
                self.encoding = self._detect(offset)
            yield block[len(self.encoding.bom) :] if self.encoding and not offset else block
            self.deadline.check()
            offset += len(block)
            block = self._read(BLOCK_BYTES, offset) if offset < self.size else b""

    def _utf8(self) -> Iterator[bytes]:
        decoder = None
        for block in self._raw():
            if self.encoding is None or self.encoding.codec == "utf-8":
                yield block
            else:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding.codec)("replace")
                yield decoder.decode(block).encode()
        if decoder:
            yield decoder.decode(b"", final=True).encode()

    def newline(self) -> tuple[str, bool]:
        """The usual line ending at the file's start, and whether others are mixed in."""
        codec = self.encoding.codec if self.encoding else "latin-1"
        newline, mixed = usual_newline(self._first.decode(codec, "replace"))
        if newline == "\r":  # a log can start with a long progress bar
            for offset in range(len(self._first), self.size, BLOCK_BYTES):
                self.deadline.check()
                if b"\n" in self._read(BLOCK_BYTES, offset):
                    return "\n", False
        return newline, mixed

    def blocks(self) -> Iterator[bytes]:
        """The text as UTF-8, cut anywhere, with lines that end in LF or CRLF."""
        wide = self.encoding is not None and self.encoding.is_wide
        cr_only = (wide or b"\n" not in self._first) and self.newline()[0] == "\r"
        for block in self._utf8():
            yield block.replace(b"\r", b"\n") if cr_only else block

    def note_damage(self, text: str, block: bytes) -> None:
        """Note whether decoding `block` put replacement characters into `text`."""
        transcoded = self.encoding is not None and self.encoding.codec != "utf-8"
        self.damaged |= "\ufffd" in text and (transcoded or b"\xef\xbf\xbd" not in block)

    def lines(self, skip: int, start: int, stop: int, secrets: Filter) -> Iterator[list[str]]:
        """The lines after the first `skip`, in batches, each cut to `line[start:stop]`."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        kept, length, held = "", 0, ""  # the line that is still open, and a CR that may end it
        for batch in self._batches(skip, secrets):
            text = held + decoder.decode(batch)
            self.note_damage(text, batch)
            held = "\r" if text.endswith("\r") else ""
            first, *others = text.removesuffix("\r").replace("\r\n", "\n").split("\n")
            kept += first[max(0, start - length) : max(0, stop - length)]
            length += len(first)
            if others:
                last = others.pop()
                if start or max(map(len, others), default=0) > stop:
                    others = [_part(line[start:stop], len(line), stop) for line in others]
                yield [_part(kept, length, stop), *others]
                kept, length = last[start:stop], len(last)
        rest = held + decoder.decode(b"", final=True)
        if length or rest:
            kept += rest[max(0, start - length) : max(0, stop - length)]
            yield [_part(kept, length + len(rest), stop)]

    def _batches(self, skip: int, secrets: Filter) -> Iterator[bytes]:
        """Secrets are replaced before any line is cut. Most batches end at a line's end."""
        stream, before = None, b""
        for block in self.blocks():
            at = 0
            if skip:
                if (count := block.count(b"\n")) < skip:
                    skip, before = skip - count, block
                    continue
                at, skip = len(block) - len(block.split(b"\n", skip)[-1]), 0
            stream = stream or Stream(secrets, before[-_BATCH_BYTES:] + block[:at])
            while at < len(block):
                end = block.rfind(b"\n", at, at + _BATCH_BYTES) + 1 or at + _BATCH_BYTES
                yield stream.feed(block[at:end])
                at = end
        if stream:
            yield stream.finish()


def _part(text: str, length: int, stop: int) -> str:
    if length <= stop:
        return text
    clipped = Clipped(text)
    clipped.length = length
    return clipped


def usual_newline(text: str) -> tuple[str, bool]:
    """The commonest line ending, and whether it isn't the only one."""
    crlf = text.count("\r\n")
    lf = text.count("\n") - crlf
    if not crlf and not lf and "\r" in text.rstrip("\r"):
        return "\r", False
    return ("\r\n" if crlf > lf else "\n"), bool(crlf and lf)
