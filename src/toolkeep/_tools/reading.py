"""`read_file`."""

from typing import Annotated

from pydantic import Field

from .._core.tier import Tier
from .._core.tool import keeps_time, tool
from .._files.encoding import UTF8
from .._files.text import Clipped, Text
from .._runtime.handles.paths import ReadPath
from .._sandbox.shell import with_notes

LINE_WIDTH = 2000
NOTE_BYTES = 300  # kept free of the output limit, for the notes at the end


@keeps_time
@tool(tier=Tier.READ_ONLY, timeout=10)
def read_file(
    path: ReadPath,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 2000,
    column: Annotated[int, Field(ge=1)] = 1,
    encoding: str | None = None,
) -> str:
    """Read a text file. Each line comes after its number and a tab, which aren't part of the file.

    Args:
        path: The file, relative to the workspace.
        offset: The first line to show, counting from 1.
        limit: The most lines to show.
        column: The first character of each line to show. Only for going on in a clipped line.
        encoding: Only to correct a wrong guess.
    """
    scope, offset = path._call, max(offset, 1)
    room = room_in(scope.max_bytes)
    width = max(1, min(room // 4 - 30, LINE_WIDTH * (10 if limit == 1 else 1)))
    stop = column - 1 + width
    rows: list[str] = []
    with scope.files.text(str(path), encoding) as text:
        for batch in text.lines(offset - 1, column - 1, stop):
            new = list(map("%6d\t%s".__mod__, enumerate(batch, offset + len(rows))))
            for index, line in enumerate(batch) if Clipped in map(type, batch) else ():
                if isinstance(line, Clipped):
                    new[index] += _clipped(offset + len(rows) + index, line.length, stop)
            rows += new
            room -= len("\n".join(new).encode()) + 1
            if len(rows) > limit or (room < 0 and len(rows) > 1):
                break
    if not rows:
        return "(empty file or offset beyond end of file)"
    notes, found = encoding_notes(text), len(rows)
    while len(rows) > limit or (room < 0 and len(rows) > 1):
        room += len(rows.pop().encode()) + 1
    if len(rows) < found:
        notes.append(f"more lines remain; go on with offset={offset + len(rows)}")
    page = "\n".join(rows)
    if "\0" in page:
        notes.insert(0, "NUL bytes are shown as \\0")
    return with_notes(page, notes)


def _clipped(number: int, size: int, stop: int) -> str:
    return (
        f"... [line clipped, of {size} characters; go on with "
        f"offset={number}, limit=1, column={stop + 1}]"
    )


def room_in(max_bytes: int) -> int:
    return max_bytes - min(NOTE_BYTES, max_bytes // 2)


def encoding_notes(text: Text) -> list[str]:
    notes = []
    if text.encoding and text.encoding.note:
        notes.append(text.encoding.note)
    if text.damaged:
        notes.append(f"bytes that aren't valid {(text.encoding or UTF8).codec} are shown as \ufffd")
    return notes
