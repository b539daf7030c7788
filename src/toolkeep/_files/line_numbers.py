"""Notices text that a model sends back with read_file's line numbers in it."""

import re

from .._core.errors import ToolError
from .._policy.secrets.filter import Filter
from .text import Text

# As read_file and `cat -n` put it. A model often drops the spaces before the first.
_PADDED_NUMBER = re.compile(r"(?m)^(?=[ \d]{6}(?:\t|→|$)) +\d+(?:\t|→|$)")
_NUMBER = re.compile(r" *(\d+)\t(.*)")
_COMPARED_LINES = 50
_COMPARED_CHARACTERS = 100_000


def has_line_numbers(text: str) -> bool:
    """Whether most lines start as read_file shows them."""
    start = text[:_COMPARED_CHARACTERS]
    numbered = _PADDED_NUMBER.findall(start)
    has_tab = any(found[-1] in "\t→" for found in numbered)
    return has_tab and 2 * len(numbered) >= len(start.strip("\n").split("\n"))


def check_not_numbered(text: str, shown: str, existing: Text | None, secrets: Filter) -> None:
    """Refuse read_file's own output, unless the file holds such lines already."""
    if "\t" not in text and "→" not in text:
        return
    lines = next(existing.lines(0, 0, 200, secrets), []) if existing else []
    if has_line_numbers("\n".join(lines)):
        return
    if has_line_numbers(text) or _numbers_these(text, lines):
        raise ToolError(
            f"{shown} was not written: the lines start with numbers and tabs, as a file is shown, "
            "which are no part of a file. Send the text without them"
        )


def _numbers_these(text: str, lines: list[str]) -> bool:
    """Without their padding the numbers could be a table's, so the file must bear them out."""
    sent = text[:_COMPARED_CHARACTERS].strip("\n").split("\n")[:_COMPARED_LINES]
    known = {(str(number), line) for number, line in enumerate(lines, 1) if line}
    alike = [found for line in sent if (found := _NUMBER.match(line)) and found.groups() in known]
    return len(alike) > 1 and 3 * len(alike) >= len(sent)
