"""The history's file: its bound, its format, and what can go wrong with it."""

import gzip
import os
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.waiting import wait_until
from toolkeep import CallContext, ToolError, workspace_tools
from toolkeep._core.connections import Connections
from toolkeep._fs import atomic
from toolkeep._runtime.registry import executor_of
from toolkeep._undo import migration
from toolkeep._undo.history import History
from toolkeep._undo.journal import Journal
from toolkeep._undo.records import Kind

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


@pytest.mark.slow
def test_making_room_reads_and_drops_few_steps_at_once(start, monkeypatch):
    monkeypatch.setattr("toolkeep._undo.history._MAX_AT_ONCE", 5)
    agent, read, rows = start(undo={"max_bytes": 2 << 20}), [], History.rows
    monkeypatch.setattr(History, "rows", lambda *given: read.append(1) or rows(*given))
    for number in range(200):
        read.clear()
        agent.write(str(number), "x")
        assert len(read) <= 5
    assert 100 < len(agent.tools.history(limit=200)) < 200


def test_the_agents_own_large_file_is_known_after_many_steps(start, ws, monkeypatch):
    monkeypatch.setattr("toolkeep._undo.history._MAX_AT_ONCE", 1)
    agent = start(undo={"max_bytes": 2 << 20})
    agent.run("head -c 3M /dev/zero > large")
    agent.write("a", "1")
    agent.write("b", "1")
    assert "can't be undone" in agent.run("rm large")


def test_a_folder_with_the_temporary_files_name_is_no_obstacle(agent, ws):
    (ws / atomic._last_step_name("a")).mkdir()
    agent.write("a", "1")
    assert (ws / "a").read_text() == "1"


def test_what_there_is_no_room_for_is_not_destroyed(level, start, ws, state):
    for number in range(30):
        (ws / f"data{number}").write_text(noise(number, 100_000))
    (ws / "large").write_text(noise(0, 3 << 20))
    agent = start(undo={"max_bytes": 2 << 20})
    for command in ("rm large", "echo > large", "rm data*"):
        text = agent.call("shell_exec", command=command)
        assert text.startswith("exit_code: 1") and "has no room for what would be lost" in text
    assert "tools.undo.max_bytes" in agent.attempt("delete_file", path="large").text
    assert size_of(state) <= 2 << 20
    agent.undo()
    assert len(os.listdir(ws)) == 31 and (ws / "large").read_text() == noise(0, 3 << 20)


def test_caches_and_what_the_agent_made_go_first(start, ws):
    (ws / "cache").mkdir()
    (ws / "cache/CACHEDIR.TAG").touch()
    (ws / "cache/large").write_text(noise(0, 3 << 20))
    for name in ("first", "second"):
        (ws / name).write_text(noise(name, 600_000))
    agent = start(undo={"max_bytes": 2 << 20})
    checkpoint = agent.checkpoint()
    agent.run("rm first; head -c 900k /dev/zero > own; head -c 3M /dev/zero > large")
    assert agent.run("rm -r own large cache").endswith("can't be undone: cache/large, large]")
    agent.run("rm second")
    assert "not in the history): cache/large\n" in agent.restore(checkpoint).text
    assert sorted(os.listdir(ws)) == ["cache", "first", "second"]


@pytest.mark.slow
def test_a_full_history_keeps_the_agents_own_file_from_a_moment_ago(start, ws, snapshot):
    agent = start(undo={"max_bytes": 2 << 20})
    for number in range(40):
        (ws / "large").write_text(noise(number, 100_000))
        agent.write("own", str(number))
        checkpoint, before = agent.checkpoint(), snapshot()
        agent.call("delete_file", path="own")
        agent.call("delete_file", path="large")
        agent.restore(checkpoint)
        assert snapshot() == before
        for name in before:
            (ws / name).unlink()


def test_a_restore_takes_no_step_for_damage_that_has_ended_with_no_change(agent, monkeypatch):
    checkpoint, history = agent.checkpoint(), executor_of(agent.tools).workspaces.fixed.undo.history
    agent.write("a", "1")
    other = Journal(history, Kind.COMMAND, (None, "b"), "it fails")
    other.note_new("never")
    rows = History.rows
    monkeypatch.setattr(History, "rows", lambda *given: other.close() or rows(*given))
    assert agent.restore(checkpoint).text.startswith("removed: a")


def test_a_change_that_is_reported_late_puts_its_step_out_of_order_with_no_other(agent, ws):
    checkpoint, history = agent.checkpoint(), executor_of(agent.tools).workspaces.fixed.undo.history
    job, long_ago = Journal(history, Kind.JOB, (None, "a"), "job"), time.time_ns()
    for _ in range(20):
        agent.write("other", "1")
    job.note_new("early", long_ago)
    with job.making("a"):
        job.note_new("a")
        (ws / "a").write_text("the job's")
    agent.call("write_file", path="a", content="more", append=True)
    job.close()
    assert "left alone" not in agent.restore(checkpoint).text and not os.listdir(ws)


def test_a_clock_that_is_set_back_leaves_the_steps_in_order(agent, ws, monkeypatch):
    agent.write("a", "1")
    checkpoint, true_time = agent.checkpoint(), time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: true_time() - 3600 * 10**9)
    agent.write("a", "2")
    agent.restore(checkpoint)
    assert (ws / "a").read_text() == "1"


@pytest.mark.parametrize(
    "damage",
    [
        lambda step: (step / "journal").write_bytes(
            (step / "journal").read_bytes().replace(b"a", b"x")
        ),
        lambda step: (step / "journal").write_bytes(
            (step / "journal").read_bytes().split(b"\n", 1)[1]
        ),
        lambda step: (step / "journal").unlink(),
        lambda step: (step / "0").write_text("odd"),
        lambda step: alter(
            step.parents[1] / "history.db", "UPDATE steps SET kind = 'odd' WHERE id = 2"
        ),
    ],
)
def test_a_damaged_record_refuses_the_restore(start, ws, database, snapshot, damage):
    (ws / "a").write_text("old")
    agent = start()
    checkpoint = agent.checkpoint()
    agent.run("echo new > a")
    agent.write("b", "made")
    agent.tools.close()
    damage(database().parent / "steps/2")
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


def test_a_history_that_is_removed_takes_no_file_for_new(agent, ws, state):
    agent.run("touch a")
    shutil.rmtree(state)
    agent.run("touch b")
    agent.undo(steps=5)
    assert os.listdir(ws) == ["a"]


def test_a_call_is_not_run_if_the_history_cannot_be_written(start, ws, state):
    state.write_text("a file, where a folder is needed")
    with pytest.warns(UserWarning, match="undo = false"):
        agent = start()
    text = agent.attempt("write_file", path="a", content="1").text
    assert text.startswith("error") and "tools.undo.path" in text and not os.listdir(ws)
    agent.call("list_files")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount a small disk")
def test_a_full_disk_loses_nothing(start, ws, state, snapshot):
    state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", state]).returncode:
        pytest.skip("can't mount")
    try:
        for number in range(8):
            (ws / str(number)).write_text(noise(number, 200_000))
        before, agent = snapshot(), start()
        checkpoint = agent.checkpoint()
        text = agent.call("shell_exec", command="rm 0 1 2; for n in 3 4 5 6 7; do : > $n; done")
        assert "No space left" in text and (ws / "7").stat().st_size
        agent.restore(checkpoint)
        assert all(found in (before[path], (found[0], b"")) for path, found in snapshot().items())
        subprocess.run(["mount", "-o", "remount,size=9m", state], check=True)
        agent.restore(checkpoint)
        assert snapshot() == before
        agent.tools.close()
    finally:
        subprocess.run(["umount", "-l", state], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("during", ["command", "restore"])
def test_a_kill_at_any_point_loses_nothing(agent, spawn, ws, snapshot, seed, during):
    for number in range(300):
        (folder := ws / "d" / str(number // 30)).mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_text(noise(number, 1000))
    before, checkpoint = snapshot(), agent.checkpoint()
    command = "mv d e; for f in e/[0-4]/*; do echo x > $f; done; rm -r e/[5-8]; mv e/9 d"
    if during == "restore":
        agent.run(command)
    act = {
        "command": f"tools.execute('shell_exec', dict(command={command!r}), context=context)",
        "restore": f"tools.restore({checkpoint!r}, context=context)",
    }
    start_of = snapshot()
    process = spawn(act[during])
    wait_until(lambda: sorted(os.listdir(ws)) != sorted(p for p in start_of if "/" not in p))
    time.sleep(random.Random(seed).uniform(0, 0.2))  # the random point
    process.kill()
    process.wait()
    text = agent.restore(checkpoint).text
    assert snapshot() == before, text


def test_a_kill_just_before_a_write_is_complete_leaves_no_temporary_file(agent, spawn, ws):
    (ws / "a").write_text("precious")
    checkpoint = agent.checkpoint()
    spawn("""
        import os
        os.rename = lambda *_, **__: os._exit(1)
        tools.execute("write_file", {"path": "a", "content": "new"}, context=context)
    """).wait()
    assert len(os.listdir(ws)) == 2
    agent.restore(checkpoint)
    assert os.listdir(ws) == ["a"] and (ws / "a").read_text() == "precious"


def test_what_a_command_made_just_before_a_kill_is_taken_back(agent, spawn, ws, snapshot):
    (ws / "a").write_text("precious")
    before, checkpoint = snapshot(), agent.checkpoint()
    process = spawn("""
        from toolkeep._sandbox.changes import Announcements
        Announcements.read_log = lambda _: None  # as if it were killed before each look
        tools.execute("shell_exec", {"command": "rm a; echo >a; : >b; sleep 99"}, context=context)
    """)
    wait_until((ws / "b").exists)
    process.kill()
    process.wait()
    text = agent.restore(checkpoint).text
    assert snapshot() == before, text


@pytest.mark.slow
def test_what_the_user_wrote_after_a_kill_is_not_the_commands(start, spawn, ws):
    (ws / "a").write_text("precious")
    process = spawn("""
        tools.execute("shell_exec", {"command": "rm a; touch ready; sleep 99"}, context=context)
    """)
    wait_until((ws / "ready").exists)
    process.kill()
    process.wait()
    (ws / "users").touch()
    start().undo()
    assert (ws / "users").exists() and (ws / "a").read_text() == "precious"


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


def test_a_history_in_format_2_still_restores(start, ws, database, snapshot, user):
    agent = start()
    agent.checkpoint()
    agent.tools.close()
    subprocess.run(["tar", "xf", FORMATS / "2.tar.gz"], cwd=database().parent, check=True)
    user("umask 22; echo after > edited; echo new > created; touch -d @1000 created; mkdir moved")
    result = start().tools.restore((FORMATS / "2.checkpoint").read_text())
    assert sorted(snapshot()) == ["edited", "folder", "folder/link", "folder/tool", "old"], result
    assert (ws / "edited").read_text() == "before\n"


def test_a_migration_that_is_cut_short_starts_again(start, ws, database, monkeypatch):
    agent = start()
    agent.checkpoint()
    agent.tools.close()
    database().write_bytes(gzip.decompress((FORMATS / "1.db.gz").read_bytes()))
    with monkeypatch.context() as patch:
        patch.setattr(migration, "SCHEMA", "not SQL")
        with pytest.raises(ToolError):
            start().tools.history()
    assert [step.kind for step in start().tools.history()] == ["command", "files", "checkpoint"]


def test_a_newer_format_is_refused_and_left_as_it_is(start, database):
    agent = start()
    agent.checkpoint()
    agent.tools.close()
    alter(database(), "PRAGMA user_version = 3")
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
    assert next(tmp_path.rglob("history.db")).stat().st_mode & 0o777 == 0o600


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
        assert 0 < len(held()) <= 8
    assert not held()


def test_a_call_is_recorded_though_the_history_is_closed_for_idleness_just_then(
    make, ws, monkeypatch
):
    def lend_after_a_close(connections):
        database.close()
        return lend(connections)

    tools, lend = make("developer"), Connections.lend
    database = executor_of(tools).workspaces.fixed.undo.history.database
    monkeypatch.setattr(Connections, "lend", lend_after_a_close)
    assert not tools.execute("write_file", {"path": "f", "content": "x"}).is_error
    assert not tools.execute("undo").is_error and not (ws / "f").exists()
