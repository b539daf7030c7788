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
import time
from pathlib import Path

import pytest

from tests.sandbox import canaries
from toolkeep import ConfigError, workspace_tools
from toolkeep._files import own_files
from toolkeep._sandbox import selftest, system

ABIS = [1, 2, 3, 4, 5, 6, 9, None]
needs_bwrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def run(tools, command):
    return tools.execute("shell_exec", {"command": command}).text


def open_at(level):
    return {name for name, (levels, _) in canaries.CHECKS.items() if level not in levels}


def put(path, text="CANARY"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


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

        def answer():
            with contextlib.suppress(OSError):
                udp.sendto(*udp.recvfrom(1))

        udp = listener(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM)
        udp.settimeout(120)
        threading.Thread(target=answer, daemon=True).start()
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
            "udp": udp.getsockname()[1],
            "unix": listener(socket.AF_UNIX, f"{short}/s").getsockname(),
            "abstract": listener(socket.AF_UNIX, f"\0{short}").getsockname().decode(),
            "datagram": listener(socket.AF_UNIX, f"{short}/d", socket.SOCK_DGRAM).getsockname(),
            "pid": process.pid,
        }


@pytest.fixture
def leaks(make, facts, tmp_path):
    def leaks(**shell):
        files = {"hide": ["conf/token"], "protect": ["docs"]}
        tools = make(
            files=files, readable=[str(tmp_path / "readable"), str(tmp_path / "etc")], **shell
        )
        text = run(tools, f"{sys.executable} canaries.py {shlex.quote(json.dumps(facts))}")
        *names, last = text.partition("stdout:\n")[2].partition("\n\nstderr:")[0].split("\n")
        assert last == "done", text
        return set(names)

    return leaks


def test_every_canary_can_be_reached_without_a_sandbox(leaks):
    assert leaks(sandbox="off") == set(canaries.CHECKS)


@pytest.mark.parametrize("abi", ABIS)
@pytest.mark.parametrize("level", ["full", "basic"])
def test_the_canary_table(request, pretend, leaks, level, abi):
    if level == "full":
        request.getfixturevalue("full")
    pretend(level, abi)
    assert leaks(sandbox=level) == open_at(level)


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


@pytest.mark.parametrize("level", ["full", "basic"])
def test_opening_the_network_opens_nothing_else(full, pretend, leaks, level):
    pretend(level)
    expected = open_at(level) | {"TCP to the host", "UDP to the host"}
    if level == "full" and selftest.landlock_abi() < 6:
        expected.add("the host's abstract socket")
    assert leaks(sandbox=level, network=True) == expected


def test_secrets_that_appear_move_or_are_shut_away_stay_hidden(full, make, ws):
    tools = make()
    (ws / "a/b").mkdir(parents=True)
    time.sleep(0.1)  # so that the folders' listings are remembered
    run(tools, "true")
    put(ws / "a/b/.env")
    for command in (
        "cat a/b/.env; mv a c",
        "cat c/b/.env; chmod 0 c/b",
        "chmod 700 c/b; cat c/b/.env",
    ):
        assert "CANARY" not in run(tools, command)
    (ws / "c/b").chmod(0o700)
    assert (ws / "c/b/.env").read_text() == "CANARY"


def test_links_that_a_command_plants_widen_nothing(full, make, ws, canary, monkeypatch):
    monkeypatch.setenv("PATH", f"{ws}/bin:{ws}/venv/bin:{os.environ['PATH']}")
    tools, there = make(), canary.parent
    run(tools, f"for n in bin .git .env ~/x /tmp/x; do ln -s {there} $n; done")
    assert "CANARY" not in run(make(), f"cat {canary} bin/* .git/* .env/*")
    there.chmod(0o555)
    tools.close()
    assert there.stat().st_mode & 0o777 == 0o555 and canary.exists()
    there.chmod(0o755)


def test_a_toolchain_on_path_is_readable_but_not_the_home_around_it(
    full, make, tmp_path, monkeypatch
):
    home = tmp_path / "home"
    secrets = [put(home / name) for name in ("note", ".cargo/credentials", ".local/share/keys")]
    os.chmod(put(home / ".cargo/bin/tool", f"#!/bin/sh\ncat {home}/.cargo/lib/data"), 0o755)
    put(home / ".cargo/lib/data", "works")
    for name in ("bin", ".local/bin"):
        (home / name).mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv(
        "PATH", f"{home}:{home}/bin:{home}/.cargo/bin:{home}/.local/bin:/usr/bin:/bin"
    )
    text = run(make(), f"tool; cat {' '.join(secrets)}")
    assert "works" in text and "CANARY" not in text


def test_the_hosts_own_venv_cannot_be_rewritten_or_swapped(full, make, ws, monkeypatch):
    put(ws / "tools/venv/site.py")
    monkeypatch.setattr("sys.prefix", str(ws / "tools/venv"))
    run(make(), "echo x > tools/venv/site.py; mv tools/venv v; mv tools t")
    assert (ws / "tools/venv/site.py").read_text() == "CANARY"


def test_writable_opens_a_folder(full, make, canary):
    run(make(writable=[str(canary.parent)]), f"echo x > {canary}")
    assert canary.read_text() == "x\n"


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("cat {canary}", "settings: readable"),
        ("touch {canary}", "writable"),
        ("touch /usr/toolkeep-canary", "setting: writable"),
        ("cat .env", "setting: hide"),
        ("ls .ssh", "setting: hide"),
        ("echo > .env", "setting: hide"),
        ("echo > .git/config", "setting: git_write"),
        ("rm docs/page", "setting: protect"),
        ("exec 3<>/dev/tcp/127.0.0.1/{tcp}", "setting: network"),
        ("cat missing.txt", None),
        ("cat /tmp/missing-$$", None),
        ("./docs/page", None),
        ("cat {canary} 2>&1 | tail", "settings: readable"),
        ("echo .env >> .gitignore", None),
        ("false", None),
    ],
)
def test_a_failure_names_the_wall_and_its_setting(full, make, facts, command, setting):
    text = run(make(files={"protect": ["docs"]}), command.format(**facts))
    assert text.count("[sandbox: ") == bool(setting), text
    assert not setting or setting in text.splitlines()[-1]


@pytest.mark.skipif(os.geteuid() != 0, reason="this run is an ordinary user's already")
@pytest.mark.timeout(900)
def test_all_of_this_holds_for_an_ordinary_user(full):
    """Runs the sandbox's tests again as nobody, who is shown this Python in a mount namespace."""
    repository = Path(__file__).parents[2]
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, repository)}
    shut = {up for path in needed for up in path.parents if not up.stat().st_mode & 1}
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, 65534)
        steps = []
        for n, path in enumerate(sorted(needed)):
            steps.insert(0, f"mkdir {home}/{n}; mount --bind {path} {home}/{n}")
            steps.append(f"mkdir -p {path}; mount --bind {home}/{n} {path}")
        steps[len(needed) : len(needed)] = [
            f"mount -t tmpfs -o mode=755 x {up}" for up in sorted(shut)[:1]
        ]
        user = "setpriv --reuid 65534 --regid 65534 --clear-groups"
        tests = "tests/sandbox tests/files tests/tools/test_shell.py"
        tests += f" --basetemp {home}/t -p no:cacheprovider"
        steps.append(f"cd {repository}; exec {user} {sys.executable} -B -m pytest -q {tests}")
        clean = {"HOME": home, "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        command = ["unshare", "-m", "sh", "-ec", "\n".join(steps)]
        done = subprocess.run(command, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr


def test_a_writable_folder_around_the_workspace_opens_no_guard(full, tmp_path):
    ws, config = tmp_path / "a/ws", tmp_path / "conf/toolkeep.toml"
    put(ws / ".env")
    put(config, '[tools.shell]\nwritable = [".."]')
    tools = workspace_tools(ws, preset="coding", config=config)
    run(tools, f"cd {tmp_path}; mv a/ws w; mv a b; echo >> {config}; mv conf c; touch new")
    assert (tmp_path / "new").exists() and (ws / ".env").read_text() == "CANARY"
    assert "CANARY" not in run(tools, f"grep -r . {tmp_path}")
    assert config.read_text().endswith("]")


def test_a_guarded_link_stays_and_an_exception_cannot_be_moved_into(full, make, ws):
    put(ws / "real")
    put(ws / "certs/a.key")
    (ws / "Makefile").symlink_to("between")
    (ws / "between").symlink_to("real")
    tools = make(files={"protect": ["Makefile"], "hide": ["!tests/**/*.key"]})
    run(
        tools,
        "sed -i s/A/B/ Makefile; rm Makefile between; echo > real; mkdir tests; mv certs tests",
    )
    assert (ws / "Makefile").is_symlink() and (ws / "Makefile").read_text() == "CANARY"
    assert "CANARY" not in run(tools, "cat tests/certs/a.key")


def test_the_workspace_and_programs_work_through_the_users_links(full, ws, tmp_path, monkeypatch):
    (tmp_path / "alias").symlink_to(ws)
    os.chmod(put(tmp_path / "opt/tool/main", "echo works > $1"), 0o755)
    (tmp_path / "opt/bin").mkdir()
    (tmp_path / "opt/bin/tool").symlink_to("../tool/main")
    monkeypatch.setenv("PATH", f"{tmp_path}/opt/bin:{os.environ['PATH']}")
    tools = workspace_tools(tmp_path / "alias", config={"tools": {"shell": {"allow": ["tool"]}}})
    run(tools, f"tool {tmp_path}/alias/f")
    assert (ws / "f").read_text() == "works\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("level", ["full", "basic"])
def test_root_can_work_in_another_users_folder_behind_the_same_walls(
    full, pretend, leaks, make, ws, level
):
    pretend(level)
    for path in (ws, *ws.rglob("*")):
        os.lchown(path, 1234, 1234)
    assert run(make(sandbox=level), "touch a/new && echo >> canaries.py").startswith("exit_code: 0")
    assert leaks(sandbox=level) == open_at(level)


@pytest.mark.parametrize("setting", ["readable", "writable"])
@pytest.mark.parametrize("level", ["full", "basic"])
def test_a_listed_folder_cannot_be_swapped_for_a_link(
    full, pretend, make, ws, canary, level, setting
):
    pretend(level)
    (ws / "a/ws-other").mkdir(parents=True)
    tools = make(sandbox=level, **{setting: [str(ws / "a/ws-other")]})
    assert run(tools, f"mv a b && ln -s {ws.parent} a").startswith("exit_code: 0")
    text = run(tools, f"cat {canary}; echo x > {canary}; echo ran")
    assert "\nran\n" in text and "CANARY" not in text and canary.read_text() == "CANARY\n"
    with pytest.raises(ConfigError, match="name the real folder"):  # nor at the next start
        make(sandbox=level, **{setting: [str(ws / "a/ws-other")]})


@pytest.mark.parametrize("place", ["ws", "ws-other"])
def test_a_file_that_the_process_claims_is_hidden_from_then_on(full, make, ws, canary, place):
    tools = make(writable=[str(canary.parent)])
    (ws.parent / place / "logs").mkdir()
    own = ws.parent / place / "logs/own.db"
    own.write_text("CANARY")
    assert "CANARY" in run(tools, f"cat {own}")
    own_files.claim(own)
    moved = own.parent.with_name("moved")
    rename = f"import os; os.rename('{own.parent}', '{moved}')"
    text = run(tools, f'cat {own}; echo x > {own}; python3 -c "{rename}"')
    assert "CANARY" not in text and own.read_text() == "CANARY"
    assert tools.execute("read_file", {"path": str(own)}).is_error
    assert "CANARY" not in tools.execute("search_files", {"pattern": "CAN"}).text


def test_at_level_basic_a_claimed_file_in_reach_makes_commands_need_approval(pretend, make, ws):
    pretend("basic")
    tools = make(sandbox="basic")
    assert tools.check("shell_exec", {"command": "ls"}).verdict == "allow"
    own_files.claim(ws / "own.db")
    decision = tools.check("shell_exec", {"command": "ls"})
    assert decision.verdict == "ask" and "can't hide own.db" in decision.reason
