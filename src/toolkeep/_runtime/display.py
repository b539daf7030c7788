"""Makes a model's text safe to show to a person."""

import re

# All but newline, tab and visible ASCII is looked at.
_UNUSUAL = re.compile(r"[^\n\t -~]")


def printable(text: str) -> str:
    """With escapes for what could drive a terminal, reorder a line, or not show at all."""
    return _UNUSUAL.sub(lambda c: c[0] if c[0].isprintable() else ascii(c[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")
