"""Finds credentials in a call, and masks them there and in all that comes of it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote, unquote

MASK = "***"
_MIN_LENGTH = 6  # masking every "1" and "true" would hide nothing, and garble all else
_MAX_DEPTH = 40
_BLOCK = 16 << 10

_WORDS = r"token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private)[-_]?key"
_SECRET_NAME = re.compile(rf"(?:{_WORDS}|authorization|cookie)$", re.IGNORECASE)
_HARMLESS = r"(?:accept|content-|if-)[\w-]*|user-agent|host|range|cache-control|origin"
_HARMLESS_HEADER = re.compile(_HARMLESS, re.IGNORECASE)
# No space, quote or operator is masked, so a command can't hide another behind a "credential".
_VALUE = r"[\w.~+/=:%@!*^,-]++"
_LIKE_A_KEY = re.compile(r"(?!.*://)(?=.*\d)\S+")
_COLON = r"""\\?["']?: ?\\?["']?"""
_FIELD = (
    rf"(?:[\w.-]{{0,40}}(?:{_WORDS}|signature|[-_]key)"
    r"|key|sig|auth|code|jwt|pass|pwd|appid|session(?:_?id)?)"
)

Patterns = list[tuple[re.Pattern[str], re.Pattern[str]]]


def _compiled(pairs: Iterable[tuple[str, str]]) -> Patterns:
    """Each pattern is tried only on text that holds its hint, and its group is the credential."""
    return [(re.compile(hint), re.compile(pattern, re.IGNORECASE)) for hint, pattern in pairs]


# These arguments are no commands, so their credentials may hold any character.
_FIELDS = ("=", rf"(?:^|[?&#]){_FIELD}=([^&#\s]+)")
_BY_NAME = {
    "url": _compiled([("://", r"^\s*https?://([^/?#]+)@"), _FIELDS]),
    "body": _compiled([_FIELDS, ('"', rf'(?:{_WORDS})"\s*:\s*"((?:[^"\\]|\\.)++)"')]),
    "headers": _compiled([(":", rf"(?m)^(?! *(?:{_HARMLESS}) *:)[^:\n]*+: *(.+)")]),
}
_PATTERNS = _compiled(
    [
        ("://", r"""://([^\s/"'`;|&<>]{1,4096})@"""),
        (r"[?&#]\S{0,60}=", rf"[?&#]{_FIELD}=({_VALUE})"),
        (
            "[Aa]uthorization|AUTHORIZATION",
            rf"authorization{_COLON}(?:(?:basic|bearer|token|digest|bot|key) )?({_VALUE})",
        ),
        ("Bearer ", rf"Bearer (?=\S{{12}})({_VALUE})"),
        ("[Cc]ookie|COOKIE", rf"cookie{_COLON}(?=[\w.-]++=)({_VALUE}(?:; ?[\w.-]++={_VALUE})*+)"),
        (
            "-(?i:token|secret|passw|key|auth)|(?i:apikey)",
            rf"(?:-(?:token|secret|password|key|auth)|apikey){_COLON}({_VALUE})",
        ),
        (" -u| --user", r"""(?: -u ?| --user[ =])["']?[\w.@-]++:(?=\D)""" + f"({_VALUE})"),
        (
            "--|TOKEN|SECRET|PASS|KEY",
            rf"(?:--(?:\w{{1,20}}-)?(?:{_WORDS})[ =]|(?-i:TOKEN|SECRET|PASSWORD|_KEY)=)"
            rf"""["']?(?!-)({_VALUE})""",
        ),
    ]
)


class Masker:
    """For one call. What `arguments` finds is masked in later text too: servers echo it.

    In the other arguments, only what looks like a key is: `SORT_KEY=name` must not blank a name.
    """

    def __init__(self, known: Iterable[str] = (), last: Callable[[str], str] = str) -> None:
        """Each text goes through `last`, which replaces the workspace's secrets."""
        self._last = last
        self._known: set[str] = set()
        self._held = ""
        for value in known:
            self._learn(value)
        self._masked_everywhere = set(self._known)  # also in the other arguments

    def arguments(self, args: object) -> object:
        if isinstance(args, str):  # as the model sent them, and not valid
            with suppress(ValueError, RecursionError):
                args = json.loads(args)
        masked = self._value(args, "", 0)
        learned = self._known - self._masked_everywhere
        if keys := {value for value in learned if _LIKE_A_KEY.fullmatch(value)}:
            self._masked_everywhere |= keys
            return self._value(args, "", 0)
        return masked

    def text(self, text: str) -> str:
        return self._last(self._in_lines(_without(self._known, text), learn=False))

    def _in_lines(self, text: str, learn: bool) -> str:
        """A search holds the interpreter until it ends, so a long text goes in blocks of lines."""
        return "".join(self._matches(block, _PATTERNS, learn) for block in _blocks(text))

    def _matches(self, text: str, patterns: Patterns, learn: bool) -> str:
        def hide(found: re.Match[str]) -> str:
            if learn:
                self._learn(found[1])
                self._learn(unquote(found[1].rpartition(":")[2]))
            return text[found.start() : found.start(1)] + MASK + text[found.end(1) : found.end()]

        if ":" in text or "=" in text or " " in text:
            for hint, pattern in patterns:
                if hint.search(text):
                    text = pattern.sub(hide, text)
        return text

    def piece(self, text: str, last: bool = False) -> str:
        """For a stream: an ending that may be the start of a known credential is held back."""
        text, cut = self._held + text, 0
        for secret in () if last else self._known:
            text = text.replace(secret, MASK)
            sizes = range(min(len(secret) - 1, len(text)), cut, -1)
            cut = next((size for size in sizes if text.endswith(secret[:size])), cut)
        self._held = text[len(text) - cut :]
        return self.text(text[: len(text) - cut])

    def _learn(self, value: str) -> None:
        if len(self._known) < 256:
            lines = [line for line in value.splitlines() if len(line) >= 20]  # of a key, say
            forms = (value, quote(value, "", errors="replace"), json.dumps(value)[1:-1], *lines)
            self._known.update(forms if len(value) >= _MIN_LENGTH else ())

    def _value(self, value: object, name: str, depth: int) -> object:
        if depth > _MAX_DEPTH:
            return "..."
        if name == "headers" and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                if isinstance(parsed := json.loads(value), dict | list | str):
                    masked = self._value(parsed, name, depth + 1)
                    return value if masked == parsed else json.dumps(masked)
        if isinstance(value, Mapping):
            return {
                key: self._value(item, _judged_as(str(key), parent=name), depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple | set | frozenset):
            return [self._value(item, name, depth + 1) for item in value]
        if not isinstance(value, str):
            return value
        if value and _SECRET_NAME.search(name):
            self._learn(value)
            self._learn(value.rpartition(" ")[2])  # without a scheme such as Bearer
            return MASK
        text = self._matches(
            _without(self._masked_everywhere, value), _BY_NAME.get(name, []), learn=True
        )
        return self._last(self._in_lines(text, learn=True))


def _judged_as(key: str, parent: str) -> str:
    """A header counts as a secret unless it is known to be harmless."""
    return "secret" if parent == "headers" and not _HARMLESS_HEADER.fullmatch(key) else key


def _blocks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield text[start:end]
        start = end


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
