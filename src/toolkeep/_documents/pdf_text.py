"""A PDF page's text, with what only the positions of its characters and its annotations say."""

import ctypes
import re
from collections.abc import Iterator
from typing import Any

from .document import comment

_LINE_END_HYPHENS = {0x02: "-\n", 0xFFFE: "-\n"}  # PDFium's marks for a hyphen that ends a line
_MARKUP = {"Highlight": "highlighted", "Underline": "underlined", "StrikeOut": "struck out"}
_ENDS_IN_AN_AMOUNT = re.compile(r"\S \S*\d[%)€]?(?=\r|\Z)")
_MIN_TABLE_ROWS, _MAX_ROW_WORDS = 2, 16
_POINTS_A_COLUMN, _MAX_COLUMNS = 6, 200
_MAX_LABEL = 80
_TICKED_KINDS = (2, 3)  # of form fields: check boxes and radio buttons


def page_text(letters: Any) -> str:
    """Asking for a position is slow, so that is done only where a number may depend on it."""
    text: str = letters.get_text_range()
    if len(text) == letters.count_chars():  # so that an index in one is an index in the other
        changes = dict(_powers(letters, text))
        if len(_ENDS_IN_AN_AMOUNT.findall(text)) >= _MIN_TABLE_ROWS:
            rows = [*re.finditer(r"(?m)^\S[^\r\n]*", text)]
            starts = (letters.get_charbox(row.start(), loose=True)[0] for row in rows)
            margin = min(starts, default=0)
            for row in (row for row in rows if row[0].count(" ") < _MAX_ROW_WORDS):
                changes |= _gaps(letters, row, margin)
        if changes:
            text = "".join(changes.get(index, letter) for index, letter in enumerate(text))
    return text.translate(_LINE_END_HYPHENS).replace("\r\n", "\n").strip("\n").rstrip()


def _powers(letters: Any, text: str) -> Iterator[tuple[int, str]]:
    """Where raised digits begin in a number, since 10⁶ would read as 106."""
    for number in re.finditer(r"\d{2,20}", text):
        _, bottom, right, top = letters.get_charbox(number.start())
        index = number.end()
        while index - 1 > number.start():
            left, raised, _, _ = letters.get_charbox(index - 1)
            if left < right - 1 or not 0.3 < (raised - bottom) / (top - bottom or 1) < 1:
                break
            index -= 1
        if index < number.end():
            yield index, f"^{text[index]}"
            if text.startswith("\r\n ", number.end()):  # PDFium takes the way down for a new line
                yield from ((number.end(), ""), (number.end() + 1, ""))


def _gaps(letters: Any, row: re.Match[str], margin: float) -> Iterator[tuple[int, str]]:
    """Spaces that move a table's cell to its column, which an empty cell before it would hide."""
    added = 0
    for word in re.finditer(r"^\S|(?<=\S )\S", row[0]):
        index = row.start() + word.start()
        start, bottom, _, top = letters.get_charbox(index, loose=True)
        end = letters.get_charbox(index - 2, loose=True)[2] if word.start() else margin
        if start - end > top - bottom:
            column = min(int(start - margin) // _POINTS_A_COLUMN, _MAX_COLUMNS)
            added += (count := max(1, column - word.start() - added))
            yield index, " " * count + word[0]


def annotations(page: Any, letters: Any) -> Iterator[str]:
    from pypdfium2 import raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind, author, said, stamp = (
            _string(raw.FPDFAnnot_GetStringValue, annotation, key)
            for key in (b"Subtype", b"T", b"Contents", b"Name")
        )
        link = raw.FPDFAnnot_GetLink(annotation)
        action = link and raw.FPDFLink_GetAction(link)
        address = action and _string(raw.FPDFAction_GetURIPath, page.pdf, action, encoding="utf-8")
        if address or kind in _MARKUP:
            words = " ".join(_words_in(letters, *box) for box in _boxes(annotation))
            if address != words:
                yield f"[{words}]({address})" if address else f"[{_MARKUP[kind]}: {words}]"
        if kind == "Stamp":
            yield f"[stamp: {said or stamp}]"
        elif kind == "Widget" and page.pdf.formenv:
            yield from _field(page, letters, annotation)
        elif said and kind not in ("Link", "Widget", "Popup"):
            yield comment(author, said)
        raw.FPDFPage_CloseAnnot(annotation)


def _field(page: Any, letters: Any, widget: Any) -> Iterator[str]:
    """What was filled in, between the words that stand beside it."""
    from pypdfium2 import raw

    form = page.pdf.formenv
    if raw.FPDFAnnot_GetFormFieldType(form, widget) in _TICKED_KINDS:
        value = "☒" if raw.FPDFAnnot_IsChecked(form, widget) else ""
    else:
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if value:
        name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        left, bottom, right, top = _boxes(widget)[0]
        before = _words_in(letters, 0, bottom, left, top)[-_MAX_LABEL:]
        after = _words_in(letters, right, bottom, page.get_width(), top)[:_MAX_LABEL]
        yield f"[form field {name}: {f'{before} «{value}» {after}'.strip()}]"


def _boxes(annotation: Any) -> list[tuple[float, float, float, float]]:
    """One for each line that it marks."""
    from pypdfium2 import raw

    boxes, quad, whole = [], raw.FS_QUADPOINTSF(), raw.FS_RECTF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        across, up = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        boxes.append((min(across), min(up), max(across), max(up)))
    raw.FPDFAnnot_GetRect(annotation, whole)
    return boxes or [(whole.left, whole.bottom, whole.right, whole.top)]


def _words_in(letters: Any, left: float, bottom: float, right: float, top: float) -> str:
    """A character that the box only touches belongs to a neighbour."""
    margin = min(abs(top - bottom) / 5, 3)
    text = letters.get_text_bounded(left + 1, bottom + margin, right - 1, top - margin)
    return " ".join(text.split())


def descriptions(page: Any) -> Iterator[str]:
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


def _string(function: Any, *args: object, encoding: str = "utf-16-le") -> str:
    """PDFium first tells the size, and then fills a buffer."""
    if (size := function(*args, None, 0)) <= 2:
        return ""
    buffer = ctypes.create_string_buffer(size)
    function(*args, ctypes.cast(buffer, function.argtypes[len(args)]), size)
    return " ".join(buffer.raw.decode(encoding, "replace").rstrip("\0").split())
