"""Patterns in .gitignore's syntax, matched by RE2 so that none can hang."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import islice, product

import re2

from .._core.errors import ToolError

_TOKEN = re.compile(
    r"(?<![^/])\*\*+(?:/|\Z)|\*+|\[[!^]?+\]?+(?:\[:[^\]]+:\]|\\.|[^\]])*+\]|\\.|.", re.DOTALL
)
_MEMBER = re.compile(r"\[:([^\]]+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_NOTHING = r"[^\x00-\x{10ffff}]"
_BRACES = re.compile(r"(?<!\\)\{([^{}]+)\}")
_BRACKETS = re.compile(r"((?<!\\)\[+[^][/]+\]+)")
_STRAY = re.compile("[\ud800-\udfff]")
_COMMON_NAMES = ("config", "config.json", "settings.xml")
# What editors and people add to the name of a backup, and the names that have it.
_BACKUP_WORDS = ("bak", "backup", "old", "orig", "save")
BACKUP = rf"(?:~|\.(?:{'|'.join(_BACKUP_WORDS)})[\d._-]*| copy[ \d]*)*"
BACKUP_NAMES = frozenset({"*~*", "* copy*", *(f"*.{word}*" for word in _BACKUP_WORDS)})
_MAX_WAY = 8
_MAX_ALTERNATIVES = 256
_MAX_LENGTH = 1024
_MAX_UNFOLDED = 32_768  # characters of all alternatives


class Patterns:
    """An ordered list of patterns, in which the last that matches wins and `!` negates."""

    def __init__(
        self, lines: Iterable[str], *, ignore_case: bool = False, backups: bool = False
    ) -> None:
        """With `backups`, what matches a name also matches its backups, unless it negates."""
        options = re2.Options()
        options.log_errors, options.dot_nl = False, True
        options.case_sensitive = not ignore_case
        options.max_mem = 64 << 20
        self._set = re2.Set.FullMatchSet(options)
        self._positive: list[bool] = []
        self.invalid: list[str] = []
        regexes = [b"/"]  # which matches no path, and keeps the list from being empty
        for line in lines:
            try:
                ending = BACKUP if backups and not line.startswith("!") else ""
                self._set.Add(regex := _encoded(_regex(line.removeprefix("!"), ending)))
                regexes.append(regex)
                self._positive.append(not line.startswith("!"))
            except re2.error:
                self.invalid.append(line)
        self._set.Compile()
        options.never_capture = True
        self._options, self._union = options, b"|".join(regexes)
        self._any = re2.Set.SearchSet(options)
        self._any.Add(rb"\x00(?:%b)\x00" % self._union)
        self._any.Compile()

    @cached_property
    def _any_start(self) -> re2.Set:
        start = re2.Set.MatchSet(self._options)
        start.Add(self._union)
        start.Compile()
        return start

    def may_match_start(self, path: str) -> bool:
        """False only if no pattern speaks of the path or of a folder above it."""
        return bool(self._any_start.Match(_encoded(path)))

    def may_match(self, paths: Iterable[str]) -> bool:
        """False only if no pattern speaks of any path. One call does for a whole folder."""
        return bool(self._any.Match(_encoded("\0" + "\0".join(paths) + "\0")))

    def match(self, path: str) -> bool | None:
        """True, False if negated, None if no pattern speaks. A folder's path ends in `/`."""
        found = self._set.Match(path.encode() if path.isascii() else _encoded(path))
        return self._positive[max(found)] if found else None


@lru_cache(maxsize=256)
def path_patterns(lines: tuple[str, ...], *, backups: bool = False) -> Patterns:
    """For the rules of a workspace. Most have the same, and the defaults take long to compile."""
    return Patterns(lines, ignore_case=True, backups=backups)


def _encoded(text: str) -> bytes:
    """A stray byte of a name becomes U+FFFD: the usual `?` has a meaning in a regex."""
    return _STRAY.sub("\ufffd", unicodedata.normalize("NFC", text)).encode()


def is_anchored(pattern: str) -> bool:
    """Whether a pattern depends on where a file is, and not on its name alone."""
    return "/" in pattern.rstrip("/")


def _regex(pattern: str, ending: str = "") -> str:
    parts = [] if is_anchored(pattern) else ["(?:.*/)?"]
    body = unicodedata.normalize("NFC", pattern).removeprefix("/").removesuffix("/")
    for found in _TOKEN.finditer(body):
        token = found[0]
        before, after = body[: found.start()][-1:], body[found.end() :][:1]
        if token.startswith("**") and before in "/" and (token.endswith("/") or not after):
            parts.append("(?:.*/)?" if token.endswith("/") else ".*[^/]")
        elif token[0] == "*":  # alone, it stands for a name, and a name is never empty
            parts.append("[^/]+" if before in "/" and after in "/" else "[^/]*")
        elif token == "?":
            parts.append("[^/]")
        elif token[0] == "[" and len(token) > 2:
            parts.append(_choice(token[1:-1]))
        else:
            parts.append(re.escape(token[-1]))
    return "".join(parts) + ending + ("/" if pattern.endswith("/") else "/?")


def _choice(members: str) -> str:
    """What is in brackets. It never matches a slash."""
    is_negated, names = members[0] in "!^", []
    ranges: list[str] = []
    for name, first, last in _MEMBER.findall(members[is_negated:]):
        if name:
            names.append(name)
            continue
        low, high = ord(first[-1]), ord((last or first)[-1])
        if low > high:
            raise re2.error(b"a reversed range")
        halves = (low, min(high, ord("/") - 1)), (max(low, ord("/") + 1), high)
        ranges += (rf"\x{{{start:x}}}-\x{{{end:x}}}" for start, end in halves if start <= end)
    if is_negated:
        return "[^/" + "".join(f"[:{name}:]" for name in names) + "".join(ranges) + "]"
    choices = [*(f"[^/[:^{name}:]]" for name in names), *(f"[{each}]" for each in ranges)]
    return f"(?:{'|'.join(choices) or _NOTHING})"


def escaped(path: str) -> str:
    """The pattern that matches this one path."""
    return "/" + re.sub(r"[*?\[\\]", r"\\\g<0>", path)


@lru_cache(maxsize=256)
def gitignore(text: str, ignore_case: bool = False) -> Patterns:
    trimmed = map(_trimmed, text.split("\n"))
    rules = (_TOKEN.sub(_in_order, line) for line in trimmed if _is_rule(line))
    return Patterns(rules, ignore_case=ignore_case)


def _in_order(token: re.Match[str]) -> str:
    """Git takes a reversed range, as in `[a-z_-.]`, for its first letter."""

    def member(found: re.Match[str]) -> str:
        first, last = found[2], found[3]
        return f"{first}-{first}" if last and first[-1] > last[-1] else found[0]

    start = 2 if token[0].startswith(("[!", "[^")) else 1
    if token[0][0] != "[":
        return token[0]
    return token[0][:start] + _MEMBER.sub(member, token[0][start:-1]) + "]"


def _trimmed(line: str) -> str:
    """Git drops the spaces at a line's end, but for one that is escaped."""
    text = (line := line.removesuffix("\r")).rstrip(" ")
    is_escaped = (len(text) - len(text.rstrip("\\"))) % 2
    return line[: len(text) + is_escaped]


def _is_rule(line: str) -> bool:
    """For git, an empty pattern matches nothing, nor does one with a stray `[` or backslash."""
    body = line.removeprefix("!").removeprefix("/").removesuffix("/")
    if line.startswith("#") or not 0 < len(body) <= _MAX_LENGTH:
        return False
    return {"[", "\\"}.isdisjoint(_TOKEN.findall(body))


def glob(pattern: str) -> Patterns:
    """A model's glob: `*.py` at any depth, `src/**/*.{ts,tsx}`, or a list such as `*.c,*.h`."""
    lines = _alternatives(pattern)
    patterns = _compiled(lines)
    if len(patterns.invalid) == len(lines):
        raise ToolError(f"{pattern!r} is not a valid glob; send one like *.py or src/**/*.ts")
    return patterns


def folders_on_the_way(pattern: str) -> Patterns:
    """Those that a glob goes through by a name or a `*`. As in a shell, `**` follows no link."""
    ways = set()
    for line in _alternatives(pattern):
        parts = line.strip("/").split("/")
        ends = (end for end in range(1, len(parts)) if parts[end - 1] != "**")
        ways |= {"/" + "/".join(parts[:end]) for end in islice(ends, _MAX_WAY)}
    return _compiled(sorted(ways))


def _compiled(lines: list[str]) -> Patterns:
    try:
        return Patterns(lines)
    except re2.error:
        raise ToolError("the glob is too long; send a simpler one") from None


def _alternatives(pattern: str) -> list[str]:
    if len(pattern) > _MAX_LENGTH:
        raise ToolError("the glob is too long; send a simpler one")
    pending = re.split(r", ?(?=\*)", pattern) if "{" not in pattern else [pattern]
    pending = [re.sub(r"^\./", "/", line) for line in pending]
    lines = []
    while pending:
        line = pending.pop()
        if found := _BRACES.search(line):
            before, after = line[: found.start()], line[found.end() :]
            pending += [before + choice + after for choice in found[1].split(",")]
            if "," not in found[1]:  # perhaps a name, as in a project template's {{name}}/
                pending.append(f"{before}\\{found[0]}{after}")
        else:
            lines.append(line)
        if len(pending) + len(lines) > _MAX_ALTERNATIVES:
            raise ToolError("the glob has too many {a,b} choices; send a simpler one")
    readings = [each for line in lines for each in _readings(line)]
    if sum(map(len, readings)) > _MAX_UNFOLDED:
        raise ToolError("the glob is too long; send a simpler one")
    return readings


def _readings(line: str) -> list[str]:
    """`[id]` is a choice of two letters, and in many web projects also a folder's name."""
    parts = _BRACKETS.split(line, maxsplit=4)
    choices = [[part] for part in parts]
    for bracketed in choices[1::2]:
        bracketed.append(bracketed[0].replace("[", "\\["))
    return ["".join(choice) for choice in product(*choices)]


def names_in(patterns: Iterable[str]) -> frozenset[str]:
    """For each pattern, a name that is in every path that it matches. That may have `*` at its
    ends."""
    return _names_in(tuple(patterns))


@lru_cache(maxsize=64)
def _names_in(patterns: tuple[str, ...]) -> frozenset[str]:
    parts = (pattern.strip("/").split("/") for pattern in patterns if not pattern.startswith("!"))
    return frozenset(max(map(_longest_text, names), key=_how_rare) for names in parts)


def _how_rare(name: str) -> tuple[int, int]:
    return (1, 0) if name in _COMMON_NAMES else _how_telling(name)


def _longest_text(name: str) -> str:
    tokens = _TOKEN.findall(name)
    is_wild = [token[0] in "*?" or (token[0] == "[" and len(token) > 2) for token in tokens]
    text = "".join("*" if wild else token[-1] for token, wild in zip(tokens, is_wild, strict=True))
    return max(re.findall(r"(?=(\*?[^*]+\*?))", text), key=_how_telling, default="*")


def _how_telling(name: str) -> tuple[int, int]:
    """Of two with the same text, the one with the `*` is the whole truth."""
    return len(name.strip("*")), len(name)
