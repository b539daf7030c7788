"""`read_file`, for text, notebooks, documents and images."""

import os
from base64 import b64decode
from functools import partial
from typing import Annotated

from pydantic import Field

from .._core.call import Result, Tier
from .._core.errors import ToolError
from .._core.limits import MAX_IMAGES
from .._core.notes import with_notes
from .._core.tool import checks_own_deadline, tool
from .._documents import images
from .._documents.capped import run_capped
from .._documents.document import Document, parse_ranges
from .._documents.reading import is_document, read_document
from .._files import notebooks
from .._files.encoding import HEAD_BYTES, UTF8
from .._files.seen import END, Reading, Span
from .._files.text import Clipped, Text
from .._fs.errors import WORDINGS, Wording
from .._policy.secrets.filter import Filter
from .._runtime.handles.paths import ReadPath
from .._runtime.scope import Scope
from .rows import room_in

LINE_WIDTH = 2000
SINGLE_LINE_WIDTH = 20_000


@checks_own_deadline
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
    return read(scope, str(path), offset, limit, column, encoding, pages)


def read(
    scope: Scope,
    shown: str,
    offset: int,
    limit: int,
    column: int = 1,
    encoding: str | None = None,
    pages: str | None = None,
    *,
    whole: bool = False,
) -> str | Result:
    """`whole` is for a tool that has no `pages`."""
    room = room_in(scope.max_bytes)
    with scope.files.reading(shown) as reading:
        fd = reading.fd
        page = partial(
            _page,
            reading,
            scope.secrets,
            WORDINGS[scope.workspace.settings.tools.style],
            offset=max(offset, 1),
            limit=limit,
            column=column,
            room=room,
        )
        head = os.pread(fd, HEAD_BYTES, 0)
        if images.is_image(head):
            return read_image(scope, fd, shown)
        if is_document(shown, head):
            document = _document(scope, fd, shown, pages, whole=whole)
            return Result(page(_text_of(document, shown, scope)), images=document.images)
        stored = Text(fd, shown, scope.deadline, encoding)
        text = notebooks.as_shown(stored)
        images_of_cells = text.images if isinstance(text, notebooks.NotebookText) else []
        if images_of_cells and not whole:
            if pages and (result := read_cell_images(scope, shown, images_of_cells, pages)):
                reading.spans = []
                return result
            first_cell, _ = images_of_cells[0]
            text.notes.append(f'to see the images of a cell, send its number: pages="{first_cell}"')
        scope.filtered = lines = page(text)
        reading.encoding = stored.encoding
        if (
            whole
            and offset <= 1
            and (cells := read_cell_images(scope, shown, images_of_cells, "1-"))
        ):
            return Result(lines, images=cells.images)
        return lines


def document_text(scope: Scope, fd: int, shown: str) -> Text | None:
    """All of a document, for a stand-in that has no `pages`. None for any other file."""
    if not is_document(shown, os.pread(fd, HEAD_BYTES, 0)):
        return None
    return _text_of(_document(scope, fd, shown, None, whole=True), shown, scope)


def _document(scope: Scope, fd: int, shown: str, pages: str | None, *, whole: bool) -> Document:
    return read_document(fd, shown, pages=pages, whole=whole, deadline=scope.deadline)


def _text_of(document: Document, shown: str, scope: Scope) -> Text:
    markdown = document.text.replace("\0", "").encode(errors="replace")
    text = Text(markdown, shown, scope.deadline, "utf-8")
    text.notes += document.notes
    return text


def _page(
    reading: Reading,
    secrets: Filter,
    wording: Wording,
    text: Text,
    offset: int,
    limit: int,
    column: int,
    room: int,
) -> str:
    width = SINGLE_LINE_WIDTH if limit == 1 else LINE_WIDTH
    width = max(1, min(width, room // 4 - 30))  # a character can take four bytes
    stop = column - 1 + width
    rows: list[str] = []
    lines: list[str] = []
    room -= sum(map(len, text.notes))

    def is_too_long() -> bool:
        return len(rows) > limit or (room < 0 and len(rows) > 1)

    for batch in text.lines(offset - 1, column - 1, stop, secrets):
        new = _numbered(batch, offset + len(rows), stop, wording)
        rows += new
        lines += batch
        room -= len("\n".join(new).encode()) + 1
        if is_too_long():
            break
    if not rows:
        reading.spans = [((offset, 1), END)]
        return with_notes("(empty file or offset beyond end of file)", text.notes)
    notes, found = notes_on(text), len(rows)
    while is_too_long():
        room += len(rows.pop().encode()) + 1
    reading.spans = _spans(lines[: len(rows)], offset, column, is_last=len(rows) == found)
    if len(rows) < found:
        notes.append(
            f"more lines remain; go on with {wording.next_page.format(line=offset + len(rows))}"
        )
    page = "\n".join(rows)
    if "\0" in page:
        notes.insert(0, "NUL bytes are shown as \\0")
    return with_notes(page, notes)


def _spans(lines: list[str], first: int, column: int, *, is_last: bool) -> list[Span]:
    """What these lines show of the file, each from `column` on."""
    after = first + len(lines)
    spans = [((after, 1), END)] if is_last else []
    if column == 1 and Clipped not in map(type, lines):
        return [((first, 1), (after, 1)), *spans]
    for number, line in enumerate(lines, first):
        end = (number, column + len(line)) if isinstance(line, Clipped) else (number + 1, 1)
        spans.append(((number, column), end))
    return spans


def _numbered(lines: list[str], first: int, stop: int, wording: Wording) -> list[str]:
    rows = list(map("%6d\t%s".__mod__, enumerate(lines, first)))  # twice as fast as a loop
    if Clipped in map(type, lines):
        for index, line in enumerate(lines):
            if isinstance(line, Clipped):
                advice = wording.rest_of_line.format(line=first + index, column=stop + 1)
                rows[index] += f"... [line clipped, of {line.length} characters; {advice}]"
    return rows


def notes_on(text: Text) -> list[str]:
    """What the model should know about how this text was read."""
    encoding = text.encoding or UTF8
    notes = list(text.notes)
    if encoding.note:
        notes.append(encoding.note)
    if text.damaged:
        notes.append(f"bytes that aren't valid {encoding.codec} are shown as \ufffd")
    return notes


def read_image(scope: Scope, source: int | bytes, shown: str) -> Result:
    """`source` is a descriptor or the content."""
    try:
        picture = run_capped(images.fitted, source, libraries=["PIL"], deadline=scope.deadline)
    except ToolError as error:
        raise ToolError(f"{shown} can't be shown: {error.message}") from None
    return Result(f"{shown}: {picture.description}", images=(picture.image,))


def read_cell_images(
    scope: Scope, shown: str, cell_images: list[tuple[int, str]], pages: str
) -> Result | None:
    """The images of the cells that `pages` names. None if those have none."""
    ranges = parse_ranges(pages)
    wanted = [
        (number, encoded)
        for number, encoded in cell_images
        if any(first <= number <= (last or number) for first, last in ranges)
    ]
    if not wanted:
        return None
    results = [
        _image_or_reason(scope, encoded, f"{shown}, cell {number}")
        for number, encoded in wanted[:MAX_IMAGES]
    ]
    notes = ["for the cells' text, leave pages out"]
    if len(wanted) > MAX_IMAGES:
        notes.append(f"images after the first {MAX_IMAGES} are left out; send fewer cells")
    text = with_notes("\n".join(result.text for result in results), notes)
    return Result(text, images=tuple(image for result in results for image in result.images))


def _image_or_reason(scope: Scope, encoded: str, shown: str) -> Result:
    try:
        return read_image(scope, b64decode(encoded), shown)
    except ValueError:
        return Result(f"{shown} can't be shown: its image is not valid base64")
    except ToolError as error:
        scope.deadline.check()
        return Result(error.message)
