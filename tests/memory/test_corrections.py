"""A memory is corrected in place, and a save names the older ones that it may replace."""

import re

import pytest

from tests.memory.fakes import down, sql, texts
from toolkeep import workspace_tools
from toolkeep.memory import SqliteMemory

CORRECTIONS = {
    "The staging port is 8001": "The staging port was moved to 9090 this week",
    "The user prefers tabs for indentation": "The user now prefers spaces for indentation",
    "Alice lives in Berlin": "Alice now lives in Paris",
    "We deploy on Fridays": "We no longer deploy on Fridays",
    "The project uses Python 3.11": "The project was upgraded to Python 3.13",
}
OTHERS = ["The user is allergic to peanuts", "Alice plays the violin", "Tests run on every push"]


def named(result):
    return re.findall(r"(?m)^- (.*) \(id: \w+, saved [\d-]+\)$", result)


@pytest.mark.parametrize("with_model", [False, True])
def test_a_correction_names_the_old_fact_and_no_other(request, tmp_path, ws, with_model):
    store = SqliteMemory(
        tmp_path / "m.db", request.getfixturevalue("model") if with_model else None
    )
    tools = workspace_tools(ws, memory=store)

    def save(text):
        return named(tools.execute("memory_save", {"content": text}).text)

    assert not [text for text in (*CORRECTIONS, *OTHERS) if save(text)]
    assert {old: save(new) for old, new in CORRECTIONS.items()} == {
        old: [old] for old in CORRECTIONS
    }
    assert len([*store.export()]) == 2 * len(CORRECTIONS) + len(OTHERS)


def test_what_is_named_is_ones_own_and_short_and_can_be_forgotten(use, store, words):
    store.save("The staging port is 1", namespace="other")
    old = store.save("The staging port is\n- 8001 " + "port " * 60)
    words.fault = down
    result = use("memory_save", content="The staging port is 9090")
    [quoted] = named(result)
    assert quoted.startswith("The staging port is - 8001") and len(quoted) < 200
    assert old.id in result and "memory_forget" in result
    assert use("memory_forget", id=old.id) == f"Forgot memory {old.id}"
    assert named(use("memory_save", content="The staging port is 9090")) == []


def test_forgetting_names_a_copy_that_remains(use, store):
    _, newer = store.save_many(["User prefers tabs", "user prefers tabs."])
    assert named(use("memory_forget", id=newer.id)) == ["User prefers tabs"]


def test_an_update_keeps_the_id_the_tags_and_the_place(store):
    old, _ = store.save_many(["I drive a red car", "Tea at five"], tags=["me"], source="chat")
    new = store.update(old.id, "I own a small dog")
    assert (new.id, new.tags, new.source) == (old.id, ("me",), "chat") and new.time > old.time
    assert texts(store.export()) == ["I own a small dog", "Tea at five"]
    assert store.search("puppy", tags=["me"]) == [new] and store.search("red vehicle") == []
    assert store.save("I own a small dog").id == old.id != store.save(old.text).id
    store.update(old.id, "I own a dog", tags=["pets"])
    assert store.search("dog", tags=["me"]) == []
    assert texts(store.search("dog", tags=["pets"])) == ["I own a dog"]


def test_a_corrected_answer_is_still_found_by_its_question(store, filler):
    _, answer, *_ = store.save_many(["Where do you live?", "Lisbon, mostly", *filler(5)])
    store.update(answer.id, "Porto, mostly")
    assert "Porto, mostly" in texts(store.search("where do you live"))


def test_a_text_may_grow_and_shrink_and_the_counts_follow(store):
    first, _ = store.save_many(["short", "next"])
    counts = "SELECT passages, terms, vectors FROM namespaces"
    before = sql(store, counts)
    store.update(first.id, "lorem ipsum " * 300 + "needle")
    assert store.search("needle")[0].passage.endswith("needle")
    store.update(first.id, "brief")
    assert sql(store, counts) == before and store.search("needle") == []


def test_a_refused_update_changes_nothing(store):
    first, second = store.save_many(["one", "two"])
    for id_, text, user, complaint in [
        (first.id, "new", "other", "no memory has the id"),
        ("absent", "new", None, "no memory has the id"),
        (first.id, " ", None, "empty"),
        (first.id, "two", None, f"{second.id}. has this text already"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            store.update(id_, text, namespace=user)
    assert [*store.export()] == [first, second]


def test_the_old_text_is_gone_from_the_file(tmp_path):
    with SqliteMemory(tmp_path / "m.db") as store:
        store.update(store.save("The code is swordfish").id, "The code was changed")
        store.save("later")
    assert not any(b"swordfish" in file.read_bytes() for file in tmp_path.iterdir())


def test_the_model_corrects_its_own_users_memories_alone(use, store):
    old = store.save("Lives in Berlin", tags=["home"], namespace="ann")
    refused = use("memory_save", user="bob", content="Lives in Rome", replaces=old.id)
    assert refused.startswith("error: no memory has the id") and [*store.export()] == [old]
    done = use("memory_save", user="ann", content="Lives in Paris", replaces=old.id)
    assert done == f"Corrected memory {old.id}, which said: Lives in Berlin"
    assert [(m.id, m.text, m.tags) for m in store.export()] == [
        (old.id, "Lives in Paris", ("home",))
    ]
    for nothing in ("", None):  # as a model in strict mode sends it
        assert use("memory_save", content="Likes tea", replaces=nothing).startswith("Saved")


AGENTS = {"agents": {"a": {"tools": ["memory_save"]}}}


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"config": {"tools": {"ask": ["memory_forget"]}}}, "ask"),
        ({"config": AGENTS, "agent": "a"}, "deny"),
        ({"config": AGENTS, "agent": lambda context: "a"}, "deny"),
    ],
)
def test_a_correction_is_held_to_the_rules_on_forgetting(ws, tmp_path, options, verdict):
    with (
        SqliteMemory(tmp_path / "m.db") as store,
        workspace_tools(ws, memory=store, **options) as tools,
    ):
        assert tools.check("memory_save", {"content": "a"}).verdict == "allow"
        assert tools.check("memory_save", {"content": "a", "replaces": "1"}).verdict == verdict
