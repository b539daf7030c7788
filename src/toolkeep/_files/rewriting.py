"""Encodes a text that replaces or continues a file, and changes no byte that wasn't meant."""

import re
from collections import defaultdict, deque

from .._core.errors import ToolError
from .._fs.errors import Unencodable
from .encoding import HEAD_BYTES, UTF8, Encoding, for_ascii
from .text import Text

MAX_COMPARED_BYTES = 16 << 20  # far more than a model writes back


def appended(text: str, existing: Text, asked: Encoding | None) -> tuple[bytes, Encoding]:
    """The bytes to add, in the file's own encoding and line endings."""
    own, shown = _own_encoding(existing, text), existing.shown
    text = _with_its_endings(text, existing)
    if asked and asked.encode(text, shown) != own.encode(text, shown):
        raise ToolError(f"{shown} is in {own}; leave `encoding` out to append to it")
    return _body(text, own, shown), own


def rewritten(text: str, existing: Text, asked: Encoding | None) -> tuple[bytes, Encoding]:
    """The whole new file, in its own line endings and, unless another is `asked` for, encoding."""
    own = _own_encoding(existing, text)
    if asked and asked.codec != own.codec:
        _check_no_guess_is_saved(text, existing, own)
        return encoded(_with_its_endings(text, existing), asked, existing.shown), asked
    encoding = asked or own
    text = text.removeprefix("\ufeff") if encoding.bom else text
    if _reads_back_exactly(existing, own, text):
        return encoded(_with_its_endings(text, existing), encoding, existing.shown), encoding
    return encoding.bom + _with_its_lines(text, existing, own), encoding


def encoded(text: str, encoding: Encoding, shown: str) -> bytes:
    return encoding.bom + _body(text, encoding, shown)


def may_become_utf8(text: str, own: Encoding, *, was_read: bool) -> bool:
    """For a text that doesn't fit the file's encoding, from a model that can't name another."""
    declared = for_ascii(text[:HEAD_BYTES].encode("ascii", "ignore"))
    return declared == UTF8 and not (own.guessed and was_read)


def _body(text: str, encoding: Encoding, shown: str) -> bytes:
    return encoding.encode(text.removeprefix("\ufeff") if encoding.bom else text, shown)


def _own_encoding(existing: Text, text: str) -> Encoding:
    return (existing.encoding or UTF8) if text.isascii() else existing.final_encoding()


def _with_its_endings(text: str, existing: Text) -> str:
    newline, is_mixed = existing.newline()
    if newline == "\n" or (is_mixed and "\r\n" in text):
        return text
    return re.sub(r"\r?\n", newline, text)


def _reads_back_exactly(existing: Text, own: Encoding, text: str) -> bool:
    """Whether encoding a line as it was shown gives the bytes that it came from."""
    if existing.size > MAX_COMPARED_BYTES:
        return True
    data = existing.whole()
    shown = own.decode(data)
    if 0 < shown.count("\r\n") < shown.count("\n") and "\r\n" not in text:
        return False  # the model isn't shown which line has which ending
    return own.bom + shown.encode(own.codec, "replace") == data


def _with_its_lines(text: str, existing: Text, own: Encoding) -> bytes:
    """A line that comes back as it was shown keeps the bytes that it has."""
    newline = existing.newline()[0]
    stored: dict[str, deque[bytes]] = defaultdict(deque)
    for line in _stored_lines(existing.whole().removeprefix(own.bom), own, newline):
        stored[_without_ending(line.decode(own.codec, "replace"))].append(line)

    parts, fresh = [], []
    for sent in re.findall(r".*\n|.+", text):
        bare = _without_ending(sent)
        ending = sent[len(bare) :] if sent.endswith("\r\n") or sent == bare else newline
        if stored.get(bare):
            parts.append(_ending_so(stored[bare].popleft(), ending, own))
        else:
            fresh.append(bare)
            parts.append(own.encode(bare + ending, existing.shown))
    _check_no_damage_is_saved(set("".join(fresh)), stored, own, existing.shown)
    return b"".join(parts)


def _stored_lines(body: bytes, own: Encoding, newline: str) -> list[bytes]:
    last = newline[-1].encode(own.codec)  # one code unit
    return re.findall(rb"(?s)(?:.{%d})*?%b|.+" % (len(last), re.escape(last)), body)


def _without_ending(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


def _ending_so(line: bytes, ending: str, own: Encoding) -> bytes:
    """Its own ending stands, unless it has become the last line or has stopped being that."""
    shown = line.decode(own.codec, "replace")
    has = shown[len(_without_ending(shown)) :]
    if bool(has) == bool(ending):
        return line
    return line.removesuffix(has.encode(own.codec)) + ending.encode(own.codec)


def _check_no_damage_is_saved(
    fresh: set[str], dropped: dict[str, deque[bytes]], own: Encoding, shown: str
) -> None:
    """A changed line can't be given the bytes that its old text doesn't spell."""
    for bare, lines in dropped.items():
        spelled = bare.encode(own.codec, "replace")
        if all(line.startswith(spelled) for line in lines):
            continue
        inexact = {"\ufffd"} if "\ufffd" in bare else {c for c in bare if not c.isascii()}
        if inexact & fresh:
            raise Unencodable(
                lambda tools: (
                    f"{shown} was not changed: a line that you changed has bytes that {own} can't "
                    f"show exactly, and they would be lost. Change that line with {tools.editing}"
                )
            )


def _check_no_guess_is_saved(text: str, existing: Text, own: Encoding) -> None:
    """In another encoding, characters that were only guessed would become the file's for good."""
    if not own.guessed or text.isascii() or existing.size > MAX_COMPARED_BYTES:
        return
    if _non_ascii_words(text).isdisjoint(_non_ascii_words(own.decode(existing.whole()))):
        return
    raise Unencodable(
        lambda tools: (
            f"{existing.shown} was not changed: its encoding, {own.codec}, is only a guess, and "
            f"converting it would save any character that was read wrongly. {tools.confirming}"
        )
    )


def _non_ascii_words(text: str) -> set[str]:
    return {word for word in re.findall(r"[\w\x80-\U0010ffff]+", text) if not word.isascii()}
