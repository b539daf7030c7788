"""Which pages, slides or sheets to read."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from .._core.errors import ToolError

PAGES_AT_ONCE = 20
MAX_SELECTION_CHARACTERS = 2000
_RANGE = re.compile(r"(\d{1,9})(?:\s*(-|–|\.\.|:|to)\s*(\d{1,9})?)?")


@dataclass(frozen=True)
class Selection:
    ranges: tuple[tuple[int, int | None], ...] = ()  # first and last; None is the end
    can_go_on: bool = True  # whether the model has an argument `pages`
    stop_at: float = math.inf  # on the monotonic clock, which a child shares

    def numbers(self, unit: str, count: int) -> list[int]:
        if not count:
            raise ToolError(f"it has no {unit}s that can be read")
        usual = PAGES_AT_ONCE if unit == "page" and self.can_go_on else count
        numbers: set[int] = set()
        for first, last in self.ranges or [(1, usual)]:
            numbers.update(range(first, min(last or count, count) + 1))
        if not numbers:
            raise ToolError(f"its last {unit} is {count}; send pages from 1 to {count}")
        return sorted(numbers)

    def how_to_go_on(self, rest: Sequence[int]) -> str:
        if not self.can_go_on:
            return "; the rest is too much for one call"
        pages = as_ranges(rest[:PAGES_AT_ONCE])
        return f'; after their last line, go on with pages="{pages}"' if rest else ""


def parse_ranges(pages: str) -> tuple[tuple[int, int | None], ...]:
    if len(pages) > MAX_SELECTION_CHARACTERS:
        raise ToolError(
            f'pages: it has over {MAX_SELECTION_CHARACTERS} characters; send a range like "1-20"'
        )
    text = pages.strip(" []\"'").lower()
    if text == "all":
        return ((1, None),)
    return tuple(_parse_range(piece.strip()) for piece in text.split(",") if piece.strip())


def _parse_range(text: str) -> tuple[int, int | None]:
    if found := _RANGE.fullmatch(text):
        first, dash, end = found.groups()
        last = end if dash else first
        if 1 <= int(first) <= int(last or first):
            return int(first), int(last) if last else None
    raise ToolError(f'pages: {text[:50]!r} is not like "3", "1-5" or "2,7-9"; count from 1')


def as_ranges(numbers: Sequence[int]) -> str:
    """`[1, 2, 3, 7]` is `1-3,7`."""
    spans = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in pairs)
        spans.append(f"{first}-{others[-1]}" if others else str(first))
    return ",".join(spans)
