"""Tells a document's format by its content, reads it in a capped child, and keeps the latest."""

import os
import re
import sys
import zipfile
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from cachetools import TTLCache

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .._core.versions import install_command
from .._fs.ctimes import version
from .capped import MAX_MEMORY, LimitExceeded, run_capped
from .document import ENCRYPTED, MAX_CHARACTERS, MAX_EXPANSION, Document, Selection, parse_ranges
from .pdf import check_expansion, read_pdf

FIRST_PDF_MEMORY = 192 << 20
MIN_PDF_MEMORY = 256 << 20
CACHE_BYTES = 16 << 20
CACHE_SECONDS = 5 * 60
_LIBRARIES = ("pypdfium2", "olefile", "PIL")
_SUFFIX = re.compile(r"\.(pdf|do[ct][xm]?|xl[st][xmb]?|p(pt|ps|ot)[xm]?|od[tsp])\Z", re.IGNORECASE)
_OFFICE_MEMBER = re.compile(rb"PK\x03\x04.{26}/?(word|xl|ppt|docProps)[/\\]", re.DOTALL)
PDF_SIGNATURE = b"%PDF-"
ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
MIN_BOMB_BYTES = 16 << 20

_CONVERT = "convert it to docx, xlsx, pptx or pdf first, such as with soffice --convert-to"


def _size(document: Document) -> int:
    return 1024 + sys.getsizeof(document.text) + sum(len(image.data) for image in document.images)


_cache: TTLCache[Hashable, Document] = TTLCache(CACHE_BYTES, CACHE_SECONDS, getsizeof=_size)
_cache_lock = fork_safe_lock()


def is_document(name: str, head: bytes) -> bool:
    """Whether `read_document` reads a file that starts so, or can say why not.

    Text under a document's name, such as a saved error page or a Git LFS pointer, stays text.
    """
    if head.startswith(PDF_SIGNATURE) or (head.startswith(b"PK") and _OFFICE_MEMBER.search(head)):
        return True
    is_binary = b"\0\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return bool(_SUFFIX.search(name)) and (is_binary or PDF_SIGNATURE in head[:1024])


def read_document(
    source: int | bytes,
    name: str,
    *,
    pages: str | None = None,
    whole: bool = False,
    deadline: Deadline,
) -> Document:
    """`source` is a descriptor or the content. `whole` is for a tool that has no `pages`."""
    ranges = parse_ranges(pages or "")
    key = None
    if isinstance(source, int):
        status = os.fstat(source)
        key = (status.st_dev, version(status), ranges, whole)
    with _cache_lock:
        if kept := _cache.get(key):
            return kept
    seconds = deadline.remaining
    selection = Selection(ranges, can_go_on=not whole, stop_at=deadline.at - seconds / 2)
    try:
        # A little early, so that the error names the cause.
        document = _converted(source, selection, deadline.within(seconds * 0.95))
    except ToolError as error:
        deadline.raise_if_cancelled()
        raise ToolError(f"{name} can't be read: {error.message}") from None
    if key:
        with _cache_lock, suppress(ValueError):  # it is too large to keep
            _cache[key] = document
    return document


def _converted(source: int | bytes, selection: Selection, deadline: Deadline) -> Document:
    """A PDF doesn't state what it expands to, so only a limit on memory stops one that expands
    hugely. A low one does that quickly, and is enough for nearly all."""
    if isinstance(source, bytes):
        head, size = source[:1024], len(source)
    else:
        head, size = os.pread(source, 1024, 0), os.fstat(source).st_size
    run = partial(run_capped, convert, source, selection, libraries=_LIBRARIES, deadline=deadline)
    if PDF_SIGNATURE not in head:
        return run()
    most = min(MIN_PDF_MEMORY + MAX_EXPANSION * size, MAX_MEMORY)
    try:
        return run(max_memory=min(FIRST_PDF_MEMORY + 2 * size, most))
    except LimitExceeded:
        if deadline.remaining < 1 or FIRST_PDF_MEMORY + 2 * size >= most:
            raise
    run_capped(check_expansion, source, deadline=deadline)
    return run(max_memory=most)


def convert(file: BinaryIO, selection: Selection) -> Document:
    try:
        read = _reader_of(file)
        file.seek(0)
        document = read(file, selection)
    except (ToolError, MemoryError):
        raise
    except ModuleNotFoundError:
        raise ToolError(
            "reading it needs the extra `documents`; ask the user to run: "
            f"{install_command('documents')}"
        ) from None
    except Exception as error:  # the libraries raise whatever their parsing runs into
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise ToolError(f"it is damaged or incomplete ({cause:.200}); get another copy") from None
    if len(document.text) <= MAX_CHARACTERS:
        return document
    cut = f"the text is cut after {MAX_CHARACTERS} characters; use a command for the rest"
    return replace(document, text=document.text[:MAX_CHARACTERS], notes=(*document.notes, cut))


def _reader_of(file: BinaryIO) -> Callable[[BinaryIO, Selection], Document]:
    head = file.read(1024)
    if head.startswith(ZIP_SIGNATURE):
        return _read_office
    if head.startswith(OLE_SIGNATURE):
        raise _why_not_ole(file)
    if PDF_SIGNATURE in head:
        return read_pdf
    if zipfile.is_zipfile(file):  # an archive may follow other bytes
        return _read_office
    raise ToolError("it is damaged, or not the kind of document that its name says")


def _read_office(file: BinaryIO, selection: Selection) -> Document:
    from .office.excel import read_excel
    from .office.package import Package
    from .office.powerpoint import read_powerpoint
    from .office.word import read_word

    archive = zipfile.ZipFile(file)
    unpacked = sum(member.file_size for member in archive.infolist())  # zipfile reads no more
    if unpacked > max(MIN_BOMB_BYTES, MAX_EXPANSION * file.seek(0, os.SEEK_END)):
        raise ToolError(
            f"it expands to {unpacked >> 20} MB, over {MAX_EXPANSION} times its size, "
            "which is too large to read"
        )
    package = Package(archive)
    main = package.main
    if main and main.name.lower().endswith(".bin"):
        raise ToolError(f"it is a binary Excel workbook; {_CONVERT}")
    readers = {"document": read_word, "workbook": read_excel, "presentation": read_powerpoint}
    if main and main.root.tag in readers:
        return readers[main.root.tag](main, selection)
    kind = "an OpenDocument file" if package.has("content.xml") else "a zip archive of another kind"
    raise ToolError(f"it is {kind}; {_CONVERT}")


def _why_not_ole(file: BinaryIO) -> ToolError:
    import olefile

    if olefile.OleFileIO(file).exists("EncryptedPackage"):
        return ToolError(ENCRYPTED)
    return ToolError(f"it is in the old binary format of Office 97-2003; {_CONVERT}")
