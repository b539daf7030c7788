"""An Excel workbook's sheets as tables, through openpyxl."""

import datetime
import os
import re
import time
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

from .document import Document, Part, Selection, assemble, markdown_table

MAX_CELLS = 100_000  # of one sheet; nobody reads more as text

Cells = dict[tuple[int, int], Any]  # by row and column


def read_excel(file: BinaryIO, selection: Selection) -> Document:
    # That parser is three times slower, and guards against no more than the child's limits do.
    os.environ["OPENPYXL_DEFUSEDXML"] = "False"
    import openpyxl

    @cache
    def sheets(*, results: bool) -> list[Any]:
        """openpyxl gives either formulas or their saved results."""
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
        return list(workbook.worksheets)

    def read(number: int) -> Part:
        sheet = sheets(results=False)[number - 1]
        halfway = (time.monotonic() + selection.stop_at) / 2  # the results take as long again
        cells, last_row = _first_cells(sheet, halfway)
        results = {}
        if any(cell.data_type == "f" for cell in cells.values()):
            results = dict(_filled_cells(sheets(results=True)[number - 1], last_row))
        texts = {place: _text(cell, results.get(place)) for place, cell in cells.items()}
        title = sheet.title + ("" if sheet.sheet_state == "visible" else " (hidden)")
        cut = f"sheet {number} is shown up to row {last_row}; use a command for the rest"
        return Part(_table(texts), title, notes=(cut,) if last_row else ())

    return assemble("sheet", len(sheets(results=False)), read, selection)


def _first_cells(sheet: Any, stop_at: float) -> tuple[Cells, int | None]:
    """Whole rows while there is room and time, and the last one's number if there are more."""
    cells: Cells = {}
    last_row = 0
    for (row, column), cell in _filled_cells(sheet):
        is_new_row = row > last_row > 0
        if is_new_row and (len(cells) >= MAX_CELLS or time.monotonic() > stop_at):
            return cells, last_row
        cells[row, column], last_row = cell, row
    return cells, None


def _filled_cells(sheet: Any, last_row: int | None = None) -> Iterator[tuple[tuple[int, int], Any]]:
    sheet.reset_dimensions()  # some programs state wrong ones, which would cut the sheet
    for row in sheet.iter_rows(max_row=last_row):
        yield from (((cell.row, cell.column), cell) for cell in row if cell.value is not None)


def _table(texts: dict[tuple[int, int], str]) -> str:
    """Rows and columns that are wholly empty are left out."""
    rows = sorted({row for row, _ in texts})
    columns = sorted({column for _, column in texts})
    return markdown_table([texts.get((row, column), "") for column in columns] for row in rows)


def _text(cell: Any, result: Any) -> str:
    if cell.data_type != "f":
        return _value(cell)
    formula = cell.value if isinstance(cell.value, str) else getattr(cell.value, "text", "=?")
    # A library that writes a workbook calculates nothing: it saves no result, or a zero.
    if result is None:
        return str(formula)
    return f"{_value(result)} ({formula})" if result.value == 0 else _value(result)


def _value(cell: Any) -> str:
    value, number_format = cell.value, cell.number_format or ""
    match value:
        case bool():
            return str(value).upper()
        case int() | float() if re.search(r"[0#] ?%", number_format):
            return f"{value * 100:.15g}%"
        case int() if re.fullmatch("0+", number_format):  # such as a postal code
            return str(value).zfill(len(number_format))
        case float():
            return f"{value:.15g}"
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
    return str(value)
