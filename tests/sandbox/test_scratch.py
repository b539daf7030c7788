"""The folder that commands keep between calls, and the launcher that stays between them."""

import os
import signal
import threading

import pytest

from tests.sandbox.agent import Agent
from tests.waiting import wait_until
from toolkeep import CallContext
from toolkeep._sandbox import resident, scratch


@pytest.mark.slow
def test_removal_takes_any_depth_and_follows_no_link(canary):
    folder = scratch.Scratch()
    os.symlink(canary.parent, f"{folder.path}/home/link")
    fd = os.open(f"{folder.path}/tmp", os.O_RDONLY)
    for _ in range(1500):
        os.mkdir("deeper", dir_fd=fd)
        above, fd = fd, os.open("deeper", os.O_RDONLY, dir_fd=fd)
        os.fchmod(above, 0)
        os.close(above)
    os.close(fd)
    folder.close()
    assert not os.path.exists(folder.path) and canary.exists()


def test_the_caller_who_evicts_a_folder_does_not_wait_for_its_removal(full, make, monkeypatch):
    remove, may_go_on, removed = scratch._remove, threading.Event(), []

    def slow(path):
        assert may_go_on.wait(60)
        remove(path)
        removed.append(path)

    tools = make()
    monkeypatch.setattr("toolkeep._shell.conversation.MAX_CONVERSATIONS", 1)
    monkeypatch.setattr(scratch, "_remove", slow)
    for user in "ab":
        assert Agent(tools, CallContext(user)).run("true").startswith("exit_code: 0")
    may_go_on.set()
    assert not os.path.exists(wait_until(lambda: removed)[0])


def launcher_of(agent):
    """At level off, it is the parent of the command's parent."""
    return int(agent.run("cut -d ' ' -f 4 /proc/$PPID/stat").split()[3])


def test_the_launcher_is_reused_replaced_if_killed_and_ended_when_idle(make, monkeypatch):
    monkeypatch.setattr(resident, "IDLE_TIMEOUT", 600)
    agent = Agent(make(sandbox="off"))
    first = launcher_of(agent)
    assert launcher_of(agent) == first
    os.kill(first, signal.SIGKILL)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    monkeypatch.setattr(resident, "IDLE_TIMEOUT", 0)
    second = launcher_of(agent)
    assert second != first
    wait_until(lambda: not os.path.exists(f"/proc/{second}"))
