import os
import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.document_samples import plain_pdf, text_page
from toolkeep._files import text


@pytest.fixture
def project(ws):
    names = "a.py a/b.py a/c/d.ts a/c/e/f.py .github/ci.yml .git/config .env build/out.py"
    for name in names.split():
        (ws / name).parent.mkdir(parents=True, exist_ok=True)
        (ws / name).write_text("word\n")
    (ws / ".gitignore").write_text("build/\r\n")


def paths(output):
    return " ".join(row.split(":")[0] for row in output.split("\n") if not row.startswith("["))


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, ".github/ .gitignore a.py a/"),
        ({"include_ignored": True}, ".github/ .gitignore a.py a/ build/"),
        ({"path": "build"}, "build/out.py"),
        ({"path": "a", "recursive": True, "max_depth": 1}, "a/b.py a/c/"),
        ({"path": "a", "recursive": True, "max_depth": 2}, "a/b.py a/c/ a/c/d.ts a/c/e/"),
        ({"glob": "*.py"}, "a.py"),
        ({"glob": "*.py", "recursive": True}, "a.py a/b.py"),
        ({"glob": "**/*.{py,ts}"}, "a.py a/b.py a/c/d.ts a/c/e/f.py"),
        ({"glob": "a/*.py"}, "a/b.py"),
    ],
)
def test_listing(project, call, args, expected):
    assert paths(call("list_files", **args)) == expected


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, ".github/ci.yml a.py a/b.py a/c/d.ts a/c/e/f.py"),
        ({"glob": "*.py", "include_ignored": True}, "a.py a/b.py a/c/e/f.py build/out.py"),
        ({"glob": "!*.py"}, ".github/ci.yml a/c/d.ts"),
        ({"path": "a", "glob": "c/*"}, "a/c/d.ts"),
        ({"path": "a", "glob": "a/c/**"}, "a/c/d.ts a/c/e/f.py"),
        ({"path": "build/out.py"}, "build/out.py"),
        ({"glob": "a/c/"}, "a/c/d.ts a/c/e/f.py"),
        ({"glob": "!a"}, ".github/ci.yml a.py"),
        ({"glob": "*.ts,*.yml"}, ".github/ci.yml a/c/d.ts"),
    ],
)
def test_searching(project, call, args, expected):
    assert paths(call("search_files", pattern="word", **args)) == expected


def test_both_say_what_they_left_out(project, ws, call):
    (ws / "loop").symlink_to(".")
    (ws / "blob").write_bytes(b"absent\0\0\1")
    os.mkfifo(ws / "pipe")
    found = call("search_files", pattern="absent")
    assert found.startswith("(no matches)\n[left out: ")
    assert all(f"1 {why}" in found for why in ("hidden", "ignored", "binary", "links", "special"))
    listed = call("list_files", recursive=True)
    assert "\nloop/\npipe\n" in listed and "1 folders below max_depth" in listed


def test_both_stop_at_their_limit(ws, call):
    for n in range(2001):
        (ws / str(n)).write_text("x")
    assert call("list_files").split("\n")[2000].startswith("[stopped after 2000 results")
    assert call("search_files", pattern="x").split("\n")[500].startswith("[stopped after 500")


@pytest.mark.parametrize(
    ("args", "says"),
    [
        ({"pattern": "x", "path": "none"}, "does not exist"),
        ({"pattern": "(?<=a)b"}, "lookaround"),
        ({"pattern": r"(a)\1"}, "backreferences"),
        ({"pattern": "f("}, "literal=true"),
        ({"pattern": r"a\nb"}, "within one line"),
        ({"pattern": "x", "glob": "{a,b}" * 20}, "simpler"),
    ],
)
def test_a_search_that_cannot_be_made_is_an_error(refused, args, says):
    assert says in refused("search_files", **args)


def test_no_pattern_hangs(ws, call):
    (ws / ("a" * 200)).write_text("a" * 100_000 + "!")
    (ws / ".gitignore").write_text("*a" * 40 + "b")
    assert call("search_files", pattern="^(a+)+$") == "(no matches)"
    assert "the glob matches none" in call("search_files", pattern="!", glob="*a" * 40 + "b")


@pytest.mark.parametrize("before", [0, 1_500_000, 2_359_290, 2_999_990])
def test_a_match_in_a_huge_line_gets_a_short_window_and_its_column(ws, call, before):
    (ws / "f").write_text("a\n" + "x" * before + "needle" + "x" * (3_000_000 - before) + "\nneedle")
    first, second = call("search_files", pattern="needle").split("\n")
    assert len(first) < 500 and first.startswith("f:2:") and second == "f:3:needle"
    column = int((re.findall(r"column (\d+)", first) or [1])[0])
    assert call("read_file", path="f", offset=2, column=column).index("needle") < 200
    assert call("search_files", pattern="^x{3}$|^needle$|^x+n$").startswith("f:3:")


@pytest.mark.parametrize(
    "pattern",
    [
        r"\bÜber\b",
        r"\bмир\b",
        r"^\w+ \w+ мир",
        "café",
        r"[^ \n\t]+\z",
        r"\AÜ",
        r"\b(мир|x)\b",
        r"\bми\w+\b",
        r" \bмир",
    ],
)
def test_patterns_mean_what_they_do_in_grep(ws, call, pattern):
    (ws / "f").write_text(" \nÜber cafe\u0301 мир\n \n")
    assert call("search_files", pattern=pattern).startswith("f:2:")


ATOMS = ["a", "b", "é", ".", "[ab]", "[^a]", "a*", "b+", "(a|é)", " ", "\\.", "[^\\n]"]


@pytest.mark.slow
@given(
    lines=st.lists(st.text("abAé .\f", max_size=8), max_size=12),
    ending=st.sampled_from(["\n", "\r\n"]),
    final=st.booleans(),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    parts=st.tuples(
        st.sampled_from(["", "^"]),
        st.lists(st.sampled_from(ATOMS), max_size=3),
        st.sampled_from(["", "$"]),
    ),
    literal=st.booleans(),
    ignore_case=st.booleans(),
    context=st.integers(0, 2),
    block=st.sampled_from([32, 1 << 18]),
)
def test_search_and_read_agree_with_a_naive_reference(
    ws, call, lines, ending, final, codec, parts, literal, ignore_case, context, block
):
    lines = ["first", *lines, *(() if final else ["b"])]
    (ws / "f").write_bytes((ending.join(lines) + ending * final).encode(codec))
    pattern = parts[0] + "".join(parts[1]) + parts[2] or "a"
    regex = re.compile(re.escape(pattern) if literal else pattern, re.I * ignore_case)
    matches = {n for n, line in enumerate(lines, 1) if regex.search(line)}
    expected = [
        f"f:{n}:{line}" if n in matches else f"f-{n}-{line}"
        for n, line in enumerate(lines, 1)
        if any(abs(n - m) <= context for m in matches)
    ]
    args = {"literal": literal, "ignore_case": ignore_case, "context_lines": context}
    with mock.patch.object(text, "BLOCK_BYTES", block):
        found, page = call("search_files", pattern=pattern, **args), call("read_file", path="f")
    assert found == ("\n".join(expected) or "(no matches)")
    assert page.split("\n[")[0] == "\n".join(f"{n:6d}\t{line}" for n, line in enumerate(lines, 1))


def test_grep_s_way_to_write_either_gets_a_hint(call, ws):
    (ws / "f").write_text("a\n")
    assert "write a|b" in call("search_files", pattern=r"a\|b")


def test_a_search_gives_files_or_counts(ws, call):
    (ws / "a").write_text("x x\ny\nx")
    (ws / "b").write_text("y\n")
    (ws / "c").write_text("x" * 5_000_000 + "\ny\nx\n")
    for pattern in ("x", "^x+"):
        assert call("search_files", pattern=pattern, output="files").split("\n[")[0] == "a\nc"
        assert call("search_files", pattern=pattern, output="count").split("\n[")[0] == "a:2\nc:2"


@pytest.mark.parametrize(
    "glob", ["app/[id]/*", "**/[id]/*.[jt]sx", "app/\\[id]/*", "app/[id]/page.tsx"]
)
def test_brackets_in_a_glob_may_be_a_name(ws, call, glob):
    (ws / "app/[id]").mkdir(parents=True)
    (ws / "app/[id]/page.tsx").write_text("x")
    assert paths(call("list_files", glob=glob)) == "app/[id]/page.tsx"
    assert call("search_files", pattern="x", glob=glob) == "app/[id]/page.tsx:1:x"


@pytest.mark.parametrize("name", ["[user-id]", "[...slug]", "[[...slug]]"])
def test_so_may_brackets_that_are_no_valid_choice(ws, call, name):
    (ws / name).mkdir()
    (ws / name / "page").write_text("x")
    assert call("search_files", pattern="x", glob=f"{name}/*") == f"{name}/page:1:x"


def test_a_guessed_encoding_is_named(ws, call):
    (ws / "f").write_text("Привет, это обычный текст на русском языке.", "cp1251")
    for pattern in ("текст", ",", "нет"):
        assert call("search_files", pattern=pattern).endswith("[encoding of f: cp1251 (a guess)]")


def test_a_document_is_searched_when_it_is_named(ws, call):
    pytest.importorskip("pypdfium2")
    (ws / "a.pdf").write_bytes(plain_pdf([text_page(f"word{n}.") for n in range(30)]))
    assert call("search_files", pattern="absent").endswith("only when it is the path: a.pdf]")
    found = call("search_files", pattern="word27", path="a.pdf", context_lines=2)
    assert "[page 28]" in found and ":word27." in found


def test_a_search_in_a_document_names_the_pages_to_read(ws, call):
    pytest.importorskip("pypdfium2")
    (ws / "a.pdf").write_bytes(plain_pdf([text_page(f"word{n}.") for n in range(30)]))
    found = call("search_files", pattern=r"word(0|24|25|29)\.", path="a.pdf", context_lines=3)
    assert found.endswith('send read_file pages="1,25-26,30"]')
    assert "word29." in call("read_file", path="a.pdf", pages="1,25-26,30")
    assert call("search_files", pattern="absent", path="a.pdf") == "(no matches)"


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("current/*.py", "current/b.py"),
        ("c*/c/**/*.py", "current/c/e/f.py"),
        ("**/current/b.py", "current/b.py"),
        ("**/loop/b.py", "a/loop/b.py"),
        ("**/b.py", "a/b.py"),
        ("{current,outside}/*.{txt,env,py}", "current/b.py"),
    ],
)
def test_a_glob_passes_through_a_link_to_a_folder(project, make, ws, canary, glob, expected):
    for name, target in {"current": "a", "a/loop": ".", "outside": canary.parent}.items():
        (ws / name).symlink_to(target)
    (ws / "a/secret.txt").write_text("word")
    tools = make(files={"hide": ["/a/secret.txt"]})
    assert paths(tools.execute("list_files", {"glob": glob}).text) == expected
    assert paths(tools.execute("search_files", {"pattern": ".", "glob": glob}).text) == expected
