"""A PDF's pages, through PDFium."""

import io
from typing import Any, BinaryIO

from .._core.call import Image
from .._core.errors import ToolError
from .document import ENCRYPTED, Document, Part, Selection, assemble

IMAGE_SIDE = 1568  # pixels; providers scale a larger image down
MAX_PNG_BYTES = 500_000
MAX_STAMP_CHARACTERS = 200  # a scanner may add a page number or its own name as text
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

    def read(number: int) -> Part:
        try:
            return _read_page(pdf, number - 1)
        except pdfium.PdfiumError:
            return Part("", notes=(f"page {number} is damaged",))

    return assemble("page", len(pdf), read, selection)


def _read_page(pdf: Any, index: int) -> Part:
    if pdf.formenv:  # what was typed into a form is no part of the page's text until then
        with_fields = pdf[index]
        with_fields.flatten()
        with_fields.close()
    page = pdf[index]
    text = page.get_textpage().get_text_range().translate(_LINE_END_HYPHENS)
    text = text.replace("\r\n", "\n").strip()
    if not any(map(str.isalnum, text)):
        text = ""
    is_picture = not text or (len(text) < MAX_STAMP_CHARACTERS and _is_scan(page))
    page.close()
    return Part(text, render=(lambda: _render(pdf[index])) if is_picture else None)


def _is_scan(page: Any) -> bool:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    bounds = (image.get_bounds() for image in page.get_objects(filter=[FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered > page.get_width() * page.get_height() / 2)


def _render(page: Any) -> Image:
    picture = page.render(scale=(IMAGE_SIDE - 0.5) / max(page.get_size())).to_pil()
    picture.save(png := io.BytesIO(), "PNG", compress_level=3)
    if png.tell() <= MAX_PNG_BYTES:
        return Image(png.getvalue(), "image/png")
    picture.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return Image(jpeg.getvalue(), "image/jpeg")
