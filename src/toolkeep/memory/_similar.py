"""Finds the older memories that a new one may correct."""

import math

from . import _vectors
from ._database import Transaction
from ._ranking import Passage
from ._record import Memory
from ._rows import select
from ._search import Embedded, Search
from ._terms import Terms

MAX_NAMED = 5
MIN_SIMILARITY = 0.5  # on a scale from unrelated, 0, to the same, 1
_COMPARED = 20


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
