"""The file: who may touch it, and what it survives."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.memory_kills import kills
from tests.memory.fakes import Words, texts
from toolkeep import ConfigError, workspace_tools
from toolkeep.memory import Memory, SqliteMemory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


def contents(path):
    """Read by another process: closing the files in this one would drop SQLite's locks."""
    return subprocess.check_output(["cat", *sorted(path.parent.glob(path.name + "*"))])


def elsewhere(path, statements):
    """Runs SQL in a process that dies without tidying up."""
    code = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2])"
    subprocess.run([sys.executable, "-c", f"{code}; os._exit(0)", path, statements], check=True)


@pytest.mark.slow
def test_forgotten_text_is_gone_from_every_file(path):
    store, chance = SqliteMemory(path, Words(size=8)), random.Random(0)
    saved = store.save_many(
        Memory(f"secret{n}z " * chance.choice([1, 3, 20, 60, 200]), tags=[f"secret{n}z"])
        for n in range(200)
    )
    moved = [memory.text for memory in chance.sample(saved, 50)]
    store.save_many(moved, tags=["a further tag makes the row move"])
    chance.shuffle(saved)
    for memory in saved[:150]:
        assert store.forget(memory.id)
    data = contents(path)
    assert [m.tags[0] for m in saved if m.tags[0].encode() in data] == [
        m.tags[0] for m in saved[150:]
    ]


def test_forgetting_admits_it_when_a_reader_keeps_the_log(path, ws, monkeypatch):
    monkeypatch.setattr("toolkeep.memory._sqlite.SCRUB_TIMEOUT", 0)
    store = SqliteMemory(path)
    memory = store.save("secret")
    with store._database.reading() as db:
        db.run("SELECT * FROM memories")
        result = workspace_tools(ws, memory=store).execute("memory_forget", {"id": memory.id})
    assert not result.is_error and "log keeps the text" in result.text
    store.close()
    assert b"secret" not in contents(path)


def newer(path):
    SqliteMemory(path).close()
    elsewhere(path, "PRAGMA user_version = 4")


def damaged(path, cut=False):
    with SqliteMemory(path) as store:
        store.save_many(f"text {n}" for n in range(300))
    data = path.read_bytes()
    half = len(data) // 2
    path.write_bytes(data[:half] + (b"" if cut else b"\xff" * half))


@pytest.mark.parametrize(
    "make, complaint",
    [
        (newer, "format 4.*upgrade"),
        (damaged, "corrupt|malformed"),
        (lambda path: damaged(path, cut=True), "corrupt|malformed"),
        (lambda path: path.write_text("My notes\n" * 99), "not a database"),
        (lambda path: path.write_text("x"), "another program's"),
        (lambda path: elsewhere(path, "CREATE TABLE memories (x)"), "another program's"),
        (lambda path: elsewhere(path, "PRAGMA journal_mode=WAL; CREATE TABLE t(x)"), "another"),
    ],
    ids=["newer", "damaged", "cut", "text", "byte", "foreign", "foreign log"],
)
def test_what_is_not_a_sound_store_is_refused_untouched(path, make, complaint):
    def files():  # -shm is only an index of the log, which every reader rebuilds
        found = (file for file in path.parent.iterdir() if not file.name.endswith("-shm"))
        return {file.name: data for file in found if (data := file.read_bytes())}

    make(path)
    before = files()
    with pytest.raises(ConfigError, match=complaint):
        SqliteMemory(path)
    assert files() == before


def test_paths(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    for wrong in (tmp_path, tmp_path / "pipe", tmp_path / "pipe" / "m.db", ":memory:", "", None):
        with pytest.raises(ConfigError):
            SqliteMemory(wrong)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.db").touch()
    for name in ("empty.db", "a b/é?#%20.db"):
        SqliteMemory(name).save("kept")
        assert texts(SqliteMemory(tmp_path / name).export()) == ["kept"]
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


def test_once_closed_the_main_file_is_the_whole_store_even_after_a_crash(path, tmp_path):
    code = "import os, sys, toolkeep.memory as m; s = m.SqliteMemory(sys.argv[1]); s.save('kept')"
    subprocess.run([sys.executable, "-c", f"{code}; os._exit(0)", path], check=True)
    SqliteMemory(path).close()
    (tmp_path / "copy.db").write_bytes(path.read_bytes())
    assert texts(SqliteMemory(tmp_path / "copy.db").export()) == ["kept"]


@pytest.mark.slow
def test_killed_writers_lose_no_acknowledged_save(path):
    acknowledged, lost, verdict = kills(path, 12)
    assert acknowledged >= 12 and not lost and verdict == "ok"


def locks(path):
    inodes = {f":{file.stat().st_ino} " for file in path.parent.glob(path.name + "*")}
    lines = Path("/proc/locks").read_text().splitlines()
    return sum(f" {os.getpid()} " in line and any(n in line for n in inodes) for line in lines)


lists_locks = pytest.mark.skipif(not os.path.exists("/proc/locks"), reason="needs /proc/locks")


@lists_locks
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_takes_locks_of_its_own(path):
    store, held = SqliteMemory(path), 0
    store.save("parent")
    if not (child := os.fork()):
        try:
            store.save("child")
            held = locks(path)
        finally:
            os._exit(held)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


@lists_locks
def test_file_tools_never_open_a_store_whichever_registry_has_it(ws, call, refused):
    store = SqliteMemory(ws / "memory.db")
    store.save("needle")
    (ws / "notes.txt").write_text("needle\n")
    (ws / "link").symlink_to("memory.db")
    held = locks(ws / "memory.db")
    assert call("search_files", pattern="needle").startswith("notes.txt:1:needle\n[left out")
    assert "memory.db" not in call("list_files").replace("link -> memory.db", "")
    for name in ("memory.db", "memory.db-wal", "memory.db-shm", "memory.db-journal", "link"):
        refused("read_file", path=name)
        refused("write_file", path=name, content="x")
    refused("delete_file", path="memory.db")
    refused("move_file", source="notes.txt", destination="memory.db-journal")
    SqliteMemory(ws / "memory.db").close()
    assert locks(ws / "memory.db") == held == 2


@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])
def test_a_command_can_neither_read_a_store_nor_plant_a_side_file(full, ws, call, closed):
    store = SqliteMemory(ws / "data" / "memory.db")
    store.save("needle")
    if closed:
        store.close()
    # A journal that says the database had no pages: replaying it would empty the store.
    header = bytes.fromhex("d9d505f920a163d7" + "00" * 12 + "00000200" + "00004000")
    (ws / "journal").write_bytes(header.ljust(1024, b"\0"))
    shown = call(
        "shell_exec",
        command="cd data; cat memory.db* | grep -ac needle; for end in '' -journal -wal -shm; "
        "do cp ../journal memory.db$end; mv memory.db$end x; cp ../journal memory.db$end; done; "
        "cd ..; mv data moved",
    )
    assert "stdout:\n0\n" in shown
    store.close()
    assert texts(SqliteMemory(ws / "data" / "memory.db").export()) == ["needle"]
