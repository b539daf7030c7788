"""Replaces text inside a file's bytes, and leaves every other byte alone.

When `old_string` is only nearly in the file, the error shows the real text. A near miss never
decides what is replaced.
"""

import codecs
import difflib
import io
import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._fs.errors import Ambiguous, FileError
from .encoding import Encoding
from .text import usual_newline

_STARTS = 8  # places in old_string from which a common stretch is looked for
_COMPARED = 60  # characters on either side of a stretch's start
_MIN_LIKENESS = 0.5
_MAX_LINES = 20
_LINE_WIDTH = 200

Change = tuple[int, int, str]  # a span of the file's text, and what goes there
_MAX_SHOWN = 10  # of the places that an ambiguous text matches


@dataclass(frozen=True)
class _Stretch:
    """Characters that both texts have."""

    in_file: int
    in_old: int
    length: int


def near_miss(text: str, old: str, deadline: Deadline) -> str:
    """What to send instead of `old`, which isn't in `text`."""
    if not text:
        return "The file is empty; write all of it"
    bare = re.sub(r"(?m)^ *\d+\t", "", old)
    if bare != old and (old[0] == " " or bare in text):
        return "Leave out the line numbers and tabs that are shown before each line"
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


@dataclass(frozen=True)
class Edit:
    shown: str  # the file's path
    old: str
    new: str
    replace_all: bool
    max_bytes: int
    deadline: Deadline

    def as_stored_in(self, view: str) -> "Edit":
        """Accents may be stored composed or decomposed, and a model can't see which."""
        if self.old in view:
            return self
        for form in ("NFC", "NFD"):
            if (old := unicodedata.normalize(form, self.old)) in view:
                return replace(self, old=old, new=unicodedata.normalize(form, self.new))
        return self

    def starts_in(self, view: str) -> Iterator[int]:
        step = len(self.old) if self.replace_all else 1  # overlapping matches are ambiguous too
        at = view.find(self.old)
        while at != -1:
            self.deadline.check()
            yield at
            at = view.find(self.old, at + step)

    def check(self, view: str, starts: Sequence[int], size: int, codec: str) -> None:
        """Refuse unless these places are what was asked for, in a file of `size` bytes."""
        if not starts:
            hint = near_miss(view, self.old, self.deadline)
            raise FileError(lambda tools: f"{tools.old} was not found in {self.shown}. {hint}")
        if len(starts) > 1 and not self.replace_all:
            lines = dict.fromkeys(numbered_lines(view, at, 1, at) for at in starts[:_MAX_SHOWN])
            raise Ambiguous(
                lambda tools: (
                    f"{tools.old} matches {len(starts)} places in {self.shown}. Add neighbouring "
                    f"lines to make it unique{tools.or_everywhere}:\n" + "\n".join(lines)
                )
            )
        growth = len(self.new.encode(codec, "replace")) - len(self.old.encode(codec, "replace"))
        if len(starts) > 1 and (total := size + len(starts) * growth) > self.max_bytes:
            raise ToolError(
                f"{self.shown} was not changed: {len(starts)} replacements would make it {total} "
                f"bytes, over the {self.max_bytes} that can be edited (setting: max_edit_bytes). "
                "Make old_string match fewer places"
            )


@dataclass(frozen=True)
class Spliced:
    data: bytes
    count: int
    line: int  # of the first change
    encoding: Encoding


def splice(data: bytes, encoding: Encoding, edit: Edit) -> Spliced:
    """A newline in `old` matches any line ending, and one in `new` becomes the file's."""
    source = Source(data, encoding)
    newline = usual_newline(source.text)[0]

    # Only an edit of nothing but line endings means them exactly.
    is_exact = _with_lf(edit.old) == _with_lf(edit.new) or edit.old.endswith("\r")
    view, dropped = (source.text, []) if is_exact else _with_plain_newlines(source.text, newline)
    if not is_exact and ("\r\n" in edit.old or newline == "\r"):
        sent_ending = "\r\n" if "\r\n" in edit.old else "\r"
        old, new = (text.replace(sent_ending, "\n") for text in (edit.old, edit.new))
        edit = replace(edit, old=old, new=new)
    edit = edit.as_stored_in(view)
    starts = array("q", edit.starts_in(view))
    edit.check(view, starts, len(data), encoding.codec)

    changes = _changes(edit, starts, dropped)
    if not is_exact:
        changes = _in_the_files_endings(changes, source.text, newline)
    line = view.count("\n", 0, starts[0]) + 1
    return Spliced(source.changed(changes, edit.shown), len(starts), line, encoding)


class Source:
    """A file's bytes and its text."""

    def __init__(self, data: bytes, encoding: Encoding) -> None:
        self._encoding = encoding
        self._errors = "replace" if encoding.is_wide else "surrogateescape"
        self._body = data[len(encoding.bom) :]
        self._decoder = codecs.getincrementaldecoder(encoding.codec)(self._errors)
        self._bytes_read = self._chars_read = 0
        self.text = self._body.decode(encoding.codec, self._errors)

    def changed(self, changes: Iterator[Change], shown: str) -> bytes:
        encoding = self._encoding
        body, expected = bytearray(), io.StringIO(newline="")
        byte = char = 0
        for begin, end, inserted in changes:
            body += self._body[byte : self._offset(begin)] + encoding.encode(inserted, shown)
            expected.write(self.text[char:begin] + inserted)
            byte, char = self._offset(end), end
        body += self._body[byte:]
        if body.decode(encoding.codec, self._errors) != expected.getvalue() + self.text[char:]:
            raise encoding.refusal(shown, "would garble the text beside the edit")
        return encoding.bom + body

    def _offset(self, wanted: int) -> int:
        """Where a character lies, at or after the last one asked for.

        Encoding the text again could give other bytes than the file's.
        """
        while self._chars_read < wanted and self._bytes_read < len(self._body):
            start = self._bytes_read
            self._bytes_read += wanted - self._chars_read  # no character is shorter than a byte
            is_last = self._bytes_read >= len(self._body)
            piece = self._body[start : self._bytes_read]
            self._chars_read += len(self._decoder.decode(piece, is_last))
        # Bytes that turn out to be no character come out late, one stand-in for each.
        late = self._chars_read - wanted
        return self._bytes_read - len(self._decoder.getstate()[0]) - late


def _changes(edit: Edit, starts: Sequence[int], dropped: list[int]) -> Iterator[Change]:
    """Each difference at each match, at its place in the text that still has its CRs."""
    differences = list(_differences(edit.old, edit.new))
    for start in starts:
        edit.deadline.check()
        for begin, end, inserted in differences:
            begin, end = (start + at + bisect_left(dropped, start + at) for at in (begin, end))
            yield begin, end, inserted


def _in_the_files_endings(changes: Iterator[Change], text: str, newline: str) -> Iterator[Change]:
    line_end = -1
    for begin, end, inserted in changes:
        if "\n" in inserted:
            if line_end < end:
                line_end = found if (found := text.find("\n", end)) != -1 else len(text)
            inserted = _with_endings(inserted, text[begin:end], text, line_end, newline)
        yield begin, end, inserted


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _with_plain_newlines(text: str, newline: str) -> tuple[str, list[int]]:
    """The text as it is shown, and where in it a CR was dropped."""
    if newline == "\r":
        return text.replace("\r", "\n"), []
    dropped = [found.start() - n for n, found in enumerate(re.finditer("\r\n", text))]
    return text.replace("\r\n", "\n"), dropped


def _differences(old: str, new: str) -> Iterator[Change]:
    """The least of `old` that must go, so that lines which stay keep their own bytes."""
    before, after = (re.findall(r".*\n|.+", text) for text in (old, new))
    blocks = [("replace", 0, len(before), 0, len(after))]
    if len(before) * len(after) < 25_000_000:
        blocks = list(difflib.SequenceMatcher(None, before, after).get_opcodes())
    at = 0
    for tag, old_start, old_end, new_start, new_end in blocks:
        removed, added = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        if tag != "equal":
            head = common_start(removed, added)
            tail = common_start(removed[head:][::-1], added[head:][::-1])
            yield at + head, at + len(removed) - tail, added[head : len(added) - tail]
        at += len(removed)


def _with_endings(inserted: str, replaced: str, text: str, line_end: int, newline: str) -> str:
    """New lines take the endings of the lines they replace, then that of the line they are in."""
    if newline == "\r":
        return inserted.replace("\n", "\r")
    if line_end < len(text):
        newline = "\r\n" if text[line_end - 1 : line_end] == "\r" else "\n"
    endings = re.findall(r"\r?\n", replaced)
    last = endings[-1] if endings else newline
    supply = iter(endings)
    return re.sub(r"(?<!\r)\n", lambda _: next(supply, last), inserted)
