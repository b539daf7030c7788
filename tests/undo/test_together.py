"""Jobs, other conversations and other processes."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import apsw
import pytest

from toolkeep._runtime.undo import recording


@pytest.fixture
def gate(tmp_path):
    """A FIFO outside the workspace, at which a command waits."""
    os.mkfifo(tmp_path / "gate")
    return tmp_path / "gate"


@pytest.fixture
def during(gate):
    """Holds an agent's command in its middle."""

    @contextmanager
    def during(agent, before="true", after="true"):
        with ThreadPoolExecutor() as pool:
            result = pool.submit(agent.run, f"{before}; cat {gate}; {after}")
            with gate.open("w"):
                yield result
        result.result()

    return during


def test_the_users_change_during_a_command_counts_as_the_commands(agent, during, ws):
    checkpoint = agent.checkpoint()
    with during(agent) as result:
        (ws / "users").write_text("precious")
    assert result.result().endswith("[created: users]")
    agent.restore(agent.restore(checkpoint).text.rpartition("restore to ")[2])
    assert (ws / "users").read_text() == "precious"


def test_another_conversations_edit_during_a_command_stays_its_own(agent, during, ws, snapshot):
    (ws / ".gitignore").write_text("build\n")
    (ws / "build").mkdir()
    (ws / "build/old").write_text("old")
    with during(agent, before="touch a", after="touch b"):
        agent.other("b").write("d/theirs", "1")
        agent.other("b").write("build/old", "new")
    assert "removed: a, b\n" in agent.undo()
    assert set(snapshot()) == {".gitignore", "build", "build/old", "d", "d/theirs"}


def test_what_either_of_two_commands_may_have_changed_is_left(agent, during, snapshot):
    checkpoint = agent.checkpoint()
    with during(agent, before="touch before", after="touch after"):
        agent.other("b").run("touch both")
    assert "ran a command too): both" in agent.undo() and set(snapshot()) == {"both"}
    agent.other(None).restore(checkpoint)  # both conversations at once
    assert snapshot() == {}


def test_a_long_command_keeps_saying_that_it_runs(agent, during, database, monkeypatch):
    def lease():
        with closing(apsw.Connection(str(database()))) as connection:
            connection.set_busy_timeout(60_000)
            return connection.execute("SELECT max(expires) FROM steps").get

    monkeypatch.setattr(recording, "LEASE_SECONDS", 0.03)
    with during(agent):
        first = lease()
        while lease() == first:
            time.sleep(0.01)
        assert lease() > first
    assert lease() is None


def test_a_jobs_changes_are_recorded_and_split_at_a_checkpoint(agent, gate, snapshot):
    text = agent.run(f"touch early; cat {gate}; touch late", background=True)
    job_id = re.search(r"job_id: (\S+)", text)[1]
    with gate.open("w"):
        checkpoint = agent.checkpoint()
        agent.write("edit", "1")
    assert "late" in agent.call("job_output", job_id=job_id, wait=30)
    agent.restore(checkpoint)
    assert set(snapshot()) == {"early"}


def test_a_restore_names_what_may_be_the_users_edits_during_a_job(agent, ws):
    checkpoint = agent.checkpoint()
    agent.run("sleep 600", background=True)
    (ws / "mine").write_text("the user's")
    agent.run("touch its")
    *_, warning, advice = agent.restore(checkpoint).text.splitlines()
    assert "while a job ran" in warning and warning.endswith(": mine")
    agent.restore(advice.split()[-1])
    assert (ws / "mine").read_text() == "the user's"


def test_a_running_job_takes_no_change_from_a_later_call(agent, gate, snapshot):
    agent.run(f"cat {gate}", background=True)
    with gate.open("w"):
        agent.other("b").run("touch theirs")
        agent.run("touch mine")
        agent.undo()
        assert set(snapshot()) == {"theirs"} and agent.attempt("undo").is_error


def test_undo_beside_a_server_takes_back_the_edit_and_not_the_log(agent, gate, ws):
    agent.write("app", "good")
    agent.run(f"exec >> log <> {gate}; while read line; do echo $line; done", background=True)
    request = (
        f"echo $RANDOM$$ > line; cat line > {gate}; until grep -qf line log; do sleep .01; done"
    )
    while not (ws / "log").exists():
        time.sleep(0.01)
    agent.checkpoint()
    agent.write("app", "bad")
    assert "[" not in agent.run(f"{request}; rm line")
    assert agent.undo() == "undoing: write_file app\nrestored: app"
    assert agent.undo() == "undoing: write_file app\nremoved: app" and (ws / "log").read_text()


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_a_log_that_a_server_opens_during_a_later_command_is_still_its_own(start, level, ws):
    agent = start("guarded")
    wait = 'until [ -e "$TMPDIR/{}" ]; do sleep .01; done'.format
    server = f"{wait(1)}; exec > log; echo one; {wait(2)}; echo two; sleep 99"
    request = 'touch "$TMPDIR/{}"; until grep -qs {} log; do sleep .01; done'.format
    agent.write("app", "good")
    agent.run(server, background=True)
    agent.run(request(1, "one"))
    assert "[changed: app]" in agent.run("echo bad >> app")  # which no process holds open
    assert "[" not in agent.run(request(2, "two"))
    agent.undo()
    assert (ws / "app").read_text() == "good" and (ws / "log").read_text() == "one\ntwo\n"


def test_a_folder_that_another_process_left_out_is_not_taken_for_new(start, ws):
    (ws / "data").mkdir()
    (ws / "data/old").touch()
    first, second = start(), start(files={"hide": ["data"]})
    first.run("sleep 0.03")
    first.run("true")
    second.run("true")
    first.run("touch data/new")
    first.undo()
    assert os.listdir(ws / "data") == ["old"]


def test_several_processes_share_one_history(agent, spawn, snapshot):
    checkpoint = agent.checkpoint()
    code = """
        context = toolkeep.CallContext(session="{0}")
        print("ready"), input()
        for number in range(30):
            call = dict(path=f"{0}{{number % 7}}", content=str(number))
            assert not tools.execute("write_file", call, context=context).is_error
    """
    processes = [spawn(code.format(name)) for name in "xy"]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    for number in range(5):
        agent.run(f"touch c{number}")
    assert [process.wait() for process in processes] == [0, 0]
    for session, left in (("x", {"y", "c"}), ("a", {"y"}), ("y", set())):
        agent.other(session).restore(checkpoint)
        assert {name[0] for name in snapshot()} == left
