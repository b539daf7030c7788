"""Replaces one text by another in bytes, however a URL, JSON or HTML has spelled its signs."""

import html
import json
import re
import string
from collections.abc import Callable, Mapping
from functools import cache
from urllib.parse import quote

_NEVER_ESCAPED = string.ascii_letters + string.digits + "-_."
_IN_ANY_KEY = (_NEVER_ESCAPED + "+/=%\\&#;").encode()
_BLANK_LINES = (b"\n\n", b"\r\n\r\n")

Speller = Callable[[str, bytes], bytes]  # of the new text, given the old one as it was found


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def for_url(text: str, found: bytes) -> bytes:
    """A slash stays if the client left those of the old text, which then spans parts of a path."""
    return quote(as_bytes(text), safe=":@/" if b"/" in found else ":@").encode()


def for_json(text: str, _found: bytes) -> bytes:
    return json.dumps(text)[1:-1].encode()


class Swap:
    """`pairs` maps each old text to its new one. There is at least one."""

    def __init__(self, pairs: Mapping[str, str]) -> None:
        self._pairs = pairs
        self.olds = sorted(pairs, key=len, reverse=True)  # one may start with another
        self._patterns = {old: b"".join(map(_pattern, old)) for old in self.olds}
        self.pattern = re.compile(b"|".join(self._patterns.values()))

    def apply(self, data: bytes, spell: Speller | None = None) -> bytes:
        return self.pattern.sub(lambda match: self.replacement(match[0], spell), data)

    def replacement(self, found: bytes, spell: Speller | None = None) -> bytes:
        """Without `spell`, the new text is spelled in the way that the old one was."""
        old = next(old for old, pattern in self._patterns.items() if re.fullmatch(pattern, found))
        new = self._pairs[old]
        if spell:
            return spell(new, found)
        if found == as_bytes(old):
            return as_bytes(new)
        if html.unescape(found.decode(errors="replace")) == old:
            return as_bytes(html.escape(new))
        return for_json(new, found) if b"\\" in found else for_url(new, found)


class StreamSwap:
    """Swaps across the chunks of a body, and holds back no more than a chunk's last word.

    What is held doesn't depend on whether it starts a secret. If it did, a command could have its
    guesses echoed, and learn the secret from where the chunks end, a character at a time.
    """

    def __init__(self, swap: Swap) -> None:
        self._swap = swap
        olds = swap.olds
        spellings = (spelling for char in set("".join(olds)) for spelling in _spellings(char))
        self._alphabet = bytes({*_IN_ANY_KEY, *b"".join(spellings)})
        self._longest = max(sum(len(_spellings(char)[0]) for char in old) for old in olds)
        self._breaks = [
            line for line in _BLANK_LINES if not any(line in as_bytes(old) for old in olds)
        ]
        self.held = b""
        self.has_swapped = False

    def feed(self, chunk: bytes) -> bytes:
        data = self.held + chunk
        settled = len(data) - len(self._unfinished(data))
        parts, position = [], 0
        for match in self._swap.pattern.finditer(data):
            if match.start() >= settled:
                break
            parts += [data[position : match.start()], self._swap.replacement(match[0])]
            position, self.has_swapped = match.end(), True
        settled = max(settled, position)
        self.held = data[settled:]
        return b"".join([*parts, data[position:settled]])

    def finish(self) -> bytes:
        rest, self.held = self.held, b""
        swapped = self._swap.apply(rest)
        self.has_swapped |= swapped != rest
        return swapped

    def _unfinished(self, data: bytes) -> bytes:
        tail = data[-self._longest :]
        tail = tail[len(tail.rstrip(self._alphabet)) :]
        for line in self._breaks:  # an event ends so, and must pass beside a secret of many lines
            tail = tail.rpartition(line)[2]
        return tail.lstrip()


def _pattern(char: str) -> bytes:
    choices = [re.escape(spelling) for spelling in _spellings(char)]
    return choices[0] if len(choices) == 1 else b"(?:%s)" % b"|".join(choices)


@cache
def _spellings(char: str) -> list[bytes]:
    """The longest comes first."""
    if char in _NEVER_ESCAPED:
        return [char.encode()]
    misread = as_bytes(char).decode("latin-1")  # as many servers read headers
    found = {char, misread, html.escape(char), f"&#{ord(char)};", f"&#{ord(char):03};"}
    found |= {json.dumps(char)[1:-1], json.dumps(misread)[1:-1]}
    found |= {"/": {"\\/"}, "'": {"\\'"}, " ": {"+"}}.get(char, set())
    for case in "xX":
        percent = "".join(f"%{byte:02{case}}" for byte in as_bytes(char))
        twice = percent.replace("%", "%25")  # a URL in another's query
        found |= {percent, twice, f"\\u{ord(char):04{case}}", f"&#x{ord(char):{case}};"}
    return sorted(map(as_bytes, found), key=lambda spelling: (-len(spelling), spelling))
