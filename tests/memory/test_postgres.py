from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from benchmarks.memory_isolation import Topics, compare
from tests.memory.fakes import Words, down, texts
from tests.memory.formats.make import check, check_items, fill, fill_items
from toolkeep import ConfigError, workspace_tools
from toolkeep.langchain import MemoryStore
from toolkeep.memory import PostgresMemory, SqliteMemory


def run(dsn, statements):
    with psycopg.connect(dsn, autocommit=True) as connection:
        cursor = connection.execute(statements)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.slow
def test_it_recovers_from_a_restart_and_from_an_outage(server, dsn, ws, monkeypatch):
    with PostgresMemory(dsn) as store:
        with store._database.reading(), store._database.reading(), store._database.reading():
            store.save("before")  # so the pool has several connections to lose
        server.control("restart")
        store.save("after")
        server.control("stop")
        try:
            with monkeypatch.context() as patch:
                patch.setattr("toolkeep.memory._postgres.CONNECTION_TIMEOUT", 0.2)
                result = workspace_tools(ws, memory=store).execute("memory_save", {"content": "x"})
            with pytest.raises(ConfigError, match="can't open") as refusal:
                PostgresMemory(dsn)
        finally:
            server.control("start")
        assert result.is_error and "Try again" in result.text
        assert server.password not in result.text + str(refusal.value)
        store.save("later")
        assert texts(store.export()) == ["before", "after", "later"]


def test_many_machines_may_start_at_once(dsn):
    def start(n):
        with PostgresMemory(dsn, Words()) as store:
            store.save(f"car {n}")
            return len(store.search("vehicle"))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(start, range(4)))
    assert run(dsn, "SELECT passages, vectors FROM toolkeep_memory.namespaces") == [(4, 4)]


def test_a_newer_or_a_foreign_schema_is_refused_untouched(dsn):
    PostgresMemory(dsn).close()
    run(dsn, "UPDATE toolkeep_memory.toolkeep_format SET version = 4")
    with pytest.raises(ConfigError, match="format 4"):
        PostgresMemory(dsn)
    run(dsn, "DROP SCHEMA toolkeep_memory CASCADE")
    run(dsn, "CREATE SCHEMA toolkeep_memory CREATE TABLE theirs (x int)")
    with pytest.raises(ConfigError, match="another program's"):
        PostgresMemory(dsn)
    tables = run(dsn, "SELECT tablename FROM pg_tables WHERE schemaname = 'toolkeep_memory'")
    assert tables == [("theirs",)]


def test_a_bad_dsn_is_not_quoted():
    with pytest.raises(ConfigError) as refusal:
        PostgresMemory("hunter2")
    assert "hunter2" not in str(refusal.value)


def test_one_call_copies_a_sqlite_store_with_its_vectors(dsn, tmp_path, words):
    with SqliteMemory(tmp_path / "m.db", Words()) as source, PostgresMemory(dsn, words) as store:
        fill(source)
        count = len([*source.export()])
        assert store.copy_from(source) == store.copy_from(tmp_path / "m.db") == count
        assert {*store.export()} == {*source.export()} and len(words.passages) <= 1
        scores = ([m.score for m in each.search("red vehicle")] for each in (source, store))
        assert next(scores) == pytest.approx(next(scores), abs=1e-4)
        check(store)
        for wrong in (tmp_path / "absent.db", None):
            with pytest.raises(ConfigError, match="no memory store"):
                store.copy_from(wrong)


def test_a_copy_has_the_items_and_overwrites_no_later_version(dsn, tmp_path, words):
    with SqliteMemory(tmp_path / "m.db", Words()) as source, PostgresMemory(dsn, words) as store:
        fill_items(source)
        theirs, ours = MemoryStore(source), MemoryStore(store)
        assert store.copy_from(source) == store.copy_from(source) == 4
        assert ours.search(()) == theirs.search(()) and len(words.passages) <= 1
        check_items(store)
        theirs.put(("users", "ann"), "car", {"text": "a bicycle"})
        theirs.put(("users", "bo"), "dog", {"text": "an old cat"})
        ours.put(("users", "bo"), "dog", {"text": "a new cat"})
        store.copy_from(source)
        assert ours.search(("users",), query="bicycle")[0].key == "car"
        assert ours.get(("users", "bo"), "dog").value == {"text": "a new cat"}


def test_a_copy_is_embedded_anew_by_another_embedder(dsn, tmp_path):
    with SqliteMemory(tmp_path / "m.db", Words(size=64)) as source:
        fill(source)
        with PostgresMemory(dsn, Words()) as store:
            store.copy_from(source)
            check(store)


def test_a_copy_does_not_need_the_embedder_to_be_up(dsn, tmp_path, words):
    words.fault = down
    with SqliteMemory(tmp_path / "m.db", Words()) as source, PostgresMemory(dsn, words) as store:
        source.save("red car")
        assert store.copy_from(source) == 1
        words.fault = lambda text: None
        assert texts(store.search("vehicle")) == ["red car"] and "red car" not in words.passages


def test_other_users_closer_vectors_change_no_result(dsn, monkeypatch):
    for module in ("_search", "_vectors"):
        monkeypatch.setattr(f"toolkeep.memory.{module}.EXACT_UP_TO", 100)
    with PostgresMemory(dsn, Topics()) as store:
        before, after = compare(store, own=210, others=600, topics=3)
    assert before == after and all(len(found) == 10 for found in before)


@pytest.mark.parametrize("how", ["transaction", "role"])
def test_a_read_only_connection_searches(dsn, reader, ws, words, how):
    with PostgresMemory(dsn, Words()) as writer:
        writer.save("red car")
    with PostgresMemory(dsn) as writer:
        writer.save("no vector yet")
        MemoryStore(writer).put(("a",), "k", {"text": "no vector yet"}, ttl=5)
    read_only = (
        reader() if how == "role" else f"{dsn} options='-c default_transaction_read_only=on'"
    )
    with PostgresMemory(read_only, words) as store:
        assert texts(store.search("automobile")) == ["red car"]
        assert MemoryStore(store).search(("a",), query="vector")[0].score > 0
        assert "no vector yet" not in words.passages
        result = workspace_tools(ws, memory=store).execute("memory_save", {"content": "x"})
    assert result.is_error and "read-only" in result.text and "Try again" not in result.text
