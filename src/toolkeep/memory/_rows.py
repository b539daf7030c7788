"""Puts memories into the tables, and takes them out."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from . import _text, _vectors
from ._database import Transaction
from ._record import Memory, checked_tags, name_of, new_id


class Cut(NamedTuple):
    """A passage, ready to be stored. It is made before the lock is taken."""

    start: int
    stop: int
    length: int
    asks: bool
    terms: str


def cut(text: str, namespace: str) -> list[Cut]:
    cuts = []
    for start, stop in _text.spans(text):
        terms = _text.passage_terms(text[start:stop], namespace)
        cuts.append(Cut(start, stop, len(terms), _text.asks(text[start:stop]), " ".join(terms)))
    return cuts


def select(db: Transaction, condition: str, *values: object) -> dict[int, Memory]:
    rows = db.run(
        f"""SELECT m.id, name, text, tags, source, time, namespace
        FROM memories m JOIN spaces s ON s.id = space WHERE {condition}""",
        *values,
    )
    return {
        row: Memory(
            text,
            tags=tuple(json.loads(tags)),
            source=source,
            time=datetime.fromisoformat(time),
            namespace=name_of(namespace),
            id=name,
        )
        for row, name, text, tags, source, time, namespace in rows
    }


def space_of(db: Transaction, namespace: str) -> int:
    rows = db.run("SELECT id FROM spaces WHERE namespace = ?", namespace)
    rows = rows or db.run("INSERT INTO spaces (namespace) VALUES (?) RETURNING id", namespace)
    return int(rows[0][0])


def insert(
    db: Transaction, namespace: str, entries: Iterable[tuple[Memory, list[Cut]]]
) -> list[tuple[int, Memory]]:
    """Each memory's row, and the memory as it is now stored."""
    space, saved, terms = space_of(db, namespace), [], 0
    [(first,)] = db.run("SELECT last_position FROM spaces WHERE id = ?", space)
    position = first
    for memory, cuts in entries:
        digest = hashlib.sha256(f"{namespace} {memory.text.strip()}".encode()).hexdigest()[:32]
        if same := select(db, "digest = ?", digest):
            [(row, old)] = same.items()
            tags = checked_tags(old.tags + memory.tags)
            memory = replace(old, tags=tags, time=max(old.time, memory.time))
            sql = "UPDATE memories SET tags = ?, time = ? WHERE id = ?"
            db.run(sql, json.dumps(tags), memory.time.isoformat(), row)
        else:
            while not (added := _add(db, space, digest, memory)):
                memory = replace(memory, id=new_id())  # another text has that id
            [(row,)] = added
            for piece in cuts:
                position, terms = position + 1, terms + piece.length
                db.run(
                    """INSERT INTO passages (space, position, memory, start, stop, length, asks,
                    terms) VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
                    *(space, position, row, *piece),
                )
        for tag in _text.tag_terms(memory.tags, namespace):
            db.run("INSERT INTO tags VALUES (?, ?) ON CONFLICT DO NOTHING", tag, row)
        saved.append((row, memory))
    db.run(
        """UPDATE spaces SET passages = passages + ?, terms = terms + ?, last_position = ?
        WHERE id = ?""",
        *(position - first, terms, position, space),
    )
    return saved


def _add(db: Transaction, space: int, digest: str, memory: Memory) -> list[tuple[int]]:
    return db.run(
        """INSERT INTO memories (space, digest, name, time, source, tags, text)
        VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id""",
        *(space, digest, memory.id, memory.time.isoformat(), memory.source),
        *(json.dumps(memory.tags), memory.text),
    )


def delete(db: Transaction, namespace: str, name: str) -> bool:
    rows = db.run(
        """DELETE FROM memories WHERE space = (SELECT id FROM spaces WHERE namespace = ?)
        AND name = ? RETURNING id, space, tags""",
        *(namespace, name),
    )
    for row, space, tags in rows:
        terms = _text.tag_terms(json.loads(tags), namespace)
        db.run("DELETE FROM tags WHERE tag IN ? AND memory = ?", terms, row)
        gone = db.run("DELETE FROM passages WHERE memory = ? RETURNING length, vector", row)
        sql = "UPDATE spaces SET passages = passages - ?, terms = terms - ? WHERE id = ?"
        db.run(sql, len(gone), sum(length for length, _ in gone), space)
        if vectors := [db.vector(stored) for _, stored in gone if stored]:
            _vectors.tally(db, space, vectors, -1)
    return bool(rows)
