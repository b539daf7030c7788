"""How commands behave, at each level of confinement."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.agent import Agent, new_marker, running
from tests.waiting import wait_until
from toolkeep import ShellCommand, tool
from toolkeep._runtime.registry import executor_of
from toolkeep._shell.results import CommandTimeout

PYTHON = f"{sys.executable} -c"


@pytest.fixture(params=["full", "guarded", "off"])
def level(request, pretend):
    is_fixture = request.param in ("full", "guarded")
    request.getfixturevalue(request.param) if is_fixture else pretend(request.param)
    return request.param


@pytest.fixture
def tools(make, level):
    return make(sandbox=level)


@pytest.fixture
def marker():
    return new_marker()


def test_the_result_has_the_exit_code_and_both_streams(call, ws):
    assert call("shell_exec", command="printf hi") == "exit_code: 0\nstdout:\nhi\nstderr:\n"
    assert call("shell_exec", command="cat; pwd >&2; exit 3") == (
        f"exit_code: 3\nstdout:\n\nstderr:\n{ws.resolve()}\n"
    )
    assert call("shell_exec", command="kill -9 0").startswith("exit_code: 137")
    assert call("shell_exec", command="yes | head -1") == "exit_code: 0\nstdout:\ny\n\nstderr:\n"


def test_without_operators_words_are_literal_and_globs_expand(make, level, ws):
    tools = make("strict", sandbox=level, allow=["no-such-program"])
    for name in ("a.py", "b.py", "$(c).py"):
        (ws / name).touch()

    def run(command):
        return tools.execute("shell_exec", {"command": command}).text

    assert "\n$(c).py a.py b.py *.py a>b;$x *.none\n" in run("echo *.py '*.py' 'a>b;$x' *.none")
    assert "\n[a b][][c\\d][\t]\n" in run("printf '[%s]' a\\ b \"\" \"c\\d\" $'\\t'")
    assert run("no-such-program").startswith("exit_code: 127")


def test_the_environment_holds_no_keys_unless_they_are_passed(make, level, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "CANARY")
    monkeypatch.setenv("WANTED", "yes")
    text = make(sandbox=level, env=["WANTED"]).execute("shell_exec", {"command": "env"}).text
    assert "CANARY" not in text and "WANTED=yes" in text


def test_a_prompt_for_the_terminal_fails_instead_of_hanging(call):
    assert "EOFError" in call("shell_exec", command=f"{PYTHON} 'import getpass; getpass.getpass()'")


def test_signals_that_the_host_blocks_reach_the_command(call, monkeypatch):
    start = subprocess.Popen

    def blocked(*args, **options):
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGTERM])
        try:
            return start(*args, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    monkeypatch.setattr(subprocess, "Popen", blocked)
    assert call("shell_exec", command="kill 0; echo alive", timeout=20).startswith("exit_code: 143")


def test_the_scratch_folder_lasts_between_calls_and_not_longer(tools, call, ws):
    call("shell_exec", command="echo a > $TMPDIR/f; echo b > ~/f; mkdir -m 0 ~/shut")
    assert "a\nb\n" in call("shell_exec", command="cat $TMPDIR/f ~/f")
    scratch = executor_of(tools).workspaces.fixed.shell.scratch((None, None))
    tools.close()
    assert not Path(scratch.path).exists() and not os.listdir(ws)


@pytest.mark.parametrize("start", ["sleep {} &", "(setsid sleep {} >/dev/null 2>&1 &);"])
def test_a_background_job_is_stopped_and_that_is_said(call, marker, start):
    text = call("shell_exec", command=start.format(marker) + " echo ok")
    assert text.startswith("exit_code: 0\nstdout:\nok\n") and "background job was stopped" in text
    assert not running(marker)


def once_it_has_printed(run):
    """A timeout can pass before the command starts on a busy machine, so `run` gets longer ones."""
    for seconds in (1.5, 6, 30):
        if "a\n" in (text := run(seconds)):
            break
    return text, seconds


@pytest.mark.slow
def test_a_timeout_stops_everything_and_shows_what_was_printed(refused, marker, ws):
    command = f"trap ': > asked' TERM; (trap '' TERM; echo a; sleep {marker}; touch f) & wait"
    text, seconds = once_it_has_printed(
        lambda seconds: refused("shell_exec", command=command, timeout=seconds)
    )
    assert f"timed out after {seconds} s" in text and "stdout:\na\n" in text
    assert not running(marker) and os.listdir(ws) == ["asked"]


@pytest.mark.slow
def test_the_configured_timeout_is_the_most_a_model_gets(full, make):
    text, seconds = once_it_has_printed(
        lambda seconds: Agent(make(timeout=seconds)).run("echo a; sleep 99", timeout=500)
    )
    assert f"timed out after {seconds} s" in text and "stdout:\na\n" in text
    assert f"the limit is {seconds} s (setting: timeout)" in text and "larger" not in text


def test_a_model_can_ask_for_more_time_up_to_max_timeout(full, make):
    agent = Agent(make(timeout=0.2, max_timeout=60))
    text = agent.run("sleep 99")
    assert "timed out after 0.2 s" in text
    assert "larger timeout; the limit is 60 s (setting: max_t" in text
    assert agent.run("sleep 0.4", timeout=50).startswith("exit_code: 0")


@pytest.mark.slow
def test_a_timeout_is_a_type_with_the_output_as_data(full, make):
    @tool
    def impatient(command: ShellCommand, seconds: float) -> str:
        """Run a command."""
        try:
            return str(command.run(seconds))
        except CommandTimeout as error:
            return f"late: {error.stdout}"

    def run(seconds):
        tools = make()  # a try that a busy kernel has held up would block its conversation
        tools.register(impatient)
        return Agent(tools).call("impatient", command="echo a; sleep 99", seconds=seconds)

    text, _ = once_it_has_printed(run)
    assert text == "late: a\n"


def test_in_developer_workdir_can_be_in_the_commands_temporary_folder(full, make):
    agent = Agent(make("developer"))
    agent.run("mkdir /tmp/d && touch /tmp/d/mine")
    assert "stdout:\nmine\n" in agent.run("ls", workdir="/tmp/d")


def test_workdir_is_judged_like_any_path(full, make, ws, canary):
    for name in ("a b", ".ssh"):
        (ws / name).mkdir()
    (ws / "file").touch()
    (ws / ".ssh/config").write_text("CANARY")
    (ws / "out").symlink_to(canary.parent)
    agent = Agent(make())
    assert f"\n{ws}/a b\n{ws}/a b\n" in agent.run("pwd -P; printenv PWD", workdir="a b")
    for same in ("", ".", str(ws), None):
        assert f"stdout:\n{ws}\n" in agent.run("pwd", workdir=same)
    for bad, why in [("..", "outside"), ("out", "outside"), (".ssh", "hidden"), ("file", "folder")]:
        text = agent.run(f"touch {ws}/ran", workdir=bad)
        assert text.startswith("error: ") and why in text
    assert "missing" in agent.run(f"touch {ws}/ran", workdir="missing")
    assert not (ws / "ran").exists()


async def test_output_is_streamed_and_cancelling_kills_the_command(make, level, marker):
    heard = asyncio.Queue()
    tools = make(sandbox=level, on_event=heard.put)
    task = asyncio.create_task(tools.aexecute("shell_exec", {"command": f"echo a; sleep {marker}"}))
    events = [await heard.get() for _ in range(3)]
    assert [event.kind for event in events] == ["decision", "start", "progress"]
    assert events[2].text == "a\n"
    wait_until(lambda: running(marker))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await tools.aexecute("list_files")  # waits for the command to be gone
    assert not running(marker)


@pytest.mark.slow
def test_nothing_outlives_a_killed_host(ws, level, marker, tmp_path):
    script = f"""if True:
        import toolkeep
        from toolkeep._sandbox import levels
        chosen = [each for each in levels.candidates() if each.level == {level!r}]
        levels.candidates = lambda: chosen
        config = {{"tools": {{"shell": {{"sandbox": {level!r}}}}}}}
        tools = toolkeep.workspace_tools({str(ws)!r}, preset="coding", config=config)
        tools.execute("shell_exec", {{"command": "trap '' TERM; setsid sleep {marker} & wait"}})
    """
    host = subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    wait_until(lambda: running(marker))
    host.kill()
    host.wait()
    wait_until(lambda: not running(marker))


def test_a_users_own_tool_gets_the_same_rules(tools):
    @tool
    def quietly(command: ShellCommand) -> str:
        """Run a command."""
        result = command.run()
        return f"{result.exit_code} {result.stdout}"

    tools.register(quietly)
    assert tools.execute("quietly", {"command": "printf hi"}).text == "0 hi"
    assert "deny list" in tools.execute("quietly", {"command": "sudo ls"}).text


def test_python_runs_a_quick_edit_of_the_same_length(full, make, ws, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    agent = Agent(make())
    for digit in "123456":  # several fall in one second
        agent.call("write_file", path="m.py", content=f"print({digit})")
        assert f"stdout:\n{digit}" in agent.run("python3 -Sc 'import m'")
    assert (ws / "__pycache__").exists()


def test_without_operators_the_advice_can_be_followed(make, ws):
    (ws / "sub").mkdir()
    tools = make("strict", approve=lambda request: True)
    for slip, advice, command, output in [
        ("cd sub && pwd", "env -C FOLDER PROGRAM", "env -C sub pwd", "/sub"),
        ("export A=1", "env A=1 PROGRAM", "env A=1 env", "A=1"),
    ]:
        assert advice in tools.execute("shell_exec", {"command": slip}).text
        assert output in tools.execute("shell_exec", {"command": command}).text
    assert " cd," not in tools.guidance()


def test_a_command_ignores_no_signal_because_the_program_runs_under_nohup(call):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert "129" in call("shell_exec", command="sh -c 'kill -HUP $$'; echo $?")
    finally:
        signal.signal(signal.SIGHUP, before)
