"""Replaces text inside a file's bytes, and leaves every other byte alone."""

import codecs
import difflib
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .._core.errors import ToolError
from .encoding import UTF8, Encoding
from .text import usual_newline

Change = tuple[int, int, str]  # a span of the file's text, and what goes there


@dataclass(frozen=True)
class Spliced:
    data: bytes
    count: int
    line: int  # of the first change
    encoding: Encoding


def splice(
    data: bytes,
    encoding: Encoding,
    old: str,
    new: str,
    *,
    every: bool,
    shown: str,
    checkpoint: Callable[[], None],
) -> Spliced:
    """A newline in `old` matches any line ending, and one in `new` becomes the file's."""
    UTF8.encode(old + new, shown)  # refuses lone surrogates
    body = data[len(encoding.bom) :]
    errors = "replace" if encoding.is_wide else "surrogateescape"
    text = body.decode(encoding.codec, errors)
    newline = usual_newline(text)[0]

    # Only an edit of nothing but line endings means them exactly.
    exact = old.replace("\r\n", "\n") == new.replace("\r\n", "\n") or old.endswith("\r")
    view, dropped = (text, []) if exact else _with_plain_newlines(text, newline)
    if "\r\n" in old and not exact:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    elif newline == "\r" and not exact:
        old, new = old.replace("\r", "\n"), new.replace("\r", "\n")
    if old not in view:
        # Accents may be stored composed or decomposed, and a model can't see which.
        for form in ("NFC", "NFD"):
            if (other := unicodedata.normalize(form, old)) in view:
                old, new = other, unicodedata.normalize(form, new)
                break
    starts = _matches(view, old, every, shown)

    differences = list(_differences(old, new))
    changes: list[Change] = []
    line_end = -1
    for start in starts:
        checkpoint()
        for begin, end, inserted in differences:
            begin += start + bisect_left(dropped, start + begin)
            end += start + bisect_left(dropped, start + end)
            if "\n" in inserted and not exact:
                if line_end < end:
                    line_end = found if (found := text.find("\n", end)) != -1 else len(text)
                inserted = _with_endings(inserted, text[begin:end], text, line_end, newline)
            changes.append((begin, end, inserted))

    offsets = _byte_offsets(body, encoding.codec, errors, (i for c in changes for i in c[:2]))
    pieces, expected, byte, char = [], [], 0, 0
    for begin, end, inserted in changes:
        checkpoint()
        pieces += [body[byte : next(offsets)], encoding.encode(inserted, shown)]
        expected += [text[char:begin], inserted]
        byte, char = next(offsets), end
    result = b"".join([*pieces, body[byte:]])
    if result.decode(encoding.codec, errors) != "".join([*expected, text[char:]]):
        raise ToolError(
            f"{shown} was not changed: in its encoding, {encoding}, the edit would garble the "
            "text beside it. Write the whole file with write_file and encoding='utf-8'"
        )
    return Spliced(encoding.bom + result, len(starts), view.count("\n", 0, starts[0]) + 1, encoding)


def _with_plain_newlines(text: str, newline: str) -> tuple[str, list[int]]:
    """The text as it is shown, and where in it a CR was dropped."""
    if newline == "\r":
        return text.replace("\r", "\n"), []
    dropped = [found.start() - n for n, found in enumerate(re.finditer("\r\n", text))]
    return text.replace("\r\n", "\n"), dropped


def _matches(view: str, old: str, every: bool, shown: str) -> list[int]:
    starts: list[int] = []
    at = view.find(old)
    while at != -1 and (every or len(starts) <= 10):
        starts.append(at)
        at = view.find(old, at + (len(old) if every else 1))  # overlapping ones are ambiguous too
    if not starts:
        raise ToolError(f"old_string was not found in {shown}. {_nearest(view, old)}")
    if len(starts) > 1 and not every:
        places = {view.count("\n", 0, at) + 1: at for at in reversed(starts[:10])}
        lines = (_numbered(n, _line_around(view, at)) for n, at in sorted(places.items()))
        raise ToolError(
            f"old_string matches {max(view.count(old), len(starts))} places in {shown}. Add "
            "neighbouring lines to make it unique, or set replace_all=true:\n" + "\n".join(lines)
        )
    return starts


def _line_around(view: str, at: int) -> str:
    start = max(view.rfind("\n", 0, at) + 1, at - 100)
    return view[start : start + 200].partition("\n")[0]


def _numbered(number: int, line: str) -> str:
    return f"{number:6d}\t{line:.200}"


def _nearest(view: str, old: str) -> str:
    if (bare := re.sub(r"(?m)^ *\d+\t", "", old)) != old and (old[0] == " " or bare in view):
        return "Leave out the line numbers and tabs that read_file puts before each line"
    lines, wanted = view.split("\n"), old.strip("\n").split("\n")
    key = max(wanted, key=lambda line: len(line.strip()))
    target, words = key.strip()[:200], set(re.findall(r"\w+", key))
    # Comparing closely is slow, so in a long file only lines that share the most words compete.
    order = list(range(len(lines)))
    if len(lines) > 2000:
        some = sorted(words, key=len)[-4:]
        order = sorted(order, key=lambda i: -sum(w in lines[i] for w in some))[:500]
    candidates = {lines[i].strip()[:200]: i for i in reversed(order)}
    close = difflib.get_close_matches(target, candidates, 1, 0.4)
    if not close:
        return "Read the file again, and copy the text exactly"
    first = max(0, candidates[close[0]] - wanted.index(key))
    shown = enumerate(lines[first : first + min(len(wanted), 20)], first + 1)
    listed = "\n".join(_numbered(number, line) for number, line in shown)
    there, sent = "\n".join(lines[first : first + len(wanted) + 1]), old.lstrip("\n")
    at = _shared(there, sent)
    # The first difference is spelled out, since it is often one that can't be seen.
    difference = f"it has {there[at : at + 12]!a} where you sent {sent[at : at + 12]!a}"
    if there.split()[: len(sent.split())] == sent.split():
        difference = f"only the whitespace differs: {difference}"
    return f"Copy it exactly. In the nearest text, {difference}:\n{listed}"


def _differences(old: str, new: str) -> Iterator[Change]:
    """The least of `old` that must go, so that lines which stay keep their own bytes."""
    before, after = (re.findall(r".*\n|.+", text) for text in (old, new))
    blocks = [("replace", 0, len(before), 0, len(after))]
    if len(before) * len(after) < 25_000_000:
        blocks = list(difflib.SequenceMatcher(None, before, after).get_opcodes())
    at = 0
    for tag, i, j, k, m in blocks:
        gone, come = "".join(before[i:j]), "".join(after[k:m])
        if tag != "equal":
            head = _shared(gone, come)
            tail = _shared(gone[head:][::-1], come[head:][::-1])
            yield at + head, at + len(gone) - tail, come[head : len(come) - tail]
        at += len(gone)


def _shared(one: str, other: str) -> int:
    differing = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _with_endings(inserted: str, replaced: str, text: str, line_end: int, newline: str) -> str:
    """New lines take the endings of the lines they replace, then that of the line they are in."""
    if newline == "\r":
        return inserted.replace("\n", "\r")
    if line_end < len(text):
        newline = "\r\n" if text[line_end - 1 : line_end] == "\r" else "\n"
    endings = re.findall(r"\r?\n", replaced)
    last = endings[-1] if endings else newline
    supply = iter(endings)
    return re.sub(r"(?<!\r)\n", lambda _: next(supply, last), inserted)


def _byte_offsets(body: bytes, codec: str, errors: str, chars: Iterable[int]) -> Iterator[int]:
    """Where rising character positions lie. Encoding the text again could give other bytes."""
    decoder = codecs.getincrementaldecoder(codec)(errors)
    byte = char = 0
    for wanted in chars:
        while char < wanted and byte < len(body):
            step = wanted - char  # no character is shorter than a byte
            char += len(decoder.decode(body[byte : byte + step], byte + step >= len(body)))
            byte += step
        # Bytes that turn out to be no character come out late, one stand-in for each.
        yield byte - len(decoder.getstate()[0]) - (char - wanted)
