"""Copies one store into another. Vectors come along where they can: they may have cost money."""

from contextlib import suppress

from . import _items, _rows, _vectors
from ._database import Transaction
from ._models import ModelError
from ._record import ITEMS, Memory, name_of
from ._request import Request

_PASSAGES = "SELECT memory, start, {} FROM passages WHERE memory IN ?"


def copy(source: Request, target: Request) -> int:
    """Gives how many memories and items."""
    with source.parts.database.reading() as db:
        signature = _vectors.recorded(db)
        notes = db.run("SELECT text, namespace, session FROM notes")
        keys = [key for (key,) in db.run("SELECT namespace FROM namespaces ORDER BY id")]
        items = [row for (row,) in db.run("SELECT id FROM items ORDER BY id")]
    vectors, is_foreign = target.parts.vectors, False
    with suppress(ModelError):  # if it turns out to be another, that is noticed as a change
        is_foreign = bool(vectors and vectors.mismatch(signature))
    if signature and not is_foreign:
        _vectors.record_first_embedder(target.parts.database, signature)
    count = len(items)
    for start in range(0, count, _items.READ_AT_ONCE):
        _copy_items(source, target, items[start : start + _items.READ_AT_ONCE])
    for key in keys:
        for page in () if key.startswith(ITEMS) else source.pages(key):
            _copy_page(source, target, key, page)
            count += len(page)
        if vectors:
            target.embed(key, vectors.missing(key))
    for text, key, session in notes:
        target.set_note(text, name_of(key), name_of(session))
    return count


def _copy_page(source: Request, target: Request, key: str, page: dict[int, Memory]) -> None:
    with source.parts.database.reading() as db:
        vectors = _CarriedVectors(db, [*page])
    entries = [_rows.prepared(memory, target.terms(key)) for memory in page.values()]
    with target.parts.database.writing(key) as db:
        new_rows = [row for row, _ in _rows.insert(db, key, entries)]
        vectors.attach(db, dict(zip(new_rows, page, strict=True)))


def _copy_items(source: Request, target: Request, rows: list[int]) -> None:
    """An item that the target has in a later version stays."""
    with source.parts.database.reading() as db:
        found = _items.as_changes(db, rows)
        old_rows = {change.name: memory for change, memory in found if memory}
        vectors = _CarriedVectors(db, [*old_rows.values()])
    changes = [change for change, _ in found]
    entries = _items.entries_of(changes, target)
    with target.parts.database.writing(_items.lock_for(c.namespace for c in changes)) as db:
        sql = "SELECT name, updated FROM items WHERE name IN ?"
        ours = dict(db.run(sql, [change.name for change in changes]))
        newer = [change for change in changes if change.updated > ours.get(change.name, 0)]
        for new_rows in _items.write(db, newer, entries).values():
            vectors.attach(db, {row: old_rows[name] for name, row in new_rows.items()})


class _CarriedVectors:
    """The vectors of some of the source's memories."""

    def __init__(self, db: Transaction, rows: list[int]) -> None:
        self._signature = _vectors.recorded(db)
        found = db.run(_PASSAGES.format("vector"), rows)
        self._vectors = {(row, start): db.vector(stored) for row, start, stored in found if stored}

    def attach(self, db: Transaction, old_rows: dict[int, int]) -> None:
        """`old_rows` has the source's row for each of the target's, all of one namespace."""
        ours, vectors = _vectors.recorded(db), self._vectors
        if self._signature and ours and ours.agrees(self._signature):
            passages = db.run(_PASSAGES.format("id"), [*old_rows])
            places = {id_: (old_rows[row], start) for row, start, id_ in passages}
            _vectors.attach(db, {id_: vectors[at] for id_, at in places.items() if at in vectors})
