"""Tells text from binary, and one encoding from another."""

import codecs
import mimetypes
import re
from contextlib import suppress
from dataclasses import dataclass

from .._core.errors import ToolError

HEAD_BYTES = 8192

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16's, with which it starts
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SIGNATURES = {
    b"%PDF-": "PDF document",
    b"\x89PNG": "PNG image",
    b"\xff\xd8\xff": "JPEG image",
    b"GIF87a": "GIF image",
    b"GIF89a": "GIF image",
    b"PK\x03\x04": "ZIP archive",
    b"\x1f\x8b": "gzip archive",
    b"\x7fELF": "ELF executable",
    b"SQLite format 3\0": "SQLite database",
}
_SIGNED = tuple(_SIGNATURES)
_NOT_PLAIN = (*_SIGNED, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1e]")
_UNLIKELY = re.compile("[^\x00-\u017f\u2000-\u27ff\udc80-\udcff]")
_DECLARATION = re.compile(
    rb"""(?:#.*\n)?#.*coding[:=] *([-\w]+)|<\?xml[^>]*encoding=["']([-\w]+)"""
)
_COMMON = re.compile(
    r"cp(125|9[345]|874|437|850|866)|iso8859|koi8-[ru]|gb|big5$|euc|shift|mac-roman"
)
_RARE = 0.85  # the weight of any other code page's score
_C1 = re.compile("[\x80-\x9f\ufffd]")
_TELLING_BYTES = 16 * 1024
# The code pages whose text can pass for Western, and how much better they must score.
_RIVALS = re.compile(r"cp125[047]|iso8859-(2|4|13|16)$|gb|big5|euc|cp9[34]")
_MARGIN = 0.03
_SUPERSETS = {"iso8859-1": "cp1252", "iso8859-9": "cp1254", "euc_kr": "cp949", "gb2312": "gb18030"}
_RUNS = re.compile(rb"[\x80-\xff]+")
# Letters of Western European languages, and signs that stand beside a word and not inside it.
_WESTERN_LETTERS = "àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ"
_WESTERN = re.compile(
    rf"[{_WESTERN_LETTERS}{_WESTERN_LETTERS.upper()}’‘“”„–—…•·€°´®™\xa0]"
    r"|(?<![^\W\d])[£¥¢§©«¡¿µ¼½¾±×÷](?![^\x00-\x7f])|[»²³ºª×](?![^\W\d])"
)


class Unencodable(ToolError):
    """The text can't be written in this encoding."""


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""
    guessed: bool = False

    def __str__(self) -> str:
        return self.codec + (" with BOM" if self.bom else " (a guess)" if self.guessed else "")

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    def encode(self, text: str, shown: str) -> bytes:
        try:
            return text.encode(self.codec)
        except UnicodeEncodeError as error:
            char = text[error.start]
            if 0xD800 <= ord(char) <= 0xDFFF:
                problem = f"the text holds a lone surrogate ({char!a}). Send whole characters"
            else:
                problem = (
                    f"its encoding, {self}, has no {char!r}. Leave that character out, or write "
                    "the whole file with write_file and encoding='utf-8'"
                )
            raise Unencodable(f"{shown} was not changed: {problem}") from None


UTF8 = Encoding()


def named(name: str) -> Encoding:
    """The encoding that a model asked for."""
    try:
        codec = codecs.lookup(re.sub(r"(?i)[-_ ](with[-_ ])?bom$", "-sig", name)).name
        bom = "".encode(codec)
        if (
            "\n".encode(codec).decode(codec) != "\n"
            or "escape" in codec
            or codec in ("punycode", "idna")
        ):
            raise LookupError
    except (LookupError, ValueError):
        raise ToolError(
            f"{name!r} is not a text encoding; send one like utf-8, utf-8-sig, utf-16 or cp1252"
        ) from None
    return Encoding(dict(_BOMS)[bom] if bom else codec, bom)


class Binary(ToolError):
    """The file is not text."""


def is_plain(data: bytearray, size: int) -> bool:
    """A quick yes for text in which ASCII stands for itself. After a no, ask `declared`."""
    return not (data.find(0, 0, min(size, HEAD_BYTES)) >= 0 or data.startswith(_NOT_PLAIN, 0, size))


def declared(head: bytes, size: int, shown: str) -> Encoding | None:
    """What a file's first bytes settle. None: it is text in which ASCII stands for itself."""
    if head[:1] in b"\0\xef\xfe\xff":
        for bom, codec in _BOMS:
            if head.startswith(bom):
                return Encoding(codec, bom)
    if not head.startswith(_SIGNED):
        if head.find(0, 0, HEAD_BYTES) == -1 or _has_stray_nuls(head[:HEAD_BYTES]):
            return None
        for codec in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
            if size % len("a".encode(codec)) == 0 and _reads_as(head[:HEAD_BYTES], codec):
                return Encoding(codec, guessed=True)
    raise binary(head, size, shown)


def _has_stray_nuls(head: bytes) -> bool:
    """Whether this is lines of text with a NUL here and there, as a crash leaves in a log."""
    rest = head.replace(b"\0", b"").decode("latin-1")
    return 50 * head.count(0) <= len(head) and "\n" in rest and not _CONTROL.search(rest)


def stated(head: bytes) -> Encoding | None:
    """The legacy encoding that a Python or XML file names for itself."""
    if found := _DECLARATION.match(head[:400]):
        with suppress(ToolError):
            encoding = named((found[1] or found[2]).decode())
            return encoding if _COMMON.match(encoding.codec) else None
    return None


def binary(head: bytes, size: int, shown: str) -> Binary:
    kinds = (kind for signature, kind in _SIGNATURES.items() if head.startswith(signature))
    kind = next(kinds, None) or mimetypes.guess_type(shown)[0] or "text/"
    kind = "data with control bytes" if kind.startswith("text/") else kind
    return Binary(
        f"{shown} is a binary file ({kind}, {size} bytes), not text. "
        "Use a command that understands its format"
    )


def _reads_as(head: bytes, codec: str) -> bool:
    """Whether bytes without a BOM make plausible text in a wide encoding."""
    try:
        text = codecs.getincrementaldecoder(codec)().decode(head)
    except UnicodeError:
        return False
    if len(text) < 2 or _CONTROL.search(text):
        return False
    plain = len(text.encode("ascii", "ignore"))
    return 2 * plain > len(text) or ("\n" in text and "".join(text.split()).isprintable())


def guess(sample: bytes, head: bytes = b"") -> Encoding | None:
    """The encoding of a sample that holds more than ASCII. None: it is not text."""
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    stray = len(text) - len(text.encode(errors="ignore").decode())
    sound = len(text) - len(text.encode("ascii", "ignore")) - stray
    # Legacy text is rarely valid UTF-8 by chance, and then gives unlikely characters.
    if sound and (sound >= 4 * stray or (sound >= stray and not _UNLIKELY.search(text))):
        return UTF8
    if len(_CONTROL.findall(text)) > 2 + len(text) // 20:
        return None
    return stated(head) or Encoding(_legacy(sample), guessed=True)


def _legacy(sample: bytes) -> str:
    import chardet  # loads its models, which UTF-8 never needs

    # ASCII lines say nothing about the code page, and they drown the lines that do.
    telling = b"\n".join(dict.fromkeys(line for line in sample.split(b"\n") if not line.isascii()))
    telling = telling[:_TELLING_BYTES] + b"\n"
    eras = chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME  # in which ASCII is ASCII
    scores: dict[str, float] = {}
    for found in chardet.detect_all(telling, True, encoding_era=eras, compat_names=False):
        codec = codecs.lookup(found["encoding"] or "cp1252").name
        codec = _SUPERSETS.get(codec, codec)
        # Text has no C1 control characters; the last byte may be half of a character.
        if not codec.startswith("utf") and not _C1.search(telling.decode(codec, "replace")[:-2]):
            scores.setdefault(codec, found["confidence"] * (1 if _COMMON.match(codec) else _RARE))
    if _looks_western(telling):
        rivals = {codec: score for codec, score in scores.items() if _RIVALS.match(codec)}
        scores = {"cp1252": scores.get("cp1252", 0) + _MARGIN, **rivals}
    return max(scores, key=scores.__getitem__, default="cp1252")


def _looks_western(sample: bytes) -> bool:
    """Statistics misjudge a few accents, and cp1252 is by far the likeliest source of them."""
    text = sample.decode("cp1252", "replace")
    return _WESTERN.sub("", text).isascii() and all(len(run) < 4 for run in _RUNS.findall(sample))
