"""Gathers a query's candidates from both indexes, and has every one scored on both measures."""

import math
from array import array
from collections.abc import Sequence

from . import _ranking, _text
from ._database import EXACT_UP_TO, Transaction, Vector, tagged
from ._embedder import Signature, dot, unit
from ._ranking import Passage

CANDIDATES = 50
MAX_CANDIDATES = 2000
_BY_ID = "id IN ? AND space + 0 = ?"  # the sum keeps a planner from reading the whole namespace
_BY_POSITION = "position IN ? AND space = ?"


def search(
    db: Transaction,
    namespace: str,
    text: str,
    embedded: tuple[Vector, Signature] | None,
    tags: Sequence[str],
    top_k: int,
) -> list[tuple[float, Passage]]:
    spaces = db.run(
        "SELECT id, passages, terms, vectors, total FROM spaces WHERE namespace = ?", namespace
    )
    if not spaces or not spaces[0][1]:
        return []
    [(space, passages, length, count, total)] = spaces
    terms, only_stop_words = _text.query_terms(text, namespace)
    frequencies = db.frequencies(terms)
    weights = _ranking.weights(frequencies, passages)
    meaning, cosines, values = None, "NULL, 0", []
    if embedded and count:
        vector, signature = embedded
        centre = _ranking.centre(array("d", total), count)
        norm = math.hypot(*centre)
        floor = _ranking.floor(signature.chance, signature.spread, count)
        meaning = _ranking.Meaning(dot(vector, centre), norm**2, floor)
        cosine = f"CASE WHEN vector IS NOT NULL THEN ? * (1 - {db.distance}(vector, ?)) END"
        cosines, values = (
            f"{cosine}, {cosine}",
            [1.0, vector, norm, unit(centre if norm else vector)],
        )
    needed = len(terms) if only_stop_words else 1
    query = _ranking.Query(weights, needed, length / passages or 1, meaning)

    def load(which: str, keys: list[int]) -> list[Passage]:
        sql = f"""SELECT position, memory, start, stop, terms, length, asks, {cosines}
            FROM passages WHERE {which} AND {tagged(tags)}"""
        return [*map(Passage._make, db.run(sql, *values, keys, space))]

    def nearest(most: int) -> list[int]:
        if count > EXACT_UP_TO and not tags:
            return db.nearest(space, vector, centre, 2 * most)  # it is only roughly in order
        sql = f"""SELECT id FROM passages WHERE space = ? AND {tagged(tags)} AND vector IS NOT NULL
            ORDER BY {db.distance}(vector, ?) LIMIT ?"""
        away = unit([a - b for a, b in zip(vector, centre, strict=True)])
        return [id_ for (id_,) in db.run(sql, space, away, most)]

    most = max(CANDIDATES, 2 * top_k)
    while True:
        leading = [*weights] if tags else _ranking.leading(weights, frequencies, most)
        ids = db.matching(leading, weights, tags, most) if weights else []
        found = load(_BY_ID, ids + nearest(most) if meaning else ids)
        # A few long memories can take all the places with their passages.
        crowded = len(found) >= most and len({passage.memory for passage in found}) < 2 * top_k
        if not crowded or most >= MAX_CANDIDATES:
            break
        most = min(8 * most, MAX_CANDIDATES)
    best = _ranking.shortlist(query, found, 2 * top_k + 5)
    places = {passage.position + step for passage in best for step in (0, *_ranking.AROUND)}
    known = [passage for passage in found if passage.position in places]
    around = load(_BY_POSITION, [*places - {passage.position for passage in known}])
    return _ranking.rank(query, known + around)[:top_k]


def newest(
    db: Transaction, namespace: str, tags: Sequence[str], top_k: int
) -> list[tuple[float, Passage]]:
    """The start of each of the latest memories that have these tags. They all match fully."""
    sql = f"""SELECT position, memory, start, stop, terms, length, asks, NULL, 0 FROM passages
        WHERE {tagged(tags)} AND start = 0
        AND space + 0 = (SELECT id FROM spaces WHERE namespace = ?) ORDER BY memory DESC LIMIT ?"""
    return [(1.0, Passage._make(row)) for row in db.run(sql, namespace, top_k)]
