"""Finds matching lines with RE2, which takes linear time whatever the pattern."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import re2

from .._core.errors import ToolError
from .._policy.secrets.filter import Filter
from .prefilter import Prefilter, compiled
from .text import Text

_SHOWN_BYTES = 400  # of a long line, around the match
_SECRET_BYTES = 4096
_WINDOW_BYTES = 2 << 20  # a longer line is searched in windows that overlap
OVERLAP_BYTES = 64 << 10
_ONE_LINE = "a search matches within one line; leave the newline out"
_TOKEN = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+(?:\]|$)")
_FOREIGN_LETTER = r"[^\W\x00-\x7f]"
_WORD = r"\pL\pM\pN_"


@dataclass(frozen=True)
class Hit:
    number: int
    text: str
    is_match: bool  # or a line of context


class Matcher:
    def __init__(self, pattern: str, secrets: Filter, *, literal: bool, ignore_case: bool) -> None:
        self._secrets = secrets
        if "\n" in pattern:
            raise ToolError(_ONE_LINE)
        plain = literal or not re.search(r"[\\.^$*+?()\[\]{}|]", pattern)
        try:
            if plain:  # accents may be stored composed or decomposed
                forms = {unicodedata.normalize(form, pattern) for form in ("NFC", "NFD")}
                source = b"|".join(re2.escape(form.encode()) for form in forms | {pattern})
            else:
                source = _TOKEN.sub(_for_re2, pattern).encode()
            source = b"(?m)" + source
            self._regex = compiled(source, ignore_case)
        except UnicodeEncodeError:
            raise ToolError("the pattern holds a lone surrogate; send whole characters") from None
        except re2.error as error:
            reason = error.args[0]
            reason = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
            raise ToolError(
                f"can't use the pattern ({reason.replace('(?m)', '')}). The syntax is RE2's, which "
                "has no lookaround and no backreferences; set literal=true to find text as it is"
            ) from None
        # ASCII text has the same bytes in every encoding but the wide ones.
        self._needle = pattern.encode() if plain and pattern.isascii() and not ignore_case else None
        self.prefilter = Prefilter(self._needle, source, ignore_case)
        self.is_ascii = pattern.isascii()
        self.windowed = False  # whether a line was too long to be searched in one piece

    def count(self, text: Text) -> int:
        """How many lines match."""
        count, is_counted = 0, False  # the latter for a long line that comes in several parts
        for block, skipped, ends_line in self._blocks(text):
            at = _after_line(block, 0, 0)[0] if is_counted else 0
            is_counted = is_counted and not ends_line
            while at < len(block):
                if (match := self._find(block, at, skipped, ends_line)) is None:
                    break
                count, is_counted = count + 1, not ends_line
                at = _after_line(block, match, 0)[0]
        return count

    def hits(self, text: Text, context: int) -> Iterator[Hit]:
        before: deque[Hit] = deque(maxlen=context)
        number = 1  # of the line at `at`
        last_given = 0  # the number of the last line given
        context_left = 0  # lines of context still to come
        for block, skipped, ends_line in self._blocks(text):
            # A whole result is filtered too, but there a key's line has lost the key's header.
            if b"PRIVATE KEY" in block:
                block = self._secrets.data(block)
            at = 0
            while at < len(block):
                if number <= last_given:  # the rest of a long line that has matched
                    at, number = _after_line(block, at, number)
                    continue
                match = self._find(block, at, skipped, ends_line)
                start = len(block) if match is None else max(at, block.rfind(b"\n", at, match) + 1)
                while context_left and at < start:
                    if not skipped or at:
                        yield Hit(number, self._excerpt(block, at, at, 0), False)
                        last_given, context_left = number, context_left - 1
                    at, number = _after_line(block, at, number)
                number += block.count(b"\n", at, start)
                before += self._last_lines(block, at, start, number, context)
                if match is None:
                    break
                yield from (hit for hit in before if last_given < hit.number)
                before.clear()
                yield Hit(number, self._excerpt(block, start, match, 0 if start else skipped), True)
                last_given, context_left = number, context
                at, number = _after_line(block, start, number)

    def _find(self, block: bytes, at: int, skipped: int, ends_line: bool) -> int | None:
        """Where the next match starts. The edges of a window are not those of its line."""
        if self._needle:
            return start if (start := block.find(self._needle, at)) != -1 else None
        found = self._regex.search(block, at or (4 if skipped else 0))
        if found is None or (found.start() == len(block) and block.endswith(b"\n")):
            return None
        if not ends_line and found.end() == len(block):
            reaches_back = found.start() < len(block) - OVERLAP_BYTES + 8
            longer = self._regex.search(block + b"x", found.start())
            if not (reaches_back and longer and longer.start() == found.start()):
                return None
        return int(found.start())

    def _blocks(self, text: Text) -> Iterator[tuple[bytes, int, bool]]:
        """Lines, with how many characters of the first came before, and whether the last ends."""
        rest, skipped = b"", 0
        for block in text.blocks():
            end = block.rfind(b"\n") + 1
            if end:
                yield _as_shown(rest + block[:end]), skipped, True
                rest, skipped = block[end:], 0
                continue
            rest += block
            if len(rest) > _WINDOW_BYTES:
                self.windowed = self._needle is None
                yield _as_shown(rest[: _boundary(rest, len(rest) - 1)]), skipped, False
                cut = _boundary(rest, len(rest) - OVERLAP_BYTES)
                rest, skipped = rest[cut:], skipped + len(rest[:cut].decode(errors="replace"))
        if rest:
            yield _as_shown(rest), skipped, True

    def _last_lines(self, block: bytes, start: int, end: int, number: int, count: int) -> list[Hit]:
        """Up to `count` whole lines between `start` and `end`, where line `number` begins."""
        lines: list[Hit] = []
        while len(lines) < count and end > start and block[end - 1] == ord("\n"):
            end = max(start, block.rfind(b"\n", start, end - 1) + 1)
            lines.append(Hit(number - len(lines) - 1, self._excerpt(block, end, end, 0), False))
        return lines[::-1]

    def _excerpt(self, block: bytes, start: int, match: int, skipped: int) -> str:
        """The line at `start`, or if it is long, the part around `match` and that part's column."""
        end = block.find(b"\n", start)
        end = len(block) if end == -1 else end
        if end - start <= _SHOWN_BYTES and not skipped:
            return block[start:end].decode()
        left = max(start, _boundary(block, max(start, match - _SHOWN_BYTES // 4)))
        right = _boundary(block, min(end, left + _SHOWN_BYTES))
        column = skipped + len(block[start:left].decode()) + 1
        opening = f"[from column {column}] ..." if column > 1 else ""
        around = max(start, left - _SECRET_BYTES)  # so that no secret is cut in two
        part = self._secrets.data(block[around : min(end, right + _SECRET_BYTES)])
        shown = part[left - around : right - around].decode(errors="replace")
        return opening + shown + ("... [line clipped]" if right < end else "")


def _for_re2(found: re.Match[str]) -> str:
    """A token as grep means it: RE2 knows only ASCII words, and is given many lines at once."""
    token, pattern = found[0], found.string
    if token[0] == "[":
        return re.sub(r"\\.", lambda escape: _WORD if escape[0] == r"\w" else escape[0], token)
    if token == r"\n":
        raise ToolError(_ONE_LINE)
    if token == r"\b" and re.search(_FOREIGN_LETTER, pattern):
        before, after = pattern[: found.start()][-1:], pattern[found.end() :][:1]
        if not before and re.match(rf"{_FOREIGN_LETTER}|[(\\]", after):
            return f"(?:^|[^{_WORD}])"
        if not after and re.match(rf"{_FOREIGN_LETTER}|[)+*]", before):
            return f"(?:$|[^{_WORD}])"
        if re.search(_FOREIGN_LETTER, before + after):
            return ""  # it can't be checked without lookaround, and a miss is the worse error
    others = {r"\w": f"[{_WORD}]", r"\W": f"[^{_WORD}]", r"\A": "^", r"\z": "$", r"\Z": "$"}
    return others.get(token, token)


def _as_shown(block: bytes) -> bytes:
    """The bytes of the text that `read_file` shows."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    return block if block.isascii() else block.decode(errors="replace").encode()


def _boundary(data: bytes, at: int) -> int:
    """The start of the character at `at`."""
    for start in range(at, max(at - 4, -1), -1):
        if start >= len(data) or data[start] & 0xC0 != 0x80:
            return start
    return at


def _after_line(block: bytes, at: int, number: int) -> tuple[int, int]:
    end = block.find(b"\n", at)
    return (len(block), number) if end == -1 else (end + 1, number + 1)
