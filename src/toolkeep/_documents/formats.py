"""Tells a document's format by its content, and names the cause if it can't be read."""

import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

from .._core.errors import ToolError
from .._core.versions import install_command
from .document import ENCRYPTED, MAX_CHARACTERS, MAX_EXPANSION, Document, Selection
from .pdf import read_pdf

PDF_SIGNATURE = b"%PDF-"
ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
MIN_BOMB_BYTES = 16 << 20

_CONVERT = "convert it to docx, xlsx, pptx or pdf first, such as with soffice --convert-to"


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
