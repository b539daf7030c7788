"""Shows a Jupyter notebook as cells of plain text, and takes an edit of that text back into it.

[cell 1: code]
print("hi")
[output]
hi
[cell 2: markdown]
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from .._core.errors import ToolError
from .notebook_json import Cell, NotebookJson, Unreadable, joined

MAX_OUTPUT_CHARACTERS = 4000  # of each output
_MAX_BRACKETS = 16  # around a heading, which every cell repeats
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[@-~]")
_LIKE_A_HEADING = re.compile(r"(?m)(?<!\[)(\[+)(?:(?:cell \d+|new cell): \w+|output)\]+$")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex", "text/html")


class _Block(NamedTuple):
    """A cell as it is shown. Each part is empty or ends in a newline."""

    heading: str
    source: str
    outputs: str


class NotebookView:
    def __init__(self, notebook: NotebookJson) -> None:
        cells = self._cells = notebook.cells
        sources = [cell.source.replace("\r\n", "\n") + "\n" for cell in cells]
        outputs = ["".join(_outputs_of(cell)) for cell in cells]
        # A heading has more brackets than any text in the cells that looks like one.
        lookalikes = _LIKE_A_HEADING.findall("".join(sources + outputs))
        self._depth = max(map(len, lookalikes), default=0) + 1
        if self._depth > _MAX_BRACKETS:
            raise Unreadable("its text can't be told from the headings of cells")
        self._blocks: list[_Block] = []
        for index, cell in enumerate(cells):
            heading = self._heading(f"cell {index + 1}: {cell.kind}") + "\n"
            output = f"{self._heading('output')}\n{outputs[index]}" if outputs[index] else ""
            self._blocks.append(_Block(heading, sources[index], output))
        parts = [part for block in self._blocks for part in block]
        self._ends = list(accumulate(map(len, parts)))
        self.text = "".join(parts) or self._heading("no cells") + "\n"
        new_cell = self._heading("new cell: code")
        self.how_to_edit = f"change a cell's own text, or add a cell with a line like {new_cell}"

    def is_source(self, start: int, end: int) -> bool:
        part = bisect_right(self._ends, start)
        return _Block._fields[part % 3] == "source" and end <= self._ends[part]

    def cells_in(self, text: str, shown: str) -> list[Cell]:
        """The cells that an edited view holds."""
        heading = re.escape(self._heading("@")).replace("@", r"(?:cell (\d{1,9})|new cell): (\w+)")
        text = text.removeprefix(self._heading("no cells") + "\n")
        before, *rest = re.split(rf"(?m)^{heading}$\n?", text)
        found = list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))
        numbers = [number for number, _, _ in found if number]
        try:
            if before.strip():
                raise Unreadable("text would lie outside any cell")
            if len(set(numbers)) < len(numbers):
                raise Unreadable("two cells would have one number")
            return [self._cell(int(number or 0), kind, body) for number, kind, body in found]
        except Unreadable as error:
            raise ToolError(f"{shown} was not changed: {error}. Only {self.how_to_edit}") from None

    def _cell(self, number: int, kind: str, body: str) -> Cell:
        cell, block = Cell(kind, ""), _Block("", "", "")
        if 0 < number <= len(self._cells):
            cell, block = self._cells[number - 1], self._blocks[number - 1]
        if kind not in ("code", "markdown", "raw") and (kind != cell.kind or not block.heading):
            raise Unreadable(f"a cell is code, markdown or raw, and not {kind}")
        if kind == cell.kind and body == block.source + block.outputs:
            return cell
        source, *outputs = re.split(rf"(?m)^(?={re.escape(self._heading('output'))}$)", body)
        if "".join(outputs).rstrip("\n") != block.outputs.rstrip("\n"):
            raise Unreadable("a cell's output would change, which only running it can do")
        source = source.removesuffix("\n")
        if "\r\n" in cell.source:
            source = source.replace("\n", "\r\n")
        return replace(cell, kind=kind, source=source)

    def _heading(self, words: str) -> str:
        return "[" * self._depth + words + "]" * self._depth


def _outputs_of(cell: Cell) -> Iterator[str]:
    for output in cell.outputs:
        if text := _clipped(_TERMINAL_CODES.sub("", _text_of(output))).rstrip("\n"):
            yield f"{text}\n"


def _text_of(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        lines = output.get("traceback") or [f"{output.get('ename')}: {output.get('evalue')}"]
        return "\n".join(map(str, lines)) if isinstance(lines, list) else str(lines)
    data = output.get("data")
    if not isinstance(data, dict):
        # A progress bar redraws its line, and only the last state is seen.
        lines = joined(output.get("text")).split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    texts = [joined(data[kind]).rstrip("\n") for kind in _TEXT_TYPES if kind in data]
    pictures = [f"({kind} left out)" for kind in data if kind.startswith("image/")]
    return "\n".join(texts[:1] + pictures[:1]) or f"({', '.join(data)} left out)"


def _clipped(text: str) -> str:
    if len(text) <= MAX_OUTPUT_CHARACTERS:
        return text
    half = MAX_OUTPUT_CHARACTERS // 2
    return f"{text[:half]}\n({len(text) - 2 * half} characters left out)\n{text[-half:]}"
