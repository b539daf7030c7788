"""Format 1 to 2. Format 1 kept changes and contents in the database, and an index of the tree."""

import os
import shutil
import stat
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import apsw

from .database import SCHEMA, Damaged
from .lines import LineWriter
from .records import State


def from_format_1(connection: apsw.Connection, folder: str) -> None:
    """The database changes last, so a migration that is cut short starts again."""
    shutil.rmtree(f"{folder}/steps", ignore_errors=True)
    by_step, seen = defaultdict(list), None
    for row in connection.execute("SELECT * FROM changes ORDER BY id"):
        if row[-1] != zlib.crc32(repr(tuple(row[:-1])).encode()):
            raise Damaged("a record of a change is altered")
        # A disputed change was there once for each step that may have made it.
        if row[1] is not None and not (row[7] and row[2:7] == seen):
            by_step[row[1]].append(row)
        seen = row[2:7]
    steps = []
    number: Any
    for number, *about, position, undone, _, _ in connection.execute(
        "SELECT * FROM steps"
    ).fetchall():
        size = _write_step(connection, folder, number, by_step[number])
        ended = by_step[number][-1][0] if by_step[number] else position
        steps.append((number, *about, position, ended, undone, size))
    facts = connection.execute(
        "SELECT * FROM facts WHERE name IN ('horizon', 'settings')"
    ).fetchall()
    os.sync()
    with connection:
        for table in ("facts", "contents", "entries", "steps", "changes"):
            connection.execute(f"DROP TABLE {table}")
        connection.execute(SCHEMA)
        connection.executemany("REPLACE INTO facts VALUES (?, ?)", facts)
        connection.executemany("INSERT INTO steps VALUES (?,?,?,?,?,?,?,?,0,'[]',?)", steps)
        connection.execute("INSERT INTO facts SELECT 'used', ifnull(sum(bytes), 0) FROM steps")


def _write_step(connection: apsw.Connection, folder: str, step: int, rows: list[Any]) -> int:
    """Returns its size."""
    os.makedirs(own := f"{folder}/steps/{step}", 0o700)

    def state(mode: int, digest: bytes | None) -> State:
        data = connection.execute("SELECT data FROM contents WHERE digest = ?", [digest]).get
        if not digest:
            return State(mode)
        if stat.S_ISLNK(mode):
            return State(mode, digest=os.fsdecode(data or b""))
        if data is not None:  # otherwise a restore finds it missing
            Path(own, digest.hex()).write_bytes(data)
        return State(mode, "", digest.hex(), f"{step}/{digest.hex()}")

    lines = LineWriter(f"{own}/journal")
    try:
        for time, _, name, old_mode, old, new_mode, new, disputed, _ in rows:
            doubt = "unsaved" if old is None or new is None else "disputed" if disputed else ""
            lines.write(["change", time, os.fsdecode(name), state(old_mode, old), False, doubt])
            lines.write(["after", time, state(new_mode, new)])
    finally:
        lines.close()
    return sum(path.stat().st_size for path in Path(own).iterdir())
