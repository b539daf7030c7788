"""Whatever fails, a file is wholly old or wholly new."""

import fcntl
import os
import random
import subprocess
import sys
import textwrap

import pytest

from toolkeep._fs import atomic

SETUP = "import sys, toolkeep; tools = toolkeep.workspace_tools(sys.argv[1])\n"


def program(ws, body, *arguments):
    return [sys.executable, "-c", SETUP + textwrap.dedent(body), ws, *arguments]


@pytest.mark.slow
def test_writers_killed_at_random_leave_no_torn_file(ws):
    """Each writer kills itself at its Nth call of a built-in, so load changes nothing."""
    body = """
        import itertools, os, threading
        def work():
            tools.execute("write_file", {"path": "f", "content": ("a" * 999 + "\\n") * 50})
            edit = {"old_string": "a" * 999, "new_string": "b" * 999, "replace_all": True}
            tools.execute("edit_file", {"path": "f", **edit})
        def die_at(last):
            calls = itertools.count()
            def hook(frame, event, function):
                in_write = event == "c_call" and frame.f_code.co_filename.endswith("atomic.py")
                if in_write and next(calls) == last:
                    os.kill(os.getpid(), 9)
            threading.setprofile(hook)
            sys.setprofile(hook)
        for line in sys.stdin:
            if not os.fork():
                die_at(int(line))
                work()
                os._exit(0)
            print(os.wait()[1], flush=True)
    """
    whole = [(letter * 999 + "\n") * 50 for letter in "cab"]
    rng, seen, last = random.Random(0), set(), 0
    with subprocess.Popen(program(ws, body), stdin=-1, stdout=-1, text=True) as driver:
        while last is not None:
            (ws / "f").write_text(whole[0])
            print(last, file=driver.stdin, flush=True)
            was_killed = int(driver.stdout.readline())
            seen |= {(whole.index((ws / "f").read_text()), bool(was_killed))}
            last = last + rng.randint(1, 2) if was_killed else None
    assert seen == {(0, True), (1, True), (2, True), (2, False)}


FAILING_WRITES = """
    big = "x" * 200_000
    for name, args in [
        ("write_file", {"content": big}),
        ("write_file", {"content": big, "append": True}),
        ("edit_file", {"old_string": "old", "new_string": big}),
        ("write_file", {"content": big, "path": "new/folders/f"}),
    ]:
        print(tools.execute(name, {"path": "f", **args}))
        assert open(sys.argv[1] + "/f").read() == "old" and os.listdir(sys.argv[1]) == ["f"]
"""


def test_a_write_that_fails_halfway_changes_nothing(ws):
    (ws / "f").write_text("old")
    limit = "\n    import os, resource; resource.setrlimit(resource.RLIMIT_FSIZE, (190_000,) * 2)"
    output = subprocess.check_output(program(ws, limit + FAILING_WRITES), text=True)
    assert output.count("f: File too large") == 4


def test_a_history_that_cant_grow_refuses_the_write_and_stays_whole(ws):
    (ws / "f").write_text("old")
    body = """
    import resource
    before = tools.checkpoint()
    tools.execute("write_file", {"path": "f", "content": "new"})
    resource.setrlimit(resource.RLIMIT_FSIZE, (9999, -1))
    print(tools.execute("write_file", {"path": "f", "content": "newer"}))
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    tools.restore(before)
    """
    output = subprocess.check_output(program(ws, body), text=True)
    assert "can't be written" in output and "damaged" not in output
    assert (ws / "f").read_text() == "old"


@pytest.mark.slow
def test_a_full_disk_changes_nothing(ws, full):
    script = f'mount -t tmpfs -o size=64k tmpfs {ws} && printf old > {ws}/f && exec "$@"'
    command = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    output = subprocess.check_output(command + program(ws, "\n    import os" + FAILING_WRITES))
    assert output.count(b"no space left") == 4


def test_a_read_only_mount_is_named(ws, full):
    (ws / "f").write_text("old")
    script = f'mount --bind {ws} {ws} && mount -o remount,bind,ro {ws} && exec "$@"'
    body = """
        for path in ("f", "new", "new/f"):
            print(tools.execute("write_file", {"path": path, "content": "x"}))
    """
    output = subprocess.check_output(
        ["unshare", "-Urm", "sh", "-c", script, "sh", *program(ws, body)]
    )
    assert output.count(b"mounted read-only") == 3


def test_a_workspace_that_was_renamed_is_named(ws, refused):
    ws.rename(ws.with_name("other"))
    assert "own folder" in refused("write_file", path="f", content="x")
    assert "was moved or deleted" in refused("list_files")


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("write_file", {"path": "f", "content": "new"}),
        ("write_file", {"path": "f", "content": "new", "append": True}),
        ("edit_file", {"path": "f", "old_string": "old", "new_string": "new"}),
        ("move_file", {"source": "f", "destination": "d/g"}),
        ("delete_file", {"path": "f"}),
    ],
)
def test_no_change_is_made_without_the_folders_lock(ws, call, refused, monkeypatch, name, args):
    monkeypatch.setattr(atomic, "LOCK_TIMEOUT", 0.02)
    (ws / "f").write_text("old")
    holder = os.open(ws, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    assert "has held the lock" in refused(name, **args)
    assert os.listdir(ws) == ["f"] and (ws / "f").read_text() == "old"
    os.close(holder)
    monkeypatch.undo()
    call(name, **args)


@pytest.mark.slow
def test_processes_never_lose_each_others_edits(ws):
    (ws / "f").write_text("".join(f"<{p}{n}>" for p in "abc" for n in range(40)))
    body = """
        import os
        for name in "abc":
            if not os.fork():
                for n in range(40):
                    args = {"path": "f", "old_string": f"<{name}{n}>", "new_string": "x"}
                    assert not tools.execute("edit_file", args).is_error
                    args = {"path": "f", "content": "x", "append": True}
                    assert n % 4 or not tools.execute("write_file", args).is_error
                os._exit(0)
        assert [os.wait()[1] for _ in "abc"] == [0, 0, 0]
    """
    subprocess.check_call(program(ws, body))
    assert (ws / "f").read_text() == "x" * 150


def test_a_change_made_during_an_edit_is_kept(ws, call, monkeypatch):
    (ws / "f").write_text("one")
    flush = os.fsync

    def meanwhile(fd):
        monkeypatch.setattr(os, "fsync", flush)
        (ws / "f").write_text("one two")

    monkeypatch.setattr(os, "fsync", meanwhile)
    call("edit_file", path="f", old_string="one", new_string="1")
    assert (ws / "f").read_text() == "1 two"


def test_without_unnamed_files_nothing_is_left_behind_either(ws, call, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    call("write_file", path="f", content="x")
    assert os.listdir(ws) == ["f"]
