"""Replaces secrets in text with their placeholders. It is a net for accidents: no encoding of a
secret is caught. A placeholder has its secret's length, so every other byte keeps its place."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote
from weakref import WeakValueDictionary

import re2
from cachetools import LRUCache, cached

from ..._core.locks import fork_safe_lock
from ..._core.notes import listed
from . import shapes
from .names import Kind, kind_of
from .placeholders import is_telling, placeholder

NOTE = "secrets are shown as placeholders; an edit of their file keeps the real values"
MAX_KNOWN = 10_000
_SURE_SHARE = 500  # of the values of one source, however many others there are
_MAX_REMEMBERED = 20_000
_CONTEXT_BYTES = 4096  # the longest secret on one line that a stream is sure to catch
_HARMLESS_START = 3  # bytes of a secret, which are given up rather than hold back a prompt

_IN_URL = r"://[^\s/:@\x22']{0,64}:([\w.~%+=-]{16,256})@"
_ASSIGNED = (
    r"(?m:^)[+-]?(?:export )?([A-Z0-9_]*(?:KEY|SECRET|TOKEN|PASSWORD)[A-Z0-9_]*)="
    r"[\x22']?([\w+/.~-]{16,}=*)"
)
_SHAPES = f"{shapes.WORD_START}(?:{shapes.TOKEN})|{shapes.KEY_HEADER}|{_IN_URL}|{_ASSIGNED}"
_UNFINISHED = re.compile(
    rf"{shapes.WORD_START}(?:{shapes.PREFIX})[\w.+/=-]*+\Z|://[^/:@]*+:(?!\d*\Z)[^/@]*+\Z"
    r"|(?:KEY|SECRET|TOKEN|PASSWORD)\w{0,64}+=.*+\Z".encode()
)
_KEY_HEADER = re.compile(shapes.KEY_HEADER.encode())


@dataclass(frozen=True)
class _Search:
    """Each finds in one pass, and the first says faster that there is nothing."""

    anything: Any
    shapes: Any
    known: Any | None  # the values and the placeholders


@lru_cache(maxsize=2)
@cached(WeakValueDictionary(), lock=fork_safe_lock())
def _search_for(literals: frozenset[bytes]) -> _Search:
    """One takes megabytes and is outdated by each new key, so few are kept that are not in use."""
    known = b"|".join(map(re2.escape, literals))
    anything = re2.Set.SearchSet(_options())
    anything.Add(b"|".join(filter(None, [_SHAPES.encode(), known])))
    anything.Compile()
    search = _Search(anything, _shapes(), re2.compile(known, _options()) if known else None)
    re2.purge()  # its own cache would keep a hundred
    return search


@cache
def _shapes() -> Any:
    return re2.compile(_SHAPES.encode(), _options())


def _options() -> Any:
    options = re2.Options()
    options.encoding, options.log_errors = re2.Options.Encoding.LATIN1, False
    options.never_capture, options.longest_match, options.max_mem = True, True, 256 << 20
    return options


class _Shares:
    """Entries by their source. Where there are too many, the largest sources lose their oldest."""

    def __init__(self) -> None:
        self._sources: dict[str, dict[bytes, Any]] = {}
        self._all: dict[bytes, Any] = {}

    def add(self, source: str, new: dict[bytes, Any]) -> dict[bytes, Any]:
        """Gives all entries, in the same dict unless one is new."""
        if new:
            own = self._sources.get(source, {})
            self._sources[source] = {key: own[key] for key in own if key not in new} | new
        if not new.items() <= self._all.items():
            self._all = self._all | new
            if len(self._all) > MAX_KNOWN:
                self._trim()
        return self._all

    def _trim(self) -> None:
        kept: dict[bytes, Any] = {}
        by_size = sorted(self._sources.items(), key=lambda each: len(each[1]))
        for number, (source, own) in enumerate(by_size):
            share = max(_SURE_SHARE, (MAX_KNOWN - len(kept)) // (len(by_size) - number))
            self._sources[source] = dict(list(own.items())[-share:])
            kept |= self._sources[source]
        self._all = kept


class KnownSecrets:
    """One workspace's. Any thread may use it."""

    def __init__(
        self, key: Callable[[], bytes], is_public: Callable[[bytes], bool] = lambda line: False
    ) -> None:
        """`is_public` says whether a private key's line is that of a test fixture."""
        self._key = key
        self.is_public = is_public
        # These are replaced, never changed.
        self.values: dict[bytes, bytes] = {}  # with their placeholders
        self.names: dict[bytes, str] = {}  # the settings, by what shows their placeholders
        self._values, self._names = _Shares(), _Shares()
        self.were_shown = False  # whether a model or a command has had any placeholder
        self._search: _Search | None = None
        self._lock = fork_safe_lock()
        self._given: LRUCache[bytes, bool] = LRUCache(_MAX_REMEMBERED)  # placeholders
        self._models_own: LRUCache[bytes, bool] = LRUCache(_MAX_REMEMBERED)

    @property
    def search(self) -> _Search:
        with self._lock:
            self._search = self._search or _search_for(frozenset([*self.values, *self.names]))
            return self._search

    def placeholder(self, value: str) -> str:
        """A placeholder stands for itself."""
        if self.is_placeholder(_bytes(value)):
            return value
        return placeholder(self._key(), value)

    def learn(
        self,
        values: Iterable[str],
        placeholders: Iterable[tuple[bytes, str]] = (),
        source: str = "",
    ) -> None:
        """`placeholders` are texts that show one, each with the name of its setting."""
        spellings = dict.fromkeys(
            spelling
            for value in values
            for spelling in (value, quote(_bytes(value), ""), json.dumps(value)[1:-1])
        )
        with self._lock:
            new = {_bytes(each): self.placeholder(each).encode() for each in spellings}
            new = {value: text for value, text in new.items() if value != text}
            names = {text: self.names.get(text, "") for text in filter(_is_telling, new.values())}
            self._add(source, new, names | dict(placeholders))

    def learn_in_context(self, values: Iterable[tuple[str, str, str]], source: str = "") -> None:
        """Each is a value, between the texts that must come before and after it."""
        with self._lock:
            new = {
                _bytes(before + value + after): _bytes(before + self.placeholder(value) + after)
                for before, value, after in values
            }
            self._add(source, new, {})

    def _add(self, source: str, values: dict[bytes, bytes], names: dict[bytes, str]) -> None:
        values, names = self._values.add(source, values), self._names.add(source, names)
        if values is not self.values or names is not self.names:
            self.values, self.names, self._search = values, names, None

    def note_models_own(self, text: str) -> None:
        """A key that the model has written, as for a test, needs no hiding from it."""
        if self.search.anything.Match(data := _bytes(text)):
            with self._lock:
                self._models_own.update((data[a:b], True) for a, b in _by_shape(self.search, data))

    def is_models_own(self, value: bytes) -> bool:
        return value in self._models_own

    def give(self, value: bytes) -> bytes:
        """The placeholder of a secret that was found by its shape."""
        with self._lock:
            self._given[text := self.placeholder(value.decode()).encode()] = True
        return text

    def is_placeholder(self, text: bytes) -> bool:
        return text in self.names or text in self._given

    def placeholders_in(self, data: bytes) -> dict[bytes, str]:
        """Each with the name of its setting, if it has one."""
        search, names = self.search, self.names
        if not search.anything.Match(data):
            return {}
        found = [each.group() for each in search.known.finditer(data)] if search.known else []
        found += (data[start:end] for start, end in _by_shape(search, data))
        return {text: names.get(text, "") for text in found if self.is_placeholder(text)}


BY_SHAPE = KnownSecrets(cache(lambda: os.urandom(32)))  # for calls without a workspace


class Filter:
    """For one call or command."""

    def __init__(self, known: KnownSecrets, *, for_model: bool = True) -> None:
        self.known = known
        self._for_model = for_model
        self.replaced: dict[bytes, bytes] = {}  # the real values, by placeholder

    def text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        filtered = self.data(data)
        return text if filtered is data else filtered.decode(errors="surrogatepass")

    def data(self, data: bytes) -> bytes:
        known, search = self.known, self.known.search
        if not search.anything.Match(data):
            return data
        result = bytearray(data)
        spans = [each.span() for each in search.known.finditer(data)] if search.known else []
        for start, end in spans:
            result[start:end] = b"\0" * (end - start)  # so that no shape is found in them
        for start, end in _by_shape(search, bytes(result)):
            value = data[start:end]
            if not (known.is_placeholder(value) or self._may_show(value)):
                self._replace(result, start, value, known.give(value))
        for start, end in spans:
            value = data[start:end]
            self._replace(result, start, value, known.values.get(value, value))
        return data if result == data else bytes(result)

    def restored(self, data: bytes) -> bytes:
        """With the real values for the placeholders that this filter has put in."""
        for text in sorted(self.replaced, key=len, reverse=True):
            data = data.replace(text, self.replaced[text])
        return data

    def stream(self, blocks: Iterable[bytes], before: bytes = b"") -> Iterator[bytes]:
        stream = Stream(self, before)
        yield from map(stream.feed, blocks)
        yield stream.finish()

    def _may_show(self, value: bytes) -> bool:
        if not self._for_model:
            return False
        if value.startswith(b"eyJ") and shapes.is_session_token(value.decode()):
            return True
        return self.known.is_models_own(value) or self.known.is_public(value)

    def _replace(self, result: bytearray, start: int, value: bytes, text: bytes) -> None:
        result[start : start + len(value)] = text
        if text != value and len(self.replaced) < _MAX_REMEMBERED:
            self.replaced[text] = value
            self.known.were_shown = True


class Stream:
    """Holds back an ending that may be the start of a secret."""

    def __init__(self, filter: Filter, before: bytes = b"") -> None:
        self._filter = filter
        self._data = before[_context_start(before, len(before)) :]
        self._given = len(self._data)

    def feed(self, data: bytes) -> bytes:
        self._data += data
        return self._give(self._undecided(shortest=1))

    def pause(self) -> bytes:
        """What can be given although more may come."""
        return self._give(self._undecided(shortest=_HARMLESS_START + 1))

    def finish(self) -> bytes:
        """A secret that was cut short is replaced as far as it goes."""
        start, value = self._unfinished_value(shortest=8)
        end = len(self._data)
        self._data += value[end - start :]
        rest, self._data, self._given = self._give(end), b"", 0
        return rest

    def _give(self, end: int) -> bytes:
        if end <= self._given:
            return b""
        given = self._filter.data(self._data)[self._given : end]
        start = _context_start(self._data, end)
        self._data, self._given = self._data[start:], end - start
        return given

    def _undecided(self, shortest: int) -> int:
        data = self._data
        if data.endswith(b"\n"):
            return len(data)
        floor = max(0, len(data) - _CONTEXT_BYTES)
        word = max(floor, *(data.rfind(gap, floor) + 1 for gap in (b" ", b"\n", b"\t")))
        if _open_key(data, len(data)) is not None:
            return word
        shape = _UNFINISHED.search(data, word)
        return min(self._unfinished_value(shortest)[0], shape.start() if shape else len(data))

    def _unfinished_value(self, shortest: int) -> tuple[int, bytes]:
        """Where the longest ending starts that a known value starts with, and that value."""
        data, found = self._data, (len(self._data), b"")
        for value in self._filter.known.values:
            start = data.find(value[:shortest], max(0, len(data) - len(value) + 1))
            while start >= 0 and not value.startswith(data[start:]):
                start = data.find(value[:shortest], start + 1)
            found = min(found, (start, value)) if start >= 0 else found
        return found


def about_placeholders(names: Collection[str]) -> str:
    """Ends an error on a file that holds, or would hold, those of these settings."""
    known = listed(filter(None, names), 5)
    remedy = f'reveal = ["{min(filter(None, names), default="NAME")}"]'
    return (
        f"a placeholder, and not the real {known or 'secret'}. Leave the secret out, or have the "
        f"program read it when it runs. For commands to get the real value, the user can set "
        f"{remedy} under [tools.secrets]"
    )


def _context_start(data: bytes, end: int) -> int:
    """From where the data is needed to judge what follows `end`."""
    key = _open_key(data, end)
    return max(data.rfind(b"\n", 0, end) + 1, end - _CONTEXT_BYTES) if key is None else key


def _open_key(data: bytes, end: int) -> int | None:
    start = data.rfind(b"-----BEGIN ", max(0, end - shapes.MAX_KEY_CHARACTERS), end)
    if start < 0 or data.find(b"-----END", start, end) >= 0:
        return None
    is_key = _KEY_HEADER.match(data, start)
    # Code that merely names the header must not hold back all that follows it.
    has_ended = end - start > 400 and not re.search(rb"[\w+/]{40}", data[end - 400 : end])
    return start if is_key and not has_ended else None


def _by_shape(search: _Search, data: bytes) -> Iterator[shapes.Span]:
    at = 0
    while found := search.shapes.search(data, at):
        start, at = found.span()
        is_key = found.group().startswith(b"-----")
        text = data[start : at + shapes.MAX_KEY_CHARACTERS * is_key].decode("latin-1")
        if is_key:
            spans = list(shapes.private_key_lines(text[: _next_key(text)]))
        else:
            spans = list(shapes.tokens(text)) or _by_setting(text)
        yield from ((start + first, start + last) for first, last in spans)
        at = max(at, start + spans[-1][1]) if spans else at


def _next_key(text: str) -> int | None:
    return at if (at := text.find("-----BEGIN", 1)) > 0 else None


def _by_setting(text: str) -> list[shapes.Span]:
    if url := re.match(_IN_URL, text):
        return [url.span(1)] if shapes.is_random(url[1]) else []
    line = re.match(_ASSIGNED, text)
    if line and kind_of(line[1]) is Kind.SECRET and shapes.is_random(line[2]):
        return [line.span(2)]
    return []


def _bytes(text: str) -> bytes:
    """A stray byte of a file stays that byte."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _is_telling(text: bytes) -> bool:
    return is_telling(text.decode())
