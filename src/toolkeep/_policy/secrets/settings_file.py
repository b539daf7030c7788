"""A settings file with placeholders for its secrets."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from cachetools import LRUCache, cached

from ..._core.locks import fork_safe_lock
from . import formats, shapes
from .formats import Format, Prose, Value
from .names import is_for_browsers
from .values import Part, apart, is_harmless, parts_in_prose, secret_parts

MAX_BYTES = 4 << 20
_MAX_REPEATED = 100  # secrets of a file that are looked for in its other lines


@dataclass(frozen=True)
class Secret:
    name: str  # of its setting; empty in a comment
    raw: str = field(repr=False)  # as the file spells it
    value: str = field(repr=False)  # as a program gets it
    is_certain: bool = True
    start: int = 0
    is_only_named: bool = False  # it would be harmless if the user had not named it

    @property
    def is_recognised(self) -> bool:
        """Whether anything speaks for its being a secret."""
        return self.is_certain or (len(self.value) >= 16 and shapes.is_random(self.value))

    def is_named(self, name: str) -> bool:
        """By its whole name, or by the end of that."""
        whole = self.name.lower().replace(":", ".")
        return f".{whole}".endswith("." + name.lower().replace(":", "."))


class SettingsFile:
    """Raises ValueError if the format's reader can't take the content."""

    def __init__(self, content: bytes, kind: Format, named: tuple[str, ...] = ()) -> None:
        """The settings that are `named` hold a secret, whatever they look like."""
        self._codec, self._bom = codec_of(content)
        self.kind = kind
        self.text = content[len(self._bom) :].decode(self._codec, "surrogateescape")
        if "\0" in self.text or len(content) > MAX_BYTES:
            raise ValueError("it is no settings file")
        self.names: list[str] = []
        self.secrets: list[Secret] = []
        self.plain_values: set[str] = set()
        self._references: set[str] = set()  # to the settings so far
        for piece in kind.pieces(self.text):
            raw = self.text[piece.start : piece.end]
            if isinstance(piece, Value):
                self._add_value(piece, raw, named)
            else:
                self._add(piece, raw, _in_prose(piece, raw))
        self._add_others()

    def with_placeholders(self, placeholder: Callable[[Secret], str]) -> bytes:
        """Raises ValueError if the format's own parser would still find a secret in it."""
        parts, kept, at = [], set(), 0
        for secret in self.secrets:
            parts += [self.text[at : secret.start], new := placeholder(secret)]
            kept |= {secret.value} if new == secret.raw else set()
            at = secret.start + len(secret.raw)
        text = "".join([*parts, self.text[at:]])
        if self.kind.parse:
            _check(self.kind.parse, self.text, text, kept)
        return self._bom + text.encode(self._codec, "surrogateescape")

    def _add_others(self) -> None:
        """A vendor's key wherever the lexer has passed one, and a secret that is repeated."""
        spans = list(shapes.tokens(self.text))
        certain = {each.raw for each in self.secrets if each.is_certain and len(each.raw) >= 8}
        for raw in sorted(certain)[:_MAX_REPEATED]:
            if not (raw.isalpha() or any(raw in value for value in self.plain_values)):
                spans += (found.span() for found in re.finditer(re.escape(raw), self.text))
        is_taken = bytearray(len(self.text))
        for secret in self.secrets:
            is_taken[secret.start : secret.start + len(secret.raw)] = b"\1" * len(secret.raw)
        for start, end in spans:
            if not any(is_taken[start:end]):
                is_taken[start:end] = b"\1" * (end - start)
                raw = self.text[start:end]
                self.secrets.append(Secret("", raw, raw, start=start))
        self.secrets.sort(key=lambda secret: secret.start)

    def _add_value(self, piece: Value, raw: str, named: tuple[str, ...]) -> None:
        parts = secret_parts(piece.name, raw)
        parts = [part for part in parts if raw[part.start : part.end] not in self._references]
        is_only_named = False
        if raw and any(map(Secret(piece.name, "", "").is_named, named)):
            is_only_named = not any(
                part.is_certain or not is_harmless(raw[part.start : part.end]) for part in parts
            )
            parts = [replace(part, is_certain=True) for part in parts] or [Part(0, len(raw))]
        self.names += [piece.name] if piece.name else []
        if self.kind is formats.DOTENV:
            self._references.add(f"${piece.name}")
        if not (parts or is_for_browsers(piece.name)):  # which may repeat another's secret
            self.plain_values.add(raw)
        self._add(piece, raw, parts, is_only_named)

    def _add(
        self, piece: Value | Prose, raw: str, parts: list[Part], is_only_named: bool = False
    ) -> None:
        name, quote = (piece.name, piece.quote) if isinstance(piece, Value) else ("", "")
        for part in parts:
            spelled = raw[part.start : part.end]
            value = formats.decoded(spelled, quote)
            value = unquote(value) if part.in_url else value
            start = piece.start + part.start
            self.secrets.append(Secret(name, spelled, value, part.is_certain, start, is_only_named))


@cached(
    LRUCache(4 * MAX_BYTES, getsizeof=lambda file: len(file.text) + 4096), lock=fork_safe_lock()
)
def read_settings(content: bytes, kind: Format, named: tuple[str, ...] = ()) -> SettingsFile:
    """A file is looked at before every command."""
    return SettingsFile(content, kind, named)


def codec_of(content: bytes) -> tuple[str, bytes]:
    """PowerShell writes UTF-16, and Notepad a BOM."""
    marks = {"utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}
    marks["utf-8"] = codecs.BOM_UTF8
    return next((each for each in marks.items() if content.startswith(each[1])), ("utf-8", b""))


def _in_prose(piece: Prose, raw: str) -> list[Part]:
    parts = parts_in_prose(raw)
    if not piece.is_name:
        return parts
    # A table may be keyed by its tokens.
    return apart(part for part in parts if part.is_certain or _is_token(raw[part.start : part.end]))


def _is_token(name: str) -> bool:
    is_mixed = any(re.search(r"[A-Z\d]", run) for run in re.findall(r"[^\W_]{20,}", name))
    return bool(shapes.UUID.fullmatch(name) or is_mixed) and shapes.is_random(name)


def _check(parse: Callable[[str], Any], before: str, after: str, kept: set[str]) -> None:
    try:
        old = list(_leaves(parse(before), ""))
    except (ValueError, RecursionError):  # it has comments, say; so the lexer must do
        return
    for (name, was), (_, now) in zip(old, _leaves(parse(after), ""), strict=True):
        for part in secret_parts(name, was) if was == now else ():
            secret = was[part.start : part.end]
            if part.is_certain and len(secret) > 3 and not kept & {secret, unquote(secret)}:
                raise ValueError(f"{name} was not replaced")


def _leaves(data: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from _leaves(value, f"{name}.{key}")
    elif isinstance(data, list):
        for value in data:
            yield from _leaves(value, name)
    else:
        yield name, str(data).strip("\"'")
