"""Whatever fails, a file is wholly old or wholly new."""

import os
import random
import subprocess
import sys
import textwrap

SETUP = "import sys, toolkeep; tools = toolkeep.workspace_tools(sys.argv[1])\n"


def program(ws, body, *arguments):
    return [sys.executable, "-c", SETUP + textwrap.dedent(body), ws, *arguments]


def test_writers_killed_at_random_leave_no_torn_file(ws):
    body = """
        import os, time
        for seconds in sys.stdin:
            if not (writer := os.fork()):
                while True:
                    for old, new in ("ab", "ba"):
                        old, new = old * 999, new * 999
                        tools.execute("write_file", {"path": "f", "content": f"{old}\\n" * 500})
                        edit = {"old_string": old, "new_string": new, "replace_all": True}
                        tools.execute("edit_file", {"path": "f", **edit})
            time.sleep(float(seconds))
            os.kill(writer, 9)
            os.wait()
            print(flush=True)
    """
    whole = [(letter * 999 + "\n") * 500 for letter in "cab"]
    (ws / "f").write_text(whole[0])
    rng, seen = random.Random(0), set()
    with subprocess.Popen(program(ws, body), stdin=-1, stdout=-1, text=True) as driver:
        for _ in range(60):
            print(rng.random() / 15, file=driver.stdin, flush=True)
            assert driver.stdout.readline()
            seen.add(whole.index((ws / "f").read_text()))
    assert seen & {1, 2}


FAILING_WRITES = """
    big = "x" * 200_000
    for name, args in [
        ("write_file", {"content": big}),
        ("write_file", {"content": big, "append": True}),
        ("edit_file", {"old_string": "old", "new_string": big}),
    ]:
        print(tools.execute(name, {"path": "f", **args}))
        assert open(sys.argv[1] + "/f").read() == "old" and os.listdir(sys.argv[1]) == ["f"]
"""


def test_a_write_that_fails_halfway_changes_nothing(ws):
    (ws / "f").write_text("old")
    limit = "\n    import os, resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))"
    output = subprocess.check_output(program(ws, limit + FAILING_WRITES), text=True)
    assert output.count("error: f: File too large") == 3


def test_a_full_disk_changes_nothing(ws, full):
    script = f'mount -t tmpfs -o size=64k tmpfs {ws} && printf old > {ws}/f && exec "$@"'
    command = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    output = subprocess.check_output(command + program(ws, "\n    import os" + FAILING_WRITES))
    assert output.count(b"no space left") == 3


def test_processes_never_lose_each_others_edits(ws):
    (ws / "f").write_text("".join(f"<{p}{n}>" for p in "abc" for n in range(40)))
    body = """
        for n in range(40):
            args = {"path": "f", "old_string": f"<{sys.argv[2]}{n}>", "new_string": "x"}
            assert not tools.execute("edit_file", args).is_error
    """
    editors = [subprocess.Popen(program(ws, body, p)) for p in "abc"]
    assert [editor.wait() for editor in editors] == [0, 0, 0]
    assert (ws / "f").read_text() == "x" * 120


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
