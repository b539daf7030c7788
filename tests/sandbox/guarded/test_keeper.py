"""Without a PID namespace, only the keeper ends a command's processes."""

import os
import signal
import subprocess
import sys

from tests.sandbox.agent import Agent, new_marker, running
from tests.waiting import wait_until
from toolkeep._sandbox.backends.guarded.processes import Processes


def test_a_job_ends_when_its_keeper_is_killed(guarded, make):
    agent, marker = Agent(make(background=True)), new_marker()
    job = agent.start(f"echo keeper $PPID.; sleep {marker} & sleep {marker}")
    keeper = int(agent.output_until(job, r"keeper (\d+)\.")[1])
    wait_until(lambda: running(marker))
    os.kill(keeper, signal.SIGKILL)
    assert "the launcher was killed" in agent.output(job, wait=60)
    wait_until(lambda: not running(marker))
    assert agent.run("echo hi").startswith("exit_code: 0")


def test_a_command_that_has_no_session_yet_does_not_open_the_keepers_group(guarded):
    processes = Processes(launcher=0)  # this test stands for the keeper
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as command:
        assert processes.owns(command.pid) and not processes.owns_group(os.getpgid(command.pid))


def test_a_process_that_outlives_its_keeper_can_open_nothing(guarded, make, ws):
    agent = Agent(make(background=True))
    (ws / "page").touch()
    (ws / "orphan.py").write_text(
        "import os, sys\n"
        "report = open('report', 'w')\n"
        "go = os.open('go', os.O_RDONLY)\n"
        "print(f'keeper {sys.argv[1]}.', flush=True)\n"
        "os.read(go, 1)\n"
        "try: open('page')\n"
        "except OSError as error: report.write(error.strerror)\n"
        "else: report.write('opened')\n"
        "report.close()\n"
    )
    os.mkfifo(ws / "go")
    job = agent.start(f"setsid -w {sys.executable} -IS orphan.py $PPID; true")
    with open(ws / "go", "w"):  # the process goes on when this is closed
        os.kill(int(agent.output_until(job, r"keeper (\d+)\.")[1]), signal.SIGKILL)
        agent.output(job, wait=60)
    assert wait_until((ws / "report").read_text) == "Function not implemented"
