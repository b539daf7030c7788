"""What a memory store does, written once for both databases."""

import logging
import math
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from .._core.errors import ConfigError
from . import _record, _rows, _text, _vectors
from ._database import Database
from ._embedder import Embedder, EmbedderError
from ._record import Memory, checked, checked_tags, checked_text, key_of
from ._search import newest, search

log = logging.getLogger("toolkeep")

PAGE = 500  # memories to a transaction, so that other writers get their turn
PATIENCE = 8.0  # how long an embedder is waited for, where somebody is waiting for us


@dataclass
class RequestLimits:
    """A call's limits, and afterwards why it had to do without vectors, if it had."""

    deadline: float = math.inf
    cancellation: threading.Event | None = None
    setback: str = ""

    def note(self, error: Exception) -> None:
        self.setback = str(error)
        log.warning("memory falls back on keywords: %s", error, exc_info=error.__cause__)


class Store:
    """Bad input raises `ValueError`; a database that fails or stays locked, `OSError`."""

    def __init__(self, connect: Callable[[], Database], embedder: object) -> None:
        adapted = None if embedder is None else Embedder(embedder)
        self._database = connect()
        self._vectors = _vectors.Vectors(self._database, adapted) if adapted else None
        if self._vectors:
            with self._database.reading() as db:
                signature = _vectors.recorded(db)
            with suppress(EmbedderError):  # it is asked again at each call
                if problem := self._vectors.mismatch(signature, time.monotonic() + PATIENCE):
                    warnings.warn(f"{problem}; until then, search is by keyword", stacklevel=3)

    def save(
        self,
        text: str,
        *,
        tags: Iterable[str] = (),
        source: str = "api",
        namespace: Hashable = None,
    ) -> Memory:
        """Save a text. One that is already there gains the tags and the time, and keeps its id."""
        return self.save_many([text], tags=tags, source=source, namespace=namespace)[0]

    def save_many(
        self,
        items: Iterable[str | Memory],
        *,
        tags: Iterable[str] = (),
        source: str = "api",
        namespace: Hashable = None,
    ) -> list[Memory]:
        """Save in order. The keywords apply to plain texts; a `Memory` keeps all its own fields."""
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise ValueError("save_many takes a list of texts; for one text, use save")
        like = Memory("", tags=checked_tags(tags), source=source, namespace=namespace)
        memories = [
            item if isinstance(item, Memory) else replace(like, text=item, id=_record.new_id())
            for item in items
        ]
        return self._save(memories, RequestLimits())

    def search(
        self, query: str, *, top_k: int = 5, tags: Iterable[str] = (), namespace: Hashable = None
    ) -> list[Memory]:
        """The memories that are related to the query and have all of the tags, best first."""
        return self._search(query, top_k, tags, namespace, RequestLimits())

    def forget(self, id: str, *, namespace: Hashable = None) -> bool:
        """Remove a memory. False if the namespace has none with this id."""
        return self._forget(id, namespace, RequestLimits())

    def export(self, *, namespace: Hashable = ...) -> Iterator[Memory]:
        """A namespace's memories, by default those of all, in the order they were first saved."""
        for page in self._pages(namespace):
            yield from page.values()

    def note(self, *, namespace: Hashable = None, session: Hashable = None) -> str:
        """A session's working note, or an empty string."""
        sql = "SELECT text FROM notes WHERE namespace = ? AND session = ?"
        with self._database.reading() as db:
            return "".join(text for (text,) in db.run(sql, key_of(namespace), key_of(session)))

    def set_note(self, text: str, *, namespace: Hashable = None, session: Hashable = None) -> None:
        """Replace a session's working note. An empty text removes it."""
        self._set_note(text, key_of(namespace), key_of(session), RequestLimits())

    def reembed(self) -> int:
        """Make every missing vector, or all if the embedder has changed. Gives how many."""
        if not self._vectors:
            raise ConfigError("this store has no embedder; open it with the one to embed with")
        return self._vectors.renew()

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _save(self, memories: list[Memory], errand: RequestLimits) -> list[Memory]:
        saved: list[Memory] = []
        due: dict[str, list[int]] = {}
        for key, batch in _batches([*map(checked, memories)]):
            entries = [(memory, _rows.cut(memory.text, key)) for memory in batch]
            with self._database.writing(key, errand.cancellation) as db:
                rows, stored = zip(*_rows.insert(db, key, entries), strict=True)
                passages = db.run("SELECT id FROM passages WHERE memory IN ?", [*rows])
            saved += stored
            due.setdefault(key, []).extend(id_ for (id_,) in passages)
        for key, ids in due.items():
            self._embed(key, ids, errand)
        return saved

    def _embed(self, key: str, due: list[int], errand: RequestLimits) -> None:
        try:
            if self._vectors:
                self._vectors.fill(key, errand.deadline, due)
        except (EmbedderError, OSError) as error:  # the texts are safe, and must be said to be
            errand.note(error)

    def _search(
        self,
        query: str,
        top_k: int,
        tags: Iterable[str],
        namespace: Hashable,
        errand: RequestLimits,
    ) -> list[Memory]:
        bare = checked_text(query, "the query", _record.MAX_QUERY).strip()
        if not isinstance(top_k, int) or not 1 <= top_k <= _record.MAX_TOP_K:
            raise ValueError(f"top_k must be a whole number from 1 to {_record.MAX_TOP_K}")
        key, vector = key_of(namespace), None
        terms = _text.tag_terms(checked_tags(tags), key)
        if not (bare or terms):
            raise ValueError("the query is empty; send a question, some words to look for, or tags")
        try:
            if self._vectors and bare:
                if not (vector := self._vectors.embedder.query(query, errand.deadline)):
                    raise EmbedderError("the embedder gave no usable vector for the query")
                with suppress(OSError, EmbedderError):  # catching up can wait for another call
                    self._vectors.fill(key, min(errand.deadline, time.monotonic() + PATIENCE))
        except EmbedderError as error:
            errand.note(error)
        with self._database.reading() as db:
            embedded = None
            try:
                if self._vectors and vector and (signature := self._vectors.verified(db)):
                    embedded = vector, signature
            except EmbedderError as error:
                errand.note(error)
            best = search(db, key, query, embedded, terms, top_k) if bare else []
            if not best:  # the query may be the name of a tag
                named = _text.tag_terms([bare] if bare else [], key)
                best = newest(db, key, terms + named, top_k)
            memories = _rows.select(db, "m.id IN ?", [passage.memory for _, passage in best])
        return [
            replace(
                memory := memories[p.memory], score=score, passage=memory.text[p.start : p.stop]
            )
            for score, p in best
        ]

    def _forget(self, id: str, namespace: Hashable, errand: RequestLimits) -> bool:
        key, name = key_of(namespace), checked_text(id, "the id", _record.MAX_LABEL)
        with self._database.writing(key, errand.cancellation) as db:
            found = _rows.delete(db, key, name)
        if found and not self._database.scrub():
            errand.setback = "the store is in use, so its log keeps the text for a while longer"
            log.warning("a memory was forgotten, but %s", errand.setback)
        return found

    def _set_note(self, text: str, key: str, session: str, errand: RequestLimits) -> None:
        checked_text(text, "the note", _record.MAX_NOTE)
        with self._database.writing(key, errand.cancellation) as db:
            db.run("DELETE FROM notes WHERE namespace = ? AND session = ?", key, session)
            if text.strip():
                db.run("INSERT INTO notes VALUES (?, ?, ?)", key, session, text)

    def _pages(self, namespace: Hashable = ...) -> Iterator[dict[int, Memory]]:
        """No transaction stays open while the caller has a page."""
        whose = [] if namespace is ... else [key_of(namespace)]
        condition = "namespace = ? AND " * len(whose) + f"m.id > ? ORDER BY m.id LIMIT {PAGE}"
        page: dict[int, Memory] = {}
        while True:
            with self._database.reading() as db:
                page = _rows.select(db, condition, *whose, max(page, default=0))
            if not page:
                return
            yield page

    def _copy(self, source: "Store") -> int:
        with source._database.reading() as db:
            signature = _vectors.recorded(db)
            notes = db.run("SELECT text, namespace, session FROM notes")
            keys = [key for (key,) in db.run("SELECT namespace FROM spaces ORDER BY id")]
        foreign = ""
        with suppress(EmbedderError):  # if it turns out to be another, that is noticed as a change
            foreign = self._vectors.mismatch(signature) if self._vectors else ""
        if signature and not foreign:
            _vectors.adopt_if_first(self._database, signature)
        count = 0
        for key in keys:
            for page in source._pages(_record.name_of(key)):
                self._copy_page(source, key, page)
                count += len(page)
            if self._vectors:
                self._embed(key, self._vectors.missing(key), RequestLimits())
        for text, key, session in notes:
            self._set_note(text, key, session, RequestLimits())
        return count

    def _copy_page(self, source: "Store", key: str, page: dict[int, Memory]) -> None:
        """Vectors come along if both stores have the same embedder's: they may have cost money."""
        sql = "SELECT memory, start, {} FROM passages WHERE memory IN ?"
        with source._database.reading() as db:
            theirs, rows = _vectors.recorded(db), db.run(sql.format("vector"), [*page])
            known = {(row, start): db.vector(stored) for row, start, stored in rows if stored}
        entries = [(memory, _rows.cut(memory.text, key)) for memory in page.values()]
        with self._database.writing(key) as db:
            was = dict(zip((row for row, _ in _rows.insert(db, key, entries)), page, strict=True))
            if theirs and (ours := _vectors.recorded(db)) and ours.agrees(theirs):
                places = {id_: (was[row], at) for row, at, id_ in db.run(sql.format("id"), [*was])}
                vectors = {id_: known[place] for id_, place in places.items() if place in known}
                _vectors.attach(db, _rows.space_of(db, key), vectors)


def checked_store(given: object) -> Store:
    if not isinstance(given, Store):
        raise ConfigError(
            "the memory must be a SqliteMemory or a PostgresMemory from toolkeep.memory, "
            f"not a {type(given).__name__}"
        )
    return given


def _batches(memories: list[Memory]) -> Iterator[tuple[str, list[Memory]]]:
    for key, run in groupby(memories, lambda memory: key_of(memory.namespace)):
        batch, size = [], 0
        for memory in run:
            batch.append(memory)
            size += max(1, len(memory.text) // _text.PASSAGE_BYTES)
            if size >= PAGE:
                yield key, batch
                batch, size = [], 0
        if batch:
            yield key, batch
