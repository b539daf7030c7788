"""`read_file`."""

import os
from base64 import b64decode
from functools import partial
from typing import Annotated

from pydantic import Field

from .._core.call import Result
from .._core.errors import ToolError
from .._core.limits import MAX_IMAGES
from .._core.notes import with_notes
from .._core.tier import Tier
from .._core.tool import keeps_time, tool
from .._files import images, notebooks
from .._files.capped import run_capped
from .._files.documents.document import Document
from .._files.documents.reading import is_document, read_document
from .._files.documents.selection import parse_ranges
from .._files.encoding import HEAD_BYTES, UTF8
from .._files.text import Clipped, Text
from .._runtime.handles.paths import ReadPath
from .._runtime.scope import Scope
from .rows import room_in

LINE_WIDTH = 2000


@keeps_time
@tool(tier=Tier.READ_ONLY, timeout=30)
def read_file(
    scope: Scope,
    path: ReadPath,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 2000,
    column: Annotated[int, Field(ge=1)] = 1,
    encoding: str | None = None,
    pages: str | None = None,
) -> str | Result:
    """Show what one file holds: text, image, PDF, Office document or notebook.

    A line's number and tab are no part of the file.

    Args:
        path: Relative to the workspace.
        offset: The first line.
        limit: How many lines.
        column: Only to go on in a clipped line.
        encoding: Only to correct a wrong guess.
        pages: Only for a document, such as 3-5.
    """
    shown, room = str(path), room_in(scope.max_bytes)
    page = partial(_page, offset=max(offset, 1), limit=limit, column=column, room=room)
    with scope.files.reading(shown, from_start=offset <= 1 and column == 1) as fd:
        head = os.pread(fd, HEAD_BYTES, 0)
        if images.is_image(head):
            picture = _picture(scope, fd, shown)
            return Result(f"{shown}: {picture.description}", images=(picture.image,))
        if is_document(shown, head):
            document = _document(scope, fd, shown, pages, whole=False)
            return Result(page(_text_of(document, shown, scope)), images=document.images)
        text = notebooks.as_shown(Text(fd, shown, scope.checkpoint, encoding), scope.checkpoint)
    if isinstance(text, notebooks.NotebookText):
        cells = {number: cell.images for number, cell in enumerate(text.cells, 1) if cell.images}
        if cells and (wanted := _picked(cells, pages or "")):
            return _cell_images(scope, shown, wanted)
        if cells:
            example = f'pages="{min(cells)}"'
            text.remarks.append(f"to see a cell's images, send its number, as in {example}")
    return page(text)


def document_text(scope: Scope, fd: int, shown: str) -> Text | None:
    """All of a document, for a stand-in that has no `pages`. None for any other file."""
    if not is_document(shown, os.pread(fd, HEAD_BYTES, 0)):
        return None
    return _text_of(_document(scope, fd, shown, None, whole=True), shown, scope)


def _document(scope: Scope, fd: int, shown: str, pages: str | None, *, whole: bool) -> Document:
    return read_document(
        fd, shown, pages=pages, whole=whole, deadline=scope.deadline, checkpoint=scope.checkpoint
    )


def _text_of(document: Document, shown: str, scope: Scope) -> Text:
    markdown = document.text.replace("\0", "").encode(errors="replace")
    text = Text(markdown, shown, scope.checkpoint, "utf-8")
    text.remarks += document.notes
    return text


def _picked(cells: dict[int, list[str]], pages: str) -> dict[int, list[str]]:
    ranges = parse_ranges(pages)
    return {
        number: found
        for number, found in cells.items()
        if any(first <= number <= (last or number) for first, last in ranges)
    }


def _cell_images(scope: Scope, shown: str, cells: dict[int, list[str]]) -> Result:
    found = [(number, image) for number, in_cell in cells.items() for image in in_cell]
    lines, shown_images = [], []
    for number, encoded in found[:MAX_IMAGES]:
        name = f"{shown}, cell {number}"
        try:
            picture = _picture(scope, b64decode(encoded), name)
        except ValueError:
            lines.append(f"{name} can't be shown: its image is not valid base64")
        except ToolError as error:
            scope.checkpoint()
            lines.append(error.message)
        else:
            lines.append(f"{name}: {picture.description}")
            shown_images.append(picture.image)
    notes = ["for the cells' text, leave pages out"]
    if len(found) > MAX_IMAGES:
        notes.append(f"images after the first {MAX_IMAGES} are left out; send fewer cells")
    return Result(with_notes("\n".join(lines), notes), images=tuple(shown_images))


def _picture(scope: Scope, source: int | bytes, shown: str) -> images.Picture:
    try:
        return run_capped(
            images.fitted,
            source,
            libraries=["PIL"],
            deadline=scope.deadline,
            checkpoint=scope.checkpoint,
        )
    except ToolError as error:
        raise ToolError(f"{shown} can't be shown: {error.message}") from None


def _page(text: Text, offset: int, limit: int, column: int, room: int) -> str:
    width = max(1, min(room // 4 - 30, LINE_WIDTH * (10 if limit == 1 else 1)))
    stop = column - 1 + width
    rows: list[str] = []
    room -= sum(map(len, text.remarks))
    for batch in text.lines(offset - 1, column - 1, stop):
        new = _numbered(batch, offset + len(rows), stop)
        rows += new
        room -= len("\n".join(new).encode()) + 1
        if len(rows) > limit or (room < 0 and len(rows) > 1):
            break
    if not rows:
        return with_notes("(empty file or offset beyond end of file)", text.remarks)
    notes, found = notes_on(text), len(rows)
    while len(rows) > limit or (room < 0 and len(rows) > 1):
        room += len(rows.pop().encode()) + 1
    if len(rows) < found:
        notes.append(f"more lines remain; go on with offset={offset + len(rows)}")
    page = "\n".join(rows)
    if "\0" in page:
        notes.insert(0, "NUL bytes are shown as \\0")
    return with_notes(page, notes)


def _numbered(lines: list[str], first: int, stop: int) -> list[str]:
    rows = list(map("%6d\t%s".__mod__, enumerate(lines, first)))  # twice as fast as a loop
    if Clipped in map(type, lines):
        for index, line in enumerate(lines):
            if isinstance(line, Clipped):
                rows[index] += (
                    f"... [line clipped, of {line.length} characters; go on with "
                    f"offset={first + index}, limit=1, column={stop + 1}]"
                )
    return rows


def notes_on(text: Text) -> list[str]:
    """What the model should know about how this text was read."""
    encoding = text.encoding or UTF8
    damage = f"bytes that aren't valid {encoding.codec} are shown as \ufffd" * text.damaged
    return [note for note in (*text.remarks, encoding.note, damage) if note]
