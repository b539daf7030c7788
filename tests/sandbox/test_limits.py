"""Memory, processes and disk. Every workload here is bounded by itself."""

import os
import subprocess
import sys

import pytest

from tests.sandbox.agent import Agent, new_marker, running
from toolkeep import CallContext
from toolkeep._shell import usage

MB = 1 << 20


def hold(megabytes, then="time.sleep(99)"):
    code = f"import os, time; x = b'x' * ({megabytes} << 20); print('has it'); {then}"
    return f'{sys.executable} -S -c "{code}"'


def test_memory_is_capped_for_a_conversations_commands_together(level, make):
    agent = Agent(make(background=True, max_memory_bytes=100 * MB))
    job = agent.start(hold(40))
    agent.output_until(job, "has it")
    text = agent.run(hold(70))
    assert text.startswith("error: ") and "100 MB of memory (setting: max_memory_bytes)" in text
    other = Agent(agent.tools, CallContext(user="other"))
    assert other.run(hold(70, "time.sleep(0.2)")).startswith("exit_code: 0")
    assert agent.output(job).startswith("status: running")


def test_memory_that_forks_share_counts_once(level, make):
    forks = hold(40, "os.fork(); os.fork(); time.sleep(0.3); os._exit(0)")
    text = Agent(make(background=True, max_memory_bytes=100 * MB)).run(forks)
    assert text.startswith("exit_code: 0"), text


def test_files_in_shared_memory_count(full, make):
    text = Agent(make(max_memory_bytes=20 * MB)).run("head -c 30M /dev/zero >/dev/shm/f; sleep 99")
    assert "max_memory_bytes" in text


@pytest.mark.parametrize("background", [False, True])
def test_processes_are_capped(level, make, background):
    agent, marker = Agent(make(background=True, max_processes=10)), new_marker()
    command = f"trap '' TERM; for n in $(seq 20); do (setsid sleep {marker} &); done; sleep 99"
    text = agent.output(agent.start(command), wait=60) if background else agent.run(command)
    assert "over 10 processes and threads (setting: max_processes)" in text and not running(marker)
    assert agent.run("for n in $(seq 20); do sleep 0.01; done").startswith("exit_code: 0")


def test_ps_finds_the_same_processes_where_there_is_no_proc():
    command = ["sh", "-c", "sleep 99 & sleep 99 & echo; read x; kill 0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as shell:
        shell.stdout.readline()
        by_ps = usage._measure_with_ps(shell.pid)
        assert sorted(by_ps.pids) == sorted(usage.measure(shell.pid, None).pids)
        assert by_ps.tasks == 2 and by_ps.private > 0


ON_A_SMALL_DISK = """
import os, shutil, sys, toolkeep
config = {"tools": {"shell": {"max_processes": 50, "background": True}}}
tools = toolkeep.workspace_tools(sys.argv[1], preset="coding", config=config)
def run(**args): return tools.execute("shell_exec", args).text
bystander = run(command="sleep 99", background=True).split()[1]
print(run(command="while head -c 256K /dev/zero >> f; do sleep 0.002; done"))
print("free", shutil.disk_usage(sys.argv[1]).free > 0)
print(run(command="echo small > g && rm f && echo removed"))
print(tools.execute("job_output", {"job_id": bystander}).text)
"""


def on_a_small_disk(ws, script, *arguments):
    mount = 'mount -t tmpfs -o size=32m small "$1" && exec "$2" -W ignore -c "$3" "$1" "$4"'
    as_root = "-m" if os.geteuid() == 0 else "-Urm"
    command = ["unshare", as_root, "sh", "-c", mount, "sh", ws, sys.executable, script]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.slow
def test_a_command_is_stopped_before_it_fills_the_disk(full, ws):
    text = on_a_small_disk(ws, ON_A_SMALL_DISK)
    assert "stopped before it filled the disk" in text, text
    assert all(part in text for part in ("free True", "removed", "status: running"))


ALLOCATE = """
import os, sys, toolkeep
from toolkeep._sandbox import selftest
real, no = selftest.verdict, selftest.Verdict(False, "no user namespaces")
selftest.verdict = lambda backend: real(backend) if backend.level == sys.argv[2] else no
config = {"tools": {"shell": {"max_processes": 50, "sandbox": sys.argv[2]}}}
tools = toolkeep.workspace_tools(sys.argv[1], preset="coding", config=config)
for command in ("fallocate -l 31M big", "fallocate -l 8M small && fallocate -p -l 5G small"):
    print(tools.execute("shell_exec", {"command": command}).text)
print("sizes", *(os.path.getsize(f"{sys.argv[1]}/{name}") >> 20 for name in ("big", "small")))
"""


@pytest.mark.slow
@pytest.mark.parametrize("level", ["full", "guarded"])
def test_one_allocation_cannot_take_the_disks_reserve(full, ws, level):
    text = on_a_small_disk(ws, ALLOCATE, level)
    assert "reserve at most 28 MB" in text and "exit_code: 0" in text and "sizes 0 8" in text, text
