"""Scores passages against a query. Pure, and the only ranking that either store has."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ._text import TERM_WIDTH

K1, B = 0.9, 0.5  # BM25
MEANING = 0.6  # the vectors' share of a score; keywords have the rest
SUBJECT = 1.25  # a text tends to be about its first word
ANSWER, NEARBY = 0.4, 0.4  # together below 1, so a neighbour alone never passes the match
AROUND = (-2, -1, 1, 2)
MAX_TERMS = 64
POSTINGS = 500  # more passages than this are not scored for a word that is merely common


class Passage(NamedTuple):
    """A candidate. `to_query` is None while it, or the query, has no vector."""

    position: int
    memory: int
    start: int
    stop: int
    terms: str
    length: int
    asks: bool
    to_query: float | None
    to_centre: float  # a dot product: the centre is not of unit length


@dataclass(frozen=True)
class Meaning:
    """The query's vector, seen from the centre of the namespace's vectors."""

    to_centre: float
    centre_squared: float
    floor: float  # a lower cosine may be chance

    def centred(self, to_query: float, to_centre: float) -> float:
        """The cosine once the centre, which is what all the memories share, is taken from both."""
        both = to_query - to_centre - self.to_centre + self.centre_squared
        ends = 1 + self.centre_squared
        lengths = (ends - 2 * to_centre) * (ends - 2 * self.to_centre)
        return both / math.sqrt(lengths) if both > 0 < lengths else 0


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
    seldom = chance + spread * (2.8 + 0.55 * math.log10(count + 1))
    return min(max(0.2, seldom), 0.8 + 0.18 * chance)  # whatever the model, near copies must pass


def shortlist(query: Query, passages: Sequence[Passage], count: int) -> list[Passage]:
    """The passage that does best by itself, for each of the `count` best memories."""
    return [passage for _, passage in _firsts(zip(_own(query, passages), passages, strict=True))][
        :count
    ]


def rank(query: Query, passages: Sequence[Passage]) -> list[tuple[float, Passage]]:
    """The best passage of each related memory, with its score, best first and then newest."""
    at = {passage.position: passage for passage in passages}
    own = dict(zip(at, _own(query, [*at.values()]), strict=True))
    # In a dialogue, a turn leans on those around it. Facts saved in a row don't, and ask nothing.
    dialogue = {p.position + step for p in passages if p.asks for step in (0, *AROUND)} & at.keys()
    for place in dialogue:
        own[place] *= min(1, at[place].length / 60) ** 0.15  # small talk is short
    scores = dict(own)
    for place in dialogue:
        memory = at[place].memory
        near = [n for step in AROUND if (n := place + step) in at and at[n].memory != memory]
        scores[place] += NEARBY * max(map(own.__getitem__, near), default=0)
        if place - 1 in near and at[place - 1].asks:
            scores[place] += ANSWER * own[place - 1]
    return _firsts((math.tanh(1.5 * score), at[place]) for place, score in scores.items())


def _firsts(scored: Iterable[tuple[float, Passage]]) -> list[tuple[float, Passage]]:
    firsts: dict[int, tuple[float, Passage]] = {}
    for pair in sorted(scored, reverse=True):
        if pair[0] > 0:
            firsts.setdefault(pair[1].memory, pair)
    return [*firsts.values()]


def _own(query: Query, passages: Sequence[Passage]) -> list[float]:
    """What each scores without its neighbours."""
    keywords = [_bm25(query, passage) for passage in passages]
    best, meaning, scores = max(keywords, default=0) or 1, query.meaning, []
    for passage, score in zip(passages, keywords, strict=True):
        score /= best
        if (
            meaning
            and passage.to_query is not None
            and (score or passage.to_query >= meaning.floor)
        ):
            # Where all the memories are about the query, the centre leaves none of them anything.
            similarity = max(meaning.centred(passage.to_query, passage.to_centre), 0.01)
            score += MEANING * (similarity - score)
        scores.append(score * SUBJECT if passage.terms[:TERM_WIDTH] in query.weights else score)
    return scores


def _bm25(query: Query, passage: Passage) -> float:
    damping = K1 * (1 - B + B * passage.length / query.mean_length)
    score, found, count_of = 0.0, 0, passage.terms.count
    for term, weight in query.weights.items():
        if count := count_of(term):  # terms are of one width, so none is a part of another
            score += weight * count / (count + damping)
            found += 1
    return score if found >= query.needed else 0
