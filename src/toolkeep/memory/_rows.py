"""Puts memories into the tables, and takes them out."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from . import _vectors
from ._database import Transaction
from ._record import Memory, checked_tags, name_of, new_id
from ._terms import Terms, asks, spans, tag_terms, wording


class PassageRow(NamedTuple):
    """A passage, ready to be stored."""

    start: int
    stop: int
    length: int
    asks: bool
    terms: str


class Entry(NamedTuple):
    """A memory, with all that can be worked out before the lock is taken."""

    memory: Memory
    digest: str  # the same text is the same memory
    wording: int
    passages: list[PassageRow]


def prepared(memory: Memory, terms: Terms) -> Entry:
    text, namespace = memory.text, terms.namespace
    digest = digest_of(namespace, text.strip())
    return Entry(memory, digest, wording(text, namespace), passage_rows(text, terms))


def digest_of(namespace: str, text: str) -> str:
    return hashlib.sha256(f"{namespace} {text}".encode()).hexdigest()[:32]


def passage_rows(text: str, terms: Terms) -> list[PassageRow]:
    passages = []
    for start, stop in spans(text):
        passage = text[start:stop]
        found = terms.of_passage(passage)
        passages.append(PassageRow(start, stop, len(found), asks(passage), " ".join(found)))
    return passages


def select(db: Transaction, condition: str, *values: object) -> dict[int, Memory]:
    """Memories by their rows."""
    rows = db.run(
        f"""SELECT m.id, name, text, tags, source, time, namespace
        FROM memories m JOIN namespaces n ON n.id = space WHERE {condition}""",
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
    rows = db.run("SELECT id FROM namespaces WHERE namespace = ?", namespace)
    rows = rows or db.run("INSERT INTO namespaces (namespace) VALUES (?) RETURNING id", namespace)
    return int(rows[0][0])


def insert(db: Transaction, namespace: str, entries: Sequence[Entry]) -> list[tuple[int, Memory]]:
    """Each entry's row, and its memory as stored. A text that is there gains tags and the time."""
    space = space_of(db, namespace)
    rows = _rows_by_digest(db, entries)
    known = select(db, "m.id IN ?", [*rows.values()])
    stored = {digest: known[row] for digest, row in rows.items()}
    sql = "SELECT name FROM memories WHERE name IN ? AND space + 0 = ?"
    taken = {name for (name,) in db.run(sql, [entry.memory.id for entry in entries], space)}
    new, saved = [], []
    for entry in entries:
        memory = entry.memory
        if old := stored.get(entry.digest):
            tags = checked_tags(old.tags + memory.tags)
            memory = replace(old, tags=tags, time=max(old.time, memory.time))
        else:
            memory = replace(memory, id=new_id()) if memory.id in taken else memory
            taken.add(memory.id)
            new.append(entry)
        stored[entry.digest] = memory
        saved.append(memory)
    _update(db, {row: stored[digest] for digest, row in rows.items()})
    rows |= _add(db, space, [entry._replace(memory=stored[entry.digest]) for entry in new])
    _add_tags(db, namespace, {row: stored[digest] for digest, row in rows.items()})
    return [(rows[entry.digest], memory) for entry, memory in zip(entries, saved, strict=True)]


def _rows_by_digest(db: Transaction, entries: Iterable[Entry]) -> dict[str, int]:
    digests = [entry.digest for entry in entries]
    return dict(db.run("SELECT digest, id FROM memories WHERE digest IN ?", digests))


def _update(db: Transaction, memories: dict[int, Memory]) -> None:
    db.run_many(
        "UPDATE memories SET tags = ?, time = ? WHERE id = ?",
        [(json.dumps(each.tags), each.time.isoformat(), row) for row, each in memories.items()],
    )
    db.run_many(
        "UPDATE passages SET time = ? WHERE memory = ?",
        [(each.time.timestamp(), row) for row, each in memories.items()],
    )


def _add(db: Transaction, space: int, entries: Sequence[Entry]) -> dict[str, int]:
    """Add new memories with their passages. Gives their rows by digest."""
    db.run_many(
        """INSERT INTO memories (space, digest, name, time, source, tags, text)
        VALUES (?, ?, ?, ?, ?, ?, ?)""",
        [
            (space, digest, m.id, m.time.isoformat(), m.source, json.dumps(m.tags), m.text)
            for m, digest, _, _ in entries
        ],
    )
    rows = _rows_by_digest(db, entries)
    _add_passages(db, space, {rows[entry.digest]: entry for entry in entries})
    return rows


def _add_passages(
    db: Transaction, space: int, entries: dict[int, Entry], free: Sequence[int] = ()
) -> None:
    """They take the `free` positions, which are in a row, if they fit. Or else they come last."""
    [(last,)] = db.run("SELECT last_position FROM namespaces WHERE id = ?", space)
    passages = [(row, entry, piece) for row, entry in entries.items() for piece in entry.passages]
    first = min(free) if free and len(passages) <= len(free) else last + 1
    db.run_many(
        """INSERT INTO passages (space, position, memory, time, wording, start, stop, length, asks,
        terms) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        [
            (space, place, row, entry.memory.time.timestamp(), entry.wording, *piece)
            for place, (row, entry, piece) in enumerate(passages, first)
        ],
    )
    end = first + len(passages) - 1
    db.index_terms(f"space = {space} AND position BETWEEN {first} AND {end}")
    sql = """UPDATE namespaces SET passages = passages + ?, terms = terms + ?, last_position = ?
        WHERE id = ?"""
    term_count = sum(piece.length for _, _, piece in passages)
    db.run(sql, len(passages), term_count, max(last, end), space)


def _add_tags(db: Transaction, namespace: str, memories: dict[int, Memory]) -> None:
    db.run_many(
        "INSERT INTO tags VALUES (?, ?) ON CONFLICT DO NOTHING",
        [(tag, row) for row, each in memories.items() for tag in tag_terms(each.tags, namespace)],
    )


def correct(
    db: Transaction, namespace: str, entry: Entry, tags: tuple[str, ...] | None
) -> tuple[int, Memory, Memory]:
    """The memory with the entry's id takes its text. Gives the row, what it was and what it is."""
    name = entry.memory.id
    found = select(db, "namespace = ? AND name = ?", namespace, name)
    if not found:
        raise ValueError(f"no memory has the id {name!r}; search for it, or save the text as new")
    [(row, old)] = found.items()
    if twins := db.run("SELECT name FROM memories WHERE digest = ? AND id <> ?", entry.digest, row):
        raise ValueError(
            f"the memory {twins[0][0]!r} has this text already; forget {name!r} if it is wrong"
        )
    tags = old.tags if tags is None else tags
    new = replace(old, text=entry.memory.text, tags=tags, time=entry.memory.time)
    space = space_of(db, namespace)
    free = _unindex(db, namespace, space, row, old.tags)
    sql = "UPDATE memories SET digest = ?, text = ?, tags = ?, time = ? WHERE id = ?"
    db.run(sql, entry.digest, new.text, json.dumps(tags), new.time.isoformat(), row)
    _add_passages(db, space, {row: entry}, free)
    _add_tags(db, namespace, {row: new})
    return row, old, new


def delete(db: Transaction, namespace: str, name: str) -> str | None:
    """Gives the text of the memory, if there was one."""
    sql = """DELETE FROM memories WHERE space = (SELECT id FROM namespaces WHERE namespace = ?)
        AND name = ? RETURNING id, space, tags, text"""
    rows = db.run(sql, namespace, name)
    if not rows:
        return None
    [(row, space, tags, text)] = rows
    _unindex(db, namespace, space, row, json.loads(tags))
    return str(text)


def _unindex(
    db: Transaction, namespace: str, space: int, row: int, tags: Iterable[str]
) -> list[int]:
    """Remove a memory's tags and passages. Gives the positions that they had."""
    db.run("DELETE FROM tags WHERE tag IN ? AND memory = ?", tag_terms(tags, namespace), row)
    gone = db.run("DELETE FROM passages WHERE memory = ? RETURNING position, length, vector", row)
    sql = "UPDATE namespaces SET passages = passages - ?, terms = terms - ? WHERE id = ?"
    db.run(sql, len(gone), sum(length for _, length, _ in gone), space)
    if vectors := [db.vector(stored) for _, _, stored in gone if stored]:
        _vectors.update_total(db, space, vectors, -1)
    return [position for position, _, _ in gone]


def passages_of(db: Transaction, rows: Iterable[int]) -> list[int]:
    return [id_ for (id_,) in db.run("SELECT id FROM passages WHERE memory IN ?", [*rows])]


def worded_like(db: Transaction, namespace: str, text: str) -> list[Memory]:
    """The memories that differ from the text only in case, spacing or final punctuation."""
    same = """m.id IN (SELECT memory FROM passages WHERE wording = ?
        AND space = (SELECT id FROM namespaces WHERE namespace = ?)) ORDER BY m.id"""
    return [*select(db, same, wording(text, namespace), namespace).values()]
