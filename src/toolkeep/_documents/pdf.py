"""A PDF's pages, through PDFium."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

from .._core.call import Image
from .._core.errors import ToolError
from .._core.notes import listed
from .document import ENCRYPTED, MAX_EXPANSION, Document, Page, Selection, assemble
from .pdf_text import annotations, descriptions, page_text

IMAGE_SIDE = 1568  # pixels; providers scale a larger image down
MAX_PNG_BYTES = 500_000
MAX_STAMP_CHARACTERS = 200  # a scanner may add a page number or its own name as text
_MAX_LOGO_SHARE = 0.03  # of a page
_SAMPLE_BYTES = 32 << 20


def read_pdf(file: BinaryIO, selection: Selection) -> Document:
    import pypdfium2 as pdfium

    try:
        pdf = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise ToolError(ENCRYPTED) from None
        raise
    pdf.init_forms()

    is_one_page = bool(selection.ranges) and len(selection.numbers("page", len(pdf))) == 1

    def read(number: int) -> Page:
        try:
            return _read_page(pdf, number - 1, shows_pictures=is_one_page)
        except pdfium.PdfiumError:
            return Page("", notes=(f"page {number} is damaged",))

    document = assemble("page", len(pdf), read, selection)
    notes = list(document.notes)
    if selection.can_go_on and not is_one_page and "\n[image" in document.text:
        notes.append("to see a page's images, send its number alone as pages")
    if count := pdf.count_attachments():
        names = (pdf.get_attachment(index).get_name() for index in range(count))
        notes.append(f"attached files are not read: {listed(names)}")
    return replace(document, notes=tuple(notes))


def check_expansion(file: BinaryIO) -> None:
    """Refuse a PDF in which anything but an image unpacks to far more than text ever does."""
    data = file.read()
    for start in re.finditer(rb"stream\r?\n(?=\x78)", data):
        about = data[max(0, start.start() - 1000) : start.start()].rpartition(b" obj")[2]
        packed = memoryview(data)[start.end() :][: _SAMPLE_BYTES // MAX_EXPANSION]
        with suppress(zlib.error):
            unpacked = (
                b""
                if b"/Image" in about
                else zlib.decompressobj().decompress(packed, _SAMPLE_BYTES)
            )
            if len(unpacked) == _SAMPLE_BYTES:
                raise ToolError(
                    f"a part of it expands to over {MAX_EXPANSION} times its size, "
                    "which is far too large to read"
                )


def _read_page(pdf: Any, index: int, *, shows_pictures: bool) -> Page:
    page = pdf[index]
    letters = page.get_textpage()
    text, remarks = page_text(letters), list(dict.fromkeys(annotations(page, letters)))
    if not any(map(str.isalnum, text)):
        text = ""
    shares = list(_image_shares(page))
    is_scan = not text or (len(text) < MAX_STAMP_CHARACTERS and sum(shares) > 1 / 2)
    images = [f"[image: {words}]" for words in descriptions(page)]
    if not images and not is_scan and max(shares, default=0) > _MAX_LOGO_SHARE:
        images = ["[image]"]
    page.close()
    label = pdf.get_page_label(index)
    return Page(
        "\n".join([text, *images, *remarks]).strip("\n"),
        f"numbered {label}" if label not in ("", str(index + 1)) else "",
        render=(lambda: _render(pdf[index])) if is_scan or (images and shows_pictures) else None,
    )


def _image_shares(page: Any) -> Iterator[float]:
    """How much of the page each covers. The library's own loop takes longer than the text does."""
    from pypdfium2 import PdfObject, raw

    area, handle = page.get_width() * page.get_height() or 1, page.raw
    for index in range(raw.FPDFPage_CountObjects(handle)):
        each = raw.FPDFPage_GetObject(handle, index)
        kind = raw.FPDFPageObj_GetType(each)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            images = page.get_objects(
                filter=[raw.FPDF_PAGEOBJ_IMAGE], form=PdfObject(each, page=page)
            )
            kind = raw.FPDF_PAGEOBJ_IMAGE if any(True for _ in images) else kind
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = PdfObject(each, page=page).get_bounds()
            yield (right - left) * (top - bottom) / area


def _render(page: Any) -> Image:
    picture = page.render(scale=(IMAGE_SIDE - 0.5) / max(page.get_size())).to_pil()
    picture.save(png := io.BytesIO(), "PNG", compress_level=3)
    if png.tell() <= MAX_PNG_BYTES:
        return Image(png.getvalue(), "image/png")
    picture.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return Image(jpeg.getvalue(), "image/jpeg")
