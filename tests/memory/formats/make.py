"""Makes the stores that the tests keep of each format: `python -m tests.memory.formats.make`.

Run it once when the format's number goes up. The files of earlier formats are never made again.
"""

import gzip
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.memory_postgres import Server
from tests.memory.fakes import Words, texts
from toolkeep.langchain import MemoryStore
from toolkeep.memory import Memory, PostgresMemory, SqliteMemory
from toolkeep.memory._database import FORMAT

MIXED = "Painted cafés, 北京市, node.js and C++ 🍕"


def fill(store):
    store.save_many([Memory("red car", id="abc", tags=("Auto",), source="user_saved"), MIXED])
    store.save("Lorem ipsum. " * 70 + "The end.")
    store.save("small dog", namespace=("team", 7))
    store.set_note("the plan", namespace="ann", session="s")


def fill_further(store):
    """What format 2 treats in a new way. The samples named `1-further` have it too."""
    fill(store)
    then = datetime(2023, 5, 8, 13, 56, 7, 123456, tzinfo=UTC)
    further = ["User prefers tabs", "user prefers tabs.", "HTTPRetryPolicy waits 3 s"]
    store.save_many([Memory(text, time=then, namespace="bo") for text in further])
    store.save("Die Rechnungen sind bezahlt", namespace="bo")
    store.forget(store.save("gone", namespace="empty").id, namespace="empty")


def fill_items(store):
    """What format 3 adds."""
    items = MemoryStore(store)
    items.put(("users", "ann"), "car", {"text": "a green car", "year": 2020}, index=["text"])
    items.put(("users", "bo"), "dog", {"text": "a big dog"}, ttl=50_000_000)
    items.put(("users", "bo"), "北京", {"hidden": MIXED}, index=False)
    items.put(("expired",), "old", {"text": "an old car"}, ttl=-1)


def check_items(store):
    items = MemoryStore(store)
    assert items.list_namespaces() == [("users", "ann"), ("users", "bo")]
    assert [item.key for item in items.search((), query="automobile")] == ["car", "dog"]
    assert [item.key for item in items.search((), query="puppy")] == ["dog", "car"]
    assert [item.key for item in items.search((), filter={"year": 2020})] == ["car"]
    assert items.get(("users", "bo"), "北京").value == {"hidden": MIXED}
    assert items.sweep_ttl() == 1


def check_further(store):
    assert len([*store.export(namespace="bo")]) == 4
    assert texts(store.search("tabs", namespace="bo")) == [
        "user prefers tabs.",
        "User prefers tabs",
    ]
    assert texts(store.search("retry policy", namespace="bo")) == ["HTTPRetryPolicy waits 3 s"]
    assert len(store.search("8 May 2023", namespace="bo")) == 3
    check(store)


def check(store):
    [car] = store.search("automobile", tags=["auto"])
    assert (car.text, car.id, car.tags, car.source) == ("red car", "abc", ("Auto",), "user_saved")
    for query in ("painting", "cafe", "北京", "nodejs", "c++", "🍕"):
        assert texts(store.search(query)) == [MIXED], query
    assert store.search("ending")[0].passage.endswith("The end.")
    assert texts(store.search("puppy", namespace=("team", 7))) == ["small dog"]
    assert store.note(namespace="ann", session="s") == "the plan"
    assert store.save("red car").id == "abc" and store.forget("abc")
    assert store.save("blue car") in store.search("vehicle")


def main(name=FORMAT):
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder, open(here / f"{name}.db.gz", "xb") as file:
        with SqliteMemory(f"{folder}/m.db", Words()) as store:
            fill_further(store)
            fill_items(store)
        file.write(gzip.compress(Path(folder, "m.db").read_bytes()))
    with Server() as server, open(here / f"{name}.sql", "x") as file:
        with PostgresMemory(dsn := server.new_database(), Words()) as store:
            fill_further(store)
            fill_items(store)
        command = [server.programs / "pg_dump", "--inserts", "-O", "-n", "toolkeep_memory", dsn]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
        file.writelines(line for line in lines if not line.startswith(("\\", "--", "SET ", "\n")))


if __name__ == "__main__":
    main()
