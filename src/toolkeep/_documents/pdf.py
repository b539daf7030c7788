"""A PDF's pages, through PDFium."""

import ctypes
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
from .document import ENCRYPTED, MAX_EXPANSION, Document, Page, Selection, assemble, comment

IMAGE_SIDE = 1568  # pixels; providers scale a larger image down
MAX_PNG_BYTES = 500_000
MAX_STAMP_CHARACTERS = 200  # a scanner may add a page number or its own name as text
_MAX_LOGO_SHARE = 0.03  # of a page
_SAMPLE_BYTES = 32 << 20
_MARKUP = {"Highlight": "highlighted", "Underline": "underlined", "StrikeOut": "struck out"}
_LINE_END_HYPHENS = {0x02: "-\n", 0xFFFE: "-\n"}  # PDFium's marks for a hyphen that ends a line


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
    annotations = list(dict.fromkeys(_annotations(page, letters)))
    if pdf.formenv:  # what was typed into a form is no part of the page's text until then
        page.flatten()
        page.close()
        page = pdf[index]
        letters = page.get_textpage()
    text = letters.get_text_range().translate(_LINE_END_HYPHENS).replace("\r\n", "\n").strip()
    if not any(map(str.isalnum, text)):
        text = ""
    shares = list(_image_shares(page))
    is_scan = not text or (len(text) < MAX_STAMP_CHARACTERS and sum(shares) > 1 / 2)
    images = [f"[image: {words}]" for words in _descriptions(page)]
    if not images and not is_scan and max(shares, default=0) > _MAX_LOGO_SHARE:
        images = ["[image]"]
    page.close()
    label = pdf.get_page_label(index)
    return Page(
        "\n".join([text, *images, *annotations]).strip(),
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


def _descriptions(page: Any) -> Iterator[str]:
    """What a tagged PDF says of its figures and formulas."""
    from pypdfium2 import raw

    if not (tree := raw.FPDF_StructTree_GetForPage(page)):
        return
    tops = range(raw.FPDF_StructTree_CountChildren(tree))
    elements = [raw.FPDF_StructTree_GetChildAtIndex(tree, index) for index in tops]
    for element in filter(None, elements):
        words = _string(raw.FPDF_StructElement_GetAltText, element)
        if words and _string(raw.FPDF_StructElement_GetType, element) != "Link":
            yield words
        children = range(raw.FPDF_StructElement_CountChildren(element))
        elements += (raw.FPDF_StructElement_GetChildAtIndex(element, index) for index in children)
    raw.FPDF_StructTree_Close(tree)


def _annotations(page: Any, letters: Any) -> Iterator[str]:
    from pypdfium2 import raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, box = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        kind, author, said, stamp = (
            _string(raw.FPDFAnnot_GetStringValue, annotation, key)
            for key in (b"Subtype", b"T", b"Contents", b"Name")
        )
        link = raw.FPDFAnnot_GetLink(annotation)
        action = link and raw.FPDFLink_GetAction(link)
        address = action and _string(raw.FPDFAction_GetURIPath, page.pdf, action, encoding="utf-8")
        if address or kind in _MARKUP:
            raw.FPDFAnnot_GetRect(annotation, box)
            words = " ".join(
                letters.get_text_bounded(box.left, box.bottom, box.right, box.top).split()
            )
            if address != words:
                yield f"[{words}]({address})" if address else f"[{_MARKUP[kind]}: {words}]"
        if kind == "Stamp":
            yield f"[stamp: {said or stamp}]"
        elif said and kind not in ("Link", "Widget", "Popup"):
            yield comment(author, said)
        raw.FPDFPage_CloseAnnot(annotation)


def _string(function: Any, *args: object, encoding: str = "utf-16-le") -> str:
    """PDFium first tells the size, and then fills a buffer."""
    if (size := function(*args, None, 0)) <= 2:
        return ""
    buffer = ctypes.create_string_buffer(size)
    function(*args, ctypes.cast(buffer, function.argtypes[len(args)]), size)
    return " ".join(buffer.raw.decode(encoding, "replace").rstrip("\0").split())


def _render(page: Any) -> Image:
    picture = page.render(scale=(IMAGE_SIDE - 0.5) / max(page.get_size())).to_pil()
    picture.save(png := io.BytesIO(), "PNG", compress_level=3)
    if png.tell() <= MAX_PNG_BYTES:
        return Image(png.getvalue(), "image/png")
    picture.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return Image(jpeg.getvalue(), "image/jpeg")
