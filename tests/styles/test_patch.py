"""`apply_patch`."""

import errno
import json
import os
import random
import shutil
import subprocess

import pytest

from toolkeep._fs import atomic

WORDS = ["a", "b", "c = 1", "  d", "", "e ", "\tf", "g \u2013 h", "@@", "*** x", "+i", "-j"]


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def tree(folder):
    paths = sorted(folder.rglob("*"))
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
            path.lstat().st_mode,
        )
        for path in paths
    }


@pytest.fixture
def tools(make):
    return make(None, tools={"style": "openai"})


@pytest.fixture
def apply(tools):
    return lambda *lines: tools.execute("apply_patch", {"input": patch(*lines)}).text


EVERY_KIND = [
    *("*** Add File: new/deep/a", "+one", "+"),
    *("*** Update File: b", "*** Move to: moved/b", "@@ def f():", "-    old", "+    new"),
    *("*** Delete File: c", "*** Delete File: link"),
    *("*** Update File: d", "@@", " 1", "+2"),
]


@pytest.fixture
def project(ws):
    (ws / "b").write_text("    old\ndef f():\n    old\n")
    (ws / "c").write_text("c")
    (ws / "c").chmod(0o750)
    (ws / "d").write_text("1\n")
    (ws / "link").symlink_to("d")
    return tree(ws)


def test_a_patch_over_several_files_is_one_step_of_undo(tools, apply, ws, project):
    assert apply(*EVERY_KIND).splitlines()[1:] == [
        *("A new/deep/a", "M moved/b", "D c", "D link", "M d")
    ]
    files = {path: content for path, (content, _) in tree(ws).items() if content}
    assert files == {
        "new/deep/a": b"one\n\n",
        "moved/b": b"    old\ndef f():\n    new\n",
        "d": b"1\n2\n",
    }
    assert not tools.execute("undo").is_error and tree(ws) == project


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_disk_that_fills_up_leaves_every_file_as_it_was(apply, ws, project, monkeypatch, failing):
    def replace(*args, **options):
        calls.append(args)
        if len(calls) == failing:
            raise OSError(errno.ENOSPC, "full")
        return real(*args, **options)

    real, calls = atomic.replace, []
    monkeypatch.setattr(atomic, "replace", replace)
    text = apply(*EVERY_KIND)
    assert "no file was changed" in text and "no space left" in text and tree(ws) == project


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["*** Update File: b", "@@", "-    olld", "+x"], "line 5 of the patch doesn't fit b"),
        (["*** Update File: b", "@@", "-    olld", "+x"], "\t    old"),
        (["*** Update File: b", "@@ class G:", "-    old"], "its @@ line was not found"),
        (["*** Update File: b", "@@ def f():", " def f():", "+x"], "found at line 2, but"),
        (["*** Update File: b", "-def f():", "*** End of File"], "not the file's end"),
        (["*** Update File: b", "@@", "x"], "line 6 of the patch: 'x' must start with"),
        (["*** Update File: missing", "+x"], "missing"),
        (["*** Delete File: missing"], "missing doesn't exist"),
        (["*** Update File: b", "*** Move to: c"], "c already exists"),
        (["*** Delete File: c", "*** Update File: c", "+x"], "takes c away"),
        (["*** Add File: e", "x"], "starts with +"),
        (["*** Add File: ../e", "+x"], "leads outside"),
        (["*** Update File: b", "*** Move to: .git/config"], ".git"),
        (["*** Add File: .vscode/tasks.json", "+{}"], "no approver"),
    ],
)
def test_a_patch_that_does_not_fit_says_where_and_changes_nothing(apply, ws, project, lines, said):
    text = apply("*** Add File: first", "+x", *lines)
    assert text.startswith("error: ") and said in text and tree(ws) == project


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_keeps_its_encoding_and_line_ends(apply, ws, encoding, newline):
    def stored(*lines):
        return newline.join(lines).encode(encoding)

    first = "Les élèves ont déjà été reçus à l'école, après la fête de Noël."
    (ws / "f").write_bytes(stored(first, "b", "c"))
    apply("*** Update File: f", f" {first}", "-b", "+é", "+è", " c", "+d")
    assert (ws / "f").read_bytes() == stored(first, "é", "è", "c", "d")


@pytest.mark.parametrize(
    ("before", "lines", "after"),
    [
        (b"a\r\nb\nc\r\n", [" a", "-b", "+x", " c"], b"a\r\nx\nc\r\n"),
        (b"a\nb", ["-b"], b"a"),
        (b"a\nb", ["-a", "-b"], b""),
        (b"a\nb", ["-b", "+c", "@@", "+d"], b"a\nc\nd"),
        (b"", ["+a"], b"a\n"),
        (b"a\nb\n", ["@@ a", "+x"], b"a\nx\nb\n"),
        (b"A\nf\n1\nB\nf\n1\n", ["@@ B", "@@ f", "-1", "+2"], b"A\nf\n1\nB\nf\n2\n"),
        (b"x\ny\nx\n", ["-x", "+z", "*** End of File"], b"x\ny\nz\n"),
        (b"a  \nb\n", [" a", "-b", "+c", ""], b"a  \nc\n"),
    ],
)
def test_only_the_lines_that_a_hunk_names_change(apply, ws, before, lines, after):
    (ws / "f").write_bytes(before)
    assert apply("*** Update File: f", *lines).startswith("Success")
    assert (ws / "f").read_bytes() == after


def test_a_later_part_sees_the_earlier_ones(apply, ws, project):
    text = apply(
        *("*** Delete File: c", "*** Add File: c", "+1", "*** Update File: c", "-1", "+2"),
        *("*** Update File: d", "*** Move to: e", "*** Update File: e", "+3"),
        *("*** Update File: b", "*** Move to: d"),
    )
    assert text.startswith("Success"), text
    assert [(ws / name).read_text()[:7] for name in "cde"] == ["2\n", "    old", "1\n3\n"]


@pytest.mark.parametrize("lines", [["*** Add File: d", "+x"], ["*** Delete File: d"]])
def test_the_users_later_edit_is_not_destroyed(tools, apply, ws, project, lines):
    tools.execute("read_file", {"path": "d"})
    (ws / "d").write_text("the user's\n")
    before = tree(ws)
    assert "someone else has changed it" in apply("*** Delete File: c", *lines)
    assert tree(ws) == before


def test_a_secret_stays_in_its_file_and_out_of_the_results(tools, apply, ws):
    secret = "Zq8xLm3vRt7wPk2n"
    (ws / ".env").write_text(f"API_KEY={secret}\n")
    (ws / "f").write_text(f"key = {secret}\nend\n")
    shown = tools.execute("read_file", {"path": "f"}).text.splitlines()[0].partition("\t")[2]
    assert secret not in shown + apply("*** Update File: f", f"-{shown[:-1]}")
    apply("*** Update File: f", f"-{shown}", f"+the {shown}")
    assert (ws / "f").read_text() == f"the key = {secret}\nend\n"
    assert "placeholder" in apply("*** Add File: g", f"+{shown}") and not (ws / "g").exists()
    assert apply("*** Update File: .env", "+A=1").startswith("error")


def test_a_notebook_is_patched_as_it_is_shown(apply, ws):
    cell = {"cell_type": "code", "source": ["a = 1\n", "b = 2"], "outputs": [], "metadata": {}}
    (ws / "n.ipynb").write_text(json.dumps({"cells": [cell], "nbformat": 4}, indent=1))
    assert apply("*** Update File: n.ipynb", " a = 1", "-b = 2", "+b = 3").startswith("Success")
    assert "".join(json.loads((ws / "n.ipynb").read_text())["cells"][0]["source"]) == "a = 1\nb = 3"


def test_a_patch_is_one_approval_with_a_diff(make, ws, project):
    def approve(request):
        asked.append(request.preview)
        return False

    asked = []
    tools = make(None, tools={"style": "openai", "ask": ["delete_file"]}, approve=approve)
    assert not tools.execute("apply_patch", {"input": patch("*** Add File: e", "+x")}).is_error
    sent = patch(*EVERY_KIND, "*** Add File: e", "+y")
    assert "did not approve" in tools.execute("apply_patch", {"input": sent}).text
    [shown] = asked
    assert "*** change b\n@@ line 1 @@\n     old\n def f():\n-    old\n+    new\n" in shown
    assert "*** move b to moved/b\n*** delete c\n" in shown and shown.endswith("-x\n+y")


def random_hunks(chance, lines):
    """Some are sloppy about spaces and dashes, as a model's are, and some don't fit."""
    sent, at = [], 0
    while at < len(lines) and (not sent or chance.random() < 0.6):
        at = chance.randrange(at, len(lines))
        sent.append(f"@@ {lines[at - 1]}" if at and chance.random() < 0.2 else "@@")
        for line in lines[at : (at := at + chance.randint(1, 4))]:
            sloppy = [line] * 20 + [line.strip(), f"{line} ", line.replace("\u2013", "-"), "z"]
            sent.append(chance.choice("  -") + chance.choice(sloppy))
            sent += [f"+{chance.choice(WORDS)}" for _ in range(chance.choice([0, 0, 1, 2]))]
        if at >= len(lines) and chance.random() < 0.5:
            sent.append("*** End of File")
    return sent or ["@@", "+first"]


def random_case(chance, folder):
    """Leaves out what docs/styles.md lists as different."""
    sent = []
    for name in "abc":
        lines = chance.choices(WORDS, k=chance.randrange(12))
        newline = chance.choice(["\n", "\n", "\r\n"])
        (folder / name).write_bytes("".join(line + newline for line in lines).encode())
        kind = chance.choice(["update", "update", "move", "add", "delete"])
        if kind == "add":
            sent += [f"*** Add File: new/{name}", *(f"+{line}" for line in lines)]
        elif kind == "delete":
            sent.append(f"*** Delete File: {name}")
        else:
            sent.append(f"*** Update File: {name}")
            sent += [f"*** Move to: moved/{name}"] * (kind == "move") + random_hunks(chance, lines)
    return patch(*sent)


@pytest.mark.slow
def test_random_patches_give_the_same_files_as_codex(make, ws, tmp_path):
    if not (codex := os.environ.get("TOOLKEEP_CODEX") or shutil.which("codex")):
        pytest.skip("no codex; install @openai/codex, or set TOOLKEEP_CODEX")
    tools = make(tools={"style": "openai", "undo": False}, files={"check_stale": False})
    chance, applied = random.Random(1), 0
    count = int(os.environ.get("TOOLKEEP_EXAMPLES", 100))
    for number in range(count):
        for path in ws.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        sent, before = random_case(chance, ws), tree(ws)
        twin = shutil.copytree(ws, tmp_path / str(number))
        theirs = subprocess.run(
            [codex, "--codex-run-as-apply-patch", sent], cwd=twin, capture_output=True
        )
        ours = tools.execute("apply_patch", {"input": sent})
        assert ours.is_error == bool(theirs.returncode), (sent, before, ours, theirs.stderr)
        assert tree(ws) == (before if ours.is_error else tree(twin)), (sent, before)
        applied += not ours.is_error
    assert count / 4 < applied < count


@pytest.mark.parametrize(
    ("anchor", "advice"), [("def f", "Send def f(x):"), ("-1,2 +1,2 @@", "takes no line numbers")]
)
def test_an_anchor_that_is_no_whole_line_gets_advice(make, ws, anchor, advice):
    (ws / "f").write_text("def f(x):\n    pass\n")
    sent = f"*** Begin Patch\n*** Update File: f\n@@ {anchor}\n-    pass\n+    x\n*** End Patch"
    assert advice in make(tools={"style": "openai"}).execute("apply_patch", {"input": sent}).text
