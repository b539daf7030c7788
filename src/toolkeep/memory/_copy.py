"""Copies one store into another. Vectors come along where they can: they may have cost money."""

from contextlib import suppress

from . import _rows, _vectors
from ._models import ModelError
from ._record import Memory, name_of
from ._request import Request

_PASSAGES = "SELECT memory, start, {} FROM passages WHERE memory IN ?"


def copy(source: Request, target: Request) -> int:
    """Gives how many memories."""
    with source.parts.database.reading() as db:
        signature = _vectors.recorded(db)
        notes = db.run("SELECT text, namespace, session FROM notes")
        keys = [key for (key,) in db.run("SELECT namespace FROM namespaces ORDER BY id")]
    vectors, is_foreign = target.parts.vectors, False
    with suppress(ModelError):  # if it turns out to be another, that is noticed as a change
        is_foreign = bool(vectors and vectors.mismatch(signature))
    if signature and not is_foreign:
        _vectors.record_first_embedder(target.parts.database, signature)
    count = 0
    for key in keys:
        for page in source.pages(key):
            _copy_page(source, target, key, page)
            count += len(page)
        if vectors:
            target.embed(key, vectors.missing(key))
    for text, key, session in notes:
        target.set_note(text, name_of(key), name_of(session))
    return count


def _copy_page(source: Request, target: Request, key: str, page: dict[int, Memory]) -> None:
    with source.parts.database.reading() as db:
        theirs = _vectors.recorded(db)
        rows = db.run(_PASSAGES.format("vector"), [*page])
        vectors = {(row, start): db.vector(stored) for row, start, stored in rows if stored}
    entries = [_rows.prepared(memory, target.terms(key)) for memory in page.values()]
    with target.parts.database.writing(key) as db:
        new_rows = [row for row, _ in _rows.insert(db, key, entries)]
        old_row = dict(zip(new_rows, page, strict=True))
        ours = _vectors.recorded(db)
        if theirs and ours and ours.agrees(theirs):
            passages = db.run(_PASSAGES.format("id"), new_rows)
            places = {id_: (old_row[row], start) for row, start, id_ in passages}
            _vectors.attach(db, {id_: vectors[at] for id_, at in places.items() if at in vectors})
