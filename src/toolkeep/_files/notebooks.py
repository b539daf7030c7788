"""Shows a Jupyter notebook as cells of plain text, and takes an edit of that text back into it.

    [cell 1: code]
    print("hi")
    [output]
    hi
    [cell 2: markdown]

Only the JSON of the cells that an edit changes is written anew.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from .._core.errors import ToolError
from .encoding import UTF8
from .notebook_json import Cell, NotebookJson, Unreadable, joined
from .splice import Edit, Spliced, splice
from .text import Text

MAX_NOTEBOOK_BYTES = 64 << 20
MAX_OUTPUT_CHARACTERS = 4000  # of each output
_MAX_BRACKETS = 16  # around a heading, which every cell repeats
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[@-~]")
_LIKE_A_HEADING = re.compile(r"(?m)(?<!\[)(\[+)(?:(?:cell \d+|new cell): \w+|output)\]+$")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex", "text/html")
_HOW_TO_EDIT = "change a cell's own text, or add a cell with a line like {}"


class NotebookText(Text):
    """A notebook as its cells."""

    def __init__(self, notebook: NotebookJson, shown: str, checkpoint: Callable[[], None]) -> None:
        view = _View(notebook)
        super().__init__(view.text.encode(errors="replace"), shown, checkpoint, "utf-8")
        self.remarks.append(f"a notebook: with edit_file, {view.how_to_edit}")
        self.cells = notebook.cells


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def as_shown(text: Text, checkpoint: Callable[[], None]) -> Text:
    """The cells, if this is a notebook. One that can't be parsed is shown as it is stored."""
    if not is_notebook(text.shown) or not text.size:
        return text
    try:
        return NotebookText(_parsed(text), text.shown, checkpoint)
    except Unreadable as error:
        text.remarks.append(f"shown as it is stored, since {error}")
        return text


def check_write(path: str, content: str, appended_to: Text | None) -> None:
    """Refuse a write that would leave something else under a notebook's name."""
    if not is_notebook(path) or not content.strip():
        return
    if appended_to:
        if _is_valid(appended_to):
            raise ToolError(f"{path} was not changed: it is a notebook. Add a cell with edit_file")
        return
    try:
        NotebookJson(content.removeprefix("\ufeff"))
    except Unreadable as error:
        raise ToolError(
            f"{path} was not written, since {error}. Send a whole notebook as JSON, or change "
            "its cells with edit_file"
        ) from None


def edited(text: Text, edit: Edit) -> Spliced:
    """An edit of the cells as they are shown; failing that, of the JSON, which must stay valid."""
    UTF8.encode(edit.old + edit.new, edit.shown)  # refuses lone surrogates
    encoding = text.settle()
    try:
        notebook = _parsed(text)
        view = _View(notebook)
    except Unreadable:
        return splice(text.whole(), encoding, edit)
    old, new = (part.replace("\r\n", "\n") for part in (edit.old, edit.new))
    in_view = replace(edit, old=old, new=new).as_stored_in(view.text)
    if in_view.old not in view.text and old in notebook.text.replace("\r\n", "\n"):
        return _edited_json(text, edit)
    starts = list(in_view.starts_in(view.text))
    # What a cell printed often repeats its code, and is not what is meant.
    starts = [at for at in starts if view.is_source(at, at + len(in_view.old))] or starts
    in_view.check(view.text, starts, text.size, encoding.codec)
    ends = [0, *(at + len(in_view.old) for at in starts)]
    kept = (view.text[end:at] for end, at in zip(ends, [*starts, None], strict=True))
    stored = notebook.with_cells(view.cells_in(in_view.new.join(kept), edit.shown))
    line = view.text.count("\n", 0, starts[0]) + 1
    return Spliced(encoding.bom + encoding.encode(stored, edit.shown), len(starts), line, encoding)


def _edited_json(text: Text, edit: Edit) -> Spliced:
    result = splice(text.whole(), text.settle(), edit)
    try:
        NotebookJson(result.encoding.decode(result.data))
    except Unreadable as error:
        raise ToolError(
            f"{edit.shown} was not changed: after this edit {error}. Edit the cells as read_file "
            "shows them"
        ) from None
    return result


def _parsed(text: Text) -> NotebookJson:
    if text.size > MAX_NOTEBOOK_BYTES:
        raise Unreadable(f"it has over {MAX_NOTEBOOK_BYTES >> 20} MB")
    try:
        return NotebookJson(text.settle().decode(text.whole(), "strict"))
    except UnicodeDecodeError as error:
        raise Unreadable(f"it is not valid {error.encoding}") from None


def _is_valid(text: Text) -> bool:
    try:
        _parsed(text)
    except Unreadable:
        return False
    return True


@dataclass(frozen=True)
class _Block:
    """A cell as it is shown. Each part is empty or ends in a newline."""

    heading: str
    source: str
    outputs: str


class _View:
    def __init__(self, notebook: NotebookJson) -> None:
        cells = self._cells = notebook.cells
        sources = [cell.source.replace("\r\n", "\n") + "\n" for cell in cells]
        outputs = ["".join(_outputs_of(cell)) for cell in cells]
        # A heading has more brackets than any text in the cells that looks like one.
        lookalikes = _LIKE_A_HEADING.findall("".join(sources + outputs))
        self._depth = max(map(len, lookalikes), default=0) + 1
        if self._depth > _MAX_BRACKETS:
            raise Unreadable("its text can't be told from the headings of cells")
        self._blocks = [
            _Block(
                self._heading(f"cell {number}: {cell.kind}") + "\n",
                source,
                output and f"{self._heading('output')}\n{output}",
            )
            for number, (cell, source, output) in enumerate(
                zip(cells, sources, outputs, strict=True), 1
            )
        ]
        parts = [part for b in self._blocks for part in (b.heading, b.source, b.outputs)]
        self._ends = list(accumulate(map(len, parts)))
        self.text = "".join(parts) or self._heading("no cells") + "\n"
        self.how_to_edit = _HOW_TO_EDIT.format(self._heading("new cell: code"))

    def is_source(self, start: int, end: int) -> bool:
        part = bisect_right(self._ends, start)
        return part % 3 == 1 and end <= self._ends[part]

    def cells_in(self, text: str, shown: str) -> list[Cell]:
        """The cells that an edited view holds."""
        heading = re.escape(self._heading("@")).replace("@", r"(?:cell (\d{1,9})|new cell): (\w+)")
        text = text.removeprefix(self._heading("no cells") + "\n" * bool(text))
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
