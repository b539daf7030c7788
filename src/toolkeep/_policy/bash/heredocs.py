"""Cuts a here-document out of a script as bash does. tree-sitter ends some early, or not at all."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..._core.errors import ToolError
from .words import UNKNOWN, Unreadable, read

_JOINED_LINE = re.compile(rb"(?:[^\n\\]|\\.)*+\n", re.DOTALL)
_RAW_LINE = re.compile(rb".*\n")


@dataclass(frozen=True)
class Document:
    operator: int  # where its `<<` stands
    delimiter: range
    newline: int  # the one after which bash reads it
    lines: range  # its text and its closing line
    body: bytes
    expands: bool
    strips: bool
    closes_early: bool  # inside $(…), bash also ends it at a line such as `EOF)`

    def as_input(self) -> str:
        """The text that the command reads, marked as unknown if bash fills in a part."""
        text = re.sub(r"(?m)^\t+", "", self.body.decode()) if self.strips else self.body.decode()
        if not self.expands:
            return text
        computed = re.search(r"[$`]", re.sub(r"(?s)\\.", "", text))
        text = re.sub(r"\\(?:([$`\\])|\n)", r"\1", text)
        return f"{text}\n#{UNKNOWN}" if computed else text


def cut(source: bytes, operator: int, earlier: Iterable[Document]) -> Document:
    strips = source.startswith(b"<<-", operator)
    at = len(source) - len(source[operator + 2 + strips :].lstrip(b" \t"))
    delimiter, after = read(source, at, {})
    expands = not re.search(r"['\"\\]", delimiter.raw.replace("\\\n", ""))
    padded = source + b"\n"
    rest = _JOINED_LINE.match(padded, after)
    if not rest or after == at or not delimiter.literal:
        raise Unreadable(operator)
    newline, closing = rest.end() - 1, delimiter.text.encode(errors="surrogateescape")
    start = end = max((d.lines.stop for d in earlier if d.newline == newline), default=newline + 1)
    closes_early = False
    while found := (_JOINED_LINE if expands else _RAW_LINE).match(padded, end):
        line = found[0].replace(b"\\\n", b"")[:-1] if expands else found[0][:-1]
        line = line.lstrip(b"\t") if strips else line
        if line == closing:
            lines, body = range(start, min(found.end(), len(source))), source[start:end]
            return Document(
                operator, range(at, after), newline, lines, body, expands, strips, closes_early
            )
        closes_early |= line.startswith(closing) and b")" in line
        end = found.end()
    raise ToolError(f"a here-document never ends; add a line that is just {delimiter.text}")
