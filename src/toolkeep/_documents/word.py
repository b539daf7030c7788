"""A Word document, through mammoth's HTML."""

import re
from typing import Any, BinaryIO

from .document import Document, Selection

_STYLES = """
comment-reference => span
p[style-name='Title'] => h1:fresh
p[style-name='List Bullet'] => ul > li:fresh
"""


def read_word(file: BinaryIO, selection: Selection) -> Document:
    import mammoth
    from html_to_markdown import ConversionOptions, convert
    from selectolax.lexbor import LexborHTMLParser

    converted = mammoth.convert_to_html(
        file,
        style_map=_STYLES,
        include_embedded_style_map=False,
        external_file_access=False,  # a document can link to any file on the machine
        convert_image=_placeholder,
    )
    page = LexborHTMLParser(converted.value)
    for link in page.css('a[href^="#"]'):  # to footnotes and bookmarks
        link.unwrap()
    for link in page.css("a[href]"):
        link.attrs["href"] = _without_switches(link.attributes["href"] or "")
    options = ConversionOptions(
        br_in_tables=True,
        compact_tables=True,
        extract_metadata=False,
        sub_symbol="~",
        sup_symbol="^",  # or 10² would read as 102
    )
    body = (convert(page.html or "", options).content or "").strip()
    notes = []
    if any("oMath" in message.message for message in converted.messages):
        notes.append("its equations are left out")
    if selection.ranges:
        notes.append("a Word document has no fixed pages, so this is all of it")
    text = "\n\n".join([body, *_headers_and_footers(file)]).strip()
    return Document(text, notes=tuple(notes) if text else ("the document has no text",))


def _without_switches(target: str) -> str:
    r"""Of the field `HYPERLINK "url" \l "anchor" \o "tip"`, mammoth takes all as the address."""
    address, _, switches = target.partition('"')
    anchor = re.search(r'\\l\s+"([^"]*)', switches)
    return f"{address}#{anchor[1]}" if anchor else address


def _placeholder(image: Any) -> list[Any]:
    from mammoth.html import text

    return [text(f"[image: {image.alt_text}]" if image.alt_text else "[image]")]


def _headers_and_footers(file: BinaryIO) -> list[str]:
    """mammoth leaves these out, and a letter's sender is often nowhere else."""
    from docx.package import Package
    from docx.parts.hdrftr import FooterPart, HeaderPart

    found = []
    for part in Package.open(file).iter_parts():
        if isinstance(part, HeaderPart | FooterPart):
            lines = dict.fromkeys(line.text.strip() for line in part.element.xpath(".//w:p"))
            if text := "\n".join(filter(None, lines)):
                found.append(f"[{'header' if isinstance(part, HeaderPart) else 'footer'}]\n{text}")
    return list(dict.fromkeys(found))
