"""The history's file: its bound, its format, and what can go wrong with it."""

import gzip
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from toolkeep import CallContext, workspace_tools
from toolkeep._core.connections import Connections
from toolkeep._runtime.registry import executor_of
from toolkeep._undo import entries, recorder, writer

FORMATS = Path(__file__).parent / "formats"


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def noise(seed, size):
    return random.Random(seed).randbytes(size // 2).hex()


def alter(file, statement):
    with closing(sqlite3.connect(file)) as connection, connection:
        assert connection.execute(statement).rowcount


def test_the_history_is_bounded_and_the_oldest_goes_first(start, ws, state):
    agent, checkpoints = start(undo={"max_bytes": 2 << 20}), []
    for number in range(40):
        checkpoints.append(agent.checkpoint())
        agent.write("a", noise(number, 200_000))
        assert size_of(state) <= 2 << 20
    refused = agent.restore(checkpoints[0])
    assert refused.is_error and "max_bytes" in refused.text
    assert not agent.restore(checkpoints[-4]).is_error
    assert (ws / "a").read_text() == noise(35, 200_000)


def test_a_workspace_larger_than_the_history_leaves_room_for_changes(start, ws, state):
    for number in range(30):
        (ws / f"data{number}").write_text(noise(number, 100_000))
    agent = start(undo={"max_bytes": 2 << 20})
    agent.checkpoint()
    agent.write("data7", "edited")
    agent.undo()
    assert (ws / "data7").read_text() == noise(7, 100_000)
    text = agent.run("rm data*")
    assert "deleted: " in text and "can't be undone: " in text and size_of(state) <= 2 << 20


def test_a_first_record_that_is_stopped_goes_on_where_it_was(agent, ws, monkeypatch):
    for number in range(6):
        (ws / str(number)).write_text(str(number))
    saved, real_save = [], writer.Writer.save

    def save(self, data, **named):
        saved.append(data)
        if len(saved) == 4:
            agent.context.cancellation.set()
        return real_save(self, data, **named)

    monkeypatch.setattr(writer, "_BATCH_BYTES", 0)
    monkeypatch.setattr(writer.Writer, "save", save)
    monkeypatch.setattr(entries, "is_settled", lambda ctime: True)
    assert agent.attempt("shell_exec", command="rm *").is_error and len(os.listdir(ws)) == 6
    again = agent.other("a")
    again.run("rm *")
    again.undo()
    assert len(saved) == len(os.listdir(ws)) == 6


def test_the_same_content_is_stored_once(agent, ws, database):
    (ws / "a").write_text(noise(0, 500_000))
    agent.run("cp a b; cp a c; touch a")
    agent.tools.close()
    assert database().stat().st_size < 600_000


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM contents WHERE data = CAST('old' AS BLOB)",
        "UPDATE contents SET data = CAST('odd' AS BLOB) WHERE data = CAST('old' AS BLOB)",
        "UPDATE changes SET before_mode = 0, before_digest = x'' WHERE id = 1",
        "DELETE FROM changes WHERE id = 1",
        "DELETE FROM steps WHERE id = 2",
        "UPDATE steps SET kind = 'odd' WHERE id = 2",
    ],
)
def test_a_damaged_record_refuses_the_restore(start, ws, database, snapshot, statement):
    (ws / "a").write_text("old")
    agent = start()
    checkpoint = agent.checkpoint()
    agent.write("a", "new")
    agent.write("b", "made")
    agent.tools.close()
    alter(database(), statement)
    before, result = snapshot(), start().restore(checkpoint)
    assert result.is_error and "damaged" in result.text and snapshot() == before


@pytest.mark.parametrize("content", [b"", b"not a database" * 999, None])
def test_a_ruined_history_deletes_nothing_and_starts_anew(start, ws, database, content):
    agent = start()
    checkpoint = agent.checkpoint()
    agent.write("a", "1")
    agent.tools.close()
    database().unlink() if content is None else database().write_bytes(content)
    agent = start()
    assert agent.restore(checkpoint).is_error and agent.attempt("undo").is_error
    assert ("was damaged" in agent.run("rm a")) == bool(content)
    agent.undo()
    assert (ws / "a").exists() and agent.restore(checkpoint).is_error


def test_a_history_that_is_removed_under_a_command_takes_no_file_for_new(agent, ws, state):
    (ws / "a").touch()
    assert "can't be undone" in agent.run(f"rm -r {state}")
    agent.run("touch b")
    agent.undo(steps=5)
    assert os.listdir(ws) == ["a"]


def test_a_call_is_not_run_if_the_history_cannot_be_written(start, ws, state):
    state.write_text("a file, where a folder is needed")
    with pytest.warns(UserWarning, match="undo = false"):
        agent = start()
    text = agent.attempt("write_file", path="a", content="1").text
    assert text.startswith("error: not run") and "tools.undo.path" in text and not os.listdir(ws)
    agent.call("list_files")


def test_a_full_disk_loses_nothing(agent, spawn, ws, snapshot):
    (ws / "a").write_text("small")
    before, checkpoint = snapshot(), agent.checkpoint()
    process = spawn("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        fill = "rm a; for n in 1 2 3 4; do head -c 200000 /dev/urandom > $n; done"
        for command in (fill, "rm 1"):
            print(repr(tools.execute("shell_exec", {"command": command}, context=context).text))
    """)
    first, second = process.stdout.read().splitlines()
    assert "can't be undone for now" in first.replace("\\", "") and "error: not run" in second
    assert set(snapshot()) == set("1234")
    agent.restore(checkpoint)
    assert snapshot() == before


def test_what_a_command_did_before_its_host_was_killed_can_be_undone(agent, spawn, ws):
    (ws / "a").write_text("precious")
    process = spawn("""
        command = f"rm a; touch b; kill -9 {os.getpid()}"
        tools.execute("shell_exec", {"command": command}, context=context)
    """)
    assert process.wait() == -9
    agent.undo()
    assert os.listdir(ws) == ["a"] and (ws / "a").read_text() == "precious"


def test_what_the_user_wrote_long_after_a_kill_is_not_the_commands(start, spawn, ws, database):
    (ws / "a").touch()
    process = spawn("""
        tools.execute("shell_exec", {"command": f"rm a; kill -9 {os.getpid()}"}, context=context)
    """)
    assert process.wait() == -9
    alter(database(), f"UPDATE steps SET expires = expires - {recorder.LEASE_SECONDS + 1}")
    (ws / "users").touch()
    start().undo()
    assert sorted(os.listdir(ws)) == ["a", "users"]


def test_a_restore_that_was_killed_can_be_finished(agent, spawn, ws, snapshot):
    agent.run("mkdir d; for n in 1 2 3 4 5 6; do echo $n > d/$n; done")
    before, checkpoint = snapshot(), agent.checkpoint()
    agent.run("rm -r d; touch new")
    process = spawn(f"""
        from toolkeep._fs import atomic
        def replace(place, *args, real=atomic.replace, **named):
            real(place, *args, **named)
            if place.name == "3":
                os.kill(os.getpid(), 9)
        atomic.replace = replace
        tools.restore({checkpoint!r}, context=context)
    """)
    assert process.wait() == -9 and len(snapshot()) == 4
    agent.restore(checkpoint)
    assert snapshot() == before


def test_a_history_in_format_1_still_restores(start, ws, database, snapshot):
    """`formats/make.py` made the sample, and left the workspace like this."""
    agent = start()
    agent.checkpoint()
    agent.tools.close()
    database().write_bytes(gzip.decompress((FORMATS / "1.db.gz").read_bytes()))
    for name, text in (("edited", "after\n"), ("created", "new\n")):
        (ws / name).write_text(text)
        (ws / name).chmod(0o644)
    result = start().tools.restore((FORMATS / "1.checkpoint").read_text())
    assert not result.is_error and snapshot() == {
        "edited": (0o100644, b"before\n"),
        "folder": (0o40750, None),
        "folder/link": (snapshot()["folder/link"][0], "../edited"),
        "folder/tool": (0o100755, b"#!/bin/sh\n"),
    }


def test_a_newer_format_is_refused_and_left_as_it_is(start, database):
    agent = start()
    agent.checkpoint()
    agent.tools.close()
    alter(database(), "PRAGMA user_version = 2")
    before = database().read_bytes()
    assert "upgrade toolkeep" in start().attempt("write_file", path="a", content="").text
    assert database().read_bytes() == before


def test_the_default_place_is_the_users_state_folder_and_only_theirs(ws, tmp_path, monkeypatch):
    assert not os.environ["XDG_STATE_HOME"].startswith(os.path.expanduser("~/.local"))
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with workspace_tools(ws, preset="developer") as tools:
        tools.checkpoint()
    assert (tmp_path / "home/.local/state/toolkeep/history").stat().st_mode & 0o777 == 0o700


def test_a_history_that_is_unused_for_a_month_is_removed(agent, state, database):
    agent.checkpoint()
    folder = database().parent
    for name, days in (("old", 31), ("recent", 29)):
        for file in shutil.copytree(folder, folder.with_name(name)).iterdir():
            os.utime(file, (0, time.time() - days * 86400))
    shutil.rmtree(folder)
    agent.checkpoint()
    assert set(os.listdir(state / "history")) == {folder.name, "recent"}


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_many_workspaces_hold_few_descriptors(tmp_path, state):
    def held():
        links = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
        return {os.path.dirname(link) for link in links if link.startswith(str(state))}

    config = {"tools": {"undo": {"path": state}}}
    with workspace_tools(lambda context: context.workspace, config=config) as tools:
        for number in range(12):
            (tmp_path / str(number)).mkdir()
            tools.checkpoint(context=CallContext(workspace=tmp_path / str(number)))
        assert len(held()) == 8
    assert not held()


def test_a_call_is_recorded_though_the_history_is_closed_for_idleness_just_then(
    make, ws, monkeypatch
):
    def lend_after_a_close(connections):
        database.close()
        return lend(connections)

    tools, lend = make("developer"), Connections.lend
    database = executor_of(tools).workspaces.fixed.undo.recorder.database
    monkeypatch.setattr(Connections, "lend", lend_after_a_close)
    assert not tools.execute("write_file", {"path": "f", "content": "x"}).is_error
    assert not tools.execute("undo").is_error and not (ws / "f").exists()
