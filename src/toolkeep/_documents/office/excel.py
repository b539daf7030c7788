"""An Excel workbook's sheets as tables."""

import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from xml.etree.ElementTree import Element

from ..document import Document, Page, Selection, assemble, comment, markdown_table, merged
from . import spans
from .drawings import Drawings
from .number_formats import BUILT_IN, EPOCH_1900, EPOCH_1904, formatted, formatted_text
from .package import Part, integer, is_on, is_true, value_of
from .spans import Span

MAX_CELLS = 100_000  # of one sheet; nobody reads more as text
MAX_TABLE_CELLS = 1_000_000  # with the empty ones between them

_ADDRESS = re.compile(r"([A-Z]{1,3})\$?(\d+)")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_LINK_FORMULA = re.compile(r'HYPERLINK\("([^"]*)"\s*,')
_HEADER_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z])|&(&)')
_NOT_READ = {"controls": "form controls", "oleObjects": "embedded objects"}
_NOT_READ |= {"sparklineGroups": "sparklines", "iconSet": "icons"}

Place = tuple[int, int]  # row and column


def read_excel(main: Part, selection: Selection) -> Document:
    book, sheets = _Workbook(main), main.root.findall("sheets/sheet")

    def read(number: int) -> Page:
        entry = sheets[number - 1]
        state = "" if entry.get("state", "visible") == "visible" else " (hidden)"
        title = _unescaped(entry.get("name", "")) + state
        if not (part := main.follow(entry.get("r:id"))):
            return Page("", title)
        sheet = _Sheet(book, part)
        notes = []
        if last_row := sheet.read_rows(selection.stop_at):
            notes.append(
                f"sheet {number} is shown up to row {last_row}; use a command for the rest"
            )
        if sheet.is_rounded:
            notes.append("numbers are rounded as the workbook shows them")
        return Page("\n\n".join(filter(None, sheet.blocks())), title, tuple(notes))

    return assemble("sheet", len(sheets), read, selection)


@dataclass(frozen=True)
class _Style:
    number_format: str = ""
    font: str = ""
    is_struck: bool = False
    indent: int = 0


_PLAIN = _Style()


class _Workbook:
    def __init__(self, main: Part) -> None:
        is_1904 = is_true(value_of(main.root, "workbookPr", "date1904"))
        self.epoch = EPOCH_1904 if is_1904 else EPOCH_1900
        self.styles = dict(_styles(main.root_of("styles")))
        changes = enumerate(main.root_of("styles").findall("dxfs/*"))
        self.conditional_formats = {
            str(n) for n, each in changes if each.find("numFmt") is not None
        }
        self.people = {
            each.get("id"): each.get("displayName", "") for each in main.root_of("person")
        }
        self._strings: list[str] = []
        self._unread = (
            _take_text(each)
            for part in main.all_related("sharedStrings")
            for each in part.elements()
            if each.tag == "si"
        )

    def string(self, index: int) -> str:
        """The list is read only as far as it is needed."""
        if index >= len(self._strings):
            self._strings += islice(self._unread, index + 1 - len(self._strings))
        return self._strings[index]


def _styles(root: Element) -> Iterator[tuple[str, _Style]]:
    own = root.findall("numFmts/numFmt")
    codes = BUILT_IN | {integer(each.get("numFmtId")): each.get("formatCode", "") for each in own}
    fonts = dict(enumerate(root.findall("fonts/*")))
    for index, style in enumerate(root.findall("cellXfs/*")):
        style = next(style.iter("xf"), style)
        font = fonts.get(integer(style.get("fontId")), Element(""))
        code = codes.get(integer(style.get("numFmtId")), "")
        is_right = value_of(style, "alignment", "horizontal") == "right"
        indent = 0 if is_right else min(integer(value_of(style, "alignment", "indent")), 8)
        yield str(index), _Style(code, value_of(font, "name"), is_on(font.find("strike")), indent)


class _Sheet:
    def __init__(self, book: _Workbook, part: Part) -> None:
        self._book, self._part = book, part
        self._cells: dict[Place, str] = {}
        self._hidden_rows: set[int] = set()
        self._shared_formulas: dict[str | None, str] = {}
        self._indents: dict[Place, int] = {}
        self._last_row: int | None = None
        self._shows_formulas = False
        self.is_rounded = False

    def read_rows(self, stop_at: float) -> int | None:
        """Whole rows while there is room and time. Returns the last one's number if more follow."""
        number = last = count = 0
        columns: set[int] = set()
        for row in self._part.elements():
            if row.tag != "row":
                continue
            number = integer(row.get("r"), number + 1)
            if cells := dict(self._row(row, number)):
                columns.update(column for _, column in cells)
                is_full = len(self._cells) >= MAX_CELLS or count * len(columns) >= MAX_TABLE_CELLS
                if last and (is_full or time.monotonic() > stop_at):
                    self._last_row = last
                    break
                self._cells |= cells
                last, count = number, count + 1
                if is_true(row.get("hidden")):
                    self._hidden_rows.add(number)
            row.clear()
        return self._last_row

    def _row(self, row: Element, number: int) -> Iterator[tuple[Place, str]]:
        column = 0
        for cell in row:
            column = _column(cell.get("r", "").rstrip("0123456789")) or column + 1
            style = self._book.styles.get(cell.get("s") or "0", _PLAIN)
            if cell.tag == "c" and len(cell) and (text := self._text(cell, style)):
                if style.indent:
                    self._indents[number, column] = style.indent
                yield (number, column), text

    def _text(self, cell: Element, style: _Style) -> str:
        stored = cell.findtext("v", "")
        text = spans.in_font(self._value(cell, stored, style.number_format), style.font)
        if (formula := cell.find("f")) is not None:
            text = self._with_formula(cell, formula, stored, text)
        return spans.marked(text, spans.STRUCK) if style.is_struck else text

    def _value(self, cell: Element, stored: str, code: str) -> str:
        kind = cell.get("t")
        if (inline := cell.find("is")) is not None:
            return formatted_text(_take_text(inline), code)
        if kind == "str" or not stored.strip():
            return _unescaped(stored)
        match kind:
            case "s":
                return formatted_text(self._book.string(int(stored)), code)
            case "b":
                return str(is_true(stored.lower())).upper()
            case "e":
                return "[a picture or linked data]" if "vm" in cell.attrib else stored
        try:
            text, is_rounded = formatted(float(stored), code, self._book.epoch)
        except ValueError:  # a date in ISO form, or a text that lacks its type
            return stored.removesuffix("T00:00:00")
        self.is_rounded |= is_rounded
        return text

    def _with_formula(self, cell: Element, formula: Element, stored: str, text: str) -> str:
        """A library that writes a workbook calculates nothing: it saves no result, or a zero."""
        source = f"={formula.text}" if formula.text else ""
        if source and (group := formula.get("si")):
            self._shared_formulas[group] = f"{source} in {cell.get('r')}, moved to here"
        source = source or self._shared_formulas.get(formula.get("si"), "=?")
        if not stored and cell.get("t") == "str" and cell.find("v") is not None:
            return text
        if not stored and not text:
            self._shows_formulas = True
            return source
        if stored == "0" and cell.get("t") != "b":
            return f"{text} ({source})".lstrip()
        link = _LINK_FORMULA.match(formula.text or "")
        return spans.joined([Span(text, spans.link_to(link[1]))]) if link else text

    def blocks(self) -> Iterator[str]:
        root = self._part.root_without("sheetData")
        yield self._table(root)
        for drawing in self._part.all_related("drawing"):
            yield from Drawings(drawing).blocks(drawing.root)
        for each in root.findall("headerFooter/*"):
            if text := _HEADER_CODE.sub(lambda code: code[1] or " ", each.text or "").split():
                yield f"[{'header' if 'Header' in each.tag else 'footer'}: {' '.join(text)}]"
        others = [name for tag, name in _NOT_READ.items() if root.find(f".//{tag}") is not None]
        if any(rule.get("dxfId") in self._book.conditional_formats for rule in root.iter("cfRule")):
            others.append("number formats that a condition sets")
        if others:
            yield f"[not read: {', '.join(others)}]"

    def _table(self, root: Element) -> str:
        """Rows and columns that are wholly empty are left out."""
        cells, last = self._cells, self._last_row
        comments = [each for each in self._comments() if not last or each[0][0] <= last]
        used = [*cells, *(place for place, _ in comments)]
        rows, columns = sorted({row for row, _ in used}), sorted({column for _, column in used})

        def places(area: Element) -> list[Place]:
            corners = _places(area.get("ref", "")) or [(0, 0)]
            (top, left), (bottom, right) = corners[0], corners[-1]
            return list(product(_between(rows, top, bottom), _between(columns, left, right)))

        for link in root.findall("hyperlinks/*"):
            address, anchor = self._part.address(link.get("r:id")), link.get("location")
            marks = spans.link_to(f"{address}#{anchor}" if anchor else address)
            for place in places(link):
                if cells.get(place, address) != address:
                    cells[place] = spans.joined([Span(cells[place], marks)])
        for area in root.findall("mergeCells/*"):
            for corner in _places(area.get("ref", ""))[:1]:
                label = merged(cells.get(corner, ""))
                cells |= {place: label for place in places(area) if place != corner}
        least: dict[int, int] = {}  # by column; an indent that all have is only padding
        for row, column in cells if self._indents else ():
            least[column] = min(least.get(column, 8), self._indents.get((row, column), 0))
        for place in self._indents.keys() & cells.keys():
            cells[place] = "↳ " * (self._indents[place] - least[place[1]]) + cells[place]
        for place, text in comments:
            cells[place] = f"{cells.get(place, '')} {text}"
        for place, mark in self._hidden(root, rows, columns):
            cells[place] = f"{mark} {cells.get(place, '')}"
        if self._shows_formulas:  # which name cells by their addresses
            cells |= {(0, column): _letters(column) for column in columns}
            cells |= {(row, 0): str(row) for row in rows}
            rows, columns = [0, *rows], [0, *columns]
        return markdown_table([cells.get((row, column), "") for column in columns] for row in rows)

    def _hidden(
        self, root: Element, rows: list[int], columns: list[int]
    ) -> Iterator[tuple[Place, str]]:
        for group in root.findall("cols/*"):
            if is_true(group.get("hidden")):
                hidden = _between(columns, integer(group.get("min")), integer(group.get("max")))
                yield from (((rows[0], column), "[hidden column]") for column in hidden)
        yield from (((row, columns[0]), "[hidden row]") for row in self._hidden_rows)

    def _comments(self) -> Iterator[tuple[Place, str]]:
        threads = self._part.root_of("threadedComment").findall("threadedComment")
        found = [
            (each, self._book.people.get(each.get("personId"), ""), each.findtext("text", ""))
            for each in threads
        ]
        notes, threaded = self._part.root_of("comments"), {each.get("ref") for each in threads}
        authors = dict(enumerate(each.text or "" for each in notes.findall("authors/*")))
        for each in notes.findall("commentList/comment"):
            if each.get("ref") not in threaded:  # a thread has a copy here, for old programs
                author = authors.get(integer(each.get("authorId")), "")
                text = "".join(map(_take_text, each.findall("text")))
                found.append((each, author, text.removeprefix(f"{author}:")))
        for each, author, text in found:
            for place in _places(each.get("ref", ""))[:1]:
                yield place, comment(author, text)


def _take_text(element: Element) -> str:
    """Of a plain or a rich text, which is then cleared. A reading aid is no part of it."""
    text = element.findtext("t", "") + spans.joined(map(_span, element.findall("r")))
    element.clear()
    return _unescaped(text)


def _span(run: Element) -> Span:
    position = spans.POSITIONS.get(value_of(run, "rPr/vertAlign"))
    marks = [spans.STRUCK if is_on(run.find("rPr/strike")) else None, position]
    text = spans.in_font(run.findtext("t", ""), value_of(run, "rPr/rFont"))
    return Span(text, tuple(filter(None, marks)))


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


@cache
def _column(letters: str) -> int:
    number = 0
    for letter in letters.upper().strip("$")[:3]:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column > 0 else ""


def _places(reference: str) -> list[Place]:
    return [(int(row), _column(letters)) for letters, row in _ADDRESS.findall(reference.upper())]


def _between(numbers: list[int], first: int, last: int) -> list[int]:
    return numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]
