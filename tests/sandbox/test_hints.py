"""The note that names a wall, where the command's own output doesn't."""

import socket
import subprocess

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


def test_a_refused_connection_to_loopback_is_not_blamed_on_the_internet(run, ws):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (ws / "c.py").write_text(f"import socket; socket.create_connection({server.getsockname()})")
        assert "in the same one" in run("python3 c.py")


def test_an_install_is_not_sent_to_the_scratch_folder(full, make, tmp_path):
    packages = tmp_path / "venv/site-packages"
    packages.mkdir(parents=True)
    result = make(readable=[packages]).execute("shell_exec", {"command": f"mkdir {packages}/a"})
    assert "no package can be installed there" in result.text


def test_a_closed_tmp_is_named_even_if_the_program_says_nothing(guarded, make):
    def run(command):
        return make().execute("shell_exec", {"command": command}).text

    assert "/tmp is closed" in run("ls /tmp 2>&-")
    assert "/tmp is closed" not in run("echo /tmp/page") + run("cat $TMPDIR/missing page 2>&-")
