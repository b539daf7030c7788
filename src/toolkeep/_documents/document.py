"""What the reader of each format gives."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from .._core.call import Image
from .selection import Selection, as_ranges

MAX_CHARACTERS = 4_000_000
ENOUGH_CHARACTERS = 2_000_000  # after these, no further part is begun
MAX_IMAGES = 5
ENCRYPTED = "it is encrypted; ask the user for a copy without a password"
_HEADING = re.compile(rb"\[(?:page|slide|sheet) (\d{1,9})\b")


@dataclass(frozen=True)
class Document:
    text: str
    images: tuple[Image, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Part:
    """A page, slide or sheet. `render` is there if it has to be seen as an image."""

    text: str
    title: str = ""
    notes: tuple[str, ...] = ()
    render: Callable[[], Image] | None = None


def assemble(unit: str, count: int, read: Callable[[int], Part], selection: Selection) -> Document:
    """The selected parts, counted from 1, for as long as there is room and time."""
    wanted = selection.numbers(unit, count)
    texts: list[str] = []
    images: list[Image] = []
    notes: list[str] = []
    size = 0
    for number in wanted:
        part = read(number)
        heading = f"{unit} {number}" + (f": {part.title}" if part.title else "")
        if not part.text:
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
    return Document("\n\n".join(texts), tuple(images), tuple(notes))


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
    lines = [[_cell(text) for text in row] for row in rows]
    if not lines:
        return ""
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(text: str) -> str:
    return "<br>".join(text.strip().replace("|", "\\|").splitlines())
