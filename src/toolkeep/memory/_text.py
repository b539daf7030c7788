"""Cuts a memory's text into passages. What is done here is part of the stored format."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator

PASSAGE_BYTES = 800  # about 200 tokens in any script, which small models read whole
OVERLAP_BYTES = 120

_GAP = re.compile(r"\W")
_QUESTION = re.compile(r"\w[?!]*\?[!\"')]*(\s|$)|[？؟]")
_SPACED_MARK = re.compile(r" ?([,;:!?])(?: ?(?=[^\d ])|$)")  # "1, 5" is not "1,5"
_FINAL_MARKS = ".,;:!?…。！？।"


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Overlapping passages that cover the text, cut between words where there are any."""
    start = 0
    while True:
        stop = start + _fitting(text[start : start + PASSAGE_BYTES], PASSAGE_BYTES)
        if stop >= len(text):
            yield start, len(text)
            return
        overlap = _fitting(text[start:stop][::-1], OVERLAP_BYTES)
        gaps = [gap.end() for gap in _GAP.finditer(text, stop - overlap, stop)]
        yield start, gaps[-1] if gaps else stop
        start = gaps[0] if gaps else stop - overlap


def _fitting(text: str, max_bytes: int) -> int:
    return len(text.encode()[:max_bytes].decode(errors="ignore"))


def asks(text: str) -> bool:
    """Whether it holds a question. The mark in a URL or in `a?.b` is none."""
    has_mark = "?" in text or not text.isascii()
    return has_mark and _QUESTION.search(text) is not None


def wording(text: str, namespace: str) -> int:
    """A hash that is the same for texts that differ only in case, spacing or final punctuation."""
    plain = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    plain = _SPACED_MARK.sub(r"\1", plain)
    bare = plain.rstrip(_FINAL_MARKS)
    if bare and not bare.endswith((" ", "/")):  # in `git add .` the dot is a word
        plain = bare
    digest = hashlib.blake2s(f"{namespace} {plain}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
