"""Text for a person at a terminal: safe to show, and in colour."""

import os
import re
from enum import IntEnum
from typing import TextIO

# All but newline, tab and visible ASCII is looked at.
_UNUSUAL = re.compile(r"[^\n\t -~]")


def printable(text: str) -> str:
    """With escapes for what could drive a terminal, reorder a line, or not show at all."""
    return _UNUSUAL.sub(lambda c: c[0] if c[0].isprintable() else ascii(c[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def encodable(text: str, stream: TextIO) -> str:
    """With escapes for what the stream's encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


class Colour(IntEnum):
    BOLD = 1
    DIM = 2
    RED = 31
    GREEN = 32
    YELLOW = 33
    CYAN = 36


def coloured(text: str, colour: Colour | None, stream: TextIO) -> str:
    """Only a terminal gets colour."""
    is_off = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if colour is None or is_off or not stream.isatty():
        return text
    return f"\x1b[{colour:d}m{text}\x1b[0m"
