"""The note that names a wall, where the command's own output doesn't."""

import os
import shutil
import socket
import subprocess
import venv

import pytest


@pytest.fixture
def run(full, make):
    tools = make()
    return lambda command: tools.execute("shell_exec", {"command": command}).text


def test_git_stash_fails_without_a_word(run, ws):
    subprocess.run(["git", "init", "-q", ws], check=True)
    assert "git stash does nothing" in run("git stash -q; true")
    assert "does nothing" not in run("git stash list; echo git stash")


def test_a_venv_whose_python_is_out_of_reach_falls_back_without_a_word(run, ws, canary):
    (ws / "v/bin").mkdir(parents=True)
    (ws / "v/bin/activate").touch()
    (ws / "v/bin/python").symlink_to(canary)
    note = f"another Python ran: v/bin/python leads to {canary}, which is outside"
    assert note in run(". v/bin/activate") and "sandbox" not in run("cat v/bin/activate")


def test_a_copied_venvs_scripts_are_explained_and_the_advice_works(level, make, ws, tmp_path):
    original = tmp_path / "original/.venv"
    venv.create(original, symlinks=True)
    (original / "bin/this").write_text(f"#!{original}/bin/python\nimport this\n")
    (original / "bin/this").chmod(0o755)
    shutil.copytree(original, ws / ".venv", symlinks=True)
    tools = make(preset="developer")
    assert "when a venv is copied" in tools.execute("shell_exec", {"command": "this"}).text
    text = tools.execute("shell_exec", {"command": "python -m this"}).text
    assert "Zen of Python" in text and "sandbox:" not in text


def test_a_refused_connection_to_loopback_is_not_blamed_on_the_internet(run, ws):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (ws / "c.py").write_text(f"import socket; socket.create_connection({server.getsockname()})")
        assert "in the same one" in run("python3 c.py")


def test_an_install_is_not_sent_to_the_scratch_folder(full, make, tmp_path):
    packages = tmp_path / "venv/site-packages"
    packages.mkdir(parents=True)
    result = make(readable=[packages]).execute("shell_exec", {"command": f"mkdir {packages}/a"})
    assert "no package can be installed there" in result.text


def test_a_local_servers_log_does_not_hide_that_another_host_was_unreachable(run):
    text = run("echo '127.0.0.1 GET /'; echo 'example.com: Network is unreachable'; false")
    assert "no network beyond their own loopback" in text


@pytest.mark.parametrize(
    "line",
    ["Failed to connect to the bus", "ok getaddrinfo_a b_getaddrinfo", "# mock getaddrinfo here"],
)
def test_words_that_only_sound_like_the_network_get_no_note(run, line):
    assert "[sandbox" not in run(f"echo '{line}'; false")


@pytest.mark.parametrize("line", ["getaddrinfo ENOTFOUND a.test", "getaddrinfo: System error"])
def test_a_failed_name_lookup_is_put_down_to_the_network(run, line):
    assert "no network" in run(f"echo '{line}'; false")


def test_each_cause_that_a_suite_meets_is_named(level, make, ws, tmp_path):
    (ws / "suite.py").write_text(f"""
import socket, traceback
try:
    socket.socket(socket.AF_UNIX).bind({str(tmp_path / "s")!r})
except OSError:
    traceback.print_exc()
own = socket.socket(type=socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 0))
own.sendto(b"x", own.getsockname())
exit("a test of UDP failed for a reason of its own")
""")
    text = make().execute("shell_exec", {"command": "python3 suite.py"}).text
    assert ("UDP doesn't work" in text) == (level == "guarded")
    assert ("bind a Unix socket in $TMPDIR" in text) == (level == "guarded")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root expects to act for other users")
@pytest.mark.parametrize("call", ["setuid(1234)", "chown('.', 1234, 1234)"])
def test_root_is_told_that_it_has_no_privileges(level, make, ws, call):
    (ws / "c.py").write_text(f"import os\nos.{call}")
    assert (
        "root has no privileges" in make().execute("shell_exec", {"command": "python3 c.py"}).text
    )


def test_a_workspace_without_a_repository_is_not_blamed_on_the_sandbox(run, ws, canary):
    assert "sandbox:" not in run("git status")
    (ws / ".git").write_text(f"gitdir: {canary.parent}\n")
    assert "out of reach" in run("git status")
