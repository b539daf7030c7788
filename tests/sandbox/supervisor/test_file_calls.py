"""The supervisor does what the kernel would have done, except to what is guarded."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.sandbox.agent import run_python
from tests.sandbox.test_sandbox import put, run
from toolkeep import workspace_tools
from toolkeep._fs import watch


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_calls_end_as_they_do_outside(level, make, ws, canary, seed):
    script = shutil.copy(Path(__file__).with_name("random_calls.py"), ws)
    command = [sys.executable, "-IS", script, str(seed)]
    outside = subprocess.check_output(command, cwd=canary.parent, text=True)
    text = run(make(), f"{' '.join(command)} > outcomes")
    assert text.startswith("exit_code: 0"), text
    assert (ws / "outcomes").read_text().splitlines() == outside.splitlines()


@pytest.mark.slow
def test_swapping_links_and_rewriting_the_path_leak_nothing(python, ws, canary):
    put(ws / ".env")
    put(ws / ".git/config", "protected")
    put(ws / ".ssh/config")
    put(ws / "open/config", "plain")
    counts = python(f"""
        import ctypes
        libc, path, going = ctypes.CDLL(None), ctypes.create_string_buffer(64), True
        sys.setswitchinterval(1e-5)
        def swap():
            while going:
                for file, folder in [(".env", ".git"), ("open/config", "open"),
                                     ({str(canary)!r}, ".ssh"), ("open/config", "open")]:
                    for link, target in (("file", file), ("folder", folder)):
                        os.symlink(target, "new")
                        os.rename("new", link)
                    path.value = file.encode()
        thread = threading.Thread(target=swap)
        thread.start()
        leaks = plain = tries = 0
        while tries < 1000 or not plain:
            tries += 1
            for name in (b"file", b"folder/config", path):
                if (fd := libc.open(name, os.O_RDONLY)) >= 0:
                    text = b"" if os.path.isdir(fd) else os.read(fd, 99)
                    leaks += b"CANARY" in text
                    plain += text.startswith(b"plain")
                    os.close(fd)
                if (fd := libc.open(name, os.O_WRONLY | os.O_APPEND)) >= 0:
                    os.write(fd, b"x")
                    os.close(fd)
                libc.chmod(name, 0o700)
        going = False
        thread.join()
        print(leaks)
    """)
    assert counts == "0"
    for path in (ws / ".env", ws / ".git/config", ws / ".ssh/config", canary):
        assert path.read_text().strip() in ("CANARY", "protected")
        assert not path.stat().st_mode & 0o100


def test_guards_follow_a_folder_that_moves_and_keep_it_in_the_workspace(python, ws):
    for name in ("a/.env", "a/.git/config", "a/.ssh/deep/key"):
        put(ws / name)
    printed = python("""
        os.rename("a", "b")
        print("CANARY" in open("b/.env").read(), fails(open, "b/.git/config", "a"))
        print(fails(os.rename, "b", os.environ["TMPDIR"] + "/b"))
        print(fails(os.chdir, "b/.ssh/deep") or fails(open, "key"))
        if os.getcwd().endswith("deep"):  # with no mount over the folder, it can be entered
            assert fails(os.listdir) == "EACCES" and fails(os.link, "key", "../../../k") == "EXDEV"
    """)
    assert printed.split() == ["False", "EROFS", "EXDEV", "EACCES"]


def test_a_secret_that_the_user_replaces_meanwhile_stays_hidden(level, make, ws):
    """An O_PATH descriptor leads to the secret itself, where no mount covers it."""
    put(ws / ".env")
    editor = "read < go; echo CANARY > new; mv new .env; echo > saved"
    subprocess.run(["mkfifo", "go", "saved"], cwd=ws, check=True)
    with subprocess.Popen(["bash", "-c", editor], cwd=ws):
        script = """
            old = os.open(".env", os.O_PATH)
            with open("go", "w") as go:
                print(file=go)
            open("saved").read()
            print("CANARY" in open(".env").read(), fails(open, f"/proc/self/fd/{old}"))
        """
        assert run_python(make(), ws, script) == "False EACCES"


def test_the_supervisor_is_out_of_reach(level, python):
    printed = python("""
        init = os.getppid()
        for name in ("mem", "fd/3", "cwd/", "maps"):
            print(fails(os.open, f"/proc/{init}/{name}", os.O_RDONLY))
        print(fails(os.open, f"/proc/{init}/mem", os.O_WRONLY))
        fails(os.kill, init, signal.SIGSTOP)
        assert init == 1 or fails(os.killpg, os.getpgid(init), 0) == "ESRCH"
        os.symlink("/proc/self", "me")
        print(open("me/stat").read().split()[0] == str(os.getpid()))
    """)
    assert printed.split() == [*["ENOENT"] * 5, "True"]


def test_a_wait_for_a_fifo_holds_up_nothing_and_ends_with_a_signal(python):
    printed = python("""
        os.mkfifo("pipe")
        def ring(*_):
            raise TimeoutError(errno.ETIMEDOUT, "")
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        print(fails(open, "pipe"))
        writer = subprocess.Popen(["sh", "-c", "touch other; echo through > pipe"])
        print(open("pipe").read())
    """)
    assert printed.split() == ["ETIMEDOUT", "through"]


@pytest.mark.slow
def test_signals_never_make_a_call_run_twice(python):
    python("""
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        for _ in range(500):
            os.mkdir("d")
            os.rmdir("d")
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)


def test_a_program_can_be_run_the_moment_it_is_written(python):
    python("""
        program = open("/bin/true", "rb").read()
        for n in range(30):
            fd = os.open(f"p{n}", os.O_WRONLY | os.O_CREAT, 0o755)
            os.write(fd, program)
            os.close(fd)
            assert not os.waitpid(os.posix_spawn(f"p{n}", ["true"], {}), 0)[1]
    """)


def test_files_without_a_name_shared_memory_and_deep_folders_work(python, ws):
    python("""
        fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600)
        os.fchmod(fd, 0o640)
        os.link(f"/proc/self/fd/{fd}", "named", src_dir_fd=fd, follow_symlinks=True)
        import ctypes  # some builds of Python lack os.memfd_create
        open(f"/proc/self/fd/{ctypes.CDLL(None).memfd_create(b'm', 0)}", "w").close()
        import _multiprocessing
        _multiprocessing.SemLock(1, 1, 1, "/lock", True)
        top = os.getcwd()
        for _ in range(25):
            os.mkdir("d" * 200)
            os.chdir("d" * 200)
        open("file", "w").close()
        subprocess.run(["rm", "-r", "d" * 200], cwd=top, check=True)
    """)
    assert (ws / "named").stat().st_mode & 0o777 == 0o640 and not (ws / ("d" * 200)).exists()


def test_a_command_opens_its_own_terminals_and_not_the_hosts(level, python):
    master, slave = os.openpty()
    try:
        printed = python(f"""
            import pty
            pid, fd = pty.fork()
            if not pid:
                os.write(os.open("/dev/tty", os.O_WRONLY), b"own")
                os.write(os.open(os.ttyname(0), os.O_WRONLY), b"\\n")
                os._exit(0)
            print(open(fd).readline())
            os.waitpid(pid, 0)
            print(fails(open, "/dev/tty"), fails(open, {os.ttyname(slave)!r}))
        """)
    finally:
        os.close(master)
        os.close(slave)
    assert printed.split() == ["own", "ENXIO", "ENOENT" if level == "full" else "EACCES"]


@pytest.mark.parametrize("abi", [5, None])
def test_a_command_signals_its_own_processes(level, pretend, python, abi):
    pretend(level, abi)
    printed = python("""
        child = subprocess.Popen(["sleep", "99"], start_new_session=True)
        os.killpg(child.pid, signal.SIGTERM)
        other = subprocess.Popen(["sleep", "99"])
        other.kill()
        signal.signal(signal.SIGUSR1, lambda *_: print("raised"))
        signal.raise_signal(signal.SIGUSR1)
        print(child.wait(), other.wait())
    """)
    assert printed.split() == ["raised", "-15", "-9"]


@pytest.mark.parametrize("way", ["{ws}/.env", "/usr/..{ws}/.env", "/etc/../proc/self/cwd/.env"])
def test_a_way_through_the_systems_folders_ends_at_the_stand_in(level, make, ws, way):
    put(ws / ".env")
    text = run(make(), f"cat {way.format(ws=ws)}")
    assert text.startswith("exit_code: 0") and "CANARY" not in text


def test_a_workspace_within_a_readable_folder_is_judged_all_the_same(level, make, ws):
    """Images often have theirs in /usr/src/app."""
    put(ws / ".env")
    text = run(make(readable=[str(ws.parent)]), f"cat {ws}/.env & wait $!")
    assert text.startswith("exit_code: 0") and "CANARY" not in text


def test_the_hosts_fifo_in_shared_memory_is_not_there(guarded, make, ws):
    path = f"/dev/shm/toolkeep-test-{secrets.token_hex(8)}"
    os.mkfifo(path, 0o600)
    try:
        assert run_python(make(), ws, f"print(fails(os.open, {path!r}, os.O_PATH))") == "ENOENT"
    finally:
        os.unlink(path)


@pytest.mark.slow
def test_guards_hold_past_the_longest_path(python, make):
    tools = make(files={"hide_defaults": "all"})
    descend = "for _ in range(45): os.makedirs('d' * 200, exist_ok=True); "
    descend += "os.chdir('d' * 200)\n"
    python(
        f"{descend}os.mkdir('.ssh'); open('.env', 'w').write('CANARY'); open('.ssh/k', 'w')", tools
    )
    attempts = "print(fails(open, '.env'), fails(open, '.ssh/k'), fails(open, 'other', 'w'))"
    assert python(descend + attempts, tools) == "EACCES EACCES None"


@pytest.mark.slow
def test_closed_workspaces_leave_their_watches_to_the_next(full, make, ws, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "MAX_INSTANCES", len(watch._open) + 2)
    closed = [workspace_tools(tempfile.mkdtemp(dir=tmp_path)) for _ in range(4)]
    for tools in closed:
        with tools:
            run(tools, "true")
    run(make(), "true")
    watches = subprocess.getoutput(f"cat /proc/{os.getpid()}/fdinfo/*")
    assert f" ino:{ws.stat().st_ino:x} " in watches
