"""Reads and writes the history's rows."""

import hashlib
import json
import os
import re
import secrets
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import apsw

from .database import PAGE_BYTES, Damaged
from .records import NO_ENTRY, Change, Conversation, Entry, Kind, State, Step, as_stored

_ENTRY = "mode, digest, size, version, ctime"
_PAGE = 100  # steps


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


class Tables:
    def __init__(self, connection: apsw.Connection) -> None:
        self.execute: Callable[..., Any] = connection.execute
        self.facts: dict[str, Any] = dict(self.execute("SELECT name, value FROM facts"))

    def set_fact(self, name: str, value: str | int) -> None:
        if self.facts.get(name) != value:
            self.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))
            self.facts[name] = value

    def used_bytes(self) -> int:
        pages, free = self.execute("PRAGMA page_count; PRAGMA freelist_count").get
        return int(pages - free) * PAGE_BYTES

    # The index

    def entry(self, path: str) -> Entry:
        query = f"SELECT {_ENTRY} FROM entries WHERE folder = ? AND name = ?"
        row = self.execute(query, _key(path)).fetchone()
        return _entry(*row) if row else NO_ENTRY

    def entries_in(self, folder: str) -> dict[str, Entry]:
        """By name. The folder's path ends in `/`, or is empty for the workspace itself."""
        query = f"SELECT name, {_ENTRY} FROM entries WHERE folder = ?"
        rows = self.execute(query, [os.fsencode(folder)])
        return {_name(name): _entry(*row) for name, *row in rows}

    def put_entry(self, path: str, entry: Entry) -> None:
        if entry == NO_ENTRY:
            self.execute("DELETE FROM entries WHERE folder = ? AND name = ?", _key(path))
        else:
            row = (*_key(path), *entry.state, entry.size, entry.version, entry.ctime)
            self.execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def remove_entries_below(self, path: str) -> list[tuple[str, Entry]]:
        start = os.fsencode(path)
        rows = self.execute(
            "DELETE FROM entries WHERE folder >= ? AND folder < ? "
            f"RETURNING folder, name, {_ENTRY}",
            (start + b"/", start + b"0"),  # the character after the slash
        )
        removed = [(os.fsdecode(folder) + _name(name), _entry(*row)) for folder, name, *row in rows]
        if removed:
            self.set_fact("epoch", secrets.token_hex(8))
        return removed

    def indexed_bytes(self) -> int:
        return int(self.execute("SELECT total(size) FROM entries WHERE digest NOT NULL").get)

    # Contents

    def has_content(self, digest: bytes) -> bool:
        return bool(self.execute("SELECT 1 FROM contents WHERE digest = ?", [digest]).get)

    def add_content(self, digest: bytes, data: bytes) -> None:
        self.execute("INSERT INTO contents VALUES (?, ?)", (digest, data))

    def content(self, state: State, path: str) -> bytes:
        if not state.digest:
            return b""
        data = self.execute("SELECT data FROM contents WHERE digest = ?", [state.digest]).get
        if not isinstance(data, bytes) or digest_of(data) != state.digest:
            raise Damaged(f"its copy of {path} is missing or altered")
        return data

    # Changes

    @property
    def horizon(self) -> int:
        """How many changes have been dropped to make room."""
        return int(self.facts.get("horizon", 0))

    def position(self) -> int:
        return int(self.execute("SELECT max(id) FROM changes").get or self.horizon)

    def add_change(self, change: Change) -> None:
        step, path, before, after, disputed = change
        row = (self.position() + 1, step, os.fsencode(path), *before, *after, int(disputed))
        self.execute("INSERT INTO changes VALUES (?,?,?,?,?,?,?,?,?)", (*row, _checksum(row)))

    def has_changed(self, step: Step, path: str) -> bool:
        query = "SELECT 1 FROM changes WHERE id > ? AND step = ? AND path = ? LIMIT 1"
        return bool(self.execute(query, (step.position, step.id, os.fsencode(path))).get)

    def changes_of(self, step: Step) -> list[Change]:
        return [change for change in self.changes_since(step.position) if change.step == step.id]

    def changes_since(self, position: int, until: int = sys.maxsize) -> list[Change]:
        """Oldest first. A wrong row could make a restore delete a file, so each is checked."""
        position = max(position, self.horizon)
        query = "SELECT * FROM changes WHERE id > ? AND id <= ? ORDER BY id"
        rows = self.execute(query, (position, until)).fetchall()
        changes = []
        for expected, row in enumerate(rows, position + 1):
            if row[0] != expected or row[-1] != _checksum(row[:-1]):
                raise Damaged("a record of a change is missing or altered")
            changes.append(_change(*row[1:-1]))
        return changes

    # Steps

    def add_step(
        self,
        kind: Kind,
        conversation: Conversation,
        title: str,
        *,
        expires: float | None = None,
        paths: Iterable[str] = (),
    ) -> Step:
        now, position, named = time.time(), self.position(), frozenset(paths)
        title = title.encode(errors="backslashreplace").decode()
        row = (kind, _text(conversation), title, now, position, expires, json.dumps([*named]))
        number = self.execute(
            "INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?); SELECT last_insert_rowid()",
            row,
        ).get
        return Step(number, kind, conversation, title, now, position, False, expires, named)

    def extend_step(self, number: int, kind: Kind, expires: float) -> None:
        self.execute("UPDATE steps SET kind = ?, expires = ? WHERE id = ?", (kind, expires, number))

    def prolong_steps(self, alive_at: float, seconds: float) -> None:
        self.execute(
            "UPDATE steps SET expires = expires + ? WHERE expires > ?", (seconds, alive_at)
        )

    def end_step(self, number: int) -> None:
        self.execute("UPDATE steps SET expires = NULL, paths = '[]' WHERE id = ?", [number])

    def remove_step(self, number: int) -> None:
        self.execute("DELETE FROM steps WHERE id = ?", [number])

    def mark_undone(self, number: int) -> None:
        self.execute("UPDATE steps SET undone = 1 WHERE id = ?", [number])

    def step(self, number: int) -> Step | None:
        return next(self._steps("WHERE id = ?", number), None)

    def running_steps(self) -> list[Step]:
        return list(self._steps("WHERE expires IS NOT NULL ORDER BY id"))

    def steps(self) -> Iterator[Step]:
        """Newest first."""
        newest = self.execute("SELECT max(id) FROM steps").get or 0
        for last in range(newest, 0, -_PAGE):
            yield from self._steps("WHERE id <= ? AND id > ? ORDER BY id DESC", last, last - _PAGE)

    def _steps(self, clause: str, *values: int) -> Iterator[Step]:
        rows = self.execute(f"SELECT * FROM steps {clause}", values).fetchall()
        return (_step(*row) for row in rows)


def _key(path: str) -> tuple[bytes, bytes]:
    folder, slash, name = os.fsencode(path).rpartition(b"/")
    return folder + slash, name


def _text(conversation: Conversation) -> str:
    return json.dumps(as_stored(conversation))


def _name(stored: object) -> str:
    if not isinstance(stored, bytes) or stored in (b"", b".", b"..") or re.search(b"[/\0]", stored):
        raise Damaged("a record of a path is altered")
    return os.fsdecode(stored)


def _entry(*row: Any) -> Entry:
    mode, digest, size, version, ctime = row
    match row:
        case int(), bytes() | None, int(), str(), int() if 0 <= mode <= 0xFFFF:
            return Entry(State(mode, digest), size, version, ctime)
    raise Damaged("a record of a path is altered")


def _change(*row: Any) -> Change:
    step, path, before_mode, before_digest, after_mode, after_digest, disputed = row
    before, after = State(before_mode, before_digest), State(after_mode, after_digest)
    return Change(step, os.fsdecode(path), before, after, bool(disputed))


def _step(*row: Any) -> Step:
    number, kind, conversation, title, started, position, undone, expires, paths = row
    with suppress(ValueError, TypeError):
        user, session = json.loads(conversation)
        kind, named = Kind(kind), frozenset(json.loads(paths))
        match title, started, position, expires:
            case str(), float(), int(), float() | None if 0 <= started < 1e11:
                who = user, session
                return Step(
                    number, kind, who, title, started, position, bool(undone), expires, named
                )
    raise Damaged("a record of a step is altered")


def _checksum(row: tuple[object, ...]) -> int:
    return zlib.crc32(repr(row).encode())
