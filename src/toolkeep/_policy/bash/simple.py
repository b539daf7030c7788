"""Reads simple commands: assignments, arguments, redirects and here-documents."""

import re
from dataclasses import dataclass

from ..._core.errors import ToolError
from .scanner import JOIN, Scanner, Unreadable, operators, spelled
from .script import UNKNOWN, Command, Feature, Input, Script, Word
from .words import WordReader

_JOINED_LINE = re.compile(r"(?:[^\n\\]++|\\.?)*+\n?", re.DOTALL)
_RAW_LINE = re.compile(r"[^\n]*+\n?")
_ESCAPE = re.compile(r"\\.", re.DOTALL)

EXTENDED_GLOBS = "?*+@!"  # as in `@(a|b)`

_DESCRIPTOR = rf"(?:(?:[0-9]{JOIN})++|\{{\w++\}}{JOIN})?"
_ARROW = spelled("<", ">", "<<", "<<-", "<<<", ">>", "<&", ">&", "<>", ">|")
_REDIRECT = re.compile(rf"{_DESCRIPTOR}(?![<>]{JOIN}\(){_ARROW}")
_REDIRECT_BOTH = operators("&>", "&>>")
_DASH = operators("-")
_NEWLINE = re.compile(r"\n")
_OPEN = operators("(")
_CLOSE = operators(")")
_NAME_AND_BRACKET = re.compile(rf"[A-Za-z_]{JOIN}(?:\w{JOIN})*+\[", re.ASCII)
_BEFORE_ASSIGNMENTS = {"time", "-p", "--"}


@dataclass(frozen=True)
class HereDocument:
    delimiter: Word
    strips_tabs: bool
    input: Input

    @property
    def expands(self) -> bool:
        """Quotes anywhere in the delimiter make the lines plain text."""
        return not re.search(r"['\"\\]", self.delimiter.raw.replace("\\\n", ""))

    def read(self, scanner: Scanner, *, in_substitution: bool) -> str:
        """Move past the closing line, fill in `input`, and give the lines before it."""
        closing, expands = self.delimiter.text, self.expands
        lines: list[str] = []
        while scanner.char:
            start = scanner.position
            line = self._next_line(scanner, joined=expands)
            if line.removesuffix("\n") == closing:
                body = "".join(lines)
                self.input.text = _expanded(body) if expands else body
                return body
            if in_substitution and line.startswith(closing) and ")" in line:
                raise Unreadable(
                    start,
                    "inside $(…), some versions of bash end the here-document at this line. "
                    f"End it with a line that is just {closing}, and start no other line with that",
                )
            lines.append(line)
        raise self.never_ends()

    def never_ends(self) -> ToolError:
        return ToolError(
            f"a here-document never ends; add a line that is just {self.delimiter.text}"
        )

    def _next_line(self, scanner: Scanner, *, joined: bool) -> str:
        line = scanner.take(_JOINED_LINE).replace("\\\n", "") if joined else scanner.take(_RAW_LINE)
        return line.lstrip("\t") if self.strips_tabs else line


def _expanded(body: str) -> str:
    """The text that the command reads, marked as unknown if bash fills in a part."""
    is_computed = re.search(r"[$`]", _ESCAPE.sub("", body))
    text = re.sub(r"\\([$`\\])", r"\1", body)
    return f"{text}\n#{UNKNOWN}" if is_computed else text


class SimpleCommandReader(WordReader):
    def __init__(self, scanner: Scanner, script: Script, *, posix: bool) -> None:
        super().__init__(scanner, script, posix=posix)
        self.documents: list[HereDocument] = []  # their lines start after the next newline
        self.in_substitution = False

    def simple_command(self) -> Command | None:
        """None if there is neither a word nor a redirect here."""
        words: list[Word] = []
        stdin = None
        has_redirect = has_program = False
        while True:
            if operator := self._redirect_operator():
                stdin = self._redirect(operator) or stdin
                has_redirect = True
            elif word := self._command_word(is_argument=has_program):
                words.append(word)
                has_program = has_program or not (word.assigns or word.text in _BEFORE_ASSIGNMENTS)
            else:
                return Command(tuple(words), stdin) if words or has_redirect else None

    def redirects(self) -> None:
        """Those that follow a compound command."""
        while operator := self._redirect_operator():
            self._redirect(operator)

    def next_word(self, groups_after: str = EXTENDED_GLOBS, *, regex: bool = False) -> Word | None:
        self.scanner.skip_blanks()
        return self.word(groups_after=groups_after, regex=regex)

    def required_word(self, what: str) -> Word:
        if word := self.next_word():
            return word
        raise self.scanner.expected(what)

    def newlines(self) -> bool:
        """Move past empty lines, and the here-documents that are due. Whether there was a line."""
        found = False
        while self.scanner.token(_NEWLINE):
            found = True
            documents, self.documents = self.documents, []
            for document in documents:
                self._document_lines(document)
        return found

    def check_no_document_is_due(self, start: int) -> None:
        """Versions of bash differ on whether a newline inside brackets starts a document."""
        if self.documents and "\n" in self.scanner.since(start).replace("\\\n", ""):
            raise Unreadable(
                start, "shells differ on where the here-document starts. Put this on one line"
            )

    def _document_lines(self, document: HereDocument) -> None:
        start = self.scanner.position
        body = document.read(self.scanner, in_substitution=self.in_substitution)
        if not document.expands:
            return
        try:
            self.read_apart(body, start, as_script=False)
        except Unreadable as error:
            advice = f"To have these lines taken as plain text, write <<'{document.delimiter.text}'"
            raise Unreadable(start, f"in this here-document, {error.reason}. {advice}") from None

    def _redirect_operator(self) -> str:
        operator = self.scanner.token(_REDIRECT)
        return operator if operator or self.posix else self.scanner.token(_REDIRECT_BOTH)

    def _redirect(self, operator: str) -> Input | None:
        """Read the target. Gives the command's input, if the script itself holds that."""
        self.script.uses(Feature.INPUT if "<" in operator else Feature.OUTPUT, operator)
        if operator.endswith("&") and self.scanner.token(_DASH):  # a token by itself
            return None
        start = self.scanner.position
        target = self.required_word(f"a word after {operator}")
        if operator.endswith("<<<"):
            return Input(target.text)
        if "<<" not in operator:
            return None
        if UNKNOWN in target.text or (target.pattern and "(" in target.text):
            raise Unreadable(start, "a here-document's delimiter must be a plain word, such as EOF")
        document = HereDocument(target, operator.endswith("-"), Input())
        self.documents.append(document)
        return document.input

    def _command_word(self, *, is_argument: bool) -> Word | None:
        if is_argument:
            word = self.next_word()
        elif self.scanner.sees(_NAME_AND_BRACKET):
            word = self._subscripted_word()
        else:
            word = self.word()
        if word and self.scanner.char == "(" and word.assigns and word.text.endswith("="):
            return self._array(word)
        return word

    def _subscripted_word(self) -> Word:
        head = self.subscript()
        rest = self.word() or Word("")
        return Word(head.text + rest.text, head.raw + rest.raw, pattern=True)

    def _array(self, name: Word) -> Word:
        """Read the `(…)` of `NAME=(…)`."""
        scanner, start = self.scanner, self.scanner.position
        scanner.token(_OPEN)
        while not scanner.token(_CLOSE):
            if scanner.char == "[":
                self._subscripted_word()
            elif not scanner.token(_NEWLINE):
                self.required_word("a word or )")
        self.check_no_document_is_due(start)
        self.word()  # bash lets the word go on
        self.script.uses(Feature.EXPANSION, f"{name.raw}(")
        return Word(name.text + UNKNOWN, name.raw + scanner.since(start))
