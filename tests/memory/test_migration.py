"""Stores of every format open whole. The release of each format wrote its samples."""

import gzip
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from benchmarks.memory_migration import contents
from tests.memory.fakes import Words, sql, texts
from tests.memory.formats.make import check, check_further, check_items, fill_items
from toolkeep import ConfigError
from toolkeep.langchain import MemoryStore
from toolkeep.memory import PostgresMemory, SqliteMemory, _migration
from toolkeep.memory._database import FORMAT

SAMPLES = Path(__file__).parent / "formats"


def restore(dsn, name):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        connection.execute((SAMPLES / f"{name}.sql").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def sample(request, tmp_path):
    """Puts a sample in place, and gives the store's class and that place."""

    def sample(name="1-further"):
        if request.param == "postgres":
            restore(dsn := request.getfixturevalue("dsn"), name)
            return PostgresMemory, dsn
        (tmp_path / "m.db").write_bytes(gzip.decompress((SAMPLES / f"{name}.db.gz").read_bytes()))
        return SqliteMemory, str(tmp_path / "m.db")

    return sample


@pytest.mark.parametrize(
    ("name", "checks"),
    [("1", check), ("1-further", check_further), ("2", check_further), ("3", check_further)],
)
def test_a_store_opens_with_all_that_it_had_and_nothing_is_embedded_again(sample, name, checks):
    kind, place = sample(name)
    _, before = contents(kind, place)
    words = Words()
    with kind(place, words) as store:
        assert store.reembed() == 0
    assert contents(kind, place) == (FORMAT, before) and "red car" not in words.passages
    with kind(place, words) as store:
        checks(store)
        if name != "3":
            fill_items(store)
        check_items(store)


@pytest.mark.parametrize("step", ["_migration._terms.wording", "_migration._vectors.index"])
def test_a_killed_migration_loses_nothing(sample, step):
    kind, place = sample()
    before = contents(kind, place)
    code = f"""if True:
        import itertools, os, sys, toolkeep.memory
        from toolkeep.memory import _migration
        _migration.PAGE, calls, real = 2, itertools.count(), {step}
        {step} = lambda *given: real(*given) if next(calls) < 3 else os.kill(os.getpid(), 9)
        toolkeep.memory.{kind.__name__}(sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", code, place]).returncode == -signal.SIGKILL
    assert contents(kind, place) == before
    with kind(place, Words()) as store:
        check_further(store)


@pytest.mark.parametrize("name", ["1-further", "2"])
def test_a_kill_after_the_table_of_items_is_made_changes_nothing(sample, name):
    kind, place = sample(name)
    before = contents(kind, place)
    code = f"""if True:
        import os, sys, toolkeep.memory
        from toolkeep.memory import _postgres, _sqlite
        for each in (_postgres.PostgresTransaction, _sqlite.SqliteTransaction):
            def run(db, sql, *values, real=each.run):
                rows = real(db, sql, *values)
                return os.kill(os.getpid(), 9) if "TABLE items" in sql else rows
            each.run = run
        toolkeep.memory.{kind.__name__}(sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", code, place]).returncode == -signal.SIGKILL
    assert contents(kind, place) == before
    with kind(place, Words()) as store:
        fill_items(store)
        check_items(store)
        check_further(store)


def test_of_several_that_open_at_once_one_migrates(sample, monkeypatch):
    kind, place = sample()
    _, before = contents(kind, place)
    together, migrations, migrate_page = threading.Barrier(3), [], _migration._migrate_page

    def counted(db, language, after):
        migrations.extend([] if after else [language])
        return migrate_page(db, language, after)

    def search(_):
        together.wait()
        with kind(place) as store:
            return len(store.search("retry policy", namespace="bo"))

    monkeypatch.setattr(_migration, "_migrate_page", counted)
    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(search, range(3))] == [1, 1, 1]
    assert len(migrations) == 1 and contents(kind, place) == (FORMAT, before)


def test_the_migration_takes_a_language_and_shuts_the_old_release_out(sample):
    kind, place = sample()
    with kind(place, language="german") as store:
        assert texts(store.search("Rechnung", namespace="bo")) == ["Die Rechnungen sind bezahlt"]
        with pytest.raises(OSError):
            sql(store, "SELECT id FROM spaces")  # how each of its saves and searches starts


def test_a_large_namespace_has_its_vector_index_afterwards(sample, monkeypatch):
    for module in ("_search", "_vectors"):
        monkeypatch.setattr(f"toolkeep.memory.{module}.EXACT_UP_TO", 2)
    kind, place = sample()
    with kind(place, Words()) as store:
        assert texts(store.search("automobile")) == ["red car"]


@pytest.mark.parametrize("name", ["1", "2"])
def test_a_reader_is_told_who_can_migrate_and_reads_on_afterwards(dsn, reader, name):
    restore(dsn, name)
    read_only = reader()
    with pytest.raises(ConfigError, match="once as its owner, tester"):
        PostgresMemory(read_only)
    PostgresMemory(dsn).close()
    with PostgresMemory(read_only, Words()) as store:
        assert MemoryStore(store).list_namespaces() == []
        assert texts(store.search("automobile")) == ["red car"]
