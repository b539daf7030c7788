"""/tmp, /dev/shm and the home folder behave as plain folders do, and are nobody else's."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.machine.user import contents, outside, put
from tests.sandbox.agent import printed_by, run_python

RANDOM_CALLS = Path(__file__).parents[1] / "sandbox/supervisor/random_calls.py"
ORDINARY_WORK = """
mkdir -p a/b; cd a; pwd -P | sed s,.*/,,; echo text > b/file; ln -s b/file link; cat link
readlink link; realpath link | sed s,.*/a/,,; stat -c '%s %a %F' b/file link; test -x b && echo yes
cp /bin/echo own; ./own binary; "$PWD/own" absolute
printf '#!/bin/sh\\necho "${0##*/}" "$@"\\n' > script; chmod +x script; "$PWD/script" 1 '2 3'
printf '#!%s/own shebang\\n' "$PWD" > nested; chmod +x nested; ./nested
git init -q; git add "$PWD/b"; git status -s; tar cf ../a.tar b; rm -r b; tar xf ../a.tar; ls -R b
mkfifo pipe; echo piped > pipe & cat pipe; cd ..; mv a c; find . -name .git -prune -o -print | sort
"""
WITH_THE_USERS_FILES = """
cat kept; echo more >> changed; cat changed; rm gone; ls; test -e gone || echo gone; echo new > gone
mv folder/inner moved; cat moved; rmdir folder; mkdir folder; ls -A folder; mv tree other; ls -R
rm -r other; ls; ln kept hard; cat hard link; chmod 600 kept; stat -c %a kept; cp -a . "$TMPDIR/c"
./tool; sed -i s/one/two/ tool; ./tool; "$PWD/tool"; rmdir full 2>&1 | wc -l; cd full; ls ..; cat a
"""


@pytest.fixture
def twin(tmp_path):
    (tmp_path / "twin/tmp").mkdir(parents=True)
    return tmp_path / "twin"


@pytest.mark.parametrize("folder", ["/tmp", "~", "~/.cache/uv"])
def test_random_calls_end_as_they_do_outside(agent, home, ws, twin, folder):
    put(home / ".cache/uv/old", "")
    command = f"{sys.executable} -IS {shutil.copy(RANDOM_CALLS, ws)} 7"
    text = agent().run(f"cd {folder}; {command} > {ws}/outcomes")
    assert text.startswith("exit_code: 0"), text
    assert (ws / "outcomes").read_text().splitlines() == outside(twin, command).splitlines()


@pytest.mark.parametrize("folder", ["/tmp/work", "/dev/shm/work", "~/.work", "~/.cache/uv/work"])
def test_ordinary_work_ends_as_it_does_outside(agent, home, twin, folder):
    put(home / ".cache/uv/old", "")
    (twin / "work").mkdir()
    text = agent().run(f"set -e; mkdir {folder}; cd {folder}; {ORDINARY_WORK}")
    assert printed_by(text) == outside(twin / "work", ORDINARY_WORK).strip()


def test_work_on_the_users_own_files_ends_as_it_does_outside(agent, home, twin):
    for folder in (home / ".cache/uv", twin / "uv"):
        for name in ("kept", "changed", "gone", "folder/inner", "tree/deep/leaf", "full/a"):
            put(folder / name, f"{name}\n")
        put(folder / "tool", "#!/bin/sh\necho one\n", 0o755)
        (folder / "link").symlink_to("changed")
    before = contents(home)
    text = agent().run(f"cd ~/.cache/uv; {WITH_THE_USERS_FILES}")
    expected = outside(twin / "uv", f"TMPDIR={twin}/tmp; {WITH_THE_USERS_FILES}")
    assert printed_by(text) == expected.strip() and text.endswith("stderr:\n")
    assert contents(home) == before


def test_tmp_lasts_for_a_conversation_and_is_nobody_elses(agent):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as hosts:
        hosts.write("CANARY")
        hosts.flush()
        inside = agent()
        text = inside.run(f"cat {hosts.name}; ls /tmp; echo own > {hosts.name}")
        assert "CANARY" not in text and f"\n{os.path.basename(hosts.name)}\n" not in text
        assert printed_by(inside.run(f"cat {hosts.name}")) == "own"
        assert "own" in inside.call("read_file", path=hosts.name)
        assert "No such file" in agent().run(f"cat {hosts.name}")
        assert Path(hosts.name).read_text() == "CANARY"


def test_a_command_can_start_in_tmp(agent):
    inside = agent()
    inside.call("write_file", path="/tmp/work/a.txt", content="a")
    assert printed_by(inside.run("pwd -P; cat a.txt", workdir="/tmp/work")) == "/tmp/work\na"


def test_a_link_from_the_workspace_leads_to_the_commands_own_file(agent):
    inside = agent()
    inside.run("mkdir /tmp/env; cp /bin/echo /tmp/env/own; ln -s /tmp/env env")
    assert printed_by(inside.run("test -x env/own && env/own yes; cd env; ls")) == "yes\nown"


def test_sockets_nameless_files_and_shared_memory_work(agent, ws):
    script = """
        import ctypes, multiprocessing.shared_memory as shared
        server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        server.bind("/tmp/.s.server")
        server.listen()
        client.connect("/tmp/.s.server")
        libc = ctypes.CDLL(None)
        assert libc.tmpfile()
        memory = shared.SharedMemory(create=True, size=9)
        print(os.stat(f"/dev/shm/{memory.name}").st_size)
        memory.unlink()
    """
    assert run_python(agent().tools, ws, script) == "9"


def test_the_hosts_shared_memory_is_out_of_reach(agent):
    made = subprocess.check_output(["ipcmk", "-M", "4096"], text=True).split()[-1]
    try:
        text = agent().run(
            f"own=$(ipcmk -M 99); ipcrm -m ${{own##* }} && echo own; ipcrm -m {made}"
        )
    finally:
        subprocess.run(["ipcrm", "-m", made], check=True)
    assert "\nown\n" in text and "exit_code: 1" in text


def test_a_shells_own_look_is_not_cut_short_by_the_end_of_a_job(agent, ws):
    (ws / "x").touch()
    loop = "for i in $(seq 1000); do true & [ -f x ] || echo missed; done"
    assert printed_by(agent().run(f"sh -c '{loop}'")) == ""


def test_a_program_finds_itself_through_a_descriptor_of_proc(agent, ws):
    """As Chromium does."""
    script = "print(os.stat('self/fd/1', dir_fd=os.open('/proc/', os.O_DIRECTORY)).st_nlink)"
    assert run_python(agent().tools, ws, script) == "1"
