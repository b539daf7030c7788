"""Splits one simple command into words, as bash does.

tree-sitter gives the shape of a script, but it reads some words differently from bash (a
backslash before a blank or a newline, words after a redirect), and words are what rules match.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

UNKNOWN = "\0"  # stands in a word's text for a part that only the running shell knows

_BLANKS = re.compile(rb"(?:[ \t]|\\\n)*")
_REDIRECT = re.compile(rb"(?:\d+|\{\w+\})?(?:<<<|<<-?|>>|[<>]&|<>|>\||[<>](?!\())|&>>?")
_PLAIN = re.compile(rb"[^ \t\n|&;()<>'\"\\$`]+")
_QUOTED = re.compile(rb"[^\"\\$`]+")
_VARIABLE = re.compile(rb"\$(?:[A-Za-z_]\w*|[0-9@*#?$!-])")
_ANSI_C = re.compile(rb"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_ESCAPE = re.compile(rb"\\(x[0-9A-Fa-f]{1,2}|[0-7]{1,3}|.)", re.DOTALL)
_LETTERS = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[.*\])?\+?=", re.DOTALL)


class Unreadable(Exception):
    """Bash might read the text at this byte differently from the parser."""

    def __init__(self, position: int) -> None:
        self.position = position


@dataclass(frozen=True)
class Word:
    text: str  # without its quotes
    raw: str = ""  # as written
    pattern: bool = False  # holds an unquoted glob, brace list or tilde

    @property
    def literal(self) -> bool:
        return not self.pattern and UNKNOWN not in self.text

    @property
    def assigns(self) -> str | None:
        """The variable's name, if the word has the form NAME=value."""
        found = _ASSIGNMENT.match(self.raw.replace("\\\n", ""))
        return found[1] if found else None


COMPUTED = Word(UNKNOWN)


@dataclass
class Simple:
    end: int
    words: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, Word, int]] = field(default_factory=list)  # with the word's start


def split(source: bytes, start: int, expansions: Mapping[int, int]) -> Simple:
    """Read the command at `start`. `expansions` maps the start of each `$(…)` to its end."""
    command = Simple(start)
    while True:
        at = _skip_blanks(source, command.end)
        redirect = _REDIRECT.match(source, at)
        if redirect:
            at = _skip_blanks(source, redirect.end())
        word, end = (COMPUTED, at) if source[at : at + 1] == b"#" else read(source, at, expansions)
        if end == at:
            if redirect:
                raise Unreadable(at)
            return command
        command.end = end
        if redirect:
            command.redirects.append((redirect[0].decode(), word, at))
        else:
            command.words.append(word)


def _skip_blanks(source: bytes, at: int) -> int:
    found = _BLANKS.match(source, at)
    return found.end() if found else at


def read(source: bytes, start: int, expansions: Mapping[int, int]) -> tuple[Word, int]:
    """One word, and where it ends."""
    text, bare = bytearray(), bytearray()  # `bare` is the unquoted part
    at, quoted = start, False
    while at < len(source):
        char, following = source[at : at + 1], source[at + 1 : at + 2]
        if at in expansions and not (quoted and char not in b"$`"):
            piece, at = b"\0", expansions[at]
        elif found := (_QUOTED if quoted else _PLAIN).match(source, at):
            piece, at = found[0], found.end()
            if not quoted:
                text += piece
                bare += piece
                continue
        elif char == b'"':
            piece, at, quoted = b"", at + 1, not quoted
        elif char == b"\\":
            kept = not following or (quoted and following not in b'$`"\\\n')
            piece = char + following if kept else following.replace(b"\n", b"")
            at = min(at + 2, len(source))
            if not piece:
                continue
        elif char == b"'":
            end = source.find(b"'", at + 1)
            if end == -1:
                raise Unreadable(at)
            piece, at = source[at + 1 : end], end + 1
        elif char in b"$`":
            piece, at = _dollar(source, at, quoted)
        else:
            break
        text += piece
        bare += b"_"
    if quoted:
        raise Unreadable(start)
    raw = source[start:at].decode()
    return Word(text.decode(errors="surrogateescape"), raw, _is_pattern(bare)), at


def _is_pattern(bare: bytearray) -> bool:
    braces = bare[bare.find(b"{") : bare.rfind(b"}") + 1] if b"{" in bare else b""
    return bool(
        re.search(rb"[*?]|^~|^\w+=~", bare)
        or -1 < bare.find(b"[") < bare.rfind(b"]")
        or b"," in braces
        or b".." in braces
    )


def _dollar(source: bytes, at: int, quoted: bool) -> tuple[bytes, int]:
    if found := _VARIABLE.match(source, at):
        return b"\0", found.end()
    if not quoted and (found := _ANSI_C.match(source, at)):
        return _ESCAPE.sub(_unescape, found[1]), found.end()
    if source.startswith((b"`", b"$(", b"${", b"$[", b"$\\\n"), at):
        raise Unreadable(at)  # an expansion that the parser didn't see
    return (b"" if not quoted and source.startswith(b'$"', at) else b"$"), at + 1


def _unescape(found: re.Match[bytes]) -> bytes:
    code = found[1]
    if code[:1] == b"x" and code[1:]:
        return bytes([int(code[1:], 16)])
    if code[:1] in b"01234567":
        return bytes([int(code, 8) & 0xFF])
    if code[0] in _LETTERS:
        return bytes([_LETTERS[code[0]]])
    return b"\0" if code in b"uUcx" else found[0]
