"""Reads and edits a Jupyter notebook as cells of plain text.

    [cell 1: code]
    print("hi")
    [output]
    hi
    [cell 2: markdown]

Only the JSON of the cells that an edit changes is written anew.
"""

import json
import re
import secrets
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

from .._core.errors import ToolError
from .._core.limits import IMAGE_TYPES
from .editing import Edit, Spliced, splice
from .text import Text

_GAP = re.compile(r"[\s,:]*")  # between the parts of JSON that is known to be valid
_DECODER = json.JSONDecoder()

MAX_OUTPUT_CHARACTERS = 4000  # of each output
_MAX_BRACKETS = 16  # around a heading, which every cell repeats
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[@-~]")
_LIKE_A_HEADING = re.compile(r"(?m)(?<!\[)(\[+)(?:(?:cell \d+|new cell): \w+|output)\]+$")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex", "text/html")

MAX_NOTEBOOK_BYTES = 64 << 20


class Unreadable(Exception):
    """Why a text is no notebook, as a clause."""


@dataclass(frozen=True)
class Cell:
    kind: str
    source: str
    fields: dict[str, Any] = field(default_factory=dict)  # as stored; none for a new cell
    span: tuple[int, int] = (0, 0)

    @property
    def outputs(self) -> list[dict[str, Any]]:
        outputs = self.fields.get("outputs")
        return [o for o in outputs if isinstance(o, dict)] if isinstance(outputs, list) else []

    @property
    def images(self) -> list[str]:
        """In base64: those of its outputs, and those pasted into its Markdown."""
        attachments = self.fields.get("attachments")
        bundles = [output.get("data") for output in self.outputs]
        bundles += attachments.values() if isinstance(attachments, dict) else ()
        return [image for bundle in bundles if (image := _image_in(bundle))]

    @property
    def is_unchanged(self) -> bool:
        stored = self.fields.get("cell_type"), joined(self.fields.get("source"))
        return (self.kind, self.source) == stored


class NotebookJson:
    """Version 4 of the format. Raises `Unreadable`."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            whole = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Unreadable(f"it is not valid JSON ({error})") from None
        cells = whole.get("cells") if isinstance(whole, dict) else None
        if not isinstance(cells, list) or not all(map(_is_cell, cells)):
            raise Unreadable('it has no list of "cells", each with a "cell_type" and a "source"')
        self._has_ids = whole.get("nbformat_minor") not in range(5)
        members = self._spans(text.index("{"))
        keys = [json.loads(text[start:end]) for start, end in members[::2]]
        self._list = dict(zip(keys, members[1::2], strict=True))["cells"]
        self.cells = [
            Cell(fields["cell_type"], joined(fields["source"]), fields, span)
            for fields, span in zip(cells, self._spans(self._list[0]), strict=True)
        ]

    def with_cells(self, cells: list[Cell]) -> str:
        """The notebook's text with these cells, laid out like the ones it has."""
        start, end = self._list
        if self.cells:
            opening = self.text[start + 1 : self.cells[0].span[0]]
            closing = self.text[self.cells[-1].span[1] : end - 1]
        else:
            opening, closing = "\n  ", "\n "
        between = "," + opening
        if len(self.cells) > 1:
            between = self.text[self.cells[0].span[1] : self.cells[1].span[0]]
        body = between.join(self._json_of(cell, opening) for cell in cells)
        return f"{self.text[:start]}[{opening}{body}{closing}]{self.text[end:]}"

    def _json_of(self, cell: Cell, line_start: str) -> str:
        if cell.is_unchanged:
            return self.text[slice(*cell.span)]
        fields = dict(cell.fields) or self._new_fields()
        fields["cell_type"] = cell.kind
        is_one_string = isinstance(fields.get("source"), str)
        fields["source"] = cell.source if is_one_string else re.findall(r".*\n|.+", cell.source)
        if cell.kind == "code":
            fields.setdefault("execution_count", None)
            fields.setdefault("outputs", [])
            fields.pop("attachments", None)
        else:
            fields.pop("execution_count", None)
            fields.pop("outputs", None)
        margin = line_start.lstrip("\r\n")
        is_indented = margin != line_start
        text = json.dumps(
            fields,
            indent=margin[: len(margin) // 2] if is_indented else None,  # a cell is two levels deep
            separators=(",", ":") if '"cells":[' in self.text and not is_indented else None,
            ensure_ascii=self._escapes,
            sort_keys=not cell.fields,
        )
        return text.replace("\n", line_start)

    @property
    def _escapes(self) -> bool:
        return self.text.isascii() and bool(re.search(r"\\u(?!00[01])", self.text))

    def _new_fields(self) -> dict[str, Any]:
        return {"metadata": {}} | ({"id": secrets.token_hex(4)} if self._has_ids else {})

    def _spans(self, opening: int) -> list[tuple[int, int]]:
        """Where the items of the list, or the keys and values of the object, at `opening` lie."""
        spans: list[tuple[int, int]] = []
        at = opening + 1
        while (gap := _GAP.match(self.text, at)) and self.text[gap.end()] not in "]}":
            at = _DECODER.raw_decode(self.text, gap.end())[1]
            spans.append((gap.end(), at))
        return spans


def joined(text: object) -> str:
    """A text is stored as a string, or as a list of lines."""
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")


def _image_in(bundle: object) -> str | None:
    """A bundle holds one thing in several media types."""
    if not isinstance(bundle, dict):
        return None
    return next((joined(bundle[kind]) for kind in IMAGE_TYPES if kind in bundle), None)


def _is_cell(cell: object) -> bool:
    return (
        isinstance(cell, dict)
        and bool(re.fullmatch(r"\w+", str(cell.get("cell_type", ""))))
        and isinstance(cell["cell_type"], str)
        and isinstance(cell.get("source"), str | list)
    )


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


class NotebookText(Text):
    """A notebook as its cells."""

    def __init__(self, stored: Text) -> None:
        notebook = _parsed(stored)
        view = NotebookView(notebook)
        super().__init__(view.text.encode(errors="replace"), stored.shown, stored.deadline, "utf-8")
        self.notes.append(f"a notebook: in an edit, {view.how_to_edit}")
        cells = enumerate(notebook.cells, 1)
        self.images = [(number, image) for number, cell in cells for image in cell.images]


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def as_shown(text: Text) -> Text:
    """The cells, if this is a notebook. One that can't be parsed is shown as it is stored."""
    if not is_notebook(text.shown) or not text.size:
        return text
    try:
        return NotebookText(text)
    except Unreadable as error:
        text.notes.append(f"shown as it is stored, since {error}")
        return text


def check_write(path: str, content: str, appended_to: Text | None) -> None:
    """Refuse a write that would leave something else under a notebook's name."""
    if not is_notebook(path) or not content.strip():
        return
    if appended_to:
        if _is_valid(appended_to):
            raise ToolError(f"{path} was not changed: it is a notebook. Add a cell with an edit")
        return
    try:
        NotebookJson(content.removeprefix("\ufeff"))
    except Unreadable as error:
        raise ToolError(
            f"{path} was not written, since {error}. Send a whole notebook as JSON, or edit a cell"
        ) from None


def edited(text: Text, edit: Edit) -> Spliced:
    """An edit of the cells as they are shown; failing that, of the JSON, which must stay valid."""
    encoding = text.final_encoding()
    try:
        notebook = _parsed(text)
        view = NotebookView(notebook)
    except Unreadable:
        return splice(text.whole(), encoding, edit)
    old, new = (part.replace("\r\n", "\n") for part in (edit.old, edit.new))
    in_view = replace(edit, old=old, new=new).as_stored_in(view.text)
    if in_view.old not in view.text and old in notebook.text.replace("\r\n", "\n"):
        return checked(splice(text.whole(), encoding, edit), edit.shown)
    starts = list(in_view.starts_in(view.text))
    # What a cell printed often repeats its code, and is not what is meant.
    in_source = [at for at in starts if view.is_source(at, at + len(in_view.old))]
    starts = in_source or starts
    in_view.check(view.text, starts, text.size, encoding.codec)
    ends = [0, *(at + len(in_view.old) for at in starts)]
    kept = (view.text[end:at] for end, at in zip(ends, [*starts, None], strict=True))
    stored = notebook.with_cells(view.cells_in(in_view.new.join(kept), edit.shown))
    line = view.text.count("\n", 0, starts[0]) + 1
    return Spliced(encoding.bom + encoding.encode(stored, edit.shown), len(starts), line, encoding)


def with_view_changed(text: Text, change: Callable[[str], str]) -> Spliced | None:
    """`change` gets the cells as they are shown. None for a notebook that can't be parsed."""
    try:
        notebook = _parsed(text)
        view = NotebookView(notebook)
    except Unreadable:
        return None
    encoding = text.final_encoding()
    stored = notebook.with_cells(view.cells_in(change(view.text), text.shown))
    return Spliced(encoding.bom + encoding.encode(stored, text.shown), 1, 1, encoding)


def checked(result: Spliced, shown: str) -> Spliced:
    """An edit of the JSON must leave a notebook."""
    try:
        NotebookJson(result.encoding.decode(result.data))
    except Unreadable as error:
        raise ToolError(
            f"{shown} was not changed: after this edit {error}. Edit the cells as they are shown"
        ) from None
    return result


def _parsed(text: Text) -> NotebookJson:
    if text.size > MAX_NOTEBOOK_BYTES:
        raise Unreadable(f"it has over {MAX_NOTEBOOK_BYTES >> 20} MB")
    try:
        return NotebookJson(text.final_encoding().decode(text.whole(), "strict"))
    except UnicodeDecodeError as error:
        raise Unreadable(f"it is not valid {error.encoding}") from None


def _is_valid(text: Text) -> bool:
    try:
        _parsed(text)
    except Unreadable:
        return False
    return True
