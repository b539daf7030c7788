import math

from hypothesis import given
from hypothesis import strategies as st

from toolkeep.memory import _ranking, _terms
from toolkeep.memory._models import dot, unit
from toolkeep.memory._ranking import Passage, Query, QueryVector
from toolkeep.memory._rows import passage_rows
from toolkeep.memory._terms import Terms

TERMS = Terms("english", "a")

vectors = st.lists(st.integers(-9, 9), min_size=8, max_size=8).filter(any).map(unit)
sentences = st.lists(st.sampled_from(["red", "car", "dog?", "tea", "the"]), max_size=9).map(
    " ".join
)


@given(st.lists(st.tuples(st.text("a é字🍕\n", max_size=9), st.integers(1, 300)), max_size=6))
def test_passages_cover_a_text_and_are_bounded(parts):
    text, reached = "".join(piece * times for piece, times in parts), 0
    for start, stop in _terms.spans(text):
        assert start <= reached <= stop and len(text[start:stop].encode()) <= _terms.PASSAGE_BYTES
        reached = stop
    assert reached == len(text)


@given(st.integers(700, 900), st.sampled_from(["x ", "é ", "字"]))
def test_no_word_is_lost_at_a_cut(size, padding):
    text = padding * (size // len(padding.encode())) + " needle " + padding * 400
    [term], _ = TERMS.of_query("needle")
    assert any(term in piece.terms for piece in passage_rows(text, TERMS))


@given(st.text(max_size=40))
def test_a_text_has_every_term_that_it_asks_for_and_shares_none_with_another_namespace(text):
    terms, _ = TERMS.of_query(text)
    assert set(terms) <= set(TERMS.of_passage(text))
    assert not set(terms) & set(Terms("english", "b").of_passage(text))


@given(vectors, vectors, st.lists(vectors, min_size=1, max_size=5))
def test_the_centred_cosine_is_that_of_the_centred_vectors(query, passage, others):
    centre = _ranking.centre([*map(sum, zip(*others, strict=True))], len(others))
    moved = [unit([a - b for a, b in zip(v, centre, strict=True)]) for v in (query, passage)]
    meaning = QueryVector(dot(query, centre), dot(centre, centre), 0)
    found = meaning.centred(dot(query, passage), dot(passage, centre))
    assert math.isclose(found, max(0, dot(*moved)), abs_tol=1e-5)


@given(sentences, st.lists(st.tuples(sentences, st.none() | st.floats(-1, 1)), max_size=12))
def test_scores_lie_between_0_and_1_in_order_once_to_a_memory(asked, entries):
    passages = [
        Passage(
            n // 2 * 50_000,
            n,
            n // 2,
            c.start,
            c.stop,
            c.terms,
            c.length,
            c.asks,
            cosine,
            0,
        )
        for n, (text, cosine) in enumerate(entries)
        for c in passage_rows(text, TERMS)
    ]
    query = Query(dict.fromkeys(TERMS.of_query(asked).terms, 1.0), 1, 4, QueryVector(0, 0, 0.3))
    ranked = _ranking.rank(query, _ranking.own_scores(query, passages)[0])
    scores = [score for score, _ in ranked]
    assert scores == sorted(scores, reverse=True) and all(0 < score <= 1 for score in scores)
    assert len({passage.memory for _, passage in ranked}) == len(ranked)
    assert ranked == _ranking.rank(query, _ranking.own_scores(query, passages[::-1])[0])
