import math
import os
import threading

import pytest

from tests.memory.fakes import down, texts
from toolkeep import ConfigError, workspace_tools
from toolkeep.memory import LocalReranker, SqliteMemory

PLAIN = ["kiln", "kiln two", "kiln in three", "kiln has four words"]


class Scorer:
    def __init__(self, score):
        self.score = score


def opened(tmp_path, reranker):
    store = SqliteMemory(tmp_path / "m.db", reranker=reranker)
    store.save_many(PLAIN)
    return store


def test_its_opinion_is_blended_with_ours_whatever_its_scale(tmp_path):
    for scale in (1e-3, 1e3):
        opinion = dict(zip(PLAIN, [-9 * scale, -8 * scale, 0, -scale], strict=True))
        store = opened(tmp_path, Scorer(lambda pairs, of=opinion: [of[text] for _, text in pairs]))
        found = store.search("kiln")
        assert texts(found)[0] == texts(store.search("kiln", top_k=1))[0] == "kiln in three"
        assert texts(found).index("kiln") < texts(found).index("kiln two")
        assert all(0 < memory.score <= 1 for memory in found)


@pytest.mark.parametrize(
    "score",
    [down, lambda pairs: [1], lambda pairs: [math.nan] * 4, lambda pairs: None],
    ids=range(4),
)
def test_when_it_fails_the_plain_order_stands(tmp_path, ws, score):
    store = opened(tmp_path, Scorer(score))
    assert texts(store.search("kiln")) == PLAIN
    result = workspace_tools(ws, memory=store).execute("memory_search", {"query": "kiln"})
    assert "not reranked" in result.text and "sk-secret" not in result.text and not result.is_error


def test_when_it_is_late_the_plain_order_stands(tmp_path, monkeypatch):
    monkeypatch.setattr("toolkeep.memory._request.RERANK_TIMEOUT", 0.01)
    answered = threading.Event()
    store = opened(tmp_path, Scorer(lambda pairs: answered.wait() and range(4)))
    assert texts(store.search("kiln")) == PLAIN
    answered.set()


@pytest.mark.parametrize("wrong", ["a-model-name", LocalReranker, len])
def test_what_is_no_reranker_is_refused_before_a_file_is_made(tmp_path, wrong):
    with pytest.raises(ConfigError, match="LocalReranker"):
        SqliteMemory(tmp_path / "m.db", reranker=wrong)
    assert not [*tmp_path.iterdir()]


def test_a_real_cross_encoder_prefers_the_answer():
    if not (model := os.environ.get("TOOLKEEP_RERANKER")):
        pytest.skip("set TOOLKEEP_RERANKER to a cross-encoder in ONNX")
    passages = ["Alice lives in Berlin", "Alice likes live music"]
    right, wrong = LocalReranker(model).score(("Where does Alice live?", p) for p in passages)
    assert right > wrong
