"""Gathers and scores candidates from both indexes: a query's, or those a new memory may correct."""

import math
import operator
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from . import _ranking, _vectors
from ._database import ALL, EXACT_UP_TO, Transaction, Vector, tagged
from ._dates import NamedDate, Period
from ._models import Signature, dot, unit
from ._ranking import Hit, Passage, Query, QueryDates, QueryVector
from ._record import Memory
from ._rows import select
from ._terms import Terms

CANDIDATES = 40
MAX_CANDIDATES = 2000
_SPAN = 1 << 32  # of positions to a namespace, so that no passage has a neighbour in another
_COLUMNS = f"time, space * {_SPAN} + position, memory, start, stop, terms, length, asks"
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


class Scope(NamedTuple):
    """A namespace to search, and a condition on those of its passages that may be found."""

    terms: Terms
    only: str = ALL


class _Space(NamedTuple):
    """A scope, as it is stored."""

    id: int
    passages: int
    length: int
    vectors: int
    total: bytes | None
    only: str
    terms: dict[str, str]  # its own hash for each of the query's terms


class Search:
    """One query in one snapshot of some namespaces, which are scored as if they were one.

    Each namespace hashes its terms in its own way. The query is spelled as in the first.
    """

    def __init__(
        self,
        db: Transaction,
        scopes: Sequence[Scope],
        text: str,
        embedded: Embedded | None,
        dates: Sequence[NamedDate] = (),
    ) -> None:
        self._db = db
        self._spaces = _spaces(db, scopes, [text, *(date.phrase for date in dates)])
        terms, spaces = scopes[0].terms, self._spaces.values()
        wanted, only_stop_words = terms.of_query(text)
        self._frequencies = db.frequencies([s.terms[term] for s in spaces for term in wanted])
        pooled: Counter[str] = Counter()
        for space in spaces:
            pooled.update({term: self._frequencies.get(space.terms[term], 0) for term in wanted})
        passages, length = sum(s.passages for s in spaces), sum(s.length for s in spaces)
        self._vector_count = sum(space.vectors for space in spaces)
        # SQL for a passage's `to_query` and `to_centre`, with its values.
        self._cosines: tuple[str, list[object]] = ("NULL, 0", [])
        self.query = Query(
            _ranking.weights({term: n for term, n in pooled.items() if n}, passages),
            needed=len(wanted) if only_stop_words else 1,
            mean_length=length / passages if length else 1,
            vector=self._query_vector(embedded) if embedded and self._vector_count else None,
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
        around, _ = _ranking.own_scores(query, self._at(missing), best_bm25)
        if len(equals) > count // 2:
            equals += _ranking.own_scores(query, self._newest_like(best[0].passage), best_bm25)[0]
        return Ranking(_ranking.rank(query, known + around), equals)

    def candidates(self, count: int) -> list[Passage]:
        return [each for space in self._spaces.values() for each in self._candidates(space, count)]

    def _candidates(self, space: _Space, count: int) -> list[Passage]:
        dated = self._from_named_dates(space, count)
        limit = max(CANDIDATES, 2 * count)
        while True:
            ids = self._matching(space, limit) + self._nearest(space, limit) + dated
            found = self._load(space, _BY_ID, ids)
            # A few long memories can take all the places with their passages.
            crowded = len(found) >= limit and len({each.memory for each in found}) < 2 * count
            if not crowded or limit >= MAX_CANDIDATES:
                return found
            limit = min(8 * limit, MAX_CANDIDATES)

    def _query_vector(self, embedded: Embedded) -> QueryVector:
        vector, signature = embedded
        totals = [array("d", space.total) for space in self._spaces.values() if space.total]
        centre = _ranking.centre([*map(sum, zip(*totals, strict=True))], self._vector_count)
        norm = math.hypot(*centre)
        cosine = f"CASE WHEN vector IS NOT NULL THEN ? * (1 - {self._db.distance}(vector, ?)) END"
        self._cosines = f"{cosine}, {cosine}", [1.0, vector, norm, unit(centre if norm else vector)]
        self._embedding = vector
        self._centred = array("f", map(operator.sub, vector, centre))
        min_cosine = _ranking.min_cosine(signature.chance, signature.spread, self._vector_count)
        return QueryVector(dot(vector, centre), norm**2, min_cosine)

    def _query_dates(self, dates: Sequence[NamedDate], terms: Terms) -> QueryDates:
        ends = (f"(SELECT {end}(time) FROM passages WHERE space = ?)" for end in ("min", "max"))
        sql = f"SELECT {', '.join(ends)}"
        times = [seconds for id_ in self._spaces for seconds in self._db.run(sql, id_, id_)[0]]
        first, last = (time.gmtime(end(times)).tm_year for end in (min, max))
        periods = [period for date in dates for period in date.periods(range(first, last + 1))]
        return QueryDates(periods, [terms.of_query(date.phrase).terms for date in dates])

    def _load(self, space: _Space, which: str, keys: list[int]) -> list[Passage]:
        cosines, values = self._cosines
        sql = f"SELECT {_COLUMNS}, {cosines} FROM passages WHERE {which} AND {space.only}"
        rows = self._db.run(sql, *values, keys, space.id) if keys else []
        passages = [Passage(*row) for row in rows]
        if spelling := {own: term for term, own in space.terms.items() if own != term}:
            return [_respelled(passage, spelling) for passage in passages]
        return passages

    def _at(self, places: Iterable[int]) -> list[Passage]:
        positions = defaultdict(list)
        for place in places:
            positions[place // _SPAN].append(place % _SPAN)
        spaces = [self._spaces[id_] for id_ in positions if id_ in self._spaces]
        return [each for s in spaces for each in self._load(s, _BY_POSITION, positions[s.id])]

    def _ids(
        self, space: _Space, condition: str, order: str, limit: int, *values: object
    ) -> list[int]:
        sql = f"""SELECT id FROM passages WHERE {condition} AND {space.only}
            ORDER BY {order}, id DESC LIMIT {limit}"""
        return [id_ for (id_,) in self._db.run(sql, *values)]

    def _matching(self, space: _Space, limit: int, condition: str = ALL) -> list[int]:
        own = ((space.terms[term], weight) for term, weight in self.query.weights.items())
        weights = {term: weight for term, weight in own if term in self._frequencies}
        if not weights:
            return []
        if condition == space.only == ALL:
            leading = _ranking.leading(weights, self._frequencies, limit)
            return self._db.matching(leading, weights, None, limit)
        return self._db.matching([*weights], weights, f"{condition} AND {space.only}", limit)

    def _nearest(self, space: _Space, limit: int) -> list[int]:
        if not self.query.vector:
            return []
        if space.vectors > EXACT_UP_TO and space.only == ALL:
            return self._db.nearest(space.id, self._embedding, 2 * limit)  # only roughly in order
        return self._exactly_nearest(space, f"space = {space.id}", limit)

    def _exactly_nearest(self, space: _Space, condition: str, limit: int) -> list[int]:
        order = f"{self._db.distance}(vector, ?)"
        return self._ids(space, f"{condition} AND vector IS NOT NULL", order, limit, self._centred)

    def _from_named_dates(self, space: _Space, count: int) -> list[int]:
        """The best by each measure among the memories from then, and the latest of those."""
        dates = self.query.dates
        if not (dates and dates.periods):
            return []
        near = _during(space, dates.widened())
        if not self._ids(space, near, "time DESC", 1):
            return []
        ids = self._ids(space, _during(space, dates.periods), "time DESC", count)
        ids += self._matching(space, CANDIDATES, near)
        if self.query.vector:
            latest = f"SELECT id FROM passages WHERE {near} ORDER BY time DESC, id DESC"
            ids += self._exactly_nearest(space, f"id IN ({latest} LIMIT {EXACT_UP_TO})", CANDIDATES)
        return ids

    def _newest_like(self, best: Passage) -> list[Passage]:
        """Many older memories may have kept the newest one like them from being a candidate."""
        space = self._spaces[best.position // _SPAN]
        terms = [space.terms[term] for term in _ranking.matched_terms(self.query, best)]
        if not terms or min(self._frequencies[term] for term in terms) <= CANDIDATES // 2:
            return []
        ids = self._ids(space, self._db.having(terms), "time + 0 DESC", 1)
        return self._load(space, _BY_ID, ids)


def _spaces(db: Transaction, scopes: Sequence[Scope], texts: Sequence[str]) -> dict[int, _Space]:
    """Those of the scopes that have any passage, by id."""

    def hashes(scope: Scope) -> list[str]:
        return [term for text in texts for term in scope.terms.of_query(text).terms]

    by_key, first = {scope.terms.namespace: scope for scope in scopes}, hashes(scopes[0])
    sql = """SELECT namespace, id, passages, terms, vectors, total FROM namespaces
        WHERE namespace IN ? AND passages > 0"""
    spaces = {}
    for key, id_, passages, length, vectors, total in db.run(sql, [*by_key]):
        scope = by_key[key]
        terms = dict(zip(first, first if scope is scopes[0] else hashes(scope), strict=True))
        spaces[id_] = _Space(id_, passages, length, vectors, total, scope.only, terms)
    return spaces


def _respelled(passage: Passage, spelling: dict[str, str]) -> Passage:
    terms = (spelling.get(term, term) for term in passage.terms.split())
    return passage._replace(terms=" ".join(terms))


def _during(space: _Space, periods: Sequence[Period]) -> str:
    each = (
        f"(space = {space.id} AND time >= {start} AND time < {stop})" for start, stop in periods
    )
    return f"({' OR '.join(each)})"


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
    candidates = Search(db, [Scope(terms)], text, embedded).candidates(MAX_NAMED)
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
