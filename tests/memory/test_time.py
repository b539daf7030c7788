"""Dates in a query, and new facts among old ones."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.memory.fakes import Words, texts
from toolkeep.memory import Memory
from toolkeep.memory._dates import named_dates

NOW = datetime.now(UTC)
both_ways = pytest.mark.parametrize("embedder", [None, Words()], ids=["keywords", "hybrid"])


def at(day, text, **fields):
    return Memory(text, time=datetime.fromisoformat(f"{day}T12:00Z"), **fields)


def periods(query, language="english"):
    found = (
        period
        for date in named_dates(query, language)
        for period in date.periods(range(2023, 2024))
    )
    return [" ".join(f"{datetime.fromtimestamp(end, UTC):%F}" for end in each) for each in found]


@pytest.mark.parametrize(
    ("language", "query", "wanted"),
    [
        ("english", "on 8 May, 2022?", ["2022-05-08 2022-05-09"]),
        ("english", "the 8th of May 2022.", ["2022-05-08 2022-05-09"]),
        ("english", "Aug. 15 2022", ["2022-08-15 2022-08-16"]),
        ("english", "as of 2022-05-08T10:00Z", ["2022-05-08 2022-05-09"]),
        ("english", "5/8/2022", ["2022-05-08 2022-05-09"]),
        ("english", "in december 2022", ["2022-12-01 2023-01-01"]),
        ("english", "2022-05", ["2022-05-01 2022-06-01"]),
        ("english", "camping in May", ["2023-05-01 2023-06-01"]),
        ("english", "June 3 or in 2021", ["2023-06-03 2023-06-04", "2021-01-01 2022-01-01"]),
        ("english", "May I see what we may do", []),
        ("english", "port 8080, v1.2020, build 2020-77, Jan's id a2021", []),
        ("english", "31 February 2022, February 29, 99999 years ago", []),
        ("german", "am 3. März 2022", ["2022-03-03 2022-03-04"]),
        ("german", "5.8.2022 und 2022-08-05", ["2022-08-05 2022-08-06"] * 2),
        ("german", "im Mai, in October 2021", ["2023-05-01 2023-06-01", "2021-10-01 2021-11-01"]),
        ("french", "le 1er août 2022", ["2022-08-01 2022-08-02"]),
        ("spanish", "el 5 de mayo de 2022", ["2022-05-05 2022-05-06"]),
        ("russian", "5 мая 2022 года", ["2022-05-05 2022-05-06"]),
    ],
)
def test_what_a_query_names(language, query, wanted):
    assert periods(query, language) == wanted


@pytest.mark.parametrize(
    ("query", "unit", "days"),
    [("yesterday's call", "day", 1), ("last week", "week", 7), ("two weeks ago", "week", 14)],
)
def test_a_relative_date_counts_back_from_now(query, unit, days):
    before = datetime.now(UTC)
    [date] = named_dates(query, "english")
    assert date.unit == unit
    assert before <= date.date.astimezone(UTC) + timedelta(days) <= datetime.now(UTC)


@both_ways
def test_memories_from_a_named_date_have_candidates_of_their_own(open_store, embedder):
    store = open_store(embedder)
    wanted = at("2022-05-08", "We had a long and rather dull meeting about the new roof")
    store.save_many([wanted, *(at("2023-01-10", f"short meeting {n}x") for n in range(150))])
    assert wanted not in store.search("meeting")
    for date in ("on 8 May 2022", "in May", "in 2022"):
        assert wanted in store.search(f"meeting {date}"), date
    assert store.search("What happened on May 8, 2022?") == [wanted]
    assert store.search("meeting in May 2022", tags=["absent"]) == []


def test_what_was_told_soon_after_a_date_comes_next(open_store):
    store = open_store()
    days = {"red kiln": "2022-05-06", "tan kiln": "2022-05-09", "old kiln": "2022-06-20"}
    store.save_many(at(day, text) for text, day in days.items())
    assert texts(store.search("kiln on 2022-05-06")) == [*days]


def test_memories_at_the_ends_of_the_calendar_break_no_dated_search(open_store):
    store = open_store()
    ends = {"first kiln": datetime.min, "last kiln": datetime.max}
    store.save_many(Memory(text, time=time.replace(tzinfo=UTC)) for text, time in ends.items())
    assert len(store.search("kiln in May")) == 2


def test_a_date_favours_and_does_not_filter(open_store):
    store = open_store()
    planned = at("2023-11-01", "The budget for 2024 is five million")
    store.save_many([planned, at("2024-03-01", "The budget is late"), at("2020-01-01", "A kiln")])
    assert store.search("budget for 2024")[0] == planned
    assert texts(store.search("kiln in 1999")) == ["A kiln"]


@both_ways
@pytest.mark.parametrize("old", [6, 200])
def test_the_newest_of_equal_matches_is_not_crowded_out(open_store, embedder, old):
    store = open_store(embedder)
    new = store.save("The staging port was moved to 9090 this week")
    then = NOW - timedelta(365)
    store.save_many(Memory(f"The staging port is {8000 + n}", time=then) for n in range(old))
    store.save("The port of Lisbon is busy")
    found = store.search("staging port")
    assert new in found and len(found) == 5
    assert [m.score for m in found] == sorted((m.score for m in found), reverse=True)


def test_a_better_match_stays_ahead_of_a_newer_one(open_store):
    store = open_store()
    store.save_many([at("2020-01-01", "The staging port is 8000"), "The port is busy today"])
    assert texts(store.search("staging port", top_k=1)) == ["The staging port is 8000"]


def test_saving_a_text_again_moves_it_to_that_time(open_store):
    store = open_store()
    store.save_many([at("2020-01-01", "tea"), at("2022-01-01", "tea")])
    store.save_many([at("2023-01-01", "tea")])
    assert [len(store.search(f"in {year}")) for year in (2020, 2022, 2023)] == [0, 0, 1]


def test_the_day_of_the_best_match_breaks_a_tie(open_store):
    store = open_store()
    days = {
        "kiln glaze": "2020-01-01",
        "the red glaze": "2020-01-01",
        "the tan glaze": "2021-01-01",
    }
    store.save_many(at(day, text) for text, day in days.items())
    assert texts(store.search("kiln glaze")) == [*days]
