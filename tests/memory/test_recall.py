"""The benchmark's reading of LoCoMo, and a floor under what keywords alone find there."""

import json
import statistics
from datetime import UTC, datetime
from functools import partial

import pytest

from benchmarks.memory_data import load
from benchmarks.memory_recall import shares
from benchmarks.memory_stores import memory_store, sqlite


def test_the_published_file_is_read_in_order_of_session(tmp_path):
    def session(n, **more):
        return [{"speaker": "Ann", "dia_id": f"D{n}:1", "text": f"text {n}", **more}]

    entry = {
        "conversation": {
            "session_10": session(10, blip_caption="a cat"),
            "session_2": session(2),
            "session_2_date_time": "1:56 pm on 8 May, 2023",
        },
        "observation": {"session_2_observation": {"Ann": [["A fact", ["D2:1", "D10:1"]]]}},
        "qa": [{"question": "Q", "evidence": ["D2:1; D10:1"], "category": n} for n in (4, 5)],
    }
    (tmp_path / "locomo10.json").write_text(json.dumps([entry]))
    [read] = load(tmp_path / "locomo10.json")
    assert read.turns == [("Ann: text 2", {"D2:1"}), ("Ann: text 10 a cat", {"D10:1"})]
    assert read.observations == [("A fact", {"D2:1", "D10:1"})]
    assert read.times == dict.fromkeys(
        ["Ann: text 2", "A fact"], datetime(2023, 5, 8, 13, 56, tzinfo=UTC)
    )
    assert read.questions == [("Q", {"D2:1", "D10:1"})]


def test_keywords_find_most_of_the_evidence(data):
    if not (data / "locomo").exists():
        pytest.skip("the outside test data has no locomo/")

    found = (s for c in load(data / "locomo")[:2] for s in shares(partial(sqlite, None), c))
    assert statistics.fmean(found) > 0.66  # plain BM25 has about 0.6


def test_langgraphs_interface_recalls_what_the_stores_own_search_does(data):
    if not (data / "locomo").exists():
        pytest.skip("the outside test data has no locomo/")

    conversation = load(data / "locomo")[1]
    own, through = (
        statistics.fmean(shares(partial(build, None), conversation, dated=False))
        for build in (sqlite, memory_store)
    )
    assert own > 0.6 and through == pytest.approx(own, abs=0.01)
