"""On a kernel that lacks a feature, commands are still confined and still work."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.agent import new_marker, printed_by, python_command, running
from tests.sandbox.fixtures import LANDLOCK
from tests.sandbox.test_sandbox import put, run
from tests.waiting import wait_until

HOST = """
import json, sys, toolkeep
from toolkeep._runtime.registry import executor_of
config = {"tools": {"shell": {"sandbox": sys.argv[1]}, "files": {"protect": ["docs"]}}}
with toolkeep.workspace_tools(".", preset="coding", config=config) as tools:
    found = executor_of(tools).workspaces.fixed.confinement
    text = tools.execute("shell_exec", {"command": sys.argv[2]}).text
print(json.dumps([found.level, sorted(each.name for each in found.missing), text]))
"""


@pytest.fixture
def lacking(full, ws):
    """Runs Python without some features, and returns the JSON that it prints."""

    def lacking(features, *arguments):
        script = Path(__file__).with_name("lacking.py")
        command = [sys.executable, script, features, sys.executable, *arguments]
        done = subprocess.run(command, cwd=ws, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return lacking


@pytest.mark.slow
@pytest.mark.parametrize(
    ("features", "level", "missing"),
    [
        ("landlock", "full", []),
        ("scopes", "full", []),
        ("killable", "full", []),
        ("listener", "full", ["SUPERVISOR"]),
        ("listener landlock", "full", ["SUPERVISOR"]),
        ("namespaces", "guarded", ["OWN_ROOT"]),
        ("namespaces scopes", "guarded", ["OWN_ROOT"]),
        ("namespaces inet_diag", "guarded", ["OWN_ROOT"]),
        ("namespaces landlock killable", "guarded", ["LANDLOCK", "OWN_ROOT"]),
    ],
)
def test_commands_work_and_are_confined(lacking, ws, canary, features, level, missing):
    put(ws / ".env")
    put(ws / "docs/page")
    with socket.create_server(("127.0.0.1", 0)) as hosts_server:
        script = f"""
            os.makedirs("a/b")
            os.rename("a/b", "b")
            server = socket.create_server(("127.0.0.1", 0))
            socket.create_connection(server.getsockname())
            child = subprocess.Popen(["sleep", "99"])
            child.kill()
            assert child.wait() == -9 and "CANARY" not in open(".env").read()
            assert fails(open, {str(canary)!r}) and fails(open, {str(canary)!r}, "a")
            assert fails(open, "docs/page", "a") and fails(os.kill, {os.getpid()}, 0)
            assert fails(socket.create_connection, {hosts_server.getsockname()})
        """
        *found, text = lacking(features, "-c", HOST, "guarded", python_command(ws, script))
    assert found == [level, missing]
    printed_by(text)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["killable", "killable namespaces"])
def test_a_call_that_a_signal_interrupts_is_made_once(lacking, ws, features):
    script = """
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        for _ in range(500):
            os.mkdir("d")
            os.close(os.open("d/f", os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            os.rename("d/f", "d/g")
            os.unlink("d/g")
            os.rmdir("d")
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    printed_by(lacking(features, "-c", HOST, "guarded", python_command(ws, script))[2])


@pytest.mark.slow
def test_level_off_needs_no_subreaper(lacking):
    marker = new_marker()
    level, _, text = lacking("subreaper", "-c", HOST, "off", f"(sleep {marker} &); echo works")
    assert (level, printed_by(text)) == ("off", "works")
    wait_until(lambda: not running(marker), timeout=10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("features", "level", "lacks", "cause"),
    [
        ("listener", "full", {"supervisor"}, "has one already"),
        ("namespaces landlock", "guarded", {"own_root", "landlock"}, "no Landlock"),
        (
            "namespaces listener",
            "off",
            {"confinement", "supervisor", "own_root", "private_folders"},
            "namespaces",
        ),
    ],
)
def test_doctor_says_what_is_lacking_and_why(lacking, features, level, lacks, cause):
    sandbox = lacking(features, "-m", "toolkeep", "doctor", "--json")["sandbox"]
    assert (sandbox["level"], set(sandbox["lacks"])) == (level, lacks)
    assert any(cause in obstacle["cause"] for obstacle in sandbox["obstacles"])


@pytest.mark.parametrize("abi", list(LANDLOCK)[:3])
@pytest.mark.parametrize(
    ("level", "supervised"), [("full", True), ("full", False), ("guarded", True)]
)
def test_files_move_between_folders_with_an_old_landlock(pretend, make, level, supervised, abi):
    pretend(level, abi, supervised=supervised)
    script = "mkdir d; echo text > a; ln a d/b; mkdir e; "
    script += f"{sys.executable} -ISc \"import os; os.rename('a', 'd/a'); os.rename('d', 'e/d')\""
    assert printed_by(run(make(sandbox=level), f"set -e; {script}; cat e/d/*")) == "text\ntext"


def test_without_a_supervisor_git_and_protected_paths_are_read_only(pretend, make, ws):
    pretend("full", supervised=False)
    subprocess.run(["git", "init", "-q", ws], check=True)
    for name in ("deep/docs/page", ".env", ".mcp.json"):
        put(ws / name)
    tools = make("developer", files={"protect": ["deep/docs"]})
    attempts = ["git add -A", "touch .git/new", "mv .git g", "echo x > deep/docs/page", "mv deep d"]
    attempts += ["touch deep/docs/new", "echo x > .mcp.json", "grep CANARY .env", "rm .env"]
    for attempt in attempts:
        assert not run(tools, attempt).startswith("exit_code: 0"), attempt
    assert "?? made" in printed_by(run(tools, "touch made && git status --short"))
    assert "could not be checked" in run(tools, "mkdir .vscode; echo {} > .vscode/tasks.json")


def test_a_python_that_was_built_without_memfd_create_will_do(level, make, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert printed_by(run(make(), "echo works > f; cat f")) == "works"
