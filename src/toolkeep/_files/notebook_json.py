"""A notebook's JSON, with the place of each cell in it, so that the others can keep their bytes."""

import json
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from .._core.limits import IMAGE_TYPES

_GAP = re.compile(r"[\s,:]*")  # between the parts of JSON that is known to be valid
_DECODER = json.JSONDecoder()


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
