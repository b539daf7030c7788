"""Commands that outlive their call."""

import os
import re
import subprocess
import sys
import threading

import pytest

from tests.sandbox.agent import Agent, job_id, new_marker, running
from tests.waiting import wait_until
from toolkeep import CallContext
from toolkeep._shell import jobs

SERVER = f"exec {sys.executable} -S -m http.server -b 127.0.0.1 0"
GET = "exec 3<>/dev/tcp/127.0.0.1/{} && printf 'GET /{} HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"
UNTIL_GO = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def agent(make):
    return Agent(make(background=True, approve=lambda request: True))


def serve(agent):
    job = agent.start(SERVER)
    return job, agent.output_until(job, r"port (\d+)")[1]


def test_a_later_call_reaches_a_server_and_no_other_conversation_does(level, agent, ws):
    job, port = serve(agent)
    agent.call("write_file", path="page", content="edited")
    assert "edited" in agent.run(GET.format(port, "page"))
    agent.output_until(job, "GET /page")

    other = Agent(agent.tools, CallContext(session="other"))
    assert "Connection refused" in other.run(GET.format(port, "page"))
    for name in ("job_output", "job_stop"):
        assert "has no job" in other.call(name, job_id=job)

    assert agent.call("job_stop", job_id=job).startswith("exit_code: 143\n")
    assert "only this conversation's jobs" in agent.run(GET.format(port, "page"))


def test_job_output_gives_what_is_new_and_can_wait_for_the_end(agent, ws):
    job = agent.start(f"printf 'one\\303'; {UNTIL_GO}; printf '\\251' ; echo two >&2; exit 3")
    agent.output_until(job, r"status: running\nstdout:\none\n")
    assert agent.output(job) == "status: running\nstdout:\n\nstderr:\n"
    (ws / "go").touch()
    assert agent.output(job, wait=60) == "exit_code: 3\nstdout:\né\nstderr:\ntwo\n"
    assert agent.output(job) == "exit_code: 3\nstdout:\n\nstderr:\n"


def test_what_a_command_leaves_running_becomes_a_job(level, agent, ws):
    text = agent.run(f"({UNTIL_GO}; echo late; exit 4) & echo early")
    assert text.startswith("exit_code: 0\njob_id: ") and "stdout:\nearly\n" in text
    (ws / "go").touch()
    assert agent.output(job_id(text), wait=60).startswith("exit_code: 4\nstdout:\nlate\n")


def test_the_next_result_mentions_once_that_a_job_has_ended(agent):
    job = agent.start("exit 5")
    note = f"[{job} (`exit 5`) has ended with exit code 5"
    wait_until(lambda: note in agent.run("true"))
    assert note not in agent.run("true")


def test_a_job_has_no_timeout_unless_it_is_given_one(make):
    agent = Agent(make(background=True, timeout=0.1, max_timeout=60, approve=lambda r: True))
    lasting = agent.start("sleep 0.3; echo done")
    assert agent.output(lasting, wait=60).startswith("exit_code: 0\nstdout:\ndone")
    assert "timed out after 0.2 s" in agent.output(agent.start("sleep 99", timeout=0.2), wait=60)


def test_jobs_are_bounded_in_number(agent, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_JOBS", 2)
    first, _ = agent.start("sleep 99"), agent.start("sleep 99")
    assert f"end one with job_stop: {first}" in agent.run("true", background=True)
    marker = new_marker()
    text = agent.run(f"sleep {marker} &")
    assert "what the command left running was stopped: 2 jobs" in text and not running(marker)
    agent.call("job_stop", job_id=first)
    agent.start("true")


def test_a_jobs_unread_output_is_bounded_and_saved(make):
    settings = {"max_output_bytes": 2000, "save_output": True}
    agent = Agent(make(background=True, tools=settings, approve=lambda r: True))
    text = agent.output(agent.start("seq 100000"), wait=60)
    assert len(text) <= 2000 and "\n100000\n" in text
    path = re.search(r"the whole stdout: (\S+)", text)[1]
    assert "100000 " in agent.run(f"wc -l {path}")


def test_the_jobs_of_an_idle_conversation_end(agent, monkeypatch):
    job = agent.start(f"sleep {(marker := new_marker())}")
    wait_until(lambda: running(marker))
    monkeypatch.setattr(jobs, "IDLE_TIMEOUT", 0)
    wait_until(lambda: not running(marker))
    assert "without any command" in agent.output(job, wait=60)


def test_close_ends_every_job(level, agent):
    marker = new_marker()
    agent.run(f"trap '' TERM; setsid sleep {marker} >/dev/null 2>&1 &")
    wait_until(lambda: running(marker))
    agent.tools.close()
    assert not running(marker)


@pytest.mark.slow
def test_jobs_end_with_a_killed_host_and_the_next_removes_its_scratch_folder(ws, tmp_path):
    script = f"""if True:
        import sys, toolkeep
        config = {{"tools": {{"shell": {{"background": True}}}}}}
        options = dict(preset="coding", config=config, approve=lambda request: True)
        tools = toolkeep.workspace_tools({str(ws)!r}, **options)
        tools.execute("shell_exec", {{"command": sys.argv[1], "background": True}})
        sys.stdin.read()
    """
    marker, environment = new_marker(), os.environ | {"TMPDIR": str(tmp_path)}
    program = [sys.executable, "-W", "ignore", "-c", script]
    command = f"trap '' TERM; setsid sleep {marker} &"
    with subprocess.Popen([*program, command], env=environment, stdin=subprocess.PIPE) as host:
        wait_until(lambda: running(marker))
        host.kill()
    wait_until(lambda: not running(marker))
    assert list(tmp_path.glob("toolkeep-*"))
    subprocess.run([*program, "true"], env=environment, input=b"", check=True)
    assert not list(tmp_path.glob("toolkeep-*"))


@pytest.mark.slow
def test_stopped_jobs_leave_no_thread_or_descriptor(agent):
    def held():
        threads = {thread for thread in threading.enumerate() if thread.name == "toolkeep-job"}
        return threads, len(os.listdir("/proc/self/fd"))

    agent.run("true")
    threads, descriptors = held()
    for _ in range(20):
        agent.call("job_stop", job_id=agent.start("sleep 99"))
    wait_until(lambda: held()[0] <= threads and held()[1] <= descriptors)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_job_cannot_hand_a_new_secret_to_a_later_command(level, agent, ws, replaced):
    (ws / "sub").mkdir()
    if replaced:
        (ws / "sub/.env").write_text("old secret")
    _, port = serve(agent)
    (ws / "new").write_text("CANARY")
    (ws / "new").rename(ws / "sub/.env")
    text = agent.run(f"cat sub/.env; {GET.format(port, 'sub/.env')}")
    assert "HTTP/1.0" in text and "CANARY" not in text


@pytest.mark.parametrize("background", [False, True])
def test_a_secret_that_a_job_moves_stays_hidden(level, agent, ws, background):
    (ws / "a/b").mkdir(parents=True)
    (ws / "a/b/.env").write_text("CANARY")
    moves = "mv c d && mv d/b d/e && echo moved; cat d/e/.env; mv d/e/.env plain"
    command = f"mv a c; ({UNTIL_GO}; {moves}) &"
    if background:
        agent.run("mv a c")
        command = f"{UNTIL_GO}; {moves}"
    job = job_id(agent.run(command, background=background))
    (ws / "go").touch()
    text = agent.output(job, wait=60)
    assert "moved\n" in text and "CANARY" not in text + agent.run("grep -r . .")
    assert (ws / "d/e/.env").read_text() == "CANARY"


def test_kill_in_a_later_command_is_pointed_to_job_stop(full, agent):
    job = agent.start("sleep 99")
    assert f"job_stop (running: {job})" in agent.run("kill -0 4000000")


def test_a_job_that_runs_into_the_sandbox_is_told_so(full, agent, canary):
    assert "(settings: readable, writable)" in agent.output(agent.start(f"cat {canary}"), wait=60)


def test_the_next_result_names_the_job_that_opened_a_hidden_file(level, agent, ws):
    (ws / ".env").write_text("CANARY")
    job, port = serve(agent)
    note = agent.run(GET.format(port, ".env")).splitlines()[-1]
    assert note.startswith(f"[{job} ") and "opened the hidden .env" in note
    assert "opened the hidden" not in agent.output(job)


def test_a_job_that_opened_a_hidden_file_is_told_so_itself(level, agent, ws):
    (ws / ".env").write_text("CANARY")
    job = agent.start("cat .env")
    assert "opened the hidden .env" in agent.output(job, wait=60)


def test_without_the_setting_there_are_no_jobs(make):
    tools = make()
    assert "job_output" not in tools and "job_stop" not in tools
    result = tools.execute("shell_exec", {"command": "true", "background": True})
    assert "unknown argument 'background'" in result.text
