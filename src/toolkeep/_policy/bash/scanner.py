"""A position in a script's text, and the limits on reading it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..._core.errors import ToolError

MAX_DEPTH = 64
MAX_READINGS = 8  # of the whole script; here-documents and `((` make parts of it be read again

JOIN = r"(?:\\\n)*+"  # bash drops a backslash and newline, even from the middle of an operator
_WORD_END = rf"(?=[ \t\n|&;()]|[<>](?!{JOIN}\()|\Z)"
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*+)?")


def spelled(*tokens: str) -> str:
    """A regular expression for the longest of these tokens."""
    longest_first = sorted(tokens, key=len, reverse=True)
    choices = (JOIN.join(map(re.escape, token)) for token in longest_first)
    return f"(?>{'|'.join(choices)}){JOIN}"


def operators(*tokens: str) -> re.Pattern[str]:
    return re.compile(spelled(*tokens))


def keywords(*words: str) -> re.Pattern[str]:
    return re.compile(spelled(*words) + _WORD_END)


class Unreadable(Exception):
    """A syntax error, or text that shells read in more than one way."""

    def __init__(self, position: int, reason: str) -> None:
        self.position = position
        self.reason = reason


class Limits:
    """Keeps the work on a script in proportion to its length."""

    def __init__(self, length: int) -> None:
        self._characters_left = MAX_READINGS * length + 10_000
        self._depth = 0

    def spend(self, characters: int) -> None:
        self._characters_left -= characters
        if self._characters_left < 0:
            raise ToolError("the command is too intricate to check; split it into several calls")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self._depth >= MAX_DEPTH:
            raise ToolError("the command nests too deeply; write it more simply")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1


class Scanner:
    def __init__(self, text: str, limits: Limits) -> None:
        limits.spend(len(text))
        self.text = text
        self.limits = limits
        self.position = 0

    @property
    def char(self) -> str:
        """The next character, which is empty at the end."""
        return self.text[self.position : self.position + 1]

    def since(self, start: int) -> str:
        return self.text[start : self.position]

    def rewind(self, position: int) -> None:
        self.limits.spend(self.position - position)
        self.position = position

    def take(self, pattern: re.Pattern[str]) -> str:
        """Move past the pattern if it stands here, and give its text."""
        found = pattern.match(self.text, self.position)
        if not found:
            return ""
        self.position = found.end()
        return found[0]

    def skip_blanks(self) -> None:
        """Move to the next token, past a comment too."""
        self.take(_BLANKS)

    def token(self, pattern: re.Pattern[str]) -> str:
        """Move past the next token if it matches, and give it."""
        self.skip_blanks()
        return self.take(pattern).replace("\\\n", "")

    def sees(self, pattern: re.Pattern[str]) -> bool:
        """Whether the next token matches."""
        self.skip_blanks()
        return pattern.match(self.text, self.position) is not None

    def expected(self, what: str) -> Unreadable:
        return Unreadable(self.position, f"bash expects {what} there")
