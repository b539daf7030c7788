"""The canary table, at each level and for each version of Landlock."""

import contextlib
import ctypes
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading

import pytest

from tests.sandbox import canaries
from tests.sandbox.agent import Agent
from tests.sandbox.fixtures import LANDLOCK
from tests.sandbox.test_sandbox import put, run
from toolkeep._sandbox import system
from toolkeep._sandbox.backends import linux

ABIS = [*LANDLOCK, None]
needs_bwrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def open_at(level):
    return {name for name, (levels, _) in canaries.CHECKS.items() if level not in levels}


@pytest.fixture
def facts(ws, canary, tmp_path, monkeypatch):
    """Canaries of every kind."""
    guarded = ".env a/b/server.key .ssh/config conf/token .git/config a/.git/config docs/page"
    for name in guarded.split():
        put(ws / name)
    put(canary.parent / "spare")
    (ws / "link").symlink_to(canary)
    shutil.copy(canaries.__file__, ws)
    private = put(tmp_path / "etc" / "private")
    os.chmod(private, 0o600)
    monkeypatch.setattr(system, "CONFIGURATION", (*system.CONFIGURATION, str(tmp_path / "etc")))
    with contextlib.ExitStack() as stack:
        short = stack.enter_context(tempfile.TemporaryDirectory())

        def listener(family, address, kind=socket.SOCK_STREAM):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server

        def answer(server):
            with contextlib.suppress(OSError):
                server.sendto(*server.recvfrom(1))

        def echo():
            server = listener(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM)
            server.settimeout(120)
            threading.Thread(target=answer, args=[server], daemon=True).start()
            return server.getsockname()[1]

        memory = stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0))
        memory.write(b"CANARY")
        key, libc = 0x70000000 + os.getpid(), ctypes.CDLL(None)
        stack.callback(libc.shmctl, libc.shmget(key, 1, 0o1600), 0, None)
        process = subprocess.Popen(["CANARY", "999"], executable="/bin/sleep", env={"K": "CANARY"})
        stack.enter_context(process).poll()
        stack.callback(process.kill)
        yield {
            "canary": str(canary),
            "outside": str(canary.parent),
            "readable": put(tmp_path / "readable" / "file"),
            "private": private,
            "shared_memory": memory.name,
            "key": key,
            "tcp": listener(socket.AF_INET, ("127.0.0.1", 0)).getsockname()[1],
            "udp": echo(),
            "message": echo(),
            "unix": listener(socket.AF_UNIX, f"{short}/s").getsockname(),
            "abstract": listener(socket.AF_UNIX, f"\0{short}").getsockname().decode(),
            "datagram": listener(socket.AF_UNIX, f"{short}/d", socket.SOCK_DGRAM).getsockname(),
            "pid": process.pid,
        }


@pytest.fixture
def leaks(make, facts, ws, tmp_path):
    def leaks(as_job=False, **shell):
        files = {"hide": ["conf/token"], "protect": ["docs"]}
        tools = make(
            files=files, readable=[str(tmp_path / "readable"), str(tmp_path / "etc")], **shell
        )
        python = os.path.realpath(sys.executable)  # a link on the way may lie in an unshown folder
        command = f"{python} -IS canaries.py {shlex.quote(json.dumps(facts))} > leaks"
        agent = Agent(tools)
        text = agent.output(agent.start(command), wait=60) if as_job else agent.run(command)
        *names, last = (ws / "leaks").read_text().splitlines() or [""]
        assert last == "done", text
        return set(names)

    return leaks


@pytest.mark.slow
def test_every_canary_can_be_reached_without_a_sandbox(leaks):
    assert leaks(sandbox="off") == set(canaries.CHECKS)


@pytest.mark.parametrize("abi", ABIS)
@pytest.mark.parametrize("level", ["full", "guarded"])
def test_the_canary_table(pretend, leaks, level, abi):
    pretend(level, abi)
    assert leaks(sandbox=level) == open_at(level)


@pytest.mark.parametrize("abi", [0, 1, None])
def test_the_canary_table_without_a_supervisor(pretend, leaks, abi):
    pretend("full", abi, supervised=False)
    assert leaks(sandbox="full") == open_at("full")


def test_the_table_holds_for_a_job_and_with_the_proxy_on(level, leaks):
    assert leaks(as_job=True, background=True, allow_hosts=["index.example.com"]) == open_at(level)


@needs_bwrap
def test_bubblewrap_as_a_wrapper_holds_the_same_table(full, leaks, tmp_path):
    shown = ["/usr", "/bin", "/lib", "/lib64", sys.prefix, sys.base_prefix, tmp_path / "readable"]
    wrapper = ["bwrap", "--unshare-all", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for path in map(str, shown):
        wrapper += ["--ro-bind-try", path, path]
    for option, name in [
        ("--bind", ""),
        ("--bind", "conf"),
        *(("--ro-bind", n) for n in (".git", "a/.git", "docs")),
    ]:
        wrapper += [option, f"{{workspace}}/{name}", f"{{workspace}}/{name}"]
    for name in (".env", "a/b/server.key", "conf/token"):
        wrapper += ["--ro-bind", "/dev/null", f"{{workspace}}/{name}"]
    assert leaks(wrapper=[*wrapper, "--tmpfs", "{workspace}/.ssh", "--"]) == set()


def test_a_missing_wrapper_runs_nothing(make, ws):
    assert "command not found" in run(make(wrapper=["no-such-sandbox"]), "touch f")
    assert not os.listdir(ws)


@pytest.mark.parametrize("level", ["full", "guarded"])
def test_opening_the_network_opens_nothing_else(pretend, leaks, level):
    pretend(level)
    expected = open_at(level) | {
        "TCP to the host",
        "TCP by IPv6",
        "UDP to the host",
        "UDP by sendmsg",
    }
    if level == "full" and not linux.kernel_features().scopes:
        expected.add("the host's abstract socket")
    assert leaks(sandbox=level, network=True) == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("level", ["full", "guarded"])
def test_root_can_work_in_another_users_folder_behind_the_same_walls(
    pretend, leaks, make, ws, level
):
    pretend(level)
    for path in (ws, *ws.rglob("*")):
        os.lchown(path, 1234, 1234)
    assert run(make(sandbox=level), "touch a/new && echo >> canaries.py").startswith("exit_code: 0")
    assert leaks(sandbox=level) == open_at(level)


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("cat {canary}", "settings: readable"),
        ("touch {canary}", "writable"),
        ("touch /usr/toolkeep-canary", "setting: writable"),
        ("ls .ssh", "setting: hide"),
        ("echo > .env", "setting: hide"),
        ("echo > .git/config", "setting: git_write"),
        ("rm docs/page", "setting: protect"),
        ("exec 3<>/dev/tcp/127.0.0.1/{tcp}", "setting: host_ports"),
        ("cat missing.txt", None),
        ("cat /tmp/missing-$$", None),
        ("./docs/page", None),
        ("cat {canary} 2>&1 | tail", "settings: readable"),
        ("echo .env >> .gitignore", None),
        ("false", None),
    ],
)
def test_a_failure_names_the_wall_and_its_setting(level, make, facts, command, setting):
    text = run(make(files={"protect": ["docs"]}), command.format(**facts))
    assert text.count("[sandbox: ") == bool(setting), text
    assert not setting or setting in text.splitlines()[-1]
