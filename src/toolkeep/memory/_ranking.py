"""Scores passages against a query. Pure, and the only ranking that either store has."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

K1, B = 0.9, 0.5  # BM25
MEANING = 0.6  # the vectors' share of a score; keywords have the rest
SUBJECT = 1.25  # a text tends to be about its first word
ANSWER, NEARBY = 0.4, 0.4  # together below 1, so a neighbour alone never passes the match
AROUND = (-2, -1, 1, 2)
MAX_TERMS = 64
POSTINGS = 1000  # more passages than this are not scored for a word that is merely common


class Passage(NamedTuple):
    """A candidate. Its cosines are None while it, or the query, has no vector."""

    position: int
    memory: int
    start: int
    stop: int
    terms: str
    length: int
    asks: bool
    to_query: float | None
    to_centre: float | None  # a dot product: the centre is not of unit length


@dataclass(frozen=True)
class Meaning:
    """The query's vector, seen from the centre of the namespace's vectors."""

    to_centre: float
    centre_squared: float
    floor: float  # a lower cosine may be chance

    def centred(self, to_query: float, to_centre: float) -> float:
        """The cosine once the centre, which is what all the memories share, is taken from both."""
        both = to_query - to_centre - self.to_centre + self.centre_squared
        first, second = (1 - 2 * dot + self.centre_squared for dot in (to_centre, self.to_centre))
        return max(0.0, both) / math.sqrt(max(first * second, 1e-12))


@dataclass(frozen=True)
class Query:
    weights: Mapping[str, float]
    needed: int  # how many of the terms make a match
    mean_length: float
    meaning: Meaning | None


def weights(frequencies: Mapping[str, int], passages: int) -> dict[str, float]:
    """The inverse document frequency of the rarest terms, the rarest first."""
    rarest = sorted(frequencies.items(), key=lambda item: item[::-1])[:MAX_TERMS]
    return {term: math.log(1 + (passages - n + 0.5) / (n + 0.5)) for term, n in rarest}


def leading(terms: Iterable[str], frequencies: Mapping[str, int], wanted: int) -> list[str]:
    """Those of the terms, rarest first, whose passages are enough to choose candidates from."""
    chosen, postings = [], 0
    for term in terms:
        if postings >= 2 * wanted and postings + frequencies[term] > POSTINGS:
            break
        chosen.append(term)
        postings += frequencies[term]
    return chosen


def centre(total: Sequence[float], count: int) -> list[float]:
    """The mean vector, drawn toward zero while there are too few to tell what is shared."""
    return [value / (count + 10) for value in total]


def floor(chance: float, spread: float, count: int) -> float:
    """The cosine that `count` unrelated passages seldom reach, given how one of them scores."""
    return min(0.85, max(0.2, chance + spread * (2.8 + 0.55 * math.log10(count + 1))))


def rank(query: Query, passages: Iterable[Passage]) -> list[tuple[float, Passage]]:
    """The best passage of each related memory, with its score, best first and then newest."""
    at = {passage.position: passage for passage in passages}
    keywords = {position: _bm25(query, passage) for position, passage in at.items()}
    best = max(keywords.values(), default=0) or 1
    own = {place: _own(query, at[place], score / best) for place, score in keywords.items()}
    # In a dialogue, a turn leans on those around it. Facts saved in a row don't, and ask nothing.
    dialogue = {p.position + step for p in at.values() if p.asks for step in (0, *AROUND)}
    for position in dialogue & at.keys():
        own[position] *= min(1, at[position].length / 60) ** 0.15  # small talk is short
    scored = []
    for position, passage in at.items():
        score = own[position]
        if position in dialogue:
            near = [at.get(position + step) for step in AROUND]
            others = [other for other in near if other and other.memory != passage.memory]
            score += NEARBY * max((own[other.position] for other in others), default=0)
            score += ANSWER * sum(own[o.position] for o in others if o.asks and o is near[1])
        if score > 0:
            scored.append((math.tanh(1.5 * score), passage))
    firsts: dict[int, tuple[float, Passage]] = {}
    for score, passage in sorted(scored, key=lambda pair: (-pair[0], -pair[1].position)):
        firsts.setdefault(passage.memory, (score, passage))
    return list(firsts.values())


def _bm25(query: Query, passage: Passage) -> float:
    damping = K1 * (1 - B + B * passage.length / query.mean_length)
    parts = [
        weight * count / (count + damping)
        for term, weight in query.weights.items()
        if (count := passage.terms.count(term))  # terms are of one width, so none is in another
    ]
    return sum(parts) if len(parts) >= query.needed else 0


def _own(query: Query, passage: Passage, keywords: float) -> float:
    score, meaning = keywords, query.meaning
    if meaning and passage.to_query is not None and passage.to_centre is not None:
        if not keywords and passage.to_query < meaning.floor:
            return 0
        similarity = meaning.centred(passage.to_query, passage.to_centre)
        score = MEANING * similarity + (1 - MEANING) * keywords
    return score * SUBJECT if passage.terms.partition(" ")[0] in query.weights else score
