"""Cuts a text into passages, and those into terms to match. Both are part of the stored format."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

from .._core.errors import ConfigError
from .._core.versions import require_modules

DEFAULT_LANGUAGE = "english"

# Words that say nothing of what a query is about. They are not part of the stored format.
_STOP_WORDS = {
    "english": """
        a about after again all also am an and any are aren as at be because been before being
        between both but by can could couldn d did didn do does doesn doing don during each for from
        had hadn has hasn have haven having he her here hers herself him himself his how i if in
        into is isn it its itself just ll m me more most my myself no nor not of off on once only or
        other our ours out over own re s same she should shouldn so some such t than that the their
        theirs them themselves then there these they this those through to too under until up us ve
        very was wasn we were weren what when where which while who whom whose why will with would
        wouldn you your yours yourself
    """,
    "dutch": """
        aan als bij dat de deze die dit door een en er haar had heb heeft het hij hoe ik in is je
        met mijn naar niet of om onze op over te uit van voor waar waarom wanneer was wat we welke
        wie wij ze zij zijn
    """,
    "french": """
        a à ai au aux avec c ce ces cette comment d dans de des du elle en est et était il ils j je
        l la le les leur ma mes mon ne nos notre nous on ont ou où par pas pour pourquoi qu quand
        que quel quelle quelles quels qui quoi s sa se ses son sont sur tu un une vous y
    """,
    "german": """
        am an auf aus bei bin das dass dem den der des die du ein eine einem einen einer er es für
        habe haben hat ich ihr ihre im in ist mein meine mit nach nicht oder sein seine sich sie
        sind über um und uns unser unsere vom von wann war waren warum was welche welcher welches
        wer wie wir wird wo wurde zu zum zur
    """,
    "italian": """
        a ai al alla che chi ci come con cosa da dal dei del della di dove e è era gli ha hanno ho i
        il in io l la le lo mi mia mio nel nella non o per perché qual quale quando si sono su sua
        suo un una uno
    """,
    "portuguese": """
        a ao as com como da das de do dos e é ela ele em era está eu foi meu minha na não nas no nos
        o onde os ou para por porque qual quando que quem são se seu sua tem um uma
    """,
    "russian": """
        а был была были было в вы где для его её если за и из или их к как какая какие какой когда
        кто ли мне мой моя мы на наш не но о он она они от по почему с то ты у что это я
    """,
    "spanish": """
        a al como cómo con cuál cuando cuándo de del donde dónde el él ella en era es está fue ha la
        las le lo los me mi mis no o para por que qué quién se son su sus un una y yo
    """,
}

# For reading dates. A language that is not here has its dates read in English alone.
_CODES = """
    arabic:ar armenian:hy basque:eu catalan:ca czech:cs danish:da dutch:nl english:en esperanto:eo
    estonian:et finnish:fi french:fr german:de greek:el hindi:hi hungarian:hu indonesian:id irish:ga
    italian:it lithuanian:lt nepali:ne norwegian:nb persian:fa polish:pl portuguese:pt romanian:ro
    russian:ru serbian:sr spanish:es swedish:sv tamil:ta turkish:tr yiddish:yi
"""
CODES = {name: code for name, _, code in (pair.partition(":") for pair in _CODES.split())}

TERM_WIDTH = 12

_PARTICLES = re.compile("什么|[的了是在我你他她吗呢のはをがにでと]")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces don't set words apart.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
_VOWEL_SIGNS = "".join(
    char for char in map(chr, range(0x900, 0xE00)) if unicodedata.category(char)[0] == "M"
)
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f"
_ACCENT = re.compile(f"[{_ACCENTS}]")
_INVISIBLE = re.compile("[\xad\u200b-\u200d\ufe0f]")
_MARKS = str.maketrans("™℠−", "  -")  # Unicode would join "TM" to the word before it
_STROKES = str.maketrans("łøđı", "lodi")  # which Unicode takes off no letter
_WORD = rf"(?:[^\W_{_UNSPACED}]++|[{_VOWEL_SIGNS}{_ACCENTS}])++"
_TOKEN = re.compile(
    rf"""{_WORD} (?:[-._]{_WORD})*+ (?:\+\+|\#(?!\w))?  # a word or an identifier; "C++" is not "C"
    | (?<![\w-]) -\d++ (?:\.\d++)? (?!\w)               # a negative number
    | [{_UNSPACED}]++
    | [^\w\s\0-\x7f]                                    # perhaps an emoji or a currency's sign
    """,
    re.VERBOSE,
)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
# Over a word's shape, in which A is a capital and 0 a digit. An acronym keeps its plural's s.
_PART = re.compile(r"AA+s(?![as])|A+(?![as])|A?[as]+|0+")

PASSAGE_BYTES = 800  # about 200 tokens in any script, which small models read whole
OVERLAP_BYTES = 120

_GAP = re.compile(r"\W")
_QUESTION = re.compile(r"\w[?!]*\?[!\"')]*(\s|$)|[？؟]")
_SPACED_MARK = re.compile(r" ?([,;:!?])(?: ?(?=[^\d ])|$)")  # "1, 5" is not "1,5"
_FINAL_MARKS = ".,;:!?…。！？।"


def checked_language(language: object) -> str:
    require_modules("memory", "a memory store", "Stemmer")
    import Stemmer

    known = Stemmer.algorithms()
    if not isinstance(language, str) or language.lower() not in known:
        raise ConfigError(f"there is no stemmer for {language!r}; there are: {', '.join(known)}")
    return language.lower()


@cache
def stop_words(language: str) -> frozenset[str]:
    return frozenset(_STOP_WORDS.get(language, "").split())


class QueryTerms(NamedTuple):
    terms: list[str]  # each once
    only_stop_words: bool


class Terms:
    """The terms of one namespace. Each is a hash, so namespaces share no statistics."""

    def __init__(self, language: str, namespace: str) -> None:
        self.language = language
        self.namespace = namespace

    def of_passage(self, text: str) -> list[str]:
        each = (_token_terms(token, self.language, self.namespace) for token in _tokens(text))
        return [*chain.from_iterable(each)]

    def of_query(self, text: str) -> QueryTerms:
        words = [word for token in _tokens(text) for word in _query_words(token)]
        capitals = {word for word in words if word.isupper()} - {"A", "I"}  # US, IT, vitamin D
        acronyms = set() if text.isupper() else capitals
        stop = stop_words(self.language)
        content_words = [word for word in words if word.casefold() not in stop or word in acronyms]
        stems = (stem for word in content_words or words for stem in _stems(word, self.language))
        terms = dict.fromkeys(_hashed(stem, self.namespace) for stem in stems)
        return QueryTerms([*terms], only_stop_words=not content_words)


def tag_terms(tags: Iterable[str], namespace: str) -> list[str]:
    return [_hashed("#" + unicodedata.normalize("NFKC", tag).casefold(), namespace) for tag in tags]


def _tokens(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text.translate(_MARKS)))
    return _TOKEN.findall(text)


@lru_cache(maxsize=1 << 15)
def _token_terms(token: str, language: str, namespace: str) -> tuple[str, ...]:
    words = [*token, *_pairs(token)] if _IS_UNSPACED(token) else _words(token)
    return tuple(_hashed(stem, namespace) for word in words for stem in _stems(word, language))


def _query_words(token: str) -> Iterator[str]:
    if not _IS_UNSPACED(token):
        yield from _words(token)
        return
    for run in [*filter(None, _PARTICLES.split(token))] or [token]:
        yield from _pairs(run) or run


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _words(token: str) -> list[str]:
    """The token whole, and then its parts: `self.retryPolicy` is found by `retry_policy` too."""
    if len(token) == 1 and not token.isalnum():
        return [token] if unicodedata.category(token) in ("So", "Sc") else []
    if token.isalpha() and token[1:].islower():  # as most are
        return [token]
    if token.startswith("-"):
        return [token, *_words(token[1:])]
    # "e-mail" is also "email", but "1.5" is not "15".
    words = [re.sub(r"[-_]|(?<!\d)\.|\.(?!\d)", "", token)]
    for name in token.split("."):
        words.append(re.sub("[-_]", "", name))
        for piece in re.split("[-_]", name):
            words += [piece, *_parts(piece)]
    return [*dict.fromkeys(words)]


def _parts(word: str) -> list[str]:
    """`HTTPRetryPolicy` and `base64` have parts; `S3` and a hash have none worth matching."""
    shape = "".join(map(_shape, word))
    is_code = len(re.findall("0+", shape)) > 1 or re.search("0[as]", shape)
    if len(word) <= 3 or is_code:
        return []
    return [word[part.start() : part.end()] for part in _PART.finditer(shape)]


def _shape(char: str) -> str:
    if char.isupper():
        return "A"
    if char.isdigit():
        return "0"
    return "s" if char == "s" else "a"


def _stems(word: str, language: str) -> list[str]:
    """A stemmer needs the accents, and people type without them; so a word may have two stems."""
    stem = _stemmers.of(language).stemWord
    word = word.casefold()
    if word.isascii():
        return [stem(word)]
    return [*dict.fromkeys([stem(_unaccented(word)), _unaccented(stem(word))])]


def _unaccented(word: str) -> str:
    apart = unicodedata.normalize("NFD", word.translate(_STROKES))
    return unicodedata.normalize("NFC", _ACCENT.sub("", apart))


def _hashed(stem: str, namespace: str) -> str:
    """So an index keeps no forgotten word, too."""
    return hashlib.blake2s(f"{namespace} {stem}".encode(), digest_size=TERM_WIDTH // 2).hexdigest()


def _stemmer(language: str) -> Any:
    import Stemmer

    return Stemmer.Stemmer(language)


class _Stemmers(threading.local):
    """A stemmer keeps state, so each thread has its own."""

    def __init__(self) -> None:
        self.of = lru_cache(_stemmer)


_stemmers = _Stemmers()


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
