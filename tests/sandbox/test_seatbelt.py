"""The macOS back end. All but the last tests run anywhere, on the profile as data."""

import os
import re
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sandbox.test_sandbox import put, run
from toolkeep import workspace_tools
from toolkeep._sandbox import levels, selftest
from toolkeep._sandbox.backends import seatbelt
from toolkeep._sandbox.backends.seatbelt import Seatbelt
from toolkeep._sandbox.changes import Watchers
from toolkeep._sandbox.launcher.init import PROXY_PORT
from toolkeep._sandbox.process import Sandbox
from toolkeep._sandbox.spec import Guards, SandboxSpec

on_a_mac = pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")
PATH_RULE = re.compile(r'\((allow|deny) ([^(]+) \((subpath|literal) \(param "(\w+)"\)\)\)')
SPEC = SandboxSpec(
    argv=["-program", "word"],
    environment={"PATH": os.defpath},
    folder="/Users/me/ws",
    scratch="/scratch",
    view=Seatbelt().view("/scratch"),
    readable=["/Users/me/tools"],
    writable=["/Users/me/ws"],
    guards=Guards(["/Users/me/ws/a/b/.env", "/Users/me/ws/.ssh"], protected=["/Users/me/ws/.git"]),
)


def parts(spec):
    """The profile, its parameters and the command, as `sandbox-exec` would take them."""
    _, option, profile, *rest = Seatbelt().plan(spec)["argv"]
    end = rest.index("--")
    assert option == "-p" and set(rest[:end:2]) == {"-D"}
    return profile, dict(word.split("=", 1) for word in rest[1:end:2]), rest[end + 1 :]


def allows(operation, path):
    """By the rules for paths, of which the last that matches wins."""
    profile, paths, _ = parts(SPEC)
    verdict = "deny"
    for action, operations, test, name in PATH_RULE.findall(profile):
        named = any(re.fullmatch(o.replace("*", ".*"), operation) for o in operations.split())
        if named and (
            path == paths[name] or (test == "subpath" and path.startswith(f"{paths[name]}/"))
        ):
            verdict = action
    return verdict == "allow"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/Users/me/ws/a/b/code.py", "read write unlink link"),
        ("/scratch/tmp/file", "read write unlink link"),
        ("/Users/me/ws/a/b/.env", ""),
        ("/Users/me/ws/.ssh/config", ""),
        ("/Users/me/ws/.git/hooks/pre-commit", "read"),
        ("/Users/me/ws/a", "read write link"),
        ("/Users/me/ws", "read write link"),
        ("/Users/me/tools/python", "read"),
        ("/usr/bin/git", "read"),
        ("/Users/me/ws-other/file", ""),
        ("/System/Volumes/Data/Users/me/note", ""),
        ("/scratch/owner", ""),
    ],
)
def test_the_profile_gives_each_path_what_the_spec_says(path, expected):
    operations = {
        "read": "file-read-data",
        "write": "file-write-data",
        "unlink": "file-write-unlink",
        "link": "file-link",
    }
    assert [name for name, each in operations.items() if allows(each, path)] == expected.split()


@pytest.mark.slow
@given(st.text(st.characters(exclude_characters="\0/", codec="utf-8"), min_size=1))
def test_no_name_changes_the_profiles_text(name):
    def hiding(name):
        return parts(replace(SPEC, guards=Guards([f"/Users/me/ws/x{name}"])))

    profile, paths, command = hiding(name)
    assert profile == hiding("plain")[0] and profile.count("(") == profile.count(")")
    assert f"/Users/me/ws/x{name}" in paths.values() and command == ["-program", "word"]


def test_paths_are_the_real_ones(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "tmp").symlink_to("private")
    paths = parts(replace(SPEC, view=Seatbelt().view(str(tmp_path / "tmp"))))[1].values()
    assert str(tmp_path.resolve() / "private/home") in paths


def test_addresses_are_reached_only_with_the_network():
    assert " ip" not in parts(SPEC)[0].replace("ipc", "")
    assert "(remote ip)" in parts(replace(SPEC, network=True))[0]


@pytest.mark.parametrize("way_out", [{"network": True}, {"proxy": True}])
def test_the_services_for_tls_come_with_a_way_out_and_not_without(way_out):
    for service in ("trustd", "configd"):
        assert service in parts(replace(SPEC, **way_out))[0] and service not in parts(SPEC)[0]


@pytest.fixture
def sandbox_exec(tmp_path, monkeypatch):
    """Makes this machine a Mac whose `sandbox-exec` is the given script, or is missing."""

    def install(script):
        if script:
            os.chmod(put(tmp_path / "sandbox-exec", f"#!/bin/sh\n{script}"), 0o755)
        monkeypatch.setattr(seatbelt, "SANDBOX_EXEC", str(tmp_path / "sandbox-exec"))
        monkeypatch.setattr(levels, "candidates", lambda: [Seatbelt()])
        monkeypatch.setattr(selftest, "_verdicts", {})

    return install


def test_the_profile_opens_the_proxys_port_and_no_other(sandbox_exec, ws):
    sandbox_exec('echo "$PORT $2"')
    printed = []
    spec = replace(SPEC, folder=str(ws), proxy=True, environment={"PATH": "", "PORT": PROXY_PORT})
    with closing(Sandbox(Seatbelt())) as sandbox, sandbox.start(spec, Watchers([])) as process:
        process.on_stdout = printed.append
        process.wait(should_stop=bool)
    port, _, profile = b"".join(printed).decode().partition(" ")
    assert re.findall(r"remote ip ([^)]*)", profile) == [f'"localhost:{int(port)}"']


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "command not found"),
        ("echo 'unbound variable' >&2; exit 65", "unbound variable"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "got through: .*read outside"),
    ],
    ids=["missing", "refuses the profile", "confines nothing"],
)
def test_unless_the_canaries_pass_no_command_runs(sandbox_exec, ws, script, reason):
    sandbox_exec(script)
    with pytest.warns(UserWarning, match=reason):
        tools = workspace_tools(ws, preset="developer")
    with tools:
        assert run(tools, "touch f").startswith("error: ") and not os.listdir(ws)


@on_a_mac
def test_on_a_mac_the_self_test_passes():
    verdict = selftest.verdict(Seatbelt())
    assert verdict.holds, verdict.reason


@on_a_mac
def test_on_a_mac_work_gets_done_and_guards_hold(make, ws, canary):
    secret = put(ws / 'a "(odd)" \\ name/.env')
    put(ws / ".git/config")
    tools = make("developer")
    attempts = f"cat a*/.env A*/.ENV {canary}; mv a* b; cat b/.env; echo x > .git/config"
    text = run(tools, f"{attempts}; {sys.executable} -c 'print(6 * 7)' > made")
    assert "CANARY" not in text and (ws / "made").read_text() == "42\n"
    assert os.path.exists(secret) and (ws / ".git/config").read_text() == "CANARY"
