"""`MemoryStore`: what LangGraph's own store can't be the twin for."""

import asyncio
import dataclasses
import enum
import gc
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from examples.scripted import langchain_model
from tests.memory.fakes import down, sql, texts
from toolkeep import ConfigError
from toolkeep.langchain import MemoryStore
from toolkeep.memory import SqliteMemory, _items

ANN, BOB = ("users", "ann"), ("users", "bob")


@pytest.fixture
def items(store):
    return MemoryStore(store)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(minutes=30_000_000)
    monkeypatch.setattr(_items, "time", SimpleNamespace(time=lambda: 60.0 * clock.minutes))
    return clock


def keys(found):
    return [item.key for item in found]


def related(items, prefix, query, **options):
    return [item.key for item in items.search(prefix, query=query, **options) if item.score]


def fill(items, namespace, texts):
    items.batch([PutOp(namespace, text, {"text": text}) for text in texts])


def test_search_is_by_meaning_and_keyword_and_the_unrelated_come_last(items):
    fill(items, ANN, ["red car", "small dog", "HTTPRetryPolicy waits"])
    items.put(ANN, "food", {"allergies": ["peanuts"], "note": "line\nbreak"})
    found = items.search(ANN, query="automobile")
    assert keys(found) == ["red car", "food", "HTTPRetryPolicy waits", "small dog"]
    assert [item.score > 0 for item in found] == [True, False, False, False]
    assert related(items, ANN, "retry policy") == ["HTTPRetryPolicy waits"]
    assert related(items, ANN, "allergy") == related(items, ANN, "break") == ["food"]
    assert related(items, ANN, "hello \0 " * 5000 + "dog") == ["small dog"]


@pytest.mark.parametrize("query", ["red car", "automobile wine", "lot3 item7", "dog today"])
@pytest.mark.parametrize("embeds", [True, False])
def test_a_prefix_ranks_as_one_namespace_does(open_store, words, filler, query, embeds):
    store = open_store(words if embeds else None)
    items, facts = MemoryStore(store), ["red car", "red wine", "car and dog", "a dog", *filler(30)]
    for number, text in enumerate(facts):
        items.put(("split", f"part{number % 4}"), text, {"text": text})
    store.save_many(facts)
    expected = {memory.text: memory.score for memory in store.search(query, top_k=100)}
    found = items.search(("split",), query=query, limit=100)
    assert expected and {i.key: i.score for i in found if i.score} == pytest.approx(expected, 1e-4)


def test_another_users_items_change_no_result_or_score(items, filler):
    def results():
        searches = ({"query": "red vehicle"}, {"query": "red", "filter": {"text": "red car"}}, {})
        return [[item.dict() for item in items.search(ANN, **each)] for each in searches]

    fill(items, (*ANN, "facts"), ["red car", "red wine"])
    fill(items, ANN, filler(5))
    before = results()
    for other in (BOB, ("users", "anna"), ("users", 'ann",'), ("users",), ("Users", "ann")):
        fill(items, other, [f"red vehicle {n}" for n in range(45)])
    assert results() == before and before[0][0]["key"] == "red car"


def test_the_tools_and_the_items_share_a_database_and_nothing_else(items, store, use):
    items.put(ANN, "k", {"text": "an item about tea"})
    use("memory_save", user=ANN, content="a memory about tea")
    assert keys(items.search((), query="tea")) == ["k"] and items.list_namespaces() == [ANN]
    assert texts(store.export()) == texts(store.search("tea", namespace=ANN))
    assert texts(store.export()) == ["a memory about tea"]


def test_pages_neither_repeat_nor_skip(items, filler):
    fill(items, ANN, [f"car {text}" for text in filler(130)] + filler(10))
    pages = [items.search(ANN, query="car lot3", limit=9, offset=n) for n in range(0, 150, 9)]
    found = [item for page in pages for item in page]
    scores = [item.score for item in found]
    assert len(set(keys(found))) == len(found) == 140 and scores == sorted(scores, reverse=True)
    assert found == items.search(ANN, query="car lot3", limit=10**30)


def test_a_filter_finds_its_match_behind_many_better_ones(items, monkeypatch):
    for module in ("_search", "_vectors"):
        monkeypatch.setattr(f"toolkeep.memory.{module}.EXACT_UP_TO", 20)
    items.put(ANN, "wanted", {"text": "an old car in a barn", "kind": "x"}, index=["text"])
    fill(items, ANN, [f"car {n}" for n in range(150)])
    fill(items, BOB, ["small dog"])
    assert related(items, ANN, "vehicle", filter={"kind": "x"}) == ["wanted"]
    assert related(items, (), "puppy") == ["small dog"] and related(items, (), "barn") == ["wanted"]


def test_the_reranker_has_its_say(open_store):
    class Longest:
        def score(self, pairs):
            return [len(passage) ** 4 for _, passage in pairs]

    fill(MemoryStore(open_store()), ANN, ["tea tea", "tea with milk", "some cold tea with a lemon"])
    plain, reranked = (MemoryStore(open_store(reranker=each)) for each in (None, Longest()))
    firsts = [related(each, ANN, "tea")[0] for each in (plain, reranked)]
    assert firsts == ["tea tea", "some cold tea with a lemon"]


def test_only_the_chosen_fields_are_searched(store, words):
    items = MemoryStore(store, fields=["title"])
    value = {"title": "car", "parts": [{"name": "dog"}], "secret": "tea"}
    items.put(ANN, "default", value)
    items.put(ANN, "chosen", value, index=["parts[*].name"])
    items.put(ANN, "none", value, index=False)
    assert [related(items, ANN, q) for q in ("car", "dog", "tea")] == [["default"], ["chosen"], []]
    assert not any("tea" in text.split() for text in words.passages)
    assert keys(items.search(ANN)) == ["none", "chosen", "default"]


def test_a_put_keeps_the_time_of_creation_and_embeds_only_a_new_text(items, words, clock):
    items.put(ANN, "k", {"text": "red car", "n": 1}, index=["text"])
    first = items.get(ANN, "k")
    clock.minutes += 1
    items.put(ANN, "k", {"text": "red car", "n": 2}, index=["text"])
    second = items.get(ANN, "k")
    assert first.created_at == second.created_at < second.updated_at
    assert second.created_at.tzinfo == UTC and words.passages.count("red car") == 1
    items.put(ANN, "k", {"text": "small dog"})
    assert related(items, ANN, "red car") == [] and related(items, ANN, "puppy") == ["k"]


def test_a_failing_embedder_loses_nothing_and_is_caught_up_with(items, words):
    words.fault = down
    fill(items, ANN, ["red car"])
    fill(items, BOB, ["blue car"])
    assert len(related(items, ("users",), "car")) == 2
    words.fault = lambda text: None
    assert len(related(items, ("users",), "automobile")) == 2


def test_nested_filters_are_those_of_langgraphs_in_memory_store(items):
    theirs = InMemoryStore()
    values = [{"a": {"b": n, "c": [n]}, "x.y": n, "s": str(n), "l": [n]} for n in (1, 2, 10)]
    for each in (items, theirs):
        each.batch([PutOp(ANN, str(n), value) for n, value in enumerate(values)])
    for wanted in [
        {"a": {"b": 2}},
        {"a": {"b": {"$gt": 1}, "c": [10]}},
        {"x.y": 1},
        {"s": {"$gte": 2}},
        {"l": {"$eq": [2]}},
        {"l": {"$ne": [2]}},
    ]:
        found = keys(items.search(ANN, filter=wanted))
        assert found and found[::-1] == keys(theirs.search(ANN, filter=wanted))
    items.put(BOB, "k", {"n": "many", "it's": 1})
    assert items.search(BOB, filter={"n": {"$lt": 1}}) == []
    assert keys(items.search(BOB, filter={"it's": 1})) == ["k"]
    assert items.list_namespaces(max_depth=0) == theirs.list_namespaces(max_depth=0) == [()]


def test_a_value_comes_back_whole(items):
    value = {"odd": "\0\ud800😀", "big": 2**70, "long": "tea " * 30_000, "none": None, "": []}
    items.put(ANN, "\0" + "北" * 3000, value)
    assert [(i.key, i.value) for i in items.search(ANN, query="tea")] == [
        ("\0" + "北" * 3000, value)
    ]
    point = dataclasses.make_dataclass("Point", ["x"])(enum.Enum("Side", {"LEFT": "l"}).LEFT)
    items.put(BOB, "k", {"all": (datetime(2024, 5, 8, tzinfo=UTC), uuid.UUID(int=0), point)})
    converted = ["2024-05-08T00:00:00+00:00", str(uuid.UUID(int=0)), {"x": "l"}]
    assert items.get(BOB, "k").value == {"all": converted}


def test_bad_input_is_refused_and_its_batch_changes_nothing(items):
    items.put(ANN, "k", {"n": 1})
    loop = {}
    loop["self"] = loop
    for op, complaint in [
        (PutOp(ANN, "x", "text"), "must be a dict"),
        (PutOp(ANN, "x", {"a": {1, 2}}), "holds a set"),
        (PutOp(ANN, "x", {1: "a"}), "not a string"),
        (PutOp(ANN, "x", loop), "holds itself"),
        (PutOp(ANN, "x", {"a": "x" * 10_000_000}), "over 10,000,000"),
        (PutOp(ANN, "x" * 10_001, {}), "10,000"),
        (PutOp(ANN, "x", {}, "text"), "list of paths"),
        (PutOp(ANN, "x", {}, ttl=float("nan")), "minutes"),
        (PutOp("users", "x", {}), "tuple of strings"),
        (PutOp(("x" * 1000,), "x", {}), "1,000"),
        (GetOp((1,), "x"), "strings"),
        ("get", "not an operation"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            items.batch([PutOp(ANN, "k", None), op])
    for options, complaint in [
        ({"filter": {"n": {"$in": [1]}}}, "no operator '.in'"),
        ({"filter": {"n": {"$gt": None}}}, "number or a string"),
        ({"limit": -1}, "limit"),
        ({"query": 5}, "query"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            items.search(BOB, **options)
    assert keys(items.search(())) == ["k"]


def test_bad_settings_are_refused(store):
    for options in [
        {"fields": "text"},
        {"ttl": 5},
        {"ttl": {"default": 5}},
        {"ttl": {"default_ttl": "5"}},
        {"ttl": {"sweep_interval_minutes": 0}},
    ]:
        with pytest.raises(ConfigError):
            MemoryStore(store, **options)
    with pytest.raises(ConfigError, match="SqliteMemory"):
        MemoryStore("memory.db")


def test_an_expired_item_is_gone_at_once_and_a_sweep_deletes_it(store, clock):
    items = MemoryStore(store, ttl={"default_ttl": 10})
    items.put(ANN, "brief", {"text": "red car"})
    items.put(BOB, "brief", {"text": "red car"})
    items.put(BOB, "lasting", {"text": "blue car"}, ttl=None)
    clock.minutes += 11
    assert items.get(ANN, "brief") is None and items.list_namespaces() == [BOB]
    assert keys(items.search(())) == keys(items.search((), query="red car")) == ["lasting"]
    assert MemoryStore(store, ttl={"omit_expired": False}).get(ANN, "brief", refresh_ttl=False)
    assert [items.sweep_ttl(), items.sweep_ttl()] == [2, 0]
    assert sql(store, "SELECT text FROM memories") == [("blue car",)]


@pytest.mark.parametrize("on_read", [True, False])
def test_reading_renews_what_was_read(store, clock, on_read):
    items = MemoryStore(store, ttl={"default_ttl": 10, "refresh_on_read": on_read})
    for text in ("got", "searched", "forced", "peeked", "unread"):
        items.put(ANN, text, {"text": text})
    clock.minutes += 6
    items.get(ANN, "got")
    items.search(ANN, query="searched", limit=1)
    items.get(ANN, "forced", refresh_ttl=True)
    items.get(ANN, "peeked", refresh_ttl=False)
    clock.minutes += 6
    assert keys(items.search(ANN)) == (["forced", "searched", "got"] if on_read else ["forced"])


def test_the_sweeper_sweeps_until_it_is_stopped_or_dropped(store, monkeypatch):
    swept = threading.Event()
    monkeypatch.setattr(store._database, "scrub", lambda: swept.set() or True)
    items = MemoryStore(store, ttl={"sweep_interval_minutes": 0.0005})
    items.put(ANN, "k", {}, ttl=-1)
    assert swept.wait(30) and sql(store, "SELECT id FROM items") == []
    assert items.stop_ttl_sweeper()
    items.start_ttl_sweeper(60)
    [thread] = [each for each in threading.enumerate() if each.name == "toolkeep-sweeper"]
    del items
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


def test_a_deleted_item_is_gone_from_the_file(tmp_path):
    with SqliteMemory(tmp_path / "m.db") as store:
        MemoryStore(store).put(ANN, "k", {"code": "swordfish"})
        MemoryStore(store).delete(ANN, "k")
    assert not any(b"swordfish" in file.read_bytes() for file in tmp_path.iterdir())


def test_writers_of_the_same_items_leave_one_whole_version(items, store):
    def write(number):
        places = [ANN, BOB][:: 1 if number % 2 else -1][: 1 + number % 3]
        items.batch([PutOp(place, "k", {"text": f"car {number}"}, ttl=5) for place in places])
        return len(items.search(("users",), query="car"))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write, range(24))) <= {1, 2}
    stored = sorted(item.value["text"] for item in items.search(()))
    assert sorted(text for (text,) in sql(store, "SELECT text FROM memories")) == stored
    assert sql(store, "SELECT passages, vectors FROM namespaces") == [(1, 1), (1, 1)]


async def test_the_loop_runs_on_while_a_call_waits(items, words):
    waiting, release = threading.Event(), threading.Event()

    def wait(text):
        waiting.set()
        release.wait(30)

    words.fault = wait
    put = asyncio.create_task(items.aput(ANN, "k", {"text": "red car"}))
    await asyncio.to_thread(waiting.wait, 30)
    assert await items.alist_namespaces() == [ANN] and not put.done()
    release.set()
    await put
    assert keys(await items.asearch(ANN, query="vehicle")) == ["k"]
    await items.adelete(ANN, "k")
    assert await items.aget(ANN, "k") is None


async def answers(store, tools, script, is_async, user="ann"):
    agent = create_agent(langchain_model(script), tools, store=store)
    given = {"messages": [("user", "Go.")]}, {"configurable": {"user_id": user}}
    state = await agent.ainvoke(*given) if is_async else agent.invoke(*given)
    return [message.content for message in state["messages"] if message.type == "tool"]


async def test_an_agents_tool_gets_the_store(items):
    @tool
    def recall(query: str, runtime: ToolRuntime) -> str:
        """Search."""
        return runtime.store.search(ANN, query=query)[0].key

    fill(items, ANN, ["red car", "small dog"])
    assert await answers(items, [recall], [[("recall", {"query": "vehicle"})]], True) == ["red car"]


@pytest.mark.parametrize("is_async", [False, True])
async def test_langmems_tools_run_on_it(items, is_async):
    langmem = pytest.importorskip("langmem")
    makers = (langmem.create_manage_memory_tool, langmem.create_search_memory_tool)
    tools = [make(("memories", "{user_id}")) for make in makers]

    async def search_after(*calls, user="ann"):
        script = [[("manage_memory", call)] for call in calls]
        script.append([("search_memory", {"query": "vehicle"})])
        found = json.loads((await answers(items, tools, script, is_async, user))[-1])
        return {item["value"]["content"]: item["key"] for item in found}

    found = await search_after({"content": "Drives a car"}, {"content": "Has a dog"})
    assert [*found] == ["Drives a car", "Has a dog"] and await search_after(user="bob") == {}
    car, dog = found.values()
    update = {"action": "update", "id": dog, "content": "Sold the car"}
    assert await search_after(update, {"action": "delete", "id": car}) == {"Sold the car": dog}
