"""A confined `echo hi` beside bubblewrap and LangChain's unconfined shell; floods; many jobs."""

import os
import shutil
import statistics
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

from langchain.agents.middleware import ShellToolMiddleware

from toolkeep import workspace_tools
from toolkeep._sandbox.backends import seccomp
from toolkeep._sandbox.process import Process

from .measure import added_megabytes, medians, row, table

ECHO = {"command": "echo hi"}


def plan_of(registry):
    with mock.patch.object(Process, "begin", autospec=True, side_effect=Process.begin) as begin:
        registry.execute("shell_exec", ECHO)
    return begin.call_args.args[1]


def bubblewrap(plan, program):
    """The same mounts, and our filter without its listener. It is spared the scan."""
    command = ["bwrap", "--unshare-all", "--new-session", "--die-with-parent", "--cap-drop", "ALL"]
    command += ["--dev", "/dev", "--chdir", plan["folder"]]
    for kind, target, source in (*plan["root"]["mounts"], *plan["root"]["guards"]):
        if not target.startswith("/dev"):
            command += {
                "link": ["--symlink", source],
                "proc": ["--proc"],
                "frame": ["--tmpfs"],
                "read": ["--ro-bind-try", source],
                "write": ["--bind-try", source],
                "pin": ["--bind", target],
                "freeze": ["--ro-bind", target],
                "mask": ["--tmpfs"] if os.path.isdir(target) else ["--ro-bind", "/dev/null"],
            }[kind] + [target]
    rules = seccomp.for_full(is_supervised=False)
    program.write(struct.pack(f"{len(rules)}q", *rules))
    command += ["--seccomp", str(program.fileno()), "--", *plan["argv"]]
    options = {"pass_fds": [program.fileno()], "env": plan["environment"], "capture_output": True}

    def run():
        program.seek(0)
        assert (done := subprocess.run(command, **options)).stdout == b"hi\n", done.stderr

    return run


def compare(label, folder, preset="coding", config=None):
    middleware = ShellToolMiddleware(folder)
    state = middleware.before_agent({}, None)  # its shell is started once, outside the timing
    with (
        workspace_tools(folder, preset=preset, config=config) as registry,
        tempfile.TemporaryFile(buffering=0) as program,
    ):

        def ours():
            assert "\nhi\n" in registry.execute("shell_exec", ECHO).text

        def langchain():
            session = state["shell_session_resources"]
            assert "hi" in middleware._run_shell_tool(session, ECHO, tool_call_id=None)

        first = time.perf_counter()
        ours()
        first = (time.perf_counter() - first) * 1000
        bwrap = bubblewrap(plan_of(registry), program)
        took = medians(60, ours=ours, bwrap=bwrap, langchain=langchain)
    middleware.after_agent(state, None)
    ms, bwrap, theirs = took.values()
    row(label, ms, first, bwrap, ms / bwrap, theirs, ms / theirs)


def launches(folder):
    table("`echo hi`", "ms", "First call", "bubblewrap", "× bubblewrap", "LangChain", "× LangChain")
    compare("`coding`", folder)
    compare("`developer`", folder, "developer")
    compare("`developer` without undo", folder, "developer", {"tools": {"undo": False}})
    ballast = b"x" * (500 << 20)
    compare("`coding`, from a 500 MB parent", folder)
    del ballast
    large = Path(folder, "large")
    for number in range(20_000):
        path = large / f"{number // 1000}/{number // 10}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    time.sleep(0.1)
    compare("`coding`, 20,000 files in 2,000 folders", folder)
    shutil.rmtree(large)


def after_a_pause(folder, rounds=5, seconds=10):
    """At a model's pace. Both wait, since a machine that has been idle is slower."""
    table("`echo hi` after 10 s", "ms", "bubblewrap", "× bubblewrap")
    times = {"ours": [], "bwrap": []}
    with (
        workspace_tools(folder, preset="coding") as registry,
        tempfile.TemporaryFile(buffering=0) as program,
    ):
        bwrap = bubblewrap(plan_of(registry), program)
        runners = {"ours": lambda: registry.execute("shell_exec", ECHO), "bwrap": bwrap}
        for name, run in [*runners.items()] * rounds:
            time.sleep(seconds)
            start = time.perf_counter()
            run()
            times[name].append((time.perf_counter() - start) * 1000)
    ours, theirs = map(statistics.median, times.values())
    row("`coding`", ours, theirs, ours / theirs)


def hidden_folders():
    table("Hidden folders", "ms for `echo hi`", "µs for each")
    for count in (300, 1000, 3000):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                Path(folder, f"{number}/.ssh").mkdir(parents=True)
            time.sleep(0.1)
            with workspace_tools(folder, preset="coding") as registry:
                ms = medians(3, ours=lambda: registry.execute("shell_exec", ECHO))["ours"]
        row(f"{count:,}", ms, ms * 1000 / count)


def floods(folder):
    table("Output", "Added memory, MB")
    setup = f"import toolkeep; run = toolkeep.workspace_tools({folder!r}, preset='coding').execute"
    work = "assert 'left out' in run('shell_exec', {{'command': 'yes | head -c {}'}}).text"
    for size in ("100M", "1G"):
        row(f"{size}B", added_megabytes(setup, work.format(size)))


def held(temporary):
    processes = [os.getpid()]
    for pid in processes:
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            processes += map(int, children.read_text().split())
    threads = [thread for thread in threading.enumerate() if thread.name == "toolkeep-job"]
    files = list(Path(temporary).rglob("*"))
    return len(processes), len(threads), len(os.listdir("/proc/self/fd")), len(files)


def many_jobs(folder, count=1000):
    """What is held after many jobs, beyond what the first left for the conversation."""
    table("Jobs started and stopped", "ms each", "Processes", "Threads", "Descriptors", "Files")
    with (
        tempfile.TemporaryDirectory() as temporary,
        mock.patch("tempfile.tempdir", temporary),
        workspace_tools(folder, preset="developer") as registry,
    ):

        def job():
            started = registry.execute("shell_exec", {"command": "sleep 99", "background": True})
            stopped = registry.execute("job_stop", {"job_id": started.text.split()[1]})
            assert stopped.text.startswith("exit_code: "), stopped.text

        job()
        time.sleep(0.5)
        before = held(temporary)
        ms = medians(count, job=job)["job"]
        time.sleep(0.5)
        left = [after - first for first, after in zip(before, held(temporary), strict=True)]
    row(f"{count:,}", ms, *left)


def main():
    if not shutil.which("bwrap"):
        print("Skipped: install bubblewrap.")
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as state,
        mock.patch.dict(os.environ, XDG_STATE_HOME=state),
    ):
        subprocess.run(["git", "init", "-q", folder], check=True)
        Path(folder, ".env").write_text("KEY=1")
        launches(folder)
        after_a_pause(folder)
        hidden_folders()
        floods(folder)
        many_jobs(folder)
