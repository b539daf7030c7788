"""Cuts a here-document's lines out of a script."""

import re
from dataclasses import dataclass

from ..._core.errors import ToolError
from .scanner import Scanner, Unreadable
from .script import UNKNOWN, Input, Word

_JOINED_LINE = re.compile(r"(?:[^\n\\]++|\\.?)*+\n?", re.DOTALL)
_RAW_LINE = re.compile(r"[^\n]*+\n?")
_ESCAPE = re.compile(r"\\.", re.DOTALL)


@dataclass(frozen=True)
class HereDocument:
    delimiter: Word
    strips_tabs: bool
    input: Input

    @property
    def expands(self) -> bool:
        """Quotes anywhere in the delimiter make the lines plain text."""
        return not re.search(r"['\"\\]", self.delimiter.raw.replace("\\\n", ""))

    def read(self, scanner: Scanner, *, in_substitution: bool) -> str:
        """Move past the closing line, fill in `input`, and give the lines before it."""
        closing, expands = self.delimiter.text, self.expands
        lines: list[str] = []
        while scanner.char:
            start = scanner.position
            line = self._next_line(scanner, joined=expands)
            if line.removesuffix("\n") == closing:
                body = "".join(lines)
                self.input.text = _expanded(body) if expands else body
                return body
            if in_substitution and line.startswith(closing) and ")" in line:
                raise Unreadable(
                    start,
                    "inside $(…), some versions of bash end the here-document at this line. "
                    f"End it with a line that is just {closing}, and start no other line with that",
                )
            lines.append(line)
        raise self.never_ends()

    def never_ends(self) -> ToolError:
        return ToolError(
            f"a here-document never ends; add a line that is just {self.delimiter.text}"
        )

    def _next_line(self, scanner: Scanner, *, joined: bool) -> str:
        line = scanner.take(_JOINED_LINE).replace("\\\n", "") if joined else scanner.take(_RAW_LINE)
        return line.lstrip("\t") if self.strips_tabs else line


def _expanded(body: str) -> str:
    """The text that the command reads, marked as unknown if bash fills in a part."""
    is_computed = re.search(r"[$`]", _ESCAPE.sub("", body))
    text = re.sub(r"\\([$`\\])", r"\1", body)
    return f"{text}\n#{UNKNOWN}" if is_computed else text
