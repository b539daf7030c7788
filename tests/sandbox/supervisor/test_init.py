"""What is left when a command's init, which is its supervisor, or the host is killed."""

import inspect
import os
import signal
import subprocess
import sys

import pytest

from tests.sandbox.agent import Agent, new_marker, process_of, python_command, running
from tests.sandbox.supervisor.watching import watch
from tests.sandbox.test_sandbox import put
from tests.waiting import wait_until
from toolkeep import CallContext
from toolkeep._sandbox.backends.guarded import Guarded
from toolkeep._sandbox.launcher import supervised
from toolkeep._sandbox.launcher.confiner import children_by_parent
from toolkeep._sandbox.supervisor.processes import Processes


def launcher_and_init(marker):
    """Those above a `sleep` that this process has started."""
    line = [wait_until(lambda: process_of(marker))]
    parents = {child: pid for pid, children in children_by_parent().items() for child in children}
    while line[0] != os.getpid():
        line.insert(0, parents[line[0]])
    return line[1:3]


def test_a_job_ends_with_all_its_processes_when_its_init_is_killed(level, make):
    agent, marker, detached = Agent(make(background=True)), new_marker(), new_marker()
    job = agent.start(f"(setsid sh -c 'sleep {detached}; :' >> log &); sleep {marker}")
    wait_until(lambda: running(detached))
    os.kill(launcher_and_init(marker)[1], signal.SIGKILL)
    assert "its supervisor was killed" in agent.output(job, wait=60)
    wait_until(lambda: not running(marker) and not running(detached), timeout=10)
    assert agent.run("echo hi").startswith("exit_code: 0")


def test_an_init_that_dies_while_its_command_starts_holds_nothing_up(guarded, make, monkeypatch):
    dying = """
Confiner.attend = lambda self, *_: (self._inits_end.recv(1, _socket.MSG_PEEK), posix._exit(1))
"""
    code = compile(inspect.getsource(supervised) + dying, "supervised.py", "exec")
    tools = make(timeout=20)
    run_once = tools.execute("shell_exec", {"command": "true"})  # the self-test must pass
    monkeypatch.setitem(Guarded.modules, supervised.__name__, code)
    result = tools.execute("shell_exec", {"command": "true"}, context=CallContext(session="new"))
    assert not run_once.is_error and result.is_error and "timed out" not in result.text


def test_another_job_goes_on(level, make):
    agent, marker, other = Agent(make(background=True)), new_marker(), new_marker()
    job, spared = agent.start(f"sleep {marker}"), agent.start(f"setsid -w sleep {other}")
    os.kill(launcher_and_init(marker)[1], signal.SIGKILL)
    assert "its supervisor was killed" in agent.output(job, wait=60)
    assert wait_until(lambda: running(other)) and "status: running" in agent.output(spared)


@pytest.mark.parametrize("change", ["echo x > old", "mv old new", "rm old", "chmod 700 old"])
def test_a_change_that_was_being_judged_is_not_made(level, make, ws, change):
    tools, marker = make(tools={"undo": False}), new_marker()  # undo's link would move the ctime
    before = os.stat(put(ws / "old"))

    def kill_the_init(announced):
        init = launcher_and_init(marker)[1]
        os.kill(init, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{init}"))

    watch(tools, kill_the_init)
    start = f"sleep {marker} & until grep -qx sleep /proc/$!/comm; do :; done"
    result = tools.execute("shell_exec", {"command": f"{start}; {change}; touch after"})
    assert result.is_error and "its supervisor was killed" in result.text
    assert "may have done part of its work" in result.text
    wait_until(lambda: not running(marker))
    assert os.listdir(ws) == ["old"] and os.stat(ws / "old").st_ctime_ns == before.st_ctime_ns


def test_a_command_that_has_no_session_yet_does_not_open_the_inits_group(guarded):
    processes = Processes(launcher=0)  # this test stands for the init
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as command:
        assert processes.owns(command.pid) and not processes.owns_group(os.getpgid(command.pid))


@pytest.mark.slow
def test_a_process_that_outlives_its_init_and_the_launcher_can_open_nothing(guarded, make, ws):
    agent, marker = Agent(make(background=True)), new_marker()
    (ws / "page").touch()
    script = """
        report, go = open("report", "w"), os.open("go", os.O_RDONLY)
        print("waiting")
        os.read(go, 1)
        print(fails(open, "page"), fails(os.unlink, "page"), file=report, flush=True)
    """
    os.mkfifo(ws / "go")
    job = agent.start(f"setsid {python_command(ws, script)} & sleep {marker}")
    with open(ws / "go", "w"):  # the process goes on when this is closed
        agent.output_until(job, "waiting")
        launcher, init = launcher_and_init(marker)
        os.kill(launcher, signal.SIGKILL)
        os.waitid(os.P_PID, launcher, os.WEXITED | os.WNOWAIT)
        os.kill(init, signal.SIGKILL)
        agent.output(job, wait=60)
    assert wait_until((ws / "report").read_text) == "ENOSYS ENOSYS\n"


HOST = """
import sys, toolkeep
from toolkeep._sandbox import levels
chosen = [each for each in levels.candidates() if each.level == sys.argv[1]]
levels.candidates = lambda: chosen
config = {"tools": {"files": {"protect": ["docs"]}}}
tools = toolkeep.workspace_tools(".", preset="developer", config=config)
print(tools.execute("shell_exec", {"command": sys.argv[2]}).text)
"""


@pytest.mark.slow
def test_once_the_host_is_killed_a_command_can_only_remove_what_it_made(level, ws, tmp_path):
    subprocess.run(["git", "init", "-q", ws], check=True)
    put(ws / "old")
    put(ws / "docs/page")
    marker = new_marker()
    script = f"""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        report, own = open("report", "w"), [".git/index.lock", "own.key", "renamed"]
        held = [open(name, "x") for name in own]
        os.rename("renamed", "elsewhere.key")
        subprocess.Popen(["sleep", "{marker}"])
        signal.sigwait([signal.SIGTERM])
        held.clear()
        for name in (".git/index.lock", "own.key", "elsewhere.key", "old", "docs/page"):
            print(fails(os.unlink, name), file=report)
        print(fails(open, "old", "w"), fails(os.rename, "old", "new"), file=report, flush=True)
    """
    command = [sys.executable, "-c", HOST, level, python_command(ws, script)]
    with subprocess.Popen(command, cwd=ws, env=os.environ | {"TMPDIR": str(tmp_path)}) as host:
        wait_until(lambda: running(marker))
        host.kill()
    wait_until(lambda: not running(marker))
    assert (ws / "report").read_text().split() == ["None"] * 2 + ["EIO"] * 5
    assert not (ws / ".git/index.lock").exists() and (ws / "old").read_text() == "CANARY"
