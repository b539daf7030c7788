"""Finds every simple command in a bash script.

Where tree-sitter and bash could disagree about a piece of text, the script is refused.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from ..._core.errors import ToolError
from .heredocs import Document, cut
from .words import COMPUTED, Unreadable, Word, split

_BASH = Language(tree_sitter_bash.language())
_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignments"}
_EXPANSIONS = {"command_substitution", "process_substitution", "expansion", "arithmetic_expansion"}
_INERT = {"raw_string", "ansi_c_string", "comment"}
_GAP = re.compile(rb"(?:[ \t\n]|\\\n)*")
_BLANK = re.compile(rb"\s")
_OPENING = re.compile(rb"\\.|`|\$(?:\\\n)*\(|[<>]\(", re.DOTALL)
_BACKTICKS = re.compile(rb"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_MAX_PARSES = 300
_DEEPEST = 64
# Valid bash that the grammar trips over. The parser gets stand-ins of the same length and shape;
# words are always read from the real text.
_STAND_INS: list[tuple[bytes, bytes | Callable[[re.Match[bytes]], bytes]]] = [
    (rb"<<<", b"<  "),
    (rb"<>", b"< "),
    (rb"\n\\(?=\w)", b"\n_"),
    (rb"(?<= )=[=~](?=[ \n;]|\Z)(?!.*\]\])", b"!="),
    (rb"(?<=\d)#(?=\$)", b"+"),
    (rb"` `", b"`,`"),
    (rb"(?<![^\s;&|(])\[(?= )", b":"),
    (rb"(?<=\$\{)[\w:$#%/.*+=,^?-]+(?=\})", lambda found: b"x" * len(found[0])),
    (rb"(?m)(?:^|(?<=; )|(?<=&& ))time(?= +(?:[({]|for |while ))", b"    "),
]


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]  # assignments included
    stdin: str | None = None  # the text of its here-document or here-string


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    operator: str | None = None  # the first thing that makes it more than one plain command
    parses: int = 0


def parse(text: str) -> Script:
    source, script = text.encode(), Script()
    try:
        _Reader(source, script).run()
    except Unreadable as error:
        before = source[: error.position].decode(errors="ignore")
        line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
        near = text[len(before) :][:40]
        raise ToolError(
            f"can't parse the command at line {line}, column {column}, near {near!r}. Check the "
            "quotes and brackets there, or put the text in a file with write_file"
        ) from None
    return script


def _descend(node: Node, stop: set[str] | frozenset[str] = frozenset()) -> Iterator[Node]:
    """The node and all below it, in the order of the text, without entering types in `stop`."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if current is node or current.type not in stop:
            pending += reversed(current.children)


def _for_parser(source: bytes) -> bytes:
    for pattern, stand_in in _STAND_INS:
        source = re.sub(pattern, stand_in, source)
    return source


class _Reader:
    def __init__(self, source: bytes, script: Script) -> None:
        self.source = source
        self.plain = bytearray(_for_parser(source))
        self.script = script
        self.documents: dict[int, Document] = {}  # by where the delimiter starts
        self.spans: dict[int, int] = {}  # expansions
        self.split = bytearray(len(source))  # marks the bytes that `words.split` has accounted for

    def tree(self, source: bytes | bytearray) -> Node:
        self.script.parses += 1
        if self.script.parses > _MAX_PARSES:
            raise ToolError("the command is too intricate to check; split it into several calls")
        return Parser(_BASH).parse(bytes(source)).root_node

    def run(self) -> None:
        root = self.tree(self.plain)
        while b"<<" in self.plain and self.take_document(root):
            root = self.tree(self.plain)
        nodes = list(_descend(root))
        if root.has_error:
            broken = (n for n in nodes if n.is_error or n.is_missing)
            raise Unreadable(next(broken, root).start_byte)
        around: list[int] = []  # where the expansions that are open end
        for node in nodes:
            if node.type in _EXPANSIONS or node.type == "array":
                self.spans[self.start(node)] = node.end_byte
                around = [*(end for end in around if end > node.start_byte), node.end_byte]
                if len(around) > _DEEPEST:  # each word holds all that is inside it
                    raise RecursionError
        for document in self.documents.values():
            self.check_document(document, root, nodes)
        self.script.operator = self.script.operator or _operator(root, self.source)
        self.visit(root)

    def start(self, node: Node) -> int:
        """tree-sitter sometimes counts the blanks before a node as part of it."""
        text = self.plain[node.start_byte : node.end_byte]
        return node.end_byte - len(text.lstrip(b" \t\n"))

    def take_document(self, root: Node) -> bool:
        """Cut the next here-document as bash would, and leave the parser a plain redirect."""
        tokens = (n for n in _descend(root) if n.type in ("<<", "<<-"))
        token = next((n for n in tokens if not self.in_arithmetic(n)), None)
        if token is None:
            return False
        document = cut(self.source, token.start_byte, self.documents.values())
        operator, word, lines = document.operator, document.delimiter, document.lines
        self.documents[word.start] = document
        self.plain[operator : word.stop] = b"<".ljust(word.start - operator) + b"x" * len(word)
        self.plain[lines.start : lines.stop] = b" " * len(lines)
        if document.expands:
            self.embedded(document.body, lines.start, processes=False)
        return True

    def visit(self, root: Node) -> None:
        covered = 0
        for node in _descend(root, stop={"expansion"}):
            start, end = self.start(node), node.end_byte
            if start < covered and end <= covered:
                continue
            text = self.source[start:end]
            whole = not node.children
            if node.type in _SIMPLE or self.is_simple(node):
                self.command(node, start)
            elif node.type == "file_redirect" and self.split[start] > self.split[end - 1]:
                raise Unreadable(start)  # the parser took the next command for the target
            elif node.type == "command_substitution" and text.startswith((b"`", b"$`")):
                start, whole = self.source.index(b"`", start), True
                self.spans[start] = end
                if self.backticks(self.source, start, 0) != end:
                    raise Unreadable(start)
            elif node.type in ("command_substitution", "process_substitution"):
                self.split[start:end] = bytes(end - start)
            elif node.type == "comment":
                before = bytes(self.plain[:start])
                while before.endswith(b"\\\n") and not self.after_comment(node):
                    before = before[:-2]
                if self.split[start] or before[-1:] not in b" \t\n;&|()":
                    raise Unreadable(start)
            elif node.type == "expansion" or (whole and node.is_named and self.is_live(node)):
                whole = True
                self.embedded(
                    self.source[start:end], start, processes=node.type != "string_content"
                )
                if b"@P}" in text:  # expands a variable's value as a prompt, commands and all
                    self.script.commands.append(Command((COMPUTED,)))
                if (
                    node.type == "word"
                    and not self.split[start]
                    and _BLANK.search(node.text or b"")
                ):
                    raise Unreadable(start)
            if whole:
                self.check_gap(covered, node.start_byte, node)
                covered = end
        self.check_gap(covered, len(self.source), root)

    def is_simple(self, node: Node) -> bool:
        """Bash reads `[ … ]` and a lone assignment as plain commands; tree-sitter does not."""
        if node.type == "test_command":
            return node.children[0].type == "["
        return node.type == "variable_assignment" and not (
            self.split[node.start_byte] or self.in_arithmetic(node)
        )

    def is_live(self, node: Node) -> bool:
        """Whether a leaf could hold a substitution that nothing else has looked at."""
        if node.type in ("raw_string", "ansi_c_string"):
            return self.in_arithmetic(node)
        return node.type not in _INERT

    @staticmethod
    def in_arithmetic(node: Node) -> bool:
        above = node.parent
        while above is not None and above.type not in (*_SIMPLE, "do_group", "test_command"):
            if above.type in ("arithmetic_expansion", "subscript", "c_style_for_statement"):
                return True
            if above.children[0].type == "((":
                return True
            above = above.parent
        return False

    def after_comment(self, node: Node) -> bool:
        previous = node.prev_sibling
        return previous is not None and previous.type == "comment"

    def command(self, node: Node, start: int) -> None:
        simple = split(self.source, start, self.spans)
        if self.split[start] or self.plain[simple.end : node.end_byte].strip(b" \t\\\n"):
            raise Unreadable(min(simple.end, node.end_byte))
        self.split[start : simple.end] = b"\1" * (simple.end - start)
        stdin = None
        for operator, target, at in simple.redirects:
            if operator.endswith("<<<"):
                stdin = target.text
            elif "<<" in operator:
                if at not in self.documents:
                    raise Unreadable(at)
                stdin = self.documents[at].as_input()
        if simple.redirects:  # also one that the parser took for a part of a word
            self.script.operator = self.script.operator or simple.redirects[0][0]
        self.script.commands.append(Command(tuple(simple.words), stdin))

    def check_document(self, document: Document, root: Node, nodes: list[Node]) -> None:
        """It must be a redirect, and the newline that starts its text must be one for bash."""
        at, newline = document.operator, document.newline
        token = root.descendant_for_byte_range(at, at + 1)
        if not (token and token.parent and token.parent.type == "file_redirect"):
            raise Unreadable(at)
        for node in nodes:
            start, end = self.start(node), node.end_byte
            if node.type == "comment" and at < end < newline:
                raise Unreadable(start)
            if node.type in (*_EXPANSIONS, *_INERT, "string", "array", "word", "test_command"):
                holds_operator = start <= at < end
                if (
                    holds_operator != (start <= newline < end)
                    or holds_operator & document.closes_early
                ):
                    raise Unreadable(at)

    def check_gap(self, start: int, end: int, node: Node) -> None:
        """Between tokens there may be only what bash takes for blanks too."""
        gap = self.plain[start:end]
        if gap and not all(self.split[start:end]):
            while start < end and self.split[start]:
                start += 1
            inside_string = node.parent is not None and node.parent.type == "string"
            joins = 0 < start < end < len(self.source) and not gap.replace(b"\\\n", b"")
            if not inside_string and (joins or not _GAP.fullmatch(self.plain, start, end)):
                raise Unreadable(start)

    def embedded(self, text: bytes, offset: int, *, processes: bool) -> None:
        """Find substitutions in text that the parser leaves whole. Quotes don't shield them."""
        at = 0
        while found := _OPENING.search(text, at):
            at = found.end()
            if found[0] == b"`":
                at = self.backticks(text, found.start(), offset)
            elif found[0].startswith(b"$") or (processes and found[0] in (b"<(", b">(")):
                at = self.parenthesised(text, at, offset)

    def backticks(self, text: bytes, at: int, offset: int) -> int:
        found = _BACKTICKS.match(text, at)
        if not found:
            raise Unreadable(offset + at)
        self.nested(re.sub(rb"\\([`$\\])", rb"\1", found[1]), offset + at)
        if b'\\"' in found[1]:  # inside double quotes, bash drops these backslashes too
            self.nested(re.sub(rb'\\([`$\\"])', rb"\1", found[1]), offset + at)
        return found.end()

    def parenthesised(self, text: bytes, at: int, offset: int) -> int:
        for closing in re.finditer(rb"\)", text[at:]):
            candidate = b": $(" + text[at : at + closing.end()]
            root = self.tree(_for_parser(candidate))
            ends = (n.end_byte for n in _descend(root) if n.type in _EXPANSIONS)
            if not root.has_error and next(ends, 0) == len(candidate):
                first = len(self.script.commands)
                self.nested(candidate, offset + at)
                self.script.commands[first:] = [
                    c for c in self.script.commands[first:] if c.words[:1] != (Word(":", ":"),)
                ]
                return at + closing.end()
        raise Unreadable(offset + at)

    def nested(self, source: bytes, position: int) -> None:
        self.script.operator = self.script.operator or "$(…)"
        try:
            _Reader(source, self.script).run()
        except Unreadable:
            raise Unreadable(position) from None


def _operator(root: Node, source: bytes) -> str | None:
    def written(node: Node) -> str:
        return source[node.start_byte : node.end_byte].decode(errors="replace").strip()[:30]

    statements = [child for child in root.children if child.type != "comment"]
    for node in _descend(root):
        if node.type in (*_EXPANSIONS, "simple_expansion", "|", "|&", "&&", "||", "&", ";"):
            return written(node)
    if len(statements) > 1:
        return "a second line"
    if statements and statements[0].type not in ("command", "redirected_statement"):
        return written(statements[0]).split()[0]
    redirects = (written(node) for node in _descend(root) if node.type == "file_redirect")
    return next(redirects, None)
