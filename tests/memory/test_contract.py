"""What both stores do alike."""

import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.memory.fakes import Words, sql, texts
from toolkeep.memory import Memory

TERMS = {
    "what is pizza?": "We had pizza on Friday",
    "Bob's": "Bob owns the red bicycle",
    "e-mail": "Send the report by e-mail",
    "email": "Send the report by e-mail",
    "C++": "The engine is written in C++",
    "c#": "The editor is written in C#",
    "AND": "Salt AND pepper",
    'say "hi': "Always say hi first",
    "node.js": "The server runs on node.js",
    "🍕": "Lunch was 🍕",
    "北京": "我住在北京市",
    "我的猫": "家里有一只猫",
    "cafe": "Meet at the café",
    "ＳＴＲＡＳＳＥ": "Die Straße ist lang",
    "москва": "Москва большая",
    "किताब": "यह किताब अच्छी है",
    "paintings": "She painted a lake",
    "who runs IT?": "Dana heads IT and runs the lab",
    "NEAR(pizza*, -x) OR ^col:'; --": "We had pizza on Friday",
}
DECOYS = ["The kernel is written in C", "A node of the graph", "The mail came late", "东京很大"]


@pytest.mark.parametrize("embedder", [None, Words()], ids=["keywords", "hybrid"])
def test_the_memory_that_has_the_term_comes_first(open_store, embedder):
    store = open_store(embedder)
    store.save_many([*TERMS.values(), *DECOYS])
    assert {query: texts(store.search(query))[:1] for query in TERMS} == {
        query: [text] for query, text in TERMS.items()
    }
    for query in ("quantum chromodynamics", "what is it?", "?!", "*"):
        assert store.search(query) == []


def test_a_memory_keeps_all_its_fields(open_store):
    when = datetime(2020, 1, 2, 3, 4, tzinfo=UTC)
    given = Memory(" 100% ?\n'x' ", tags=("a", "B c"), source="crm", time=when, namespace=("t", 1))
    open_store().save_many([given, "plain"], tags=["bulk"])
    kept, plain = open_store().export()
    assert kept == given
    assert (plain.tags, plain.source, plain.namespace) == (("bulk",), "api", None)
    assert [*open_store().export(namespace=None)] == [plain]


def test_meaning_finds_what_keywords_miss_and_scores_are_ordered(store, filler):
    store.save_many(["red car", "the dog barks at the car", *filler(30)])
    found = store.search("automobile")
    assert texts(found) == ["red car", "the dog barks at the car"]
    assert 1 >= found[0].score > found[1].score > 0


def test_the_same_text_is_one_memory(store):
    first = store.save("Tea at four", tags=["drink"])
    again, third = store.save_many([" Tea at four\n", "Tea at four"], tags=["Drink", "habit"])
    assert first.id == again.id == third.id and again.time > first.time
    [found] = store.search("tea", tags=["HABIT"])
    assert found.tags == ("drink", "habit")


def test_two_texts_with_one_id_are_both_kept(store):
    first, second = store.save_many([Memory("one", id="x"), Memory("two", id="x")])
    assert first.id == "x" != second.id and texts(store.export()) == ["one", "two"]


def test_a_long_text_is_found_by_its_end_and_crowds_nothing_out(store):
    long = "zebra zebra zebra stripes. " * 3000 + "\n" * 900 + "Call the doctor."
    store.save_many([long, "one zebra in a short and plain list of several other animals"])
    for query in ("doctor", "physician"):
        [found] = store.search(query)
        assert found.text == long and found.passage.endswith("doctor.")
    assert len(store.search("zebra stripes")) == 2


def test_tags_filter_before_the_best_are_chosen(store):
    store.save_many([f"car car {n}" for n in range(150)], tags=["common"])
    store.save("a car among other words", tags=["common", "rare"])
    for query in ("car", "vehicle"):
        assert [m.tags for m in store.search(query, tags=["rare", "common"])] == [
            ("common", "rare")
        ]
    assert store.search("car", tags=["absent"]) == []


def test_an_answer_is_found_by_its_question_but_a_fact_not_by_its_neighbour(store, filler):
    store.save_many([*filler(5), "Ann: Where did you holiday?", "Bo: Lisbon, mostly.", *filler(5)])
    assert texts(store.search("holiday", top_k=2))[1] == "Bo: Lisbon, mostly."
    store.save_many(["The boiler is at http://x.test/?a=1", "Taxes are due in May"])
    assert len(store.search("boiler")) == 1


def test_nothing_crosses_a_namespace(store):
    one = uuid.UUID(int=1)
    users = [None, "null", "None", "", 1, "1", True, one, str(one), (1,), "[1]", "a\0", "a", "A"]
    saved = [store.save("my car?", tags=[f"t{n}"], namespace=u) for n, u in enumerate(users)]
    for n, user in enumerate(users):
        store.set_note(f"note {n}", namespace=user)
    for n, user in enumerate(users):
        assert not store.forget(saved[n - 1].id, namespace=user)
        assert store.search("car", namespace=user) == [saved[n]]
        assert store.search("vehicle", tags=[f"t{n}"], namespace=user) == [saved[n]]
        assert store.search("car", tags=saved[n - 1].tags, namespace=user) == []
        assert [*store.export(namespace=user)] == [saved[n]]
        assert store.note(namespace=user) == f"note {n}"


def test_other_users_and_forgotten_memories_leave_scores_alone(store):
    store.save_many(["red car", "blue car and dog", "green tea"])
    before = [memory.score for memory in store.search("red car")]
    store.save_many([f"red {n}" for n in range(20)], namespace="other")
    gone = store.save("red red wine", tags=["x"])
    assert store.forget(gone.id) and not store.forget(gone.id)
    assert [memory.score for memory in store.search("red car")] == pytest.approx(before, abs=1e-5)
    assert sql(store, "SELECT count(*) FROM tags") == [(0,)]


def test_a_large_namespace_is_searched_by_its_index(open_store, filler, monkeypatch):
    for module in ("_search", "_vectors"):
        monkeypatch.setattr(f"toolkeep.memory.{module}.EXACT_UP_TO", 100)
    store = open_store(Words(shift=1))  # as with e5, no vector is far from any other
    early = store.save("red car")
    store.save_many([f"vehicle {n}" for n in range(150)], namespace="other")
    store.save_many([*filler(400), "small dog"])
    assert store.search("automobile")[0] == early
    assert texts(store.search("puppy"))[0] == "small dog"
    assert store.forget(early.id) and store.search("automobile") == []


def test_common_words_still_count_in_a_large_namespace(open_store, monkeypatch):
    monkeypatch.setattr("toolkeep.memory._ranking.MAX_POSTINGS", 10)
    store = open_store()
    store.save("kiln clay 0")
    store.save_many([f"kiln and {n}" for n in range(120)] + [f"clay and {n}" for n in range(130)])
    assert texts(store.search("clay kiln"))[0] == "kiln clay 0"


@pytest.mark.parametrize(
    "bad, complaint",
    [
        (Memory(" \n"), "empty"),
        (Memory("x" * 100_001), "100,000"),
        (Memory("a\0b"), "not text"),
        (Memory("\ud800"), "not text"),
        (Memory(b"bytes"), "string"),
        (Memory("x", tags=[*map(str, range(33))]), "32 tags"),
        (Memory("x", tags=["t" * 101]), "100"),
        (Memory("x", time="today"), "datetime"),
        (Memory("x", namespace=object()), "pass its id"),
        (Memory("x", namespace="u" * 1001), "1,000"),
        (Memory("x", tags=5), "list of strings"),
        (Memory("x", time=datetime.max.replace(tzinfo=timezone(timedelta(hours=-5)))), "range"),
        (Memory("x", id=""), "the id"),
        (Memory("x", id="7\n"), "the id"),
    ],
    ids=range(14),
)
def test_bad_input_is_refused_before_anything_is_saved(open_store, bad, complaint):
    store = open_store()
    with pytest.raises(ValueError, match=complaint):
        store.save_many([Memory("fine", namespace="first"), bad])
    assert [*store.export()] == []


def test_saving_many_takes_a_list(store):
    for wrong in ("text", Memory("text"), None):
        with pytest.raises(ValueError, match="takes a list"):
            store.save_many(wrong)


def test_notes_are_replaced_and_kept_by_session(store):
    store.set_note("one", session="a")
    store.set_note("two", session="a")
    with pytest.raises(ValueError, match="4,000"):
        store.set_note("x" * 4001, session="a")
    assert (store.note(session="a"), store.note(session="b"), store.note()) == ("two", "", "")
    assert store.search("two") == []
    store.set_note("", session="a")
    assert store.note(session="a") == ""


def test_threads_lose_nothing_and_users_hold_nothing(store):
    def work(n):
        store.save("shared text")
        store.save(f"car {n}", namespace=n)
        return texts(store.search("vehicle", namespace=n))

    def held():
        return len(os.listdir("/dev/fd")) + threading.active_count()

    before = held()
    with ThreadPoolExecutor(6) as pool:
        assert [*pool.map(work, range(60))] == [[f"car {n}"] for n in range(60)]
    assert len([*store.export()]) == 61 and held() - before < 30


def test_reads_wait_neither_for_a_writer_nor_for_each_other(store):
    store.save("red car")
    with store._database.writing(""), store._database.reading(), ThreadPoolExecutor(1) as pool:
        assert texts(pool.submit(store.search, "car").result()) == ["red car"]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_goes_on_after_its_parent_has_closed(open_store):
    store = open_store(Words())
    store.save("before")
    (hear, tell), (hear_child, tell_parent) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        try:
            store.save("child one")
            os.write(tell_parent, b".")
            os.read(hear, 1)
            store.save("child two")
        finally:
            os._exit(0)
    os.close(tell_parent)
    os.read(hear_child, 1)
    store.save("parent")
    store.close()
    os.write(tell, b".")
    os.waitpid(child, 0)
    for end in (hear, tell, hear_child):
        os.close(end)
    assert texts(open_store().export()) == ["before", "child one", "parent", "child two"]


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(OSError, match="closed"):
        store.save("late")


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("acme", "We buy from Acme™", "We buy from others"),
        ("lodz", "Born in Łódź", "Born in Oslo"),
        ("vitamin D", "She takes vitamin D every day", "She takes vitamin C"),
    ],
)
def test_a_word_is_found_as_people_type_it(store, query, wanted, other):
    store.save_many([wanted, other])
    assert store.search(query)[0].text == wanted
