"""Tells a progress bar, which a CR draws again, from lines that end in a CR."""

import re
from itertools import pairwise

_WITH_BARE_CR = re.compile(r"^[^\r\n]*+\r+[^\r\n][^\n]*", re.MULTILINE)
_SPINNER = r"[|/\\\-\u2800-\u28ff\u25d0-\u25d3]"
_PROGRESS = re.compile(
    r"\d ?%|(?<![\d/])\d+ ?(?:/| of ) ?\d+(?![\d/])|[Bbt]/s\b|\d:\d\d:\d\d +\d+k?$"
    rf"|[#=\u2588-\u258f\u2591-\u2593\u2501]{{3}}|^{_SPINNER}(?: |$)| {_SPINNER}$"
)
_FIELDS = re.compile(r"\t|[,;](?! |\d{3}\b)")  # as in a table's row
_LABEL = re.compile(r"[\W_]*+([^\W\d_]+(?:[ :.'-]+[^\W\d_]+)*)?")
_NUMBER = re.compile(r"\d{1,20}")


def without_redraws(text: str) -> tuple[str, bool]:
    """The text with LF for each CR that ends a line, and whether a bar's states were dropped."""
    dropped = False

    def lines(found: re.Match[str]) -> str:
        nonlocal dropped
        states = [state for state in found[0].split("\r") if state.strip()]
        starts_with_cr = found[0].startswith("\r")
        kept = [old for old, new in pairwise(states) if not _is_redrawn(old, new, starts_with_cr)]
        if len(kept) + 1 >= len(states) and not starts_with_cr:
            return re.sub(r"\r(?!\Z)", "\n", found[0])
        dropped |= len(kept) + 1 < len(states)
        ends_in_crlf = found[0].endswith("\r") and text.startswith("\n", found.end())
        return "\n".join([*kept, *states[-1:]]) + "\r" * ends_in_crlf

    return (_WITH_BARE_CR.sub(lines, text) if "\r" in text else text), dropped


def _is_redrawn(old: str, new: str, starts_with_cr: bool) -> bool:
    """In doubt it is not, since a bar that is shown whole only costs room."""
    if _label(old) != _label(new) or _FIELDS.search(old):
        return False
    has_gone_back = _first_number(new) < _first_number(old)
    return not has_gone_back and (starts_with_cr or bool(_PROGRESS.search(old)))


def _label(state: str) -> str | None:
    found = _LABEL.match(state)
    return found[1] if found else None


def _first_number(state: str) -> int:
    found = _NUMBER.search(state)
    return int(found[0]) if found else 0
