"""Bytes become text here, for files, command output and pages. chardet detects the encoding."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass

from .._core.errors import ToolError
from .._fs.errors import Unencodable, Wording

HEAD_BYTES = 8192  # as for git, a NUL further on doesn't make a file binary
SAMPLE_BYTES = 64 * 1024

# With every code page that chardet knows, rare ones win on short Western text.
# `python -m benchmarks charsets` compares the choices.
CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"),
    *("utf-32", "utf-32-be", "utf-32-le"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("iso8859-1", "iso8859-2", "iso8859-5", "iso8859-7", "iso8859-15", "koi8-r", "koi8-u"),
    *("cp850", "cp855", "cp866", "cp874", "mac-cyrillic", "mac-roman"),
    *("big5hkscs", "cp932", "cp949", "euc_jis_2004", "gb18030", "shift_jis_2004"),
)
_BOMS = {
    "utf-8-sig": {codecs.BOM_UTF8: "utf-8"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
}
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_COLOURS = re.compile(rb"\x1b\[[0-?]*[@-~]")
_DECLARATION = re.compile(rb"coding\s*[:=]|charset\s*=", re.IGNORECASE)


class Binary(ToolError):
    """The bytes are not text."""

    def __init__(self, shown: str, media_type: str, size: int) -> None:
        super().__init__(
            f"{shown} is a binary file ({media_type}, {size} bytes), not text. "
            "Use a command that understands its format; if it is text, name its encoding"
        )


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""
    guessed: bool = False

    def __str__(self) -> str:
        if self.bom:
            return f"{self.codec} with BOM"
        return f"{self.codec} (a guess)" if self.guessed else self.codec

    @property
    def note(self) -> str | None:
        """What a result says of the encoding."""
        return None if self.codec == "utf-8" else f"encoding: {self}"

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    def decode(self, data: bytes, errors: str = "replace") -> str:
        return data.removeprefix(self.bom).decode(self.codec, errors)

    def encode(self, text: str, shown: str) -> bytes:
        try:
            return text.encode(self.codec)
        except UnicodeEncodeError as error:
            char = text[error.start]
        if 0xD800 <= ord(char) <= 0xDFFF:
            raise ToolError(
                f"{shown} was not changed: the text holds a lone surrogate ({char!a}). "
                "Send whole characters"
            )
        raise self.refusal(shown, f"has no {char!r}")

    def refusal(self, shown: str, problem: str) -> Unencodable:
        """A guess may be wrong, so it is never the reason to convert a file."""

        def message(tools: Wording) -> str:
            converting = f"Send other text, or write the whole file with {tools.converting}"
            advice = tools.confirming if self.guessed else converting
            return f"{shown} was not changed: its encoding, {self}, {problem}. {advice}"

        return Unencodable(message)


UTF8 = Encoding()


def detect(data: bytes, shown: str = "the content", size: int | None = None) -> Encoding:
    """The encoding of `data`, which may be the start of `size` bytes. Raises `Binary`."""
    head = data[:HEAD_BYTES]
    if 0 in head:  # wide text, or binary data
        return _detected(head, shown, size or len(data))
    # The head may hold a declaration. The rest of the sample starts about where ASCII ends.
    first = None if data.isascii() else _NOT_ASCII.search(data)
    start = max(HEAD_BYTES, first.start() - 200 if first else 0)
    sample = head + data[start : start + SAMPLE_BYTES]
    if _is_utf8(sample):
        return Encoding(bom=codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else UTF8
    return _detected(non_ascii_lines(sample), shown, size or len(data))


def for_ascii(head: bytes) -> Encoding:
    """The encoding for text that is added to an ASCII file: UTF-8, unless it declares another."""
    with suppress(Binary):
        if _DECLARATION.search(head):
            return _detected(head, "", 0)
    return UTF8


def non_ascii_lines(sample: bytes) -> bytes:
    """Lines of plain ASCII say nothing about a code page, and they drown the lines that do."""
    # chardet takes a text with many colour codes for binary data.
    first, *others = _COLOURS.sub(b"", sample).splitlines(keepends=True)
    return first + b"".join(
        line for line in others if not line.isascii() or _DECLARATION.search(line)
    )


def _is_utf8(sample: bytes) -> bool:
    try:
        sample.decode()
    except UnicodeDecodeError as error:  # a sample may end in the middle of a character
        return len(sample) >= SAMPLE_BYTES and error.end == len(sample)
    return True


def _detected(sample: bytes, shown: str, size: int) -> Encoding:
    import chardet  # loads its models, which UTF-8 never needs

    found = chardet.detect(sample, include_encodings=CANDIDATES, compat_names=False)
    codec, media_type = found["encoding"], found["mime_type"] or "application/octet-stream"
    if codec is None:
        raise Binary(shown, media_type, size)
    if codec in ("ascii", "utf-8"):
        return UTF8
    # chardet names a type such as text/xml only for a text that declares its encoding.
    return _with_bom(codec, sample) or Encoding(codec, guessed=media_type == "text/plain")


def _with_bom(codec: str, head: bytes) -> Encoding | None:
    """The byte order that the BOM at the start of `head` gives to a codec such as utf-16."""
    for bom, ordered in _BOMS.get(codec, {}).items():
        if head.startswith(bom):
            return Encoding(ordered, bom)
    return None


def named(name: str, head: bytes | None = None) -> Encoding:
    """The encoding that a model asked for: for a new text, or for the one that starts so."""
    try:
        codec = codecs.lookup(re.sub(r"(?i)[-_ ](with[-_ ])?bom$", "-sig", name)).name
        is_for_text = "\n".encode(codec).decode(codec) == "\n"
    except (LookupError, ValueError):
        is_for_text = False
    if not is_for_text or "escape" in codec or codec in ("punycode", "idna"):
        raise ToolError(
            f"{name!r} is not a text encoding; send one like utf-8, utf-8-sig, utf-16 or cp1252"
        )
    new = _with_bom(codec, "".encode(codec)) or Encoding(codec)
    if head is None:
        return new
    for family, boms in _BOMS.items():
        if new.codec in boms.values():
            return _with_bom(family, head) or Encoding(new.codec)
    return new
