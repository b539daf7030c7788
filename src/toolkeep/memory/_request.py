"""What a store does, written once for both databases, within the limits of one call."""

import logging
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

from . import _ranking, _record, _rows
from ._database import Database, Transaction, Vector, tagged
from ._dates import named_dates
from ._models import RERANK_CANDIDATES, RERANK_TIMEOUT, ModelError, Reranker
from ._ranking import Hit
from ._record import Memory, checked, checked_tags, checked_text, checked_top_k, key_of
from ._search import Embedded, Ranking, Scope, Search, newest, similar_to
from ._terms import PASSAGE_BYTES, Terms, tag_terms
from ._vectors import CATCH_UP, Vectors

T = TypeVar("T")

log = logging.getLogger("toolkeep")

PAGE = 500  # memories to a transaction, so that other writers get their turn
EMBEDDER_TIMEOUT = 8.0  # where somebody is waiting for us
ROUNDS = (10, 100, 1000)  # how many are ranked, each time that a reader pages past the last


@dataclass(frozen=True)
class Parts:
    """What an open store consists of."""

    database: Database
    vectors: Vectors | None
    reranker: Reranker | None


@dataclass
class Fallbacks:
    """Why a request did without each of these, in words fit for an agent. Empty if it did not."""

    embedder: str = ""
    reranker: str = ""
    scrub: str = ""


class Request:
    """`deadline` is a `time.monotonic()`, and bounds the waits for models."""

    def __init__(
        self, parts: Parts, deadline: float = math.inf, cancellation: threading.Event | None = None
    ) -> None:
        self.parts = parts
        self.fallbacks = Fallbacks()
        self._database = parts.database
        self._deadline = deadline
        self._cancellation = cancellation

    def save(self, memories: Iterable[Memory]) -> list[Memory]:
        saved: list[Memory] = []
        due: dict[str, list[int]] = {}
        valid = [*map(checked, memories)]
        for key, run in groupby(valid, lambda memory: key_of(memory.namespace)):
            for batch in batches(run, lambda memory: memory.text):
                entries = [_rows.prepared(memory, self.terms(key)) for memory in batch]
                with self._database.writing(key, self._cancellation) as db:
                    rows, stored = zip(*_rows.insert(db, key, entries), strict=True)
                    due.setdefault(key, []).extend(_rows.passages_of(db, rows))
                saved += stored
        for key, ids in due.items():
            self.embed(key, ids)
        return saved

    def update(
        self, id: str, text: str, tags: Iterable[str] | None, namespace: Hashable
    ) -> tuple[Memory, Memory]:
        """Gives the memory as it was, and as it is."""
        key, labels = key_of(namespace), None if tags is None else checked_tags(tags)
        entry = _rows.prepared(checked(Memory(text, id=id, namespace=namespace)), self.terms(key))
        with self._database.writing(key, self._cancellation) as db:
            row, old, new = _rows.correct(db, key, entry, labels)
            due = _rows.passages_of(db, [row])
        self.scrub()
        self.embed(key, due)
        return old, new

    def embed(self, key: str, due: list[int]) -> None:
        try:
            if self.parts.vectors:
                self.parts.vectors.fill(key, self._deadline, due)
        except (ModelError, OSError) as error:  # the texts are safe, and must be said to be
            self._without_vectors(error)

    def similar_to(self, memory: Memory) -> list[Memory]:
        """Other memories that say nearly the same as this saved one, or its opposite."""
        with self._database.reading() as db:
            return similar_to(db, self.terms(key_of(memory.namespace)), memory)

    def search(
        self, query: str, top_k: int, tags: Iterable[str], namespace: Hashable
    ) -> list[Memory]:
        bare = checked_text(query, "the query", _record.MAX_QUERY).strip()
        top_k, key = checked_top_k(top_k), key_of(namespace)
        hashed_tags = tag_terms(checked_tags(tags), key)
        if not (bare or hashed_tags):
            raise ValueError("the query is empty; send a question, some words to look for, or tags")
        count = max(top_k, RERANK_CANDIDATES) if self.parts.reranker else top_k
        vector = self.query_vector(query, [key]) if bare else None
        dates = named_dates(bare, self._database.language)
        with self._database.reading() as db:
            hits, equals = Ranking([], [])
            if bare:
                scope = Scope(self.terms(key), tagged(hashed_tags))
                search = Search(db, [scope], query, self._comparable(db, vector), dates)
                hits, equals = search.ranking(count)
            if not hits:  # the query may be the name of a tag
                named = tag_terms([bare] if bare else [], key)
                hits = newest(db, key, hashed_tags + named, top_k)
                return _found(hits, _memories(db, hits))
            hits = hits[:count]
            memories = _memories(db, [*hits, _ranking.newest_of(equals or hits)])
        hits = self._reranked(query, hits, memories)
        return _found(_ranking.with_newest(hits[:top_k], equals), memories)

    def ranked(
        self,
        db: Transaction,
        scopes: Sequence[Scope],
        query: str,
        vector: Vector | None,
        count: int,
    ) -> dict[int, float]:
        """Scores by row, best first: `count` or more, if so many are related.

        A ranking depends a little on its length. So each round keeps the order of the one before,
        and pages of any size neither repeat nor skip a memory.
        """
        dates = named_dates(query, self._database.language)
        search = Search(db, scopes, query, self._comparable(db, vector), dates)
        scores: dict[int, float] = {}
        lowest = 1.0
        for size in ROUNDS:
            reranks = self.parts.reranker and size < RERANK_CANDIDATES
            hits, equals = search.ranking(RERANK_CANDIDATES if reranks else size)
            if reranks:
                hits = hits[:RERANK_CANDIDATES]
                hits = self._reranked(query, hits, _memories(db, hits))
            for score, passage in _ranking.with_newest(hits[:size], equals):
                if passage.memory not in scores:
                    lowest = scores[passage.memory] = min(score, lowest)
            if len(scores) >= count or len(hits) < size:
                break
        return scores

    def forget(self, id: str, namespace: Hashable) -> str | None:
        """Gives the text that was forgotten, if the namespace had the id."""
        key, name = key_of(namespace), checked_text(id, "the id", _record.MAX_LABEL)
        with self._database.writing(key, self._cancellation) as db:
            text = _rows.delete(db, key, name)
        if text:
            self.scrub()
        return text

    def scrub(self) -> None:
        if not self._database.scrub():
            self.fallbacks.scrub = (
                "the store is in use, so its log keeps the text for a while longer"
            )
            log.warning("a text was removed from memory, but %s", self.fallbacks.scrub)

    def worded_like(self, text: str, namespace: Hashable) -> list[Memory]:
        with self._database.reading() as db:
            return _rows.worded_like(db, key_of(namespace), text)

    def set_note(self, text: str, namespace: Hashable, session: Hashable) -> None:
        checked_text(text, "the note", _record.MAX_NOTE)
        key, session_key = key_of(namespace), key_of(session)
        with self._database.writing(key, self._cancellation) as db:
            db.run("DELETE FROM notes WHERE namespace = ? AND session = ?", key, session_key)
            if text.strip():
                db.run("INSERT INTO notes VALUES (?, ?, ?)", key, session_key, text)

    def pages(self, key: str | None) -> Iterator[dict[int, Memory]]:
        """A namespace's memories, or everyone's. No transaction stays open between two pages."""
        whose = "namespace = ?" if key else "substr(namespace, 1, 1) <> ?"
        condition = f"{whose} AND m.id > ? ORDER BY m.id LIMIT {PAGE}"
        page: dict[int, Memory] = {}
        while True:
            with self._database.reading() as db:
                page = _rows.select(db, condition, key or _record.ITEMS, max(page, default=0))
            if not page:
                return
            yield page

    def terms(self, key: str) -> Terms:
        return Terms(self._database.language, key)

    def query_vector(self, query: str, keys: Iterable[str]) -> Vector | None:
        """It also spends a moment on the vectors that these namespaces lack."""
        if not (vectors := self.parts.vectors):
            return None
        try:
            if not (vector := vectors.embedder.query(query, self._deadline)):
                raise ModelError("the embedder gave no usable vector for the query")
        except ModelError as error:
            self._without_vectors(error)
            return None
        if self._database.is_writable:
            with suppress(OSError, ModelError):  # catching up can wait for another call
                enough = time.monotonic() + CATCH_UP
                for key in keys:
                    if time.monotonic() < enough:
                        vectors.fill(key, self._within(EMBEDDER_TIMEOUT))
        return vector

    def _comparable(self, db: Transaction, vector: Vector | None) -> Embedded | None:
        try:
            if self.parts.vectors and vector and (signature := self.parts.vectors.verified(db)):
                return Embedded(vector, signature)
        except ModelError as error:
            self._without_vectors(error)
        return None

    def _reranked(self, query: str, hits: list[Hit], memories: dict[int, Memory]) -> list[Hit]:
        if not self.parts.reranker or len(hits) < 2:
            return hits
        passages = [_passage_text(hit, memories) for hit in hits]
        try:
            scores = self.parts.reranker.scores(query, passages, self._within(RERANK_TIMEOUT))
        except ModelError as error:
            self.fallbacks.reranker = str(error)
            log.warning("memory keeps its plain order: %s", error, exc_info=error.__cause__)
            return hits
        return _ranking.blended(hits, scores)

    def _within(self, seconds: float) -> float:
        return min(self._deadline, time.monotonic() + seconds)

    def _without_vectors(self, error: Exception) -> None:
        self.fallbacks.embedder = str(error)
        log.warning("memory falls back on keywords: %s", error, exc_info=error.__cause__)


def _memories(db: Transaction, hits: Iterable[Hit]) -> dict[int, Memory]:
    return _rows.select(db, "m.id IN ?", [hit.passage.memory for hit in hits])


def _passage_text(hit: Hit, memories: dict[int, Memory]) -> str:
    return memories[hit.passage.memory].text[hit.passage.start : hit.passage.stop]


def _found(hits: Iterable[Hit], memories: dict[int, Memory]) -> list[Memory]:
    return [
        replace(memories[hit.passage.memory], score=hit.score, passage=_passage_text(hit, memories))
        for hit in hits
    ]


def batches(writes: Iterable[T], text_of: Callable[[T], str | None]) -> Iterator[list[T]]:
    """Each is one transaction, and short enough for other writers to get their turn."""
    batch, size = [], 0
    for write in writes:
        batch.append(write)
        size += max(1, len(text_of(write) or "") // PASSAGE_BYTES)
        if size >= PAGE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
