"""Shows the real text when `old_string` is nearly in a file. It never decides an edit."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from .._core.deadline import Deadline

_STARTS = 8  # places in old_string from which a common stretch is looked for
_COMPARED = 60  # characters on either side of a stretch's start
_MIN_LIKENESS = 0.5
_MAX_LINES = 20
_LINE_WIDTH = 200


@dataclass(frozen=True)
class _Stretch:
    """Characters that both texts have."""

    in_file: int
    in_old: int
    length: int


def near_miss(text: str, old: str, deadline: Deadline) -> str:
    """What to send instead of `old`, which isn't in `text`."""
    if not text:
        return "The file is empty; fill it with write_file"
    bare = re.sub(r"(?m)^ *\d+\t", "", old)
    if bare != old and (old[0] == " " or bare in text):
        return "Leave out the line numbers and tabs that read_file puts before each line"
    scores = {each: _likeness(text, old, each) for each in _stretches(text, old, deadline)}
    best = max(scores, key=lambda each: scores[each] * each.length**0.1, default=None)
    if best is None or scores[best] < _MIN_LIKENESS:
        return "Read the file again, and copy the text exactly"
    first = text.rfind("\n", 0, best.in_file) + 1
    for _ in range(min(old.count("\n", 0, best.in_old), _MAX_LINES // 2)):
        first = text.rfind("\n", 0, max(first - 1, 0)) + 1
    count = min(old.strip("\n").count("\n") + 1, _MAX_LINES)
    difference = _difference(text, old, best)
    if "".join(old.split()) in "".join(text[first : best.in_file + 2 * len(old)].split()):
        difference = f"only the whitespace differs: {difference}"
    lines = numbered_lines(text, first, count, best.in_file)
    return f"Copy it exactly. In the nearest text, {difference}:\n{lines}"


def numbered_lines(text: str, start: int, count: int, focus: int) -> str:
    """Lines from the one at `start`. Of a long line, the part around `focus` is shown."""
    rows = []
    first = text.count("\n", 0, start) + 1
    start = text.rfind("\n", 0, start) + 1
    for number in range(first, first + count):
        end = found if (found := text.find("\n", start)) != -1 else len(text)
        left = max(start, focus - _LINE_WIDTH // 2) if start <= focus <= end else start
        rows.append(f"{number:6d}\t{text[left : min(end, left + _LINE_WIDTH)]}")
        if (start := end + 1) >= len(text):
            break
    return "\n".join(rows)


def common_start(one: str, other: str) -> int:
    """How many characters two texts start with in common."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _stretches(text: str, old: str, deadline: Deadline) -> Iterator[_Stretch]:
    """Each takes a few scans of the file. Comparing every line closely would take seconds."""
    for start in range(0, len(old), max(1, len(old) // _STARTS)):
        found, missing = 0, min(len(old) - start, 1000) + 1
        while missing - found > 1:
            deadline.check()
            middle = (found + missing) // 2
            if old[start : start + middle] in text:
                found = middle
            else:
                missing = middle
        piece, at = old[start : start + found], -1
        for _ in range(3 if piece.strip() else 0):
            if (at := text.find(piece, at + 1)) == -1:
                break
            yield _widest(text, old, at, start)


def _widest(text: str, old: str, in_file: int, in_old: int) -> _Stretch:
    before = text[max(0, in_file - in_old) : in_file]
    back = common_start(before[::-1], old[:in_old][::-1])
    ahead = common_start(text[in_file : in_file + len(old)], old[in_old:])
    return _Stretch(in_file - back, in_old - back, back + ahead)


def _likeness(text: str, old: str, stretch: _Stretch) -> float:
    before = min(stretch.in_old, _COMPARED)
    sent = old[stretch.in_old - before : stretch.in_old + _COMPARED]
    start = max(0, stretch.in_file - before)
    return SequenceMatcher(None, text[start : start + len(sent)], sent, autojunk=False).ratio()


def _difference(text: str, old: str, stretch: _Stretch) -> str:
    """A difference beside the stretch, spelled out, since it is often one that can't be seen."""
    step = -1 if stretch.in_old else stretch.length
    in_file, in_old = max(0, stretch.in_file + step), stretch.in_old + step
    back = min(in_old, in_file, 4)
    has, sent = text[in_file - back : in_file + 12], old[in_old - back : in_old + 12]
    difference = f"it has {has!a} where you sent {sent!a}"
    char = text[in_file : in_file + 1]
    if not char.isascii():
        difference += f" ({char} is U+{ord(char):04X} {unicodedata.name(char, '')})"
    return difference
