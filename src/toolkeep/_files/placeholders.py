"""The model sees placeholders for the secrets in a file. Its changes keep the real values."""

from collections.abc import Callable
from dataclasses import replace

from .._core.errors import ToolError
from .._policy.secrets.filter import Filter, about_placeholders
from .._policy.secrets.settings_file import codec_of
from .editing import Spliced
from .text import Text

MAX_BYTES = 64 << 20  # of a file whose secrets outlast a rewrite
_PIECE_BYTES = 12


def in_any_encoding(change: Callable[[bytes], bytes], content: bytes) -> bytes:
    """`change` takes UTF-8, whose ASCII is the same in all but the wide encodings."""
    codec, bom = codec_of(content)
    if codec == "utf-8":
        return change(content)
    before = content[len(bom) :].decode(codec, "replace").encode()
    after = change(before)
    return content if after == before else bom + after.decode().encode(codec)


def with_real_values(secrets: Filter, text: str, shown: str, existing: Text | None) -> str:
    """A text that replaces `existing`, which is None if it only adds or makes something."""
    data = text.encode(errors="surrogatepass")
    if not secrets.known.search.anything.Match(data):
        return text
    own, before = Filter(secrets.known), b""
    if existing and existing.size <= MAX_BYTES:
        own.data(before := b"".join(existing.blocks()))
    check(secrets, data := own.restored(data), shown, before)
    return data.decode(errors="surrogatepass")


def edited(
    secrets: Filter,
    text: Text,
    old: str,
    new: str,
    splice: Callable[[Text, Callable[[str], str]], Spliced],
) -> Spliced:
    """The edit is made in what the model has seen, so that no error quotes a secret either.

    `splice` gets that text, and a function that puts the same placeholders in `old` and `new`.
    """
    own, stored = Filter(secrets.known), text.whole()
    seen = in_any_encoding(own.data, stored)
    check(secrets, own.restored(new.encode()), text.shown, stored + old.encode())
    if not own.replaced:
        return splice(text, str)
    result = splice(Text(seen, text.shown, text.deadline, text.final_encoding()), own.text)
    data = in_any_encoding(own.restored, result.data)
    for placeholder, value in own.replaced.items():
        pieces = placeholder[-_PIECE_BYTES:], placeholder[-2 * _PIECE_BYTES : -_PIECE_BYTES]
        if any(len(piece) > 6 and piece in data and piece not in value for piece in pieces):
            raise ToolError(
                f"{text.shown} was not changed: the edit cuts into a placeholder, and the secret "
                "that it stands for would be lost. Keep it whole, or remove all of it"
            )
    return replace(result, data=data)


def check(secrets: Filter, data: bytes, shown: str, before: bytes = b"") -> None:
    """Refuse to write a placeholder, unless the file has it already."""
    found = secrets.known.placeholders_in(data)
    if names := {name for text, name in found.items() if text not in before}:
        raise ToolError(f"{shown} was not changed: it would hold {about_placeholders(names)}")
