"""Keeps the head and the tail of a stream, and makes plain text of them."""

import codecs
import re
from collections.abc import Callable
from itertools import pairwise

from .._files.encoding import UTF8, Binary, Encoding, detect
from .saved import SavedOutput

_FRESH_BYTES = 16 * 1024
_TERMINAL_CODES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
_COLOURS = re.compile(rb"\x1b\[[0-?]*[@-~]")  # chardet takes many of them for binary data
_UNFINISHED_CODE = re.compile(rb"\x1b(?:\[[0-?]*)?\Z")
_UNFINISHED_CHARACTER = re.compile(
    rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z"
)

# These tell a progress bar, which a CR draws again, from lines that end in a CR.
_WITH_BARE_CR = re.compile(r"^[^\r\n]*+\r+[^\r\n][^\n]*", re.MULTILINE)
_SPINNER = r"[|/\\\-\u2800-\u28ff\u25d0-\u25d3]"
_PROGRESS = re.compile(
    r"\d ?%|(?<![\d/])\d+ ?(?:/| of ) ?\d+(?![\d/])|[Bbt]/s\b|\d:\d\d:\d\d +\d+k?$"
    rf"|[#=\u2588-\u258f\u2591-\u2593\u2501]{{3}}|^{_SPINNER}(?: |$)| {_SPINNER}$"
)
_FIELDS = re.compile(r"\t|[,;](?! |\d{3}\b)")  # as in a table's row
_LABEL = re.compile(r"[\W_]*+([^\W\d_]+(?:[ :.'-]+[^\W\d_]+)*)?")
_NUMBER = re.compile(r"\d{1,20}")


class Capture:
    def __init__(self, max_bytes: int, save: Callable[[], SavedOutput] | None = None) -> None:
        """`save` opens a file for the whole stream, should it have to be cut."""
        self._most = max_bytes
        self._save = save
        self._saved: SavedOutput | None = None
        self._is_redrawn = False
        self.is_cut = False
        self._head = bytearray()
        self._tail = bytearray()
        self._fresh = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.size = 0
        self.encoding = UTF8  # of the last `text`

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if self.size > 2 * self._most and (saved := self._saved_so_far()):
            saved.write(data)
        self._fresh = (self._fresh + data[-_FRESH_BYTES:])[-_FRESH_BYTES:]
        room = self._most - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._most]

    def fresh(self) -> str:
        """What came since the last look; of a flood, only its end."""
        unfinished = _UNFINISHED_CODE.search(self._fresh)
        cut = unfinished.start() if unfinished else len(self._fresh)
        data, self._fresh = self._fresh[:cut], self._fresh[cut:]
        return _plain(self._decoder.decode(data))

    def peek(self) -> str:
        return _plain((self._head + self._tail).decode(errors="replace")).replace("\r\n", "\n")

    def hand_over(self, more_to_come: bool) -> "Capture":
        """A capture for the rest of the stream. It gets any character that isn't whole yet."""
        rest = Capture(self._most, self._save)
        last = (
            bytes(self._head[-32:] + self._tail[-32:]) if len(self._tail) < 32 else self._tail[-32:]
        )
        unfinished = _UNFINISHED_CHARACTER.search(last) or _UNFINISHED_CODE.search(last)
        if more_to_come and unfinished:
            rest.add(bytes(unfinished[0]))
            for _ in unfinished[0]:
                (self._tail or self._head).pop()
            self.size -= rest.size
        return rest

    def text(self, max_bytes: int) -> str:
        """At most this much UTF-8, with any cut made in the middle and at line ends."""
        lost = self.size - len(self._head) - len(self._tail)
        data = bytes(self._head + self._tail)
        self.encoding = _encoding_of(data if not lost else bytes(self._head))
        if not lost:
            head = tail = self._decoded(data)
            if len(head) <= max_bytes:
                return head.decode()
            total = len(head)
        else:
            # The tail starts at a whole code unit, in case the encoding is a wide one.
            rest = bytes(self._tail[(len(self._tail) - self.size) % 4 :])
            head, tail, total = self._decoded(bytes(self._head)), self._decoded(rest), self.size
        self.is_cut = True
        half = max(1, (max_bytes - 70) // 2)
        head, tail = head[:half], tail[-half:]
        if (end := head.rfind(b"\n")) > half // 2:
            head = head[:end]
        if -1 < (start := tail.find(b"\n")) < half // 2:
            tail = tail[start + 1 :]
        mark = f"\n... [output truncated: {total - len(head) - len(tail)} bytes left out] ...\n"
        return head.decode(errors="ignore") + mark + tail.decode(errors="ignore")

    def conclude(self, name: str) -> list[str]:
        """After `text`: save the stream if it was cut, and say what was done to it."""
        notes = [self.encoding.note] if self.encoding.guessed and self.encoding.note else []
        if self._is_redrawn:
            notes.append("of a line that was redrawn with \\r, only the last state is shown")
        saved = self._saved_so_far() if self.is_cut or self._is_redrawn else None
        self.close()
        return [*notes, saved.note(name)] if saved else notes

    def close(self) -> None:
        if self._saved:
            self._saved.close()

    def _saved_so_far(self) -> SavedOutput | None:
        if self._save and not self._saved:
            self._saved = self._save()
            self._saved.write(bytes(self._head + self._tail))
        return self._saved

    def _decoded(self, data: bytes) -> bytes:
        text = _plain(self.encoding.decode(data, "backslashreplace"))
        text, is_redrawn = _without_redraws(text)
        self._is_redrawn |= is_redrawn
        return text.encode()


def _encoding_of(data: bytes) -> Encoding:
    try:
        return detect(_COLOURS.sub(b"", data))
    except Binary:
        return UTF8


def _plain(text: str) -> str:
    return _TERMINAL_CODES.sub("", text).replace("\0", "\\0")


def _without_redraws(text: str) -> tuple[str, bool]:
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
