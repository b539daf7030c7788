"""Scores passages against a query. Pure, and the only ranking that either store has."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ._dates import DAY, Period
from ._terms import TERM_WIDTH

K1, B = 0.9, 0.5  # BM25
VECTOR_WEIGHT = 0.6  # the vectors' share of a score; keywords have the rest
FIRST_TERM_BOOST = 1.5  # a text tends to be about its first word
# Together below 1, so that a neighbour alone never passes the match.
ANSWER_WEIGHT = 0.4
NEIGHBOUR_WEIGHT = 0.4
NEIGHBOUR_OFFSETS = (-2, -1, 1, 2)
SAME_DAY_BOOST = 0.5  # the most that a memory gains by the best match of its day
DAYS_BEFORE, DAYS_AFTER = 1, 7  # near a date: time zones differ, and things are told later
DATE_ONLY_SCORE = 0.1  # what a memory of the named date scores without any other match
ABOUT_EQUAL = 0.9
MAX_TERMS = 64
MAX_POSTINGS = 500  # more passages than this are not scored for a word that is merely common


class Passage(NamedTuple):
    """A candidate. `to_query` is None while it, or the query, has no vector."""

    time: float
    position: int
    memory: int
    start: int
    stop: int
    terms: str
    length: int
    asks: bool
    to_query: float | None
    to_centre: float  # a dot product: the centre is not of unit length


class Hit(NamedTuple):
    """Hits sort by score, and then by time."""

    score: float
    passage: Passage


@dataclass(frozen=True)
class QueryVector:
    """The query's vector, seen from the centre of the namespace's vectors."""

    to_centre: float
    centre_squared: float
    min_cosine: float  # a lower cosine may be chance

    def centred(self, to_query: float, to_centre: float) -> float:
        """The cosine once the centre, which is what all the memories share, is taken from both."""
        both = to_query - to_centre - self.to_centre + self.centre_squared
        ends = 1 + self.centre_squared
        lengths = (ends - 2 * to_centre) * (ends - 2 * self.to_centre)
        return both / math.sqrt(lengths) if both > 0 and lengths > 0 else 0


@dataclass(frozen=True)
class QueryDates:
    """The dates that a query names."""

    periods: Sequence[Period]
    mentions: Sequence[Sequence[str]]  # the terms of each date, as a text would spell it out

    def widened(self) -> list[Period]:
        before, after = DAYS_BEFORE * DAY, DAYS_AFTER * DAY
        return [Period(start - before, stop + after) for start, stop in self.periods]

    def includes(self, passage: Passage) -> bool:
        return any(start <= passage.time < stop for start, stop in self.periods)

    def closeness(self, passage: Passage) -> float:
        """A text that names the date counts as from then: "the 2024 budget" is often older."""
        if self.includes(passage) or any(has_all(passage, terms) for terms in self.mentions):
            return 1
        return 0.5 if any(start <= passage.time < stop for start, stop in self.widened()) else 0


@dataclass(frozen=True)
class Query:
    weights: Mapping[str, float]
    needed: int  # how many of the terms make a match
    mean_length: float
    vector: QueryVector | None = None
    dates: QueryDates | None = None


def weights(frequencies: Mapping[str, int], passages: int) -> dict[str, float]:
    """The inverse document frequency of the rarest terms, the rarest first."""
    rarest = sorted(frequencies.items(), key=lambda item: item[::-1])[:MAX_TERMS]
    return {term: math.log(1 + (passages - n + 0.5) / (n + 0.5)) for term, n in rarest}


def leading(terms: Iterable[str], frequencies: Mapping[str, int], wanted: int) -> list[str]:
    """Those of the terms, rarest first, whose passages are enough to choose candidates from."""
    chosen, postings = [], 0
    for term in terms:
        if postings >= 2 * wanted and postings + frequencies[term] > MAX_POSTINGS:
            break
        chosen.append(term)
        postings += frequencies[term]
    return chosen


def centre(total: Sequence[float], count: int) -> list[float]:
    """The mean vector, drawn toward zero while there are too few to tell what is shared."""
    return [value / (count + 10) for value in total]


def min_cosine(chance: float, spread: float, count: int) -> float:
    """The cosine that `count` unrelated passages seldom reach, given how one of them scores."""
    seldom = chance + spread * (2.8 + 0.55 * math.log10(count + 1))
    return min(max(0.2, seldom), 0.8 + 0.18 * chance)  # whatever the model, near copies must pass


def has_all(passage: Passage, terms: Sequence[str]) -> bool:
    return bool(terms) and all(map(passage.terms.__contains__, terms))


def own_scores(
    query: Query, passages: Sequence[Passage], best: float | None = None
) -> tuple[list[Hit], float]:
    """What each scores by its own words and vector, and the BM25 score that counted as full."""
    keywords = [_bm25(query, passage) for passage in passages]
    best = best or max(keywords, default=0) or 1
    vector, hits = query.vector, []
    for passage, keyword in zip(passages, keywords, strict=True):
        score, cosine = min(keyword / best, 1), passage.to_query
        if vector and cosine is not None and (score or cosine >= vector.min_cosine):
            # Where all the memories are about the query, the centre leaves none of them anything.
            similarity = max(vector.centred(cosine, passage.to_centre), 0.01)
            score += VECTOR_WEIGHT * (similarity - score)
        hits.append(Hit(score, passage))
    return hits, best


def shortlist(query: Query, own: Iterable[Hit]) -> list[Hit]:
    """As `rank`, before the passages around each are known."""
    return best_of_each(Hit(_boosted(query, *hit), hit.passage) for hit in own)


def rank(query: Query, hits: Sequence[Hit]) -> list[Hit]:
    """From `own_scores`, the best passage of each related memory, best first and then newest."""
    at = {passage.position: passage for _, passage in hits}
    own = {passage.position: score for score, passage in hits}
    # In a dialogue, a turn leans on those around it. Facts saved in a row don't, and ask nothing.
    questions = [place for place, passage in at.items() if passage.asks]
    dialogue = {place + step for place in questions for step in (0, *NEIGHBOUR_OFFSETS)} & at.keys()
    for place in dialogue:
        own[place] *= min(1, at[place].length / 60) ** 0.15  # small talk is short
    day_factors = _day_factors(at, own)
    ranked = []
    for place, passage in at.items():
        score = own[place] + (_from_neighbours(place, at, own) if place in dialogue else 0)
        score = _boosted(query, score * day_factors[passage.time // DAY], passage)
        ranked.append(Hit(math.tanh(1.5 * score), passage))
    return best_of_each(ranked)


def _from_neighbours(place: int, at: Mapping[int, Passage], own: Mapping[int, float]) -> float:
    nearby = answer = 0.0
    for step in NEIGHBOUR_OFFSETS:
        other = at.get(place + step)
        if other is None or other.memory == at[place].memory:
            continue
        nearby = max(nearby, own[other.position])
        if step == -1 and other.asks:
            answer = own[other.position]
    return NEIGHBOUR_WEIGHT * nearby + ANSWER_WEIGHT * answer


def _day_factors(at: Mapping[int, Passage], own: Mapping[int, float]) -> dict[float, float]:
    """What was saved on one day tends to share a subject. The best match's day has 1."""
    bests: dict[float, float] = defaultdict(float)
    for place, passage in at.items():
        day = passage.time // DAY
        bests[day] = max(bests[day], own[place])
    best = max(bests.values(), default=0) or 1
    top = 1 + SAME_DAY_BOOST
    return {day: (1 + SAME_DAY_BOOST * score / best) / top for day, score in bests.items()}


def _boosted(query: Query, score: float, passage: Passage) -> float:
    """The score, with regard to whom and when the query asks about."""
    if passage.terms[:TERM_WIDTH] in query.weights:
        score *= FIRST_TERM_BOOST
    if query.dates:
        score *= (1 + query.dates.closeness(passage)) / 2
        score += DATE_ONLY_SCORE * query.dates.includes(passage)
    return score


def best_of_each(hits: Iterable[Hit]) -> list[Hit]:
    """The best passage of each memory. Texts that look alike stay apart: `-d` is not `-D`."""
    bests: dict[int, Hit] = {}
    for hit in sorted(hits, reverse=True):
        if hit.score <= 0:
            break
        bests.setdefault(hit.passage.memory, hit)
    return [*bests.values()]


def _bm25(query: Query, passage: Passage) -> float:
    damping = K1 * (1 - B + B * passage.length / query.mean_length)
    score, found, count_of = 0.0, 0, passage.terms.count
    for term, weight in query.weights.items():
        if count := count_of(term):  # terms are of one width, so none is a part of another
            score += weight * count / (count + damping)
            found += 1
    return score if found >= query.needed else 0


def equals_of_best(query: Query, hits: Sequence[Hit]) -> list[Hit]:
    """The hits with each of the query's terms that the best has, or with nearly its score."""
    if not hits or query.dates:
        return []
    best = hits[0]
    terms = matched_terms(query, best.passage)
    return [
        hit for hit in hits if hit.score >= ABOUT_EQUAL * best.score or has_all(hit.passage, terms)
    ]


def matched_terms(query: Query, passage: Passage) -> list[str]:
    return [term for term in query.weights if term in passage.terms]


def with_newest(shown: Sequence[Hit], equals: Sequence[Hit]) -> list[Hit]:
    """Where equal matches take most of the places, the newest of them gets the last."""
    memories = {hit.passage.memory for hit in shown}
    places = sum(hit.passage.memory in memories for hit in equals)
    if places < 2 or 2 * places <= len(shown):
        return [*shown]
    newest = newest_of(equals)
    if newest.passage.memory in memories:
        return [*shown]
    score = min(math.tanh(newest.score), shown[-1].score)
    return [*shown[:-1], Hit(score, newest.passage)]


def newest_of(hits: Iterable[Hit]) -> Hit:
    return max(hits, key=lambda hit: (hit.passage.time, hit.passage.memory))


def blended(hits: Sequence[Hit], reranked: Sequence[float]) -> list[Hit]:
    """Half ours and half a reranker's, whose scale is unknown and is laid over ours."""
    low, high = min(reranked), max(reranked)
    if low == high:
        return [*hits]
    worst, best = hits[-1].score, hits[0].score
    stretch = max(best - worst, 0.1 * best) / (high - low)
    theirs = (best - (high - score) * stretch for score in reranked)
    pairs = zip(hits, theirs, strict=True)
    return sorted((Hit((hit.score + score) / 2, hit.passage) for hit, score in pairs), reverse=True)
