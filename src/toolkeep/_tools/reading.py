"""`read_file`."""

from typing import Annotated

from pydantic import Field

from .._host.handles import ReadPath
from .._host.shell import with_notes
from .._host.text import Text
from .._values.tier import Tier
from .._values.tool import tool

LINE_WIDTH = 2000
NOTE_BYTES = 300  # kept free of the output limit, for the notes at the end


@tool(tier=Tier.READ_ONLY, timeout=10)
def read_file(
    path: ReadPath,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 2000,
    column: Annotated[int, Field(ge=1)] = 1,
) -> str:
    """Read a text file. Each line comes after its number and a tab, which aren't part of the file.

    Args:
        path: The file, relative to the workspace.
        offset: The first line to show, counting from 1.
        limit: The most lines to show.
        column: The first character of each line to show. Only for going on in a clipped line.
    """
    scope, offset = path._call, max(offset, 1)
    room = room_in(scope.most_bytes)
    width = max(1, min(room // 4 - 30, LINE_WIDTH * (10 if limit == 1 else 1)))
    rows: list[str] = []
    notes: list[str] = []
    with scope.files.text(str(path)) as text:
        for number, line in enumerate(text.lines(offset - 1, column - 1, width), offset):
            row = f"{number:6d}\t{line.text}"
            if line.length >= column + width:
                row += (
                    f"... [line clipped at {line.length} characters; go on with "
                    f"offset={number}, limit=1, column={column + width}]"
                )
            room -= (len(row) if row.isascii() else len(row.encode())) + 1
            if len(rows) == limit or (room < 0 and rows):
                notes.append(f"more lines remain; go on with offset={number}")
                break
            rows.append(row)
        if not rows:
            return "(empty file or offset beyond end of file)"
        return with_notes("\n".join(rows), encoding_notes(text) + notes)


def room_in(most_bytes: int) -> int:
    return most_bytes - min(NOTE_BYTES, most_bytes // 2)


def encoding_notes(text: Text) -> list[str]:
    notes = []
    if text.encoding and text.encoding.codec != "utf-8":
        notes.append(f"encoding: {text.encoding}")
    if text.damaged:
        notes.append(f"bytes that aren't valid {text.settle().codec} are shown as \ufffd")
    return notes
