"""Jobs that can be talked to."""

import sys

import pytest

from tests.machine.user import needs, put
from tests.sandbox.agent import Agent, job_id


def typist(inside, job):
    return lambda text: inside.call("job_input", job_id=job, text=text)


def test_a_jobs_input_stays_open_until_ctrl_d(agent):
    inside = agent()
    send = typist(inside, job := inside.start("cat; echo closed"))
    assert send("héllo\n") == "status: running\nstdout:\nhéllo\n\nstderr:\n"
    assert "closed" in send("\x04") + inside.output(job, wait=5)
    assert "has ended" in send("more\n")


def test_an_ordinary_command_that_reads_does_not_hang(agent):
    assert agent().run("cat; read line || echo none").startswith("exit_code: 0\nstdout:\nnone")


def test_pdb_is_driven_to_its_end(agent, ws):
    put(ws / "app.py", "price = 6\nbreakpoint()\nprint('total', price * 7)\n")
    inside = agent()
    text = inside.run(f"{sys.executable} app.py", tty=True)
    assert "(Pdb)" in text and "status: running" in text
    send = typist(inside, job := job_id(text))
    assert "\n12\n(Pdb)" in send("p price * 2\n")
    text = send("c\n") + inside.output(job, wait=5)
    assert "total 42" in text and "exit_code: 0" in text


@pytest.mark.slow
@needs("node")
def test_a_node_repl_is_driven_to_its_end(agent):
    inside = agent()
    send = typist(inside, job := job_id(inside.run("node", tty=True)))
    send("let a = [1, 2, 3]\n")
    text = send("a.map(n => n * 2)\n")
    assert "[ 2, 4, 6 ]" in text and "\x1b" not in text
    assert "exit_code: 0" in send("\x04") + inside.output(job, wait=5)


@needs("npm")
@pytest.mark.slow
def test_an_installers_prompts_are_answered(agent, home, ws):
    inside = agent()
    job = job_id(text := inside.run("npm init", tty=True))
    if "package name:" not in text:
        inside.call("job_output", job_id=job, until="package name:")
    send = typist(inside, job)
    text = send("answered\n")
    for _ in range(12):
        text = send("\n") if "status: running" in text else text
    assert '"name": "answered"' in (ws / "package.json").read_text()


@pytest.mark.slow
def test_a_password_prompt_uses_the_terminal_and_ctrl_c_interrupts(agent):
    inside = agent()
    ask = "import getpass, time; print(len(getpass.getpass())); time.sleep(99)"
    send = typist(inside, job := job_id(inside.run(f"{sys.executable} -c '{ask}'", tty=True)))
    text = send("typed\n")
    assert "5" in text and "typed" not in text
    assert "KeyboardInterrupt" in send("\x03") + inside.output(job, wait=5)


def test_a_command_in_a_terminal_that_needs_no_input_just_ends(agent):
    text = agent().run("test -t 0 && test -t 1 && echo terminal", tty=True)
    assert text == "exit_code: 0\nstdout:\nterminal\n\nstderr:\n"


@pytest.mark.parametrize("until", [r"port \d+$", "[y/N", "ready (yes?)", "[port]"])
def test_until_returns_once_a_pattern_or_a_prompt_appears(agent, until):
    inside = agent()
    job = inside.start("echo early; sleep 0.3; echo 'ready (yes?) [y/N [port] port 80'; sleep 99")
    text = inside.call("job_output", job_id=job, until=until, wait=60)
    assert "early\nready" in text and "status: running" in text and "[`until`" not in text


def test_until_says_when_nothing_appeared(agent):
    inside = agent()
    text = inside.call("job_output", job_id=inside.start("sleep 99"), until="ready", wait=0.1)
    assert "`until` did not appear" in text


def test_a_command_that_passes_its_timeout_goes_on_as_a_job(agent, ws):
    inside = agent()
    command = "echo early; until test -e go; do sleep 0.02; done; echo late > made; exit 3"
    result = inside.tools.execute("shell_exec", {"command": command, "timeout": 0.5})
    assert not result.is_error and "early" in result.text and "goes on as a job" in result.text
    assert result.artifact == {"exit_code": None, "job_id": (job := job_id(result.text))}
    (ws / "go").touch()
    assert inside.output(job, wait=30).startswith("exit_code: 3")
    assert "removed: made" in inside.call("undo") and not (ws / "made").exists()


def test_such_a_job_ends_at_the_longest_timeout(agent):
    inside = agent(timeout=0.3, max_timeout=1)
    assert "timed out after 1 s" in inside.output(job_id(inside.run("sleep 99")), wait=1)


def test_without_jobs_the_new_parameters_and_the_tool_are_absent(make):
    tools = make("coding")
    assert "job_input" not in tools and "tty" not in str([tool.schema for tool in tools])


def test_typing_is_asked_for_where_commands_are(level, make):
    asked = []
    ask = {"ask": ["shell_exec"]}
    inside = Agent(make(None, tools=ask, approve=lambda request: asked.append(request) or True))
    typist(inside, inside.start("sh"))("echo typed\n")
    assert len(asked) == 2
