"""Reads lists, pipelines and compound commands, in one pass, to find every simple command."""

import re
from contextlib import suppress

from ..._core.errors import ToolError
from .scanner import JOIN, Limits, Scanner, Unreadable, keywords, operators, spelled
from .script import Feature, Script, Word
from .simple import SimpleCommandReader

_COMPOUND = keywords("{", "[[", "if", "while", "until", "for", "select", "case")
_DEFINITION = keywords("function", "coproc")
_CLOSERS = ("}", "then", "elif", "else", "fi", "do", "done", "esac")
_CLOSER = keywords(*_CLOSERS)
_KEYWORD = {word: keywords(word) for word in (*_CLOSERS, "{", "[[", "]]", "in", "!", "time")}
_TIME_OPTION = keywords("-p", "--")
_CASE_END = operators(";;", ";&", ";;&")
_SEPARATOR = re.compile(f"(?!{_CASE_END.pattern}){spelled(';', '&')}")
_SEMICOLON = operators(";")
_AND_OR = operators("&&", "||")
_PIPE = re.compile(f"(?!{spelled('||')}){spelled('|', '|&')}")
_OPEN = operators("(")
_CLOSE = operators(")")
_DOUBLE_OPEN = operators("((")
_EMPTY_BRACKETS = re.compile(rf"\((?:[ \t]|\\\n)*+\){JOIN}")
_TEST_CONNECTIVE = operators("&&", "||", "(", ")")
_TEST_COMPARISON = operators("<", ">")


def parse(text: str) -> Script:
    script = Script()
    try:
        _Parser(Scanner(text, Limits(len(text))), script, posix=False).whole_script()
    except Unreadable as error:
        before = text[: error.position]
        line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
        near = text[error.position : error.position + 40]
        place = f"near {near!r}" if near else "its end"
        raise ToolError(
            f"can't parse the command at line {line}, column {column}, {place}: {error.reason}"
        ) from None
    return script


def parse_posix(text: str) -> Script:
    """What a shell without bash's extensions, such as dash, would run before any syntax error."""
    script = Script()
    with suppress(Unreadable):
        _Parser(Scanner(text, Limits(len(text))), script, posix=True).whole_script()
    return script


class _Parser(SimpleCommandReader):
    def whole_script(self) -> None:
        self._list()
        if self.scanner.char:
            raise Unreadable(
                self.scanner.position,
                "bash doesn't expect this there. Check the quotes and brackets before it, or put "
                "the text in a file with a file tool",
            )
        if self.documents:
            raise self.documents[0].never_ends()

    def substitution(self) -> None:
        start = self.scanner.position
        inner = _Parser(self.scanner, self.script, posix=self.posix)
        inner.in_substitution = True
        with self.scanner.limits.deeper():
            inner.bracketed_list()
        if inner.documents:
            raise Unreadable(
                start, "a here-document must end inside the brackets that it starts in"
            )
        self.check_no_document_is_due(start)

    def read_apart(self, text: str, position: int, *, as_script: bool) -> None:
        inner = _Parser(Scanner(text, self.scanner.limits), self.script, posix=self.posix)
        read = inner.whole_script if as_script else inner.expanded_text
        try:
            with self.scanner.limits.deeper():
                read()
        except Unreadable as error:
            raise Unreadable(position, error.reason) from None

    def bracketed_list(self) -> None:
        self._list()
        if not self.scanner.token(_CLOSE):
            raise self.scanner.expected("`)`")

    def _list(self) -> bool:
        """Read commands for as long as there are any. Whether there was one."""
        self.newlines()
        found = False
        while not self._at_end_of_list():
            if found:
                self.script.uses(Feature.SECOND_LINE, "\n")
            found = True
            self._and_or()
            if separator := self.scanner.token(_SEPARATOR):
                self.script.uses(
                    Feature.BACKGROUND if separator == "&" else Feature.SEQUENCE, separator
                )
            if not self.newlines() and not separator:
                break
        return found

    def _at_end_of_list(self) -> bool:
        return self.scanner.sees(_CLOSER) or self.scanner.char in ("", ")", ";")

    def _and_or(self) -> None:
        self._pipeline()
        while operator := self.scanner.token(_AND_OR):
            self.script.uses(Feature.SEQUENCE, operator)
            self.newlines()
            self._pipeline()

    def _pipeline(self) -> None:
        while prefix := self.scanner.token(_KEYWORD["!"]) or self._time_keyword():
            self.script.uses(Feature.COMPOUND, prefix)
        self._command()
        while operator := self.scanner.token(_PIPE):
            self.script.uses(Feature.PIPE, operator)
            self.newlines()
            self._command()

    def _time_keyword(self) -> str:
        """Before a simple command, `time` is left to be judged as the program that it may be."""
        scanner, start = self.scanner, self.scanner.position
        if not scanner.token(_KEYWORD["time"]):
            return ""
        while scanner.token(_TIME_OPTION) or scanner.token(_KEYWORD["time"]):
            pass
        if any(map(scanner.sees, (_COMPOUND, _OPEN, _DEFINITION, _KEYWORD["!"]))):
            return "time"
        scanner.rewind(start)
        return ""

    def _command(self) -> None:
        if self._compound():
            return
        keyword = self.scanner.token(_DEFINITION)
        if keyword == "function":
            self.next_word(groups_after="")
            self.scanner.token(_EMPTY_BRACKETS)
            self._function_body()
        elif keyword == "coproc":
            self._coprocess()
        else:
            self._simple_command_or_function()

    def _simple_command_or_function(self) -> None:
        place = len(self.script.commands)  # it comes before the commands inside its words
        command = None if self.scanner.sees(_CLOSER) else self.simple_command()
        if command is None:
            raise self.scanner.expected("a command")
        if len(command.words) == 1 and self.scanner.token(_EMPTY_BRACKETS):
            self._function_body()
        else:
            self.script.commands.insert(place, command)

    def _function_body(self) -> None:
        self.newlines()
        if not self._compound():
            raise self.scanner.expected("the function's body, in { }")

    def _coprocess(self) -> None:
        self.script.uses(Feature.BACKGROUND, "coproc")
        if self._compound():
            return
        start = self.scanner.position
        name = self.word()
        if name is None or name.assigns or not self._compound():
            self.scanner.rewind(start)
            self._simple_command_or_function()

    def _compound(self) -> bool:
        """Read a compound command and its redirects, if one starts here."""
        if self.posix and self.scanner.sees(_KEYWORD["[["]):
            return False
        opening = self.scanner.token(_COMPOUND) or self.scanner.token(_OPEN)
        if not opening:
            return False
        self.script.uses(Feature.COMPOUND, opening)
        with self.scanner.limits.deeper():
            match opening:
                case "(":
                    self._subshell_or_arithmetic()
                case "{":
                    self._body("}")
                case "[[":
                    self._test()
                case "if":
                    self._if()
                case "case":
                    self._case()
                case "for" | "select":
                    self._for()
                case _:
                    self._body("do")
                    self._body("done")
        self.redirects()
        return True

    def _body(self, *closers: str) -> str:
        """Read commands up to one of these keywords, and give it."""
        if not self._list():
            raise self.scanner.expected("a command")
        return self._keyword(*closers)

    def _keyword(self, *words: str) -> str:
        for word in words:
            if self.scanner.token(_KEYWORD[word]):
                return word
        raise self.scanner.expected(f"`{words[-1]}`")

    def _subshell_or_arithmetic(self) -> None:
        if self.posix or self.scanner.char != "(" or not self.arithmetic():
            self.bracketed_list()

    def _if(self) -> None:
        keyword = "if"
        while keyword in ("if", "elif"):
            self._body("then")
            keyword = self._body("elif", "else", "fi")
        if keyword == "else":
            self._body("fi")

    def _for(self) -> None:
        if self.scanner.sees(_DOUBLE_OPEN):
            self.scanner.token(_OPEN)
            if not self.arithmetic():
                raise self.scanner.expected("`((…))`")
        else:
            self.required_word("a variable's name")
            self.newlines()
            if self.scanner.token(_KEYWORD["in"]):
                while self.next_word():
                    pass
        self.scanner.token(_SEMICOLON)
        self.newlines()
        self._body("}" if self._keyword("{", "do") == "{" else "done")

    def _case(self) -> None:
        self.required_word("a word")
        self.newlines()
        self._keyword("in")
        self.newlines()
        while not self.scanner.sees(_KEYWORD["esac"]):
            self.scanner.token(_OPEN)
            self.required_word("a pattern or `esac`")
            while self.scanner.token(_PIPE):
                self.required_word("a pattern")
            if not self.scanner.token(_CLOSE):
                raise self.scanner.expected("`)`")
            self._list()
            if not self.scanner.token(_CASE_END):
                break
            self.newlines()
        self._keyword("esac")

    def _test(self) -> None:
        """Read the rest of `[[ … ]]`."""
        term: list[Word] = []  # the words since the last `&&`, `||` or bracket
        while not self.scanner.token(_KEYWORD["]]"]):
            if word := self._test_operand(term):
                if term or word.raw != "!":
                    term.append(word)
            elif self.scanner.token(_TEST_CONNECTIVE):
                term.clear()
            elif comparison := self.scanner.token(_TEST_COMPARISON):
                term.append(Word(comparison))
            elif not self.newlines():
                raise self.scanner.expected("`]]`")

    def _test_operand(self, term: list[Word]) -> Word | None:
        """Only to the right of a comparison do brackets belong to a word."""
        written = [word.raw.replace("\\\n", "") for word in term[:3]]
        if len(written) != 2 or re.fullmatch("-[A-Za-z]", written[0]):
            return self.next_word(groups_after="")
        return self.next_word(regex=written[1] == "=~")
