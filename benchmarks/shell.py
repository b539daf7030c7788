"""The cost of a confined `echo hi`, beside bubblewrap and LangChain's unconfined shell."""

import os
import shutil
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from langchain.agents.middleware import ShellToolMiddleware

from toolkeep import workspace_tools

from .measure import added_megabytes, medians, row, table


def bubblewrap(registry, folder):
    """The same mounts and seccomp filter as ours. It is spared the search for what to cover."""
    shell = registry._setup.home._open(folder).shell
    scratch = shell._scratch(None, "full").path
    plan, _ = shell._plan(["bash", "-c", "echo hi"], "full", scratch, lambda: None)
    command = ["bwrap", "--unshare-all", "--new-session", "--die-with-parent", "--cap-drop", "ALL"]
    command += ["--dev", "/dev", "--chdir", folder]
    for kind, target, value in plan["mounts"]:
        if not target.startswith("/dev"):
            command += {
                "link": ["--symlink", value],
                "proc": ["--proc"],
                "frame": ["--tmpfs"],
                "read": ["--ro-bind", value],
                "write": ["--bind", value],
                "pin": ["--bind", target],
                "freeze": ["--ro-bind", target],
                "mask": ["--tmpfs"] if os.path.isdir(target) else ["--ro-bind", "/dev/null"],
            }[kind] + [target]
    program = os.open(f"{scratch}/seccomp", os.O_RDWR | os.O_CREAT, 0o600)
    os.write(program, struct.pack(f"{len(plan['seccomp'])}q", *plan["seccomp"]))
    command += ["--seccomp", str(program), "--", *plan["argv"]]

    def run():
        os.lseek(program, 0, os.SEEK_SET)
        options = {"pass_fds": [program], "env": plan["environment"], "capture_output": True}
        assert (done := subprocess.run(command, **options)).stdout == b"hi\n", done.stderr

    return run


def compare(label, folder):
    middleware = ShellToolMiddleware(folder)
    state = middleware.before_agent({}, None)  # its shell is started once, outside the timing
    with workspace_tools(folder, preset="coding") as registry:

        def ours():
            assert "\nhi\n" in registry.execute("shell_exec", {"command": "echo hi"}).text

        def langchain():
            session = state["shell_session_resources"]
            assert "hi" in middleware._run_shell_tool(
                session, {"command": "echo hi"}, tool_call_id=None
            )

        first = time.perf_counter()
        ours()
        first = (time.perf_counter() - first) * 1000
        took = medians(60, ours=ours, bwrap=bubblewrap(registry, folder), langchain=langchain)
    middleware.after_agent(state, None)
    ms, bwrap, theirs = took.values()
    row(label, ms, first, bwrap, ms / bwrap, theirs, ms / theirs)


def main():
    if not shutil.which("bwrap"):
        print("Skipped: install bubblewrap.")
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".git").mkdir()
        Path(folder, ".env").write_text("KEY=1")
        table(
            "`echo hi`",
            "ms",
            "First call",
            "bubblewrap",
            "× bubblewrap",
            "LangChain",
            "× LangChain",
        )
        compare("Small workspace", folder)
        ballast = b"x" * (500 << 20)
        compare("From a 500 MB parent", folder)
        del ballast

        setup = (
            f"import toolkeep; run = toolkeep.workspace_tools({folder!r}, preset='coding').execute"
        )
        work = "assert 'left out' in run('shell_exec', {{'command': 'yes | head -c {}'}}).text"
        floods = {size: added_megabytes(setup, work.format(size)) for size in ("100M", "1G")}

        for number in range(20_000):
            path = Path(folder, f"{number // 1000}/{number // 10}/{number}.py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        time.sleep(0.1)
        compare("20,000 files in 2,000 folders", folder)
    table("Output", "Added memory, MB")
    for size, megabytes in floods.items():
        row(f"{size}B", megabytes)
