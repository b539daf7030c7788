"""Reads words: their quotes, and the expansions in them, which may hold commands."""

import re
from abc import ABC, abstractmethod

from .scanner import JOIN, Scanner, Unreadable, operators
from .script import COMPUTED, UNKNOWN, Command, Feature, Script, Word

_BARE = re.compile(r"[^ \t\n|&;()<>'\"\\$`]+")
_IN_QUOTES = re.compile(r"[^\"\\$`]+")
_IN_DOCUMENT = re.compile(r"[^\\$`]+")
_IN_BRACKETS = re.compile(r"[^'\"\\$`<>()\[\]}]+")
_ESCAPED = re.compile(r"\\.?", re.DOTALL)
_SINGLE_QUOTED = re.compile(r"'[^']*+'")
_ANSI_C_QUOTED = re.compile(r"'(?:[^'\\]++|\\.)*+'", re.DOTALL)
_BACKTICKS = re.compile(r"`(?:[^`\\]++|\\.)*+`", re.DOTALL)
_DOLLAR = operators("$")
_OPEN = operators("(")
_CLOSE = re.compile(rf"{JOIN}\)")
_PROCESS = operators("<(", ">(")
_VARIABLE = re.compile(r"[A-Za-z_]\w*|[0-9@*#?$!-]", re.ASCII)
_PATTERN_OPERATOR = re.compile(r"\w++(?:\[[@*]\])?[#%/^,]")
_BEFORE_BRACKET = re.compile(r"[^\[]*+")
_ANSI_C_ESCAPE = re.compile(rb"\\(x[0-9A-Fa-f]{1,2}|[0-7]{1,3}|.)", re.DOTALL)
_LETTERS = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class WordReader(ABC):
    """The lower half of the parser. With `posix`, it reads as dash does where that differs."""

    def __init__(self, scanner: Scanner, script: Script, *, posix: bool) -> None:
        self.scanner = scanner
        self.script = script
        self.posix = posix

    @abstractmethod
    def substitution(self) -> None:
        """Read the commands after `$(` or `<(`, and the closing bracket."""

    @abstractmethod
    def read_apart(self, text: str, position: int, *, as_script: bool) -> None:
        """Find the commands in a script, or in text that is expanded, taken from `position`."""

    def word(self, *, groups_after: str = "", regex: bool = False) -> Word | None:
        """The word that starts here. A `(` belongs to it after one of `groups_after`."""
        scanner, start = self.scanner, self.scanner.position
        text: list[str] = []
        bare: list[str] = []  # the same, with a filler for each part that is quoted
        while char := scanner.char:
            if plain := scanner.take(_BARE):
                text.append(plain)
                bare.append(plain)
            elif char == "(" and (regex or (bare and bare[-1][-1] in groups_after)):
                text.append(f"({self.bracketed(quotes_hold=True)})")
                bare.append("*")
            elif char == "|" and regex:
                scanner.position += 1
            elif (piece := self._special(char)) is None:
                break
            elif piece or char != "\\":
                text.append(piece)
                bare.append("_")
        if scanner.position == start:
            return None
        return Word("".join(text), scanner.since(start), _is_pattern("".join(bare)))

    def subscript(self) -> Word:
        """The `NAME[…]` that starts an assignment. Blanks in the brackets don't end the word."""
        start = self.scanner.position
        name = self.scanner.take(_BEFORE_BRACKET)
        breaks_up = re.search(r"[;&|<>\n]|[ \t(]#", self.bracketed())
        expands_twice = re.search(r"\\[$`]", self.scanner.since(start))
        if breaks_up or expands_twice:
            raise Unreadable(start, "shells differ on this subscript. Put it in a variable first")
        return Word(f"{name}[{UNKNOWN}]", self.scanner.since(start))

    def expanded_text(self) -> None:
        """Read to the end, as in a here-document: quotes are plain characters."""
        while char := self.scanner.char:
            if not self.scanner.take(_IN_DOCUMENT):
                self._quoted_special(char)

    def arithmetic(self) -> bool:
        """Read `(…))`, which follows a `(`. False, with nothing read, if that is a subshell."""
        scanner, start = self.scanner, self.scanner.position
        expression = self.bracketed()
        written = scanner.since(start)
        # Bash decides by counting brackets, even those of a `case` in a nested substitution.
        unquoted = re.sub(r"\\.|'[^']*+'|\"[^\"]*+\"", "", written)
        if unquoted.count("(") == unquoted.count(")") and scanner.take(_CLOSE):
            if re.search(r"[ \t\n]#", expression):
                raise Unreadable(start, "arithmetic can't hold a comment")
            return True
        scanner.rewind(start)
        return False

    def bracketed(self, *, quotes_hold: bool = False, single_quotes: bool = True) -> str:
        """Read from a bracket to its partner. Gives the unquoted text between them.

        Unless `quotes_hold`, bash expands what stands in single quotes too.
        """
        scanner, start = self.scanner, self.scanner.position
        opening, closing = scanner.char, _CLOSING[scanner.char]
        scanner.position += 1
        unquoted: list[str] = []
        depth = 1
        while char := scanner.char:
            here = scanner.position
            if plain := scanner.take(_IN_BRACKETS):
                unquoted.append(plain)
                continue
            # In arithmetic, `a<(b)` is a comparison.
            is_plain = (char == "'" and not single_quotes) or (
                char in "<>" and opening != "{" and not quotes_hold
            )
            piece = None if is_plain else self._special(char, single_quotes=single_quotes)
            if piece is None:
                scanner.position += 1
                depth += (char == opening) - (char == closing)
                if depth == 0:
                    return "".join(unquoted)
                unquoted.append(char)
            elif not quotes_hold and char in "'$" and scanner.text[scanner.position - 1] == "'":
                self.read_apart(piece, here, as_script=False)
        raise Unreadable(start, f"this {opening} is never closed")

    def _special(self, char: str, *, single_quotes: bool = True) -> str | None:
        """The text of the quoted part or expansion that starts here. None if there is none."""
        scanner, start = self.scanner, self.scanner.position
        if char == "\\":
            escaped = scanner.take(_ESCAPED)
            return "" if escaped == "\\\n" else escaped[-1]
        if char == "'":
            return self._enclosed(_SINGLE_QUOTED)
        if char == '"':
            return self._double_quoted()
        if char == "$":
            return self._dollar(quoted=not single_quotes)
        if char == "`":
            return self._backticks()
        if char in "<>" and scanner.take(_PROCESS):
            self.substitution()
            return self._computed(start)
        return None

    def _enclosed(self, pattern: re.Pattern[str]) -> str:
        written = self.scanner.take(pattern)
        if not written:
            raise Unreadable(self.scanner.position, f"this {self.scanner.char} is never closed")
        return written[1:-1]

    def _double_quoted(self) -> str:
        scanner, start = self.scanner, self.scanner.position
        scanner.position += 1
        text = []
        while (char := scanner.char) != '"':
            if not char:
                raise Unreadable(start, 'this " is never closed')
            text.append(scanner.take(_IN_QUOTES) or self._quoted_special(char))
        scanner.position += 1
        return "".join(text)

    def _quoted_special(self, char: str) -> str:
        if char == "$":
            return self._dollar(quoted=True)
        if char == "`":
            return self._backticks()
        escaped = self.scanner.take(_ESCAPED)
        if escaped == "\\\n":
            return ""
        return escaped[-1] if escaped[-1] in '$`"\\' else escaped

    def _dollar(self, *, quoted: bool) -> str:
        scanner, start = self.scanner, self.scanner.position
        scanner.take(_DOLLAR)
        char = scanner.char
        if char == "'" and not quoted and not self.posix:
            return _unescaped(self._enclosed(_ANSI_C_QUOTED))
        if char == '"' and not quoted:
            return ""
        if char in ("(", "{") or (char == "[" and not self.posix):
            with scanner.limits.deeper():
                self._expansion(char, quoted=quoted)
        elif not scanner.take(_VARIABLE):
            return "$"
        return self._computed(start)

    def _expansion(self, bracket: str, *, quoted: bool) -> None:
        if bracket == "{":
            self._parameter(quoted=quoted)
        elif bracket == "[":
            self.bracketed()
        else:
            self.scanner.take(_OPEN)
            if self.scanner.char != "(":
                self.substitution()
            elif not self.arithmetic():
                self._subshell_substitution()

    def _subshell_substitution(self) -> None:
        """Bash ends `$((…) …)` by counting brackets, which must agree with the grammar."""
        scanner, start = self.scanner, self.scanner.position
        self.substitution()
        end = scanner.position
        scanner.rewind(scanner.text.rindex("(", 0, start))
        self.bracketed(quotes_hold=True)
        if scanner.position != end:
            raise Unreadable(start, "shells differ on where this ends. Write `$( (` with a space")

    def _parameter(self, *, quoted: bool) -> None:
        scanner, start = self.scanner, self.scanner.position
        is_pattern = _PATTERN_OPERATOR.match(scanner.text, start + 1) is not None
        single_quotes = is_pattern or not (quoted and self.posix)
        inside = self.bracketed(quotes_hold=is_pattern, single_quotes=single_quotes)
        if inside.startswith((" ", "\t", "\n", "|")):
            raise Unreadable(start, "a variable's name must follow ${. For a command, write $(…)")
        if inside.endswith("@P"):  # expands a variable's value as a prompt, commands and all
            self.script.commands.append(Command((COMPUTED,)))

    def _backticks(self) -> str:
        start = self.scanner.position
        inside = self._enclosed(_BACKTICKS)
        # Whether `\"` loses its backslash depends on the quotes around, so both are read.
        readings = (_without_escapes(inside, escapable) for escapable in ("`$\\", '`$\\"'))
        for script in dict.fromkeys(readings):
            self.read_apart(script, start, as_script=True)
        return self._computed(start)

    def _computed(self, start: int) -> str:
        end = min(self.scanner.position, start + 30)
        self.script.uses(Feature.EXPANSION, self.scanner.text[start:end])
        return UNKNOWN


def _without_escapes(text: str, escapable: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[1] == "\n":
            return ""
        return found[1] if found[1] in escapable else found[0]

    return re.sub(r"(?s)\\(.)", replacement, text)


def _is_pattern(bare: str) -> bool:
    braces = bare[bare.find("{") : bare.rfind("}") + 1] if "{" in bare else ""
    has_set = -1 < bare.find("[") < bare.rfind("]")
    has_tilde = re.match(r"(?:\w++=)?~", bare) is not None
    return "*" in bare or "?" in bare or has_set or has_tilde or "," in braces or ".." in braces


def _unescaped(text: str) -> str:
    """The value of `$'text'`."""
    escaped = text.encode(errors="surrogateescape")
    return _ANSI_C_ESCAPE.sub(_escaped_byte, escaped).decode(errors="surrogateescape")


def _escaped_byte(found: re.Match[bytes]) -> bytes:
    code = found[1]
    if code[:1] == b"x" and code[1:]:
        return bytes([int(code[1:], 16)])
    if code[:1] in b"01234567":
        return bytes([int(code, 8) & 0xFF])
    if code[0] in _LETTERS:
        return bytes([_LETTERS[code[0]]])
    return UNKNOWN.encode() if code in b"uUcx" else found[0]
