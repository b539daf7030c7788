"""Finds the values and the comments in a settings file, each at its place.

Where a format's parser gives no places, a lexer finds them, and the parser checks the outcome.
What a lexer doesn't understand is a value without a name, so it is not shown.
"""

import configparser
import io
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

MAX_DEPTH = 100
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")


@dataclass(frozen=True)
class Value:
    name: str  # after those of its tables, with dots between
    start: int
    end: int
    quote: str = ""


@dataclass(frozen=True)
class Prose:
    start: int
    end: int
    is_name: bool = False  # of a key or a table


Pieces = Iterator[Value | Prose]


@dataclass(frozen=True)
class Format:
    pieces: Callable[[str], Pieces]  # raises ValueError if it can't read the text
    parse: Callable[[str], Any] | None = None


def decoded(raw: str, quote: str) -> str:
    """A value, or a part of one, as a program gets it."""
    if quote == '"' and "\\" in raw:
        with suppress(ValueError):
            return str(json.loads(f'"{raw}"', strict=False))
    return raw


def _unquoted(name: str, text: str, start: int, end: int) -> Value:
    raw = text[start:end]
    for quote in ('"""', "'" * 3, '"', "'", "`"):
        if len(raw) >= 2 * len(quote) and raw.startswith(quote) and raw.endswith(quote):
            return Value(name, start + len(quote), end - len(quote), quote[0])
    return Value(name, start, end)


_DOTENV_VALUE = re.compile(
    r"""[^=]*=[ \t]*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\S|[ \t]++(?=[^\s\#]))*+)""", re.DOTALL
)
_ASSIGNMENT = re.compile(r"[\s#;]*+(?:export ++|set ++)?([A-Za-z_][\w.-]*+) ?=(?!=) ?(.*)")
_SHELL_LINE = re.compile(
    r"""(?:use|layout|dotenv|source|watch_file|PATH_add|eval)\w*\b
    |(?:if|then|elif|else|fi|for|while|do|done|case|esac|unset|export|set|test|has|strict_env
    |[.{}]|\[\[?)(?![^\s;])""",
    re.VERBOSE,
)
_SHELL_WORD = r"""(?:"(?:\\.|[^"\\])*+"|'[^']*+'|\$\([^()]*+\)|\\.|[^\s;])*+"""
_SHELL_SETTING = re.compile(rf"(?<![^\s;])([A-Za-z_]\w*+)=({_SHELL_WORD})")
_SEVERAL_EXPORTS = re.compile(
    rf"\s*+export \w++={_SHELL_WORD}(?:;| &&)? ++(?:export |unset |fi\b|[A-Z_]++=)"
)


def _dotenv(text: str) -> Pieces:
    from dotenv.parser import parse_stream

    at = 0
    for binding in parse_stream(io.StringIO(text)):
        start, at = at, at + len(binding.original.string)
        found = _DOTENV_VALUE.match(text, start, at) if binding.value is not None else None
        found = None if _SEVERAL_EXPORTS.match(text, start, at) else found
        if found and binding.key and re.fullmatch(r"[\w.-]+", binding.key) and found[1].strip("="):
            yield Prose(start, text.index("=", start), is_name=True)
            yield _unquoted(binding.key, text, *found.span(1))
            yield from _comment(text, found.end(), at)
            continue
        for line in re.compile(r"\S[^\r\n]*").finditer(text, start, at):
            is_empty = re.fullmatch(r"(export )?[A-Z_][A-Z0-9_]* ?= *(#.*)?", line[0])
            if line[0][0] == "#" or is_empty:
                yield from _comment(text, *line.span())
            elif _SHELL_LINE.match(line[0]):
                yield from _shell(text, *line.span())
            elif setting := re.match(r"([A-Z_][A-Z0-9_]*)(?:: +|=)(?=[^=])", line[0]):
                yield Value(setting[1], line.start() + setting.end(), line.end())
            else:
                yield Value("", *line.span())


def _shell(text: str, start: int, end: int) -> Pieces:
    """A line of a script such as `.envrc`."""
    for setting in _SHELL_SETTING.finditer(text, start, end):
        yield Prose(start, setting.start())
        yield _unquoted(setting[1], text, *setting.span(2))
        start = setting.end()
    yield Prose(start, end)


def _comment(text: str, start: int, end: int) -> Pieces:
    """A setting that is commented out counts as a setting."""
    if found := _ASSIGNMENT.fullmatch(text[start:end].rstrip()):
        yield Prose(start, start + found.end(1), is_name=True)
        yield _unquoted(found[1], text, start + found.start(2), start + found.end(2))
    else:
        yield Prose(start, end)


_INI_LINE = re.compile(
    r"""[ \t]*+(?:(?P<comment>[\#;!].*)|\[(?P<section>.*)\][ \t]*
    |(?P<name>(?://|@)[^\s=]++|[\w.\[\]/-]++)(?:[ \t]*+=|:(?!//))[ \t]*+(?P<value>.*)
    |(?P<other>.+))""",
    re.VERBOSE,
)


def _ini(text: str) -> Pieces:
    """Also `.npmrc`, Java's properties and git's config."""
    section = name = ""
    for line in _LINE.finditer(text):
        found = _INI_LINE.fullmatch(text, *line.span())
        assert found
        if found["comment"]:
            yield from _comment(text, *found.span("comment"))
        elif found["section"] is not None:
            section = found["section"].replace('"', "").replace(" ", ".") + "."
            yield Prose(*found.span("section"), is_name=True)
        elif found["name"]:
            name = section + found["name"]
            yield Prose(*found.span("name"), is_name=True)
            yield _unquoted(name, text, *found.span("value"))
        else:  # it goes on with the value above
            yield Value(name, *found.span("other"))


def _parse_ini(text: str) -> Any:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(f"[top]\n{text}")
    except configparser.Error as error:
        raise ValueError from error
    return {name: dict(section) for name, section in parser.items()}


_TOKEN = re.compile(
    r"""(?P<comment>(?:\#|//)[^\r\n]*|/\*.*?(?:\*/|\Z))
    |(?P<heredoc><<-?(?P<mark>\w++)\r?\n(?P<body>.*?)(?:\n[ \t]*(?P=mark)\b|\Z))
    |(?P<text>"{3}(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|'{3}.*?(?:'{3,5}|\Z)
        |"(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?
        |(?:\d{4}-\d\d-\d\d[ ](?=\d\d:))?\d[\d:.TtZz+-]{7,}+(?![^\s,\]}\#])|[^\s\#"'=:,\[\]{}]++)
        (?P<assigns>[ \t]*+[=:]|\.(?=["'\w]))?
    |(?P<table>(?<![^\n])[ \t]*+\[{1,2}[^\n\[\],]{1,200}\]{1,2}(?=[ \t]*+(?:[\r\n\#]|\Z)))
    |(?P<sign>[\[\]{}])""",
    re.VERBOSE | re.DOTALL,
)


def _nested(text: str, *, has_tables: bool = False) -> Pieces:
    """JSON, with or without comments; TOML; and Terraform's variables."""
    above: list[str] = [""]
    key, at = "", 0
    while token := _TOKEN.search(text, at):
        at, name = token.end(), above[-1] + key
        if token["comment"]:
            yield from _comment(text, *token.span())
        elif token["heredoc"]:
            yield Value(name.rstrip("."), *token.span("body"))
            key = ""
        elif token["table"] and has_tables and len(above) == 1:
            above[0] = re.sub(r"""[\s\[\]"']""", "", token[0]) + "."
            yield Prose(*token.span(), is_name=True)
        elif token["assigns"]:
            key = (key + token["text"].strip("\"'.") + ".")[-200:]
            yield Prose(*token.span("text"), is_name=True)
        elif token["text"]:
            yield _unquoted(name.rstrip("."), text, *token.span("text"))
            key = ""
        elif token["sign"] in ("]", "}"):
            above, key = above[:-1] or above, ""
        elif len(above) < MAX_DEPTH:
            above, key = [*above, name[-200:]], ""
            at = token.start() + token[0].index(token["sign"] or "[") + 1
        else:
            raise ValueError("it is nested too deeply")


def _yaml(text: str) -> Pieces:
    import yaml

    # For each open collection: its name, and for a mapping the key that awaits its value.
    names: list[str] = [""]
    keys: list[str | None] = [""]
    is_mapping, at = [False], 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            key = keys[-1]
            name = f"{names[-1]}.{key or ''}".strip(".")[-200:]
            if isinstance(event, yaml.CollectionEndEvent):
                del names[-1], keys[-1], is_mapping[-1]
            if not isinstance(event, yaml.NodeEvent):
                continue
            is_key = is_mapping[-1] and key is None
            if is_mapping[-1]:
                keys[-1] = getattr(event, "value", "") if is_key else None
            if isinstance(event, yaml.CollectionStartEvent):
                if len(names) > MAX_DEPTH:
                    raise ValueError("it is nested too deeply")
                names.append(name)
                keys.append(None)
                is_mapping.append(isinstance(event, yaml.MappingStartEvent))
            elif isinstance(event, yaml.ScalarEvent) and event.start_mark and event.end_mark:
                start, end = event.start_mark.index, event.end_mark.index
                yield from _yaml_comments(text, at, start)
                at = end
                if is_key:
                    yield Prose(start, end, is_name=True)
                else:
                    yield from _yaml_scalar(name, text, start, end, event.style)
    except yaml.YAMLError as error:
        raise ValueError("it is not valid YAML") from error
    yield from _yaml_comments(text, at, len(text))


def _yaml_comments(text: str, start: int, end: int) -> Pieces:
    for comment in re.compile(r"#[^\r\n]*").finditer(text, start, end):
        yield from _comment(text, *comment.span())


def _yaml_scalar(name: str, text: str, start: int, end: int, style: str | None) -> Pieces:
    if tags := re.compile(r"(?:[&!]\S*\s+)+").match(text, start, end):
        start = tags.end()
    if style not in ("|", ">"):
        yield _unquoted(name, text, start, end)
        return
    header, *lines = _LINE.finditer(text, start, end)
    yield Prose(*header.span())
    if "PRIVATE KEY" in text[start:end]:
        yield Value(name, header.end(), end)
    else:
        yield from (Value(name, *line.span()) for line in lines)


_XML = re.compile(
    r"""<!--(?P<comment>.*?)(?:-->|\Z)|<(?P<tag>[\w:.-]++)|(?<![\w:.-])(?P<attribute>[\w:.-]++)
    \s*+=\s*+(?P<value>"[^"]*+"|'[^']*+')
    |>\s*+(?:<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)|(?P<text>[^<]*[^<\s]))""",
    re.VERBOSE | re.DOTALL,
)


def _xml(text: str) -> Pieces:
    """As Maven and NuGet keep their passwords."""
    name = ""
    if not text.lstrip().startswith("<"):
        raise ValueError("it is not XML")
    for found in _XML.finditer(text):
        if found["comment"] is not None:
            yield Value("", *found.span("comment"))
        elif found["tag"]:
            name = found["tag"]
        elif found["attribute"] in ("key", "name"):
            name = found["value"][1:-1]
            yield Prose(*found.span("value"), is_name=True)
        elif found["attribute"]:
            own = name if found["attribute"] == "value" else found["attribute"]
            yield _unquoted(own, text, *found.span("value"))
        else:
            yield Value(name, *found.span(str(found.lastgroup)))


_NETRC_WORD = re.compile(r'"(?:\\.|[^"\\])*+"|\S+')


def _netrc(text: str) -> Pieces:
    """An entry that is commented out counts as an entry."""
    names = {"machine": "host", "account": "password", "macdef": "name", "default": ""}
    names |= {word: word for word in ("login", "user", "password", "port")}
    name, at = "", 0
    while word := _NETRC_WORD.search(text, at):
        at = word.end()
        if name or not (word[0] in names or word[0][0] == "#"):
            yield _unquoted(name, text, *word.span())
            name = ""
        elif word[0] in names:
            name = names[word[0]]
        elif line := _LINE.match(text, word.start()):
            at = line.end()
            entry = re.search(r"\b(?:password|account)[ \t]+(?!is |for )(\S.*)", line[0])
            yield from _comment(text, line.start(), line.start() + entry.start() if entry else at)
            yield from [Value("password", line.start() + entry.start(1), at)] if entry else []


def _pgpass(text: str) -> Pieces:
    for line in re.finditer(r"(?m)^((?:(?:\\.|[^:\\\n])*+:){4})?([^\r\n]*)", text):
        if not line[1] and line[2].lstrip().startswith("#"):
            yield from _comment(text, *line.span())
        else:
            yield Value("password" if line[1] else "", *line.span(2))


def _lines(text: str) -> Pieces:
    """A key, or a URL, on each line."""
    for line in _LINE.finditer(text):
        if not re.fullmatch(r"-----(BEGIN|END) [A-Z0-9 ]+-----", line[0]):
            yield Value("url" if "://" in line[0] else "secret", *line.span())


def _words(text: str) -> Pieces:
    """A name and a value on each line, as in `.yarnrc`, or only a value."""
    for line in _LINE.finditer(text):
        if setting := re.fullmatch(r"""("[^"]*"|[^\s#]+)[ \t]+(.*)""", line[0]):
            yield _unquoted(
                setting[1].strip('"'), text, line.start() + setting.start(2), line.end()
            )
        else:
            yield Prose(*line.span())


def _pem(text: str) -> Pieces:
    """Certificates stay as they are."""
    at = 0
    for block in PUBLIC_BLOCK.finditer(text):
        yield from _shifted(_lines(text[at : block.start()]), at)
        at = block.end()
    yield from _shifted(_lines(text[at:]), at)


def _shifted(pieces: Pieces, offset: int) -> Pieces:
    for piece in pieces:
        assert isinstance(piece, Value)
        yield Value(piece.name, piece.start + offset, piece.end + offset)


@cache
def single(name: str) -> Format:
    """For a text that is one setting's value."""
    return Format(lambda text: iter([Value(name, 0, len(text))]))


PUBLIC_BLOCK = re.compile(
    r"-----BEGIN ((?:TRUSTED )?CERTIFICATE(?: REQUEST)?|(?:RSA )?PUBLIC KEY|X509 CRL|DH PARAMETERS)"
    r"-----[\w+/=\s]*+-----END \1-----"
)

DOTENV = Format(_dotenv)
INI = Format(_ini, _parse_ini)
JSON = Format(_nested, json.loads)
TOML = Format(lambda text: _nested(text, has_tables=True), tomllib.loads)
HCL = Format(_nested)
YAML = Format(_yaml)
XML = Format(_xml)
NETRC = Format(_netrc)
PGPASS = Format(_pgpass)
LINES = Format(_pem)
WORDS = Format(_words)
