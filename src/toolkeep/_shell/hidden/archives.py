"""Reads what is packed in a file, as far as the standard library can."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

BLOCK_BYTES = 1 << 20

_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
# Zstandard, LZ4, 7-Zip, RAR, OpenSSL's `enc` and age.
_CLOSED = (
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
    b"7z\xbc\xaf",
    b"Rar!",
    b"Salted__",
    b"age-enc",
)


class Unreadable(Exception):
    """It is packed in a way that can't be looked into."""


def unpacked(file: IO[bytes]) -> Iterator[bytes]:
    """Its content, in blocks."""
    head = file.read(8)
    file.seek(0)
    if head.startswith(_CLOSED):
        raise Unreadable
    try:
        if head.startswith(b"PK\3\4"):
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    with archive.open(member) as content:
                        yield from _blocks(content)
        else:
            kinds = (kind for start, kind in _STREAMS.items() if head.startswith(start))
            yield from _blocks(next(kinds, lambda file: file)(file))
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise Unreadable from error


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, BLOCK_BYTES), b"")
