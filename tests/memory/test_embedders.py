import math
import shutil
import subprocess
import sys
import time

import pytest
from langchain_core.embeddings import Embeddings
from llama_index.core.embeddings import BaseEmbedding

from tests.memory.fakes import Words, down, sql, texts
from toolkeep import ConfigError
from toolkeep._core.versions import install_command
from toolkeep.memory import LocalEmbedder, SqliteMemory
from toolkeep.memory._local import model_folder

MISSING = "SELECT count(*) FROM passages WHERE vector IS NULL"


def for_langchain(words):
    class Wrapped(Embeddings):
        embed_query = staticmethod(words.embed_query)
        embed_documents = staticmethod(words.embed_documents)

    return Wrapped()


def for_llamaindex(words):
    class Wrapped(BaseEmbedding):
        def _get_query_embedding(self, query):
            return words.embed_query(query)

        async def _aget_query_embedding(self, query):
            return words.embed_query(query)

        def _get_text_embedding(self, text):
            return words.embed_documents([text])[0]

    return Wrapped()


@pytest.mark.parametrize("wrap", [for_langchain, for_llamaindex])
def test_a_frameworks_embedder_gets_queries_and_passages_as_such(tmp_path, wrap):
    words = Words(size=301)
    with SqliteMemory(tmp_path / "m.db", wrap(words)) as store:
        store.save("red car")
        assert texts(store.search("automobile")) == ["red car"]
    assert "red car" in words.passages and "red car" not in words.queries
    assert "automobile" in words.queries and "automobile" not in words.passages


@pytest.mark.parametrize("wrong", ["a-model-name", Words, len])
def test_what_is_no_embedder_is_refused_before_a_file_is_made(tmp_path, wrong):
    with pytest.raises(ConfigError, match="LocalEmbedder"):
        SqliteMemory(tmp_path / "m.db", wrong)
    assert not [*tmp_path.iterdir()]


def test_while_the_embedder_is_down_keywords_serve_and_vectors_come_later(use, words):
    words.fault = down
    saved, found = use("memory_save", content="red car"), use("memory_search", query="car")
    assert saved.startswith("Saved to memory") and "red car" in found
    for text in (saved, found):
        assert "keyword only" in text and "ConnectionError" in text and "sk-secret" not in text
    words.fault = lambda text: None
    found = use("memory_search", query="automobile")
    assert "red car" in found and "keyword only" not in found


def test_an_embedder_that_hangs_does_not_fail_the_call(use, words, monkeypatch):
    monkeypatch.setattr("toolkeep._tools.memory.EMBEDDER_TIMEOUT", 0.05)
    words.awake.clear()
    assert "took too long" in use("memory_save", content="red car")
    assert "red car" in use("memory_search", query="car")


def test_a_slow_embedder_serves_a_save_first_and_still_catches_up(
    open_store, store, use, words, filler, monkeypatch
):
    store.save("green tea")
    open_store().save_many(filler(40))
    monkeypatch.setattr("toolkeep._tools.memory.EMBEDDER_TIMEOUT", 2.5)
    monkeypatch.setattr("toolkeep.memory._vectors.CATCH_UP", 0.3)
    words.fault = lambda text: time.sleep(0.1)  # too slow for a whole batch
    assert "keyword only" not in use("memory_save", content="red car")
    [(before,)] = sql(store, MISSING)
    assert "red car" in use("memory_search", query="automobile")
    assert sql(store, MISSING)[0][0] < before


def test_a_repeated_save_answers_for_its_own_text_alone(open_store, use, words, monkeypatch):
    monkeypatch.setattr("toolkeep.memory._vectors.CATCH_UP", 0)
    open_store().save_many(["green tea", "poison ivy", "red car"])
    words.fault = lambda text: down(text) if "poison" in text else None
    assert "keyword only" not in use("memory_save", content="green tea")
    assert "green tea" in words.passages and "red car" not in words.passages


@pytest.mark.parametrize(
    "bad",
    [[0.0] * 256, [math.nan] * 256, [math.inf] * 256, [1.0] * 8, [], ["x"] * 256],
    ids=range(6),
)
def test_a_bad_vector_stays_out_and_spoils_no_other(store, use, words, bad):
    words.fault = lambda text: bad if "poison" in text else None
    store.save_many(["poison ivy", "red car", "small dog"])
    assert sql(store, MISSING) == [(1,)]
    assert texts(store.search("automobile")) == ["red car"]
    assert "keyword only" in use("memory_save", content="poison oak")
    found = use("memory_search", query="poison")
    assert "ivy" in found and "oak" in found and "keyword only" in found


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_spell_of_zeros_is_not_taken_for_the_embedders_nature(open_store, store, words):
    words.fault = lambda text: [0.0] * 256
    store.save("red car")
    words.fault = lambda text: None
    assert texts(store.search("vehicle")) == texts(open_store(Words()).search("vehicle")) != []


def test_a_text_that_always_fails_is_not_sent_for_ever(store, words):
    words.fault = lambda text: down(text) if "poison" in text else None
    store.save("poison ivy")
    for _ in range(8):
        store.search("car")
    assert words.passages.count("poison ivy") == 3
    words.fault = lambda text: None
    assert store.reembed() == 1


@pytest.mark.parametrize("other", [Words("new", seed="2"), Words(seed="2"), Words("new", size=512)])
def test_a_changed_embedder_is_named_and_can_be_taken_up(open_store, store, use, other):
    store.save("red car")
    with pytest.warns(UserWarning, match=rf"Words\({other.model}\).*Words\(words\).*reembed"):
        changed = open_store(other)
    changed.save("small dog", namespace="u")
    assert sql(store, MISSING) == [(1,)] and changed.search("automobile") == []
    assert texts(changed.search("car")) == ["red car"]
    assert changed.reembed() == 2
    assert texts(changed.search("puppy", namespace="u")) == ["small dog"]
    assert "embedder has changed" in use("memory_search", query="car")  # the first is still open
    assert "embedder has changed" in use("memory_save", content="green tea")


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_same_vectors_under_another_name_are_no_change(open_store, store):
    store.save("red car")
    assert open_store(Words("moved")).reembed() == 0


def test_reembedding_with_a_dead_embedder_keeps_the_old_vectors(open_store, store):
    store.save("red car")
    other = Words(seed="2")
    other.fault = down
    with pytest.raises(RuntimeError, match="ConnectionError"):
        open_store(other).reembed()
    assert sql(store, MISSING) == [(0,)]


def test_a_store_may_be_used_with_and_without_its_embedder(open_store, store):
    tea = store.save("green tea")
    plain = open_store()
    plain.save("red car")
    assert plain.forget(tea.id) and texts(store.search("automobile")) == ["red car"]


def test_the_default_model_finds_by_meaning_and_not_by_chance(open_store, model):
    store = open_store(model)
    facts = {
        "what car do I have": "I drive a Toyota Corolla",
        "pet name": "My dog is called Rex",
        "release schedule": "We deploy on Fridays",
        "which city is she in": "Alice lives in Berlin",
    }
    store.save_many(facts.values())
    assert {query: store.search(query)[0].text for query in facts} == facts
    assert store.search("quantum chromodynamics") == store.search("zxqv blorf") == []


def test_what_the_model_cannot_read_is_searched_by_keyword(tmp_path, model):
    with SqliteMemory(tmp_path / "m.db", model) as store:
        store.save_many(["Lunch was 🍕", "🍰", "สวัสดีครับ", "I drive a Toyota Corolla"])
        assert texts(store.search("🍕")) == ["Lunch was 🍕"]
        assert store.search("🚀") == store.search("ሰላም?") == []
        assert texts(store.search("what car do I have 🚗"))[0] == "I drive a Toyota Corolla"


def test_the_model_reads_past_its_tokenizers_own_limit(model):
    start = "word " * 150
    assert model.embed_query(start + "cat") != model.embed_query(start + "tax")
    assert len(model.embed_query("word " * 2000)) == 384


@pytest.mark.slow
def test_a_program_ends_cleanly_while_an_abandoned_embedding_runs(model):
    code = """if True:
        import threading, toolkeep.memory
        embedder, going = toolkeep.memory.LocalEmbedder(), threading.Event()
        def work():
            while True:
                embedder.embed_query("some words " * 5)
                going.set()
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        going.wait()
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_model_comes_from_a_folder_too(model, tmp_path):
    shutil.copytree(model_folder(model.model), tmp_path / "model")
    copy = LocalEmbedder(tmp_path / "model", query_prefix="query: ")
    assert copy.embed_query("hello") == model.embed_documents(["query: hello"])[0]
    (tmp_path / "model" / "onnx" / "model_quantized.onnx").write_text("cut short")
    for folder in (tmp_path / "model", tmp_path / "absent"):
        with pytest.raises(ConfigError, match="can't load the embedding model"):
            LocalEmbedder(folder)


def test_the_core_needs_no_extra_and_a_missing_one_is_named(tmp_path):
    code = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys(["numpy", "onnxruntime", "psycopg"]))
        import toolkeep
        assert not {{"apsw", "toolkeep.memory"}} & set(sys.modules)
        from toolkeep.memory import *
        store = SqliteMemory({str(tmp_path / "m.db")!r})
        store.save("red car")
        print(store.search("cars")[0].text)
        for make in (LocalEmbedder, lambda: PostgresMemory("")):
            try:
                make()
            except ImportError as error:
                print(str(error).split(": ")[-1])
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == [
        "red car",
        install_command("embeddings"),
        install_command("postgres"),
    ]
