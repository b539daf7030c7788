"""Which pages, slides or sheets to read, and what the reader of each format gives."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from .._core.call import Image
from .._core.errors import ToolError

PAGES_AT_ONCE = 20
MAX_SELECTION_CHARACTERS = 2000
_RANGE = re.compile(r"(\d{1,9})(?:\s*(-|–|\.\.|:|to)\s*(\d{1,9})?)?")

MAX_CHARACTERS = 4_000_000
ENOUGH_CHARACTERS = 2_000_000  # after these, no further part is begun
MAX_IMAGES = 5
MAX_EXPANSION = 100  # real documents unpack to 5 to 30 times their size
ENCRYPTED = "it is encrypted; ask the user for a copy without a password"
_MERGED = " (merged)"
_LABEL_ENDS = 60  # the characters of a long label that are repeated, from each end
_HEADING = re.compile(rb"\[(?:page|slide|sheet) (\d{1,9})\b")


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


@dataclass(frozen=True)
class Document:
    text: str
    images: tuple[Image, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Page:
    """A page, slide or sheet. `render` is there if it has to be seen as an image."""

    text: str
    title: str = ""
    notes: tuple[str, ...] = ()
    render: Callable[[], Image] | None = None


def assemble(unit: str, count: int, read: Callable[[int], Page], selection: Selection) -> Document:
    """The selected parts, counted from 1, for as long as there is room and time."""
    wanted = selection.numbers(unit, count)
    texts: list[str] = []
    images: list[Image] = []
    notes: list[str] = []
    size = 0
    for number in wanted:
        part = read(number)
        heading = f"{unit} {number}" + (f": {part.title}" if part.title else "")
        if part.render and len(images) == MAX_IMAGES:
            heading += " is a picture, which is left out"
            notes.append(
                f"one call gives {MAX_IMAGES} pages as images; split the file for the rest"
            )
        elif not part.text:
            heading += " has no text"
        if part.render and len(images) < MAX_IMAGES:
            images.append(part.render())
            heading += "; it comes as an image"
        texts.append(f"[{heading}]\n{part.text}".rstrip())
        notes += part.notes
        size += len(texts[-1])
        is_full = size >= ENOUGH_CHARACTERS or (selection.can_go_on and len(images) == MAX_IMAGES)
        if is_full or time.monotonic() > selection.stop_at:
            break
    shown = wanted[: len(texts)]
    if len(shown) < count:
        advice = selection.how_to_go_on(wanted[len(shown) :] or range(shown[-1] + 1, count + 1))
        units = unit if len(shown) == 1 else f"{unit}s"
        notes.append(f"{units} {as_ranges(shown)} of {count}{advice}")
    return Document("\n\n".join(texts), tuple(images), tuple(dict.fromkeys(notes)))


def parts_with(lines: Collection[int], assembled: bytes) -> list[int]:
    """The numbers of the pages, slides or sheets that hold these lines, counted from 1."""
    parts: set[int] = set()
    part = None
    for number, line in enumerate(assembled.split(b"\n"), 1):
        if heading := _HEADING.match(line):
            part = int(heading[1])
        if part and number in lines:
            parts.add(part)
    return sorted(parts)


def markdown_table(rows: Iterable[Sequence[str]]) -> str:
    """Its first row is the header."""
    lines = [[text and _cell(text) for text in row] for row in rows]
    if not (width := max(map(len, lines), default=0)):
        return ""
    for line in lines:
        if line[1:] and line[0] and set(line[1:]) == {_cell(merged(line[0]))}:  # a title
            line[1:] = [""] * (len(line) - 1)
    lines[0] += [""] * (width - len(lines[0]))
    lines.insert(1, ["---"] * width)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def comment(author: str, text: str) -> str:
    return f"[comment{f' by {author}' if author else ''}: {' '.join(text.split())}]"


def merged(label: str) -> str:
    """For a cell that another one reaches over. It is marked, so that no amount counts twice."""
    words = " ".join(label.replace("<br>", " ").split())
    if not words or words.endswith(_MERGED):
        return words
    if len(words) > 2 * _LABEL_ENDS:
        words = f"{words[:_LABEL_ENDS]}…{words[-_LABEL_ENDS:]}"
    return words + _MERGED


def _cell(text: str) -> str:
    return "<br>".join(text.strip().replace("|", "\\|").splitlines())
