"""Gathers and scores candidates from both indexes: a query's, or those a new memory may correct."""

import math
import operator
import time
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from . import _ranking, _vectors
from ._database import EXACT_UP_TO, Transaction, Vector, tagged
from ._dates import NamedDate, Period
from ._models import Signature, dot, unit
from ._ranking import Hit, Passage, Query, QueryDates, QueryVector
from ._record import Memory
from ._rows import select
from ._terms import Terms

CANDIDATES = 40
MAX_CANDIDATES = 2000
_COLUMNS = "time, position, memory, start, stop, terms, length, asks"
_BY_ID = "id IN ? AND space + 0 = ?"  # the sum keeps a planner from reading the whole namespace
_BY_POSITION = "position IN ? AND space = ?"

MAX_NAMED = 5
MIN_SIMILARITY = 0.5  # on a scale from unrelated, 0, to the same, 1
_COMPARED = 20


class Embedded(NamedTuple):
    """A query's vector, and the embedder that made both it and the store's."""

    vector: Vector
    signature: Signature


class Ranking(NamedTuple):
    hits: list[Hit]
    equals: list[Hit]  # those that match about as well as the best


class Search:
    """One query in one snapshot of a namespace. `tags` are hashed."""

    def __init__(
        self,
        db: Transaction,
        terms: Terms,
        text: str,
        embedded: Embedded | None,
        *,
        tags: Sequence[str] = (),
        dates: Sequence[NamedDate] = (),
    ) -> None:
        self._db = db
        self._tags = tags
        sql = "SELECT id, passages, terms, vectors, total FROM namespaces WHERE namespace = ?"
        rows = db.run(sql, terms.namespace) or [(0, 0, 0, 0, None)]
        [(self._space, passages, length, self._vector_count, total)] = rows
        wanted, only_stop_words = terms.of_query(text)
        self._frequencies = db.frequencies(wanted)
        # SQL for a passage's `to_query` and `to_centre`, with its values.
        self._cosines: tuple[str, list[object]] = ("NULL, 0", [])
        vector = self._query_vector(embedded, total) if embedded and self._vector_count else None
        self.query = Query(
            _ranking.weights(self._frequencies, passages),
            needed=len(wanted) if only_stop_words else 1,
            mean_length=length / passages if length else 1,
            vector=vector,
            dates=self._query_dates(dates, terms) if dates and passages else None,
        )

    def ranking(self, count: int) -> Ranking:
        """Sure to hold the best `count` memories, as far as the indexes can tell."""
        query = self.query
        own, best_bm25 = _ranking.own_scores(query, self.candidates(count))
        best = _ranking.shortlist(query, own)
        equals = _ranking.equals_of_best(query, best)
        # The final score needs the neighbours of the best, which may not be candidates.
        steps = (0, *_ranking.NEIGHBOUR_OFFSETS)
        places = {hit.passage.position + step for hit in best[: count + 5] for step in steps}
        known = [hit for hit in own if hit.passage.position in places]
        missing = places - {hit.passage.position for hit in known}
        around, _ = _ranking.own_scores(query, self._load(_BY_POSITION, [*missing]), best_bm25)
        if len(equals) > count // 2:
            equals += _ranking.own_scores(query, self._newest_like(best[0].passage), best_bm25)[0]
        return Ranking(_ranking.rank(query, known + around), equals)

    def candidates(self, count: int) -> list[Passage]:
        dated = self._from_named_dates(count)
        limit = max(CANDIDATES, 2 * count)
        while True:
            found = self._load(_BY_ID, self._matching(limit) + self._nearest(limit) + dated)
            # A few long memories can take all the places with their passages.
            crowded = len(found) >= limit and len({each.memory for each in found}) < 2 * count
            if not crowded or limit >= MAX_CANDIDATES:
                return found
            limit = min(8 * limit, MAX_CANDIDATES)

    def _query_vector(self, embedded: Embedded, total: bytes) -> QueryVector:
        vector, signature = embedded
        centre = _ranking.centre(array("d", total), self._vector_count)
        norm = math.hypot(*centre)
        cosine = f"CASE WHEN vector IS NOT NULL THEN ? * (1 - {self._db.distance}(vector, ?)) END"
        self._cosines = f"{cosine}, {cosine}", [1.0, vector, norm, unit(centre if norm else vector)]
        self._embedding = vector
        self._centred = array("f", map(operator.sub, vector, centre))
        min_cosine = _ranking.min_cosine(signature.chance, signature.spread, self._vector_count)
        return QueryVector(dot(vector, centre), norm**2, min_cosine)

    def _query_dates(self, dates: Sequence[NamedDate], terms: Terms) -> QueryDates:
        ends = (f"(SELECT {end}(time) FROM passages WHERE space = ?)" for end in ("min", "max"))
        [times] = self._db.run(f"SELECT {', '.join(ends)}", self._space, self._space)
        first, last = (time.gmtime(seconds).tm_year for seconds in times)
        periods = [period for date in dates for period in date.periods(range(first, last + 1))]
        return QueryDates(periods, [terms.of_query(date.phrase).terms for date in dates])

    def _load(self, which: str, keys: list[int]) -> list[Passage]:
        cosines, values = self._cosines
        sql = f"SELECT {_COLUMNS}, {cosines} FROM passages WHERE {which} AND {tagged(self._tags)}"
        rows = self._db.run(sql, *values, keys, self._space) if keys else []
        return [Passage(*row) for row in rows]

    def _ids(self, condition: str, order: str, limit: int, *values: object) -> list[int]:
        sql = f"""SELECT id FROM passages WHERE {condition} AND {tagged(self._tags)}
            ORDER BY {order}, id DESC LIMIT {limit}"""
        return [id_ for (id_,) in self._db.run(sql, *values)]

    def _matching(self, limit: int, condition: str | None = None) -> list[int]:
        weights = self.query.weights
        if not weights:
            return []
        if condition is None and not self._tags:
            leading = _ranking.leading(weights, self._frequencies, limit)
            return self._db.matching(leading, weights, None, limit)
        among = f"{condition or 'true'} AND {tagged(self._tags)}"
        return self._db.matching([*weights], weights, among, limit)

    def _nearest(self, limit: int) -> list[int]:
        if not self.query.vector:
            return []
        if self._vector_count > EXACT_UP_TO and not self._tags:
            return self._db.nearest(
                self._space, self._embedding, 2 * limit
            )  # only roughly in order
        return self._exactly_nearest(f"space = {self._space}", limit)

    def _exactly_nearest(self, condition: str, limit: int) -> list[int]:
        order = f"{self._db.distance}(vector, ?)"
        return self._ids(f"{condition} AND vector IS NOT NULL", order, limit, self._centred)

    def _from_named_dates(self, count: int) -> list[int]:
        """The best by each measure among the memories from then, and the latest of those."""
        dates = self.query.dates
        if not (dates and dates.periods):
            return []
        near = self._during(dates.widened())
        if not self._ids(near, "time DESC", 1):
            return []
        ids = self._ids(self._during(dates.periods), "time DESC", count)
        ids += self._matching(CANDIDATES, near)
        if self.query.vector:
            latest = f"SELECT id FROM passages WHERE {near} ORDER BY time DESC, id DESC"
            ids += self._exactly_nearest(f"id IN ({latest} LIMIT {EXACT_UP_TO})", CANDIDATES)
        return ids

    def _during(self, periods: Sequence[Period]) -> str:
        each = (
            f"(space = {self._space} AND time >= {start} AND time < {stop})"
            for start, stop in periods
        )
        return f"({' OR '.join(each)})"

    def _newest_like(self, best: Passage) -> list[Passage]:
        """Many older memories may have kept the newest one like them from being a candidate."""
        terms = _ranking.matched_terms(self.query, best)
        if not terms or min(self._frequencies[term] for term in terms) <= CANDIDATES // 2:
            return []
        return self._load(_BY_ID, self._ids(self._db.having(terms), "time + 0 DESC", 1))


def newest(db: Transaction, namespace: str, tags: Sequence[str], count: int) -> list[Hit]:
    """The start of each of the latest memories that have these tags. They all match fully."""
    sql = f"""SELECT {_COLUMNS}, NULL, 0 FROM passages WHERE {tagged(tags)} AND start = 0
        AND space + 0 = (SELECT id FROM namespaces WHERE namespace = ?)
        ORDER BY time + 0 DESC, memory DESC LIMIT {MAX_CANDIDATES}"""
    hits = (Hit(1.0, Passage(*row)) for row in db.run(sql, namespace))
    return _ranking.best_of_each(hits)[:count]


def similar_to(db: Transaction, terms: Terms, memory: Memory) -> list[Memory]:
    """The closest first. A long memory is compared by its first passage."""
    rows = db.run(
        """SELECT memory, stop, vector FROM passages WHERE start = 0 AND memory =
        (SELECT m.id FROM memories m JOIN namespaces n ON n.id = space
        WHERE name = ? AND namespace = ?)""",
        memory.id,
        terms.namespace,
    )
    if not rows:  # it has been forgotten already
        return []
    [(own_row, stop, stored)] = rows
    text, signature = memory.text[:stop], _vectors.recorded(db)
    embedded = Embedded(db.vector(stored), signature) if stored and signature else None
    wanted = set(terms.of_query(text).terms)
    candidates = Search(db, terms, text, embedded).candidates(MAX_NAMED)
    others = [passage for passage in candidates if passage.memory != own_row]

    def rough_score(passage: Passage) -> tuple[float, float]:
        shared = sum(term in passage.terms for term in wanted) / (len(wanted) or 1)
        return shared + (passage.to_query or 0), passage.time

    passages = sorted(others, key=rough_score, reverse=True)[:_COMPARED]
    memories = select(db, "m.id IN ?", [passage.memory for passage in passages])
    scores: dict[int, float] = {}
    for passage in passages:
        other = memories[passage.memory].text[passage.start : passage.stop]
        score = _overlap(wanted, set(terms.of_query(other).terms))
        if embedded and passage.to_query is not None:
            chance = embedded.signature.chance
            score = (score + 2 * (passage.to_query - chance) / max(1 - chance, 1e-6)) / 3
        if score >= MIN_SIMILARITY:
            scores.setdefault(passage.memory, score)
    closest = sorted(scores, key=scores.__getitem__, reverse=True)
    return [memories[row] for row in closest[:MAX_NAMED]]


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / (math.sqrt(len(first) * len(second)) or 1)
