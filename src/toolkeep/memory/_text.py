"""Cuts text into passages and terms, the same for every store. It is part of the stored format."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

import apsw

PASSAGE_BYTES = 800  # about 200 tokens in any script, which small models read whole
OVERLAP_BYTES = 120
TERM_WIDTH = 12

_STOP_WORDS = """
    a about after again all also am an and any are aren as at be because been before being between
    both but by can could couldn d did didn do does doesn doing don during each for from had hadn
    has hasn have haven having he her here hers herself him himself his how i if in into is isn it
    its itself just ll m me more most my myself no nor not of off on once only or other our ours out
    over own re s same she should shouldn so some such t than that the their theirs them themselves
    then there these they this those through to too under until up us ve very was wasn we were weren
    what when where which while who whom whose why will with would wouldn you your yours yourself
"""
_STOP = frozenset(_STOP_WORDS.split())
_PARTICLES = re.compile("什么|[的了是在我你他她吗呢のはをがにでと]")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces don't set words apart.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
_VOWEL_SIGNS = "".join(
    c for c in map(chr, range(0x900, 0xE00)) if unicodedata.category(c)[0] == "M"
)
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\xad\u200b-\u200d\ufe0f]")
# Unicode takes no stroke off a letter, and would join "TM" to the word before it.
_SPELLED = str.maketrans("ŁłØøĐđı™℠", "LlOoDdi  ")
_WORD = rf"(?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|({_WORD}(?:[-._]{_WORD})*)(\+\+|#(?!\w))?|([^\w\s\0-\x7f])")


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Overlapping passages that cover the text, cut between words where there are any."""
    start = 0
    while (stop := start + _fitting(text[start : start + PASSAGE_BYTES], PASSAGE_BYTES)) < len(
        text
    ):
        back = _fitting(text[start:stop][::-1], OVERLAP_BYTES)
        gaps = [gap.end() for gap in re.compile(r"\W").finditer(text, stop - back, stop)]
        yield start, gaps[-1] if gaps else stop
        start = gaps[0] if gaps else stop - back
    yield start, len(text)


def _fitting(text: str, max_bytes: int) -> int:
    return len(text.encode()[:max_bytes].decode(errors="ignore"))


def passage_terms(text: str, namespace: str) -> list[str]:
    words = []
    for unspaced, others in _tokens(text):
        words += [*unspaced, *_pairs(unspaced), *others]
    return [_term(word.casefold(), namespace) for word in words]


def tag_terms(tags: Iterable[str], namespace: str) -> list[str]:
    return [_term("#" + unicodedata.normalize("NFKC", tag).casefold(), namespace) for tag in tags]


def asks(text: str) -> bool:
    """Whether it holds a question. The mark in a URL or in `a?.b` is none."""
    return re.search(r"\w[?!]*\?[!\"')]*(\s|$)|[？؟]", text) is not None


def query_terms(text: str, namespace: str) -> tuple[list[str], bool]:
    """The distinct terms to look for, and whether they are all mere stop words."""
    words: list[str] = []
    for unspaced, others in _tokens(text):
        for run in [*filter(None, _PARTICLES.split(unspaced))] or [unspaced]:
            words += _pairs(run) or run
        words += others
    capitals = {word for word in words if word.isupper()} - {"A", "I"}  # US, IT, vitamin D
    acronyms = () if text.isupper() else capitals
    telling = [word for word in words if word.casefold() not in _STOP or word in acronyms]
    terms = (_term(word.casefold(), namespace) for word in telling or words)
    return list(dict.fromkeys(terms)), not telling


def _tokens(text: str) -> Iterator[tuple[str, list[str]]]:
    apart = unicodedata.normalize("NFKD", text.translate(_SPELLED))
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", apart))
    for unspaced, word, suffix, sign in _TOKEN.findall(plain):
        if word:  # "e-mail" is also "email", and "C++" is not "C"
            parts = re.split("[-._]", word + suffix)
            yield "", [*parts, "".join(parts)] if parts[1:] else parts
        elif unspaced or unicodedata.category(sign) in ("So", "Sc"):
            yield unspaced, [*sign]


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _term(word: str, namespace: str) -> str:
    """A hash, so that namespaces share no statistics and an index keeps no forgotten word."""
    return hashlib.blake2s(
        f"{namespace} {_stem(word)}".encode(), digest_size=TERM_WIDTH // 2
    ).hexdigest()


class _Stemmer(threading.local):
    """One to a thread, so that no lock can be found held after a fork."""

    def __init__(self) -> None:
        self.porter = apsw.Connection(":memory:").fts5_tokenizer("porter", ["ascii"])


_stemmer = _Stemmer()


@lru_cache(maxsize=1 << 15)
def _stem(word: str) -> str:
    if not (word.isascii() and word.isalpha()):
        return word
    [token] = _stemmer.porter(word.encode(), apsw.FTS5_TOKENIZE_DOCUMENT, None)
    return str(token[-1])
