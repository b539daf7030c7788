"""Without a PID namespace, only the keeper ends a command's processes."""

import os
import signal
import subprocess

from tests.sandbox.waiting import Agent, eventually, new_marker, running
from toolkeep._sandbox.backends.guarded.processes import Processes


def test_a_job_ends_when_its_keeper_is_killed(guarded, make):
    agent, marker = Agent(make(background=True)), new_marker()
    job = agent.start(f"echo keeper $PPID.; sleep {marker} & sleep {marker}")
    keeper = int(agent.output_until(job, r"keeper (\d+)\.")[1])
    eventually(lambda: running(marker))
    os.kill(keeper, signal.SIGKILL)
    assert "the launcher was killed" in agent.output(job, wait=60)
    eventually(lambda: not running(marker))
    assert agent.run("echo hi").startswith("exit_code: 0")


def test_a_command_that_has_no_session_yet_does_not_open_the_keepers_group(guarded):
    processes = Processes(launcher=0)  # this test stands for the keeper
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as command:
        assert processes.owns(command.pid) and not processes.owns_group(os.getpgid(command.pid))
