"""Jobs, other conversations and other processes."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.waiting import wait_until
from toolkeep import ToolError, tool
from toolkeep._runtime import runner


@pytest.fixture
def gate(ws):
    """A FIFO at which a command waits."""
    os.mkfifo(ws / "gate")
    return ws / "gate"


@pytest.fixture
def snapshot(snapshot):
    return lambda: {path: found for path, found in snapshot().items() if path != "gate"}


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


@pytest.mark.usefixtures("level")
def test_what_the_user_saves_during_a_command_stays(agent, during, ws, snapshot):
    for name in ("old", "both", "between"):
        (ws / name).write_text("0")
    with during(agent, "echo 1 | tee both between made mine", "echo 2 >> between") as result:
        for name in ("old", "both", "between", "made", "new"):
            (ws / name).write_text("user")
    result.result()
    assert agent.tools.history(1)[0].files == ("between", "both", "made", "mine")
    assert agent.undo().splitlines()[1:] == [
        "removed: mine",
        "left alone (changed by someone else): between, both, made",
    ]
    assert {content[:4] for _, content in snapshot().values()} == {b"user"}


@pytest.mark.parametrize("sandbox", ["guarded", "off"])
def test_another_conversations_edit_during_a_command_stays_its_own(
    start, during, snapshot, sandbox
):
    agent = start(sandbox)
    with during(agent, before="touch a", after="touch b"):
        agent.other("b").write("d/theirs", "1")
    assert agent.undo().endswith("removed: a, b")
    assert set(snapshot()) == {"d", "d/theirs"}


@pytest.mark.usefixtures("level")
def test_each_of_two_commands_has_its_own_changes(agent, during, snapshot):
    with during(agent, before="touch before", after="touch after"):
        agent.other("b").run("touch theirs")
    agent.undo()
    assert set(snapshot()) == {"theirs"}


@pytest.mark.usefixtures("level")
def test_a_jobs_changes_are_recorded_and_split_at_a_checkpoint(agent, gate, ws, snapshot):
    (ws / "twice").write_text("0")
    command = f"echo 1 | tee early twice; cat {gate}; echo 2 | tee late twice"
    job_id = re.search(r"job_id: (\S+)", agent.run(command, background=True))[1]
    with gate.open("w"):
        before, checkpoint = snapshot(), agent.checkpoint()
        agent.write("edit", "1")
    wait_until(lambda: "exit_code" in agent.call("job_output", job_id=job_id, wait=30))
    agent.restore(checkpoint)
    assert snapshot() == before


@pytest.mark.usefixtures("level")
def test_the_users_edits_beside_a_server_stay(agent, ws, snapshot):
    checkpoint = agent.checkpoint()
    agent.run("touch its; sleep 600", background=True)
    wait_until((ws / "its").exists)
    (ws / "mine").write_text("the user's")
    agent.restore(checkpoint)
    assert set(snapshot()) == {"mine"}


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
    wait_until((ws / "log").exists)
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
    agent.run("echo bad >> app")  # which no process holds open
    assert agent.tools.history(1)[0].files == ("app",)
    assert "[" not in agent.run(request(2, "two"))
    agent.undo()
    assert (ws / "app").read_text() == "good" and (ws / "log").read_text() == "one\ntwo\n"


@pytest.mark.slow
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


def test_a_restore_does_not_overtake_a_call_that_runs_past_its_deadline(agent, ws, monkeypatch):
    @tool(timeout=0.01)
    def stuck():
        """Take too long."""
        may_end.wait()

    monkeypatch.setattr(runner, "OVERDUE_TIMEOUT", 0.01)
    agent.tools.register(stuck)
    checkpoint, may_end = agent.checkpoint(), threading.Event()
    agent.write("a", "1")
    agent.attempt("stuck")
    text = agent.restore(checkpoint).text
    with pytest.raises(ToolError, match="stuck is still running"):
        agent.checkpoint()
    may_end.set()
    assert "stuck is still running" in text and (ws / "a").exists()
    wait_until(lambda: agent.restore(checkpoint).text.startswith("removed: a"))


@pytest.mark.parametrize("other", ["echo 2 >> a", "echo 2 > b; mv b a", "rm a"])
def test_a_file_that_a_job_had_open_during_another_call_comes_back(agent, ws, other):
    (ws / "a").write_text("precious")
    checkpoint = agent.checkpoint()
    waits = "{ echo 1; : > ready; until [ -e go ]; do sleep 0.01; done; echo 3; } > a"
    job = agent.run(waits, background=True).split()[1]
    wait_until((ws / "ready").exists)
    agent.run(other)
    agent.write("go", "")
    agent.call("job_output", job_id=job, wait=30)
    text = agent.restore(checkpoint).text
    assert (ws / "a").read_text() == "precious" and "someone else" not in text


@pytest.mark.parametrize(
    "turns",
    [
        ["user: echo mine > new; mv new a"],
        ["user: mv a a~; echo mine > a"],
        ["user: echo mine > new; mv new a", "echo >> a"],
        ["sed -i s/old/new/ a", "user: echo mine > a"],
        ["rm a", "user: echo mine > a", "echo >> a"],
    ],
)
def test_what_the_user_saves_in_place_of_a_jobs_open_file_stays(agent, user, ws, turns):
    (ws / "a").write_text("old")
    checkpoint = agent.checkpoint()
    waits = "{ echo 1; : > ready; until [ -e go ]; do sleep 0.01; done; } >> a"
    job = agent.run(waits, background=True).split()[1]
    wait_until((ws / "ready").exists)
    for turn in turns:
        (user if turn.startswith("user: ") else agent.run)(turn.removeprefix("user: "))
    agent.write("go", "")
    agent.call("job_output", job_id=job, wait=30)
    assert "someone else): a" in agent.restore(checkpoint).text
    assert (ws / "a").read_text().startswith("mine")
