import os

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "x\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny\r\nz", b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "b", "z", b"a\r\nz\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "x\nb\nc\nnew\nd", b"x\r\nb\nc\r\nnew\nd\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "x\ny\nz\n", b"x\r\ny\nz\r\n"),
        (b"a\r\nb\n", "\r\n", "\n", b"a\nb\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"n=1 \xe9", "1", "2", b"n=2 \xe9"),
        (b"n=1 \xe9 \x81", "1", "22", b"n=22 \xe9 \x81"),
        (b"\xef\xbb\xbfa", "a", "é", b"\xef\xbb\xbf\xc3\xa9"),
        ("hi".encode("utf-16"), "i", "o😀", "ho😀".encode("utf-16")),
        (b"\xfe\xff\xd8\x3d\xde\x00\x00a", "a", "b", b"\xfe\xff\xd8\x3d\xde\x00\x00b"),
        (b"a", "a", r"\1 $& \n", rb"\1 $& \n"),
        ("cafe\u0301 1".encode(), "café 1", "café 2", "cafe\u0301 2".encode()),
        (b"# coding: latin-1\nx", "x", "é", b"# coding: latin-1\n\xe9"),
    ],
)
def test_an_edit_changes_only_what_was_asked_for(ws, call, before, old, new, after):
    (ws / "f").write_bytes(before)
    call("edit_file", path="f", old_string=old, new_string=new)
    assert (ws / "f").read_bytes() == after


def test_bytes_that_encode_another_way_stay(ws, call):
    """cp932 has two codes for some signs, and the second byte of 表 is a backslash."""
    body = "これは日本語のテキストです。表示の確認。".encode("cp932") + b"\x87\x90"
    (ws / "f").write_bytes(body + b"\\")
    call("edit_file", path="f", old_string="\\", new_string="/")
    assert (ws / "f").read_bytes() == body + b"/"


@pytest.mark.parametrize(
    ("before", "name", "args", "says"),
    [
        (b"n=1 \xe9", "edit_file", {"old_string": "1", "new_string": "→"}, "(a guess), has no"),
        (b"n=1 \xe9", "write_file", {"content": "→"}, "First read it with `encoding`"),
        (
            b"n=1 \xe9",
            "write_file",
            {"content": "é", "append": True, "encoding": "utf-8"},
            "leave `encoding` out",
        ),
        (b"a", "write_file", {"content": "b", "append": True, "encoding": "utf-16"}, "leave"),
        (b"a", "edit_file", {"old_string": "a", "new_string": "\ud800"}, "surrogate"),
        (b"a", "write_file", {"content": "\udce9"}, "surrogate"),
        (b"a", "write_file", {"content": {"k": 1}}, "send a string"),
        (b"a", "write_file", {"content": "b", "encoding": "rot13"}, "not a text encoding"),
        (b"a\0\0\1\1", "edit_file", {"old_string": "a", "new_string": "b"}, "binary"),
        (b"a", "edit_file", {"old_string": "", "new_string": "b"}, "write_file"),
        (b"one\xc2\xa0two", "edit_file", {"old_string": "one two", "new_string": ""}, "\\xa0two"),
        (b"aaa", "edit_file", {"old_string": "aa", "new_string": "b"}, "2 places"),
        (
            b"x = 1\ny\nx = 2",
            "edit_file",
            {"old_string": "x", "new_string": "z"},
            "1\tx = 1\n     3\tx = 2",
        ),
        (
            b"a\n\treturn total\n",
            "edit_file",
            {"old_string": "  return totl", "new_string": ""},
            "2\t\treturn total",
        ),
        (b"a", "edit_file", {"old_string": "     1\ta", "new_string": ""}, "line numbers"),
    ],
)
def test_a_refused_change_says_why_and_leaves_the_file(ws, refused, before, name, args, says):
    (ws / "f").write_bytes(before)
    assert says in refused(name, path="f", **args)
    assert (ws / "f").read_bytes() == before and os.listdir(ws) == ["f"]


def test_replace_all_and_the_size_limit(ws, call, make):
    (ws / "f").write_text("b\naa\na")
    text = call("edit_file", path="f", old_string="a", new_string="aa", replace_all="true")
    assert text == "replaced 3 occurrences in f, the first at line 2"
    assert (ws / "f").read_text() == "b\naaaa\naa"
    small = make(files={"max_edit_bytes": 5})
    result = small.execute("edit_file", {"path": "f", "old_string": "b", "new_string": "c"})
    assert "max_edit_bytes" in result.text


LINES = st.text("ab é\t\f", max_size=6)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(
    lines=st.lists(st.tuples(LINES, st.sampled_from(["\n", "\r\n"])), min_size=1, max_size=6),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    mixed=st.booleans(),
    data=st.data(),
)
def test_an_edit_and_its_inverse_restore_the_bytes(ws, call, lines, codec, mixed, data):
    text = "# café\n".replace("\n", lines[0][1])
    text += "".join(line + (end if mixed else lines[0][1]) for line, end in lines) + data.draw(
        LINES
    )
    plain = text.replace("\r\n", "\n")
    start = data.draw(st.integers(7, len(plain) - 1))
    old = plain[start : data.draw(st.integers(start + 1, len(plain)))]
    assume(plain.find(old) == plain.rfind(old) and "éé" not in plain)
    # Mixed endings can come back only if no line is removed.
    breaks = old.count("\n") if mixed else data.draw(st.integers(0, 3))
    new = (
        "<" + "\n".join(f"{n}{data.draw(LINES).replace('é', 'e')}" for n in range(breaks + 1)) + ">"
    )
    (ws / "f").write_bytes(text.encode(codec))
    named = {"encoding": codec} if codec == "cp1252" else {}
    call("edit_file", path="f", old_string=old, new_string=new, **named)
    assert (ws / "f").read_bytes().decode(codec).replace("\r\n", "\n") == plain.replace(old, new)
    call("edit_file", path="f", old_string=new, new_string=old, **named)
    assert (ws / "f").read_bytes() == text.encode(codec)


@pytest.mark.parametrize(
    ("before", "args", "after"),
    [
        (b"a\r\n", {}, b"x\r\n\xc3\xa9"),
        (b"a\r\n", {"append": True}, b"a\r\nx\r\n\xc3\xa9"),
        (b"caf\xe9", {}, b"x\n\xe9"),
        (b"50%\r", {}, b"x\n\xc3\xa9"),
        (b"caf\xe9", {"encoding": "UTF8"}, b"x\n\xc3\xa9"),
        (b"\xef\xbb\xbfa", {}, b"\xef\xbb\xbfx\n\xc3\xa9"),
        (b"\xef\xbb\xbfa", {"encoding": "utf-8"}, b"x\n\xc3\xa9"),
        ("a".encode("utf-16"), {"append": True}, "ax\né".encode("utf-16")),
        ("a".encode("utf-16"), {"append": True, "encoding": "utf-16"}, "ax\né".encode("utf-16")),
        (b"", {"append": True, "encoding": "utf-16"}, "x\né".encode("utf-16")),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, b"x\n\xc3\xa9"),
    ],
)
def test_writing_keeps_a_files_conventions(ws, call, before, args, after):
    (ws / "f").write_bytes(before)
    text = call("write_file", path="f", content="x\né", **args)
    size = len(after) - len(before) * args.get("append", 0)
    assert text.split("\n")[0] == f"{'appended' if 'append' in args else 'wrote'} {size} bytes to f"
    assert (ws / "f").read_bytes() == after


def test_new_files_get_ordinary_modes_less_the_umask(ws, call):
    before = os.umask(0o007)
    try:
        call("write_file", path="d/f", content="")
    finally:
        os.umask(before)
    assert [(ws / p).stat().st_mode & 0o777 for p in ("d", "d/f")] == [0o750, 0o640]


def test_mode_owner_and_links_stay(ws, call):
    (ws / "t").write_text("a")
    (ws / "l").symlink_to("t")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(ws / "t", *owner)
    (ws / "t").chmod(0o755)
    call("edit_file", path="l", old_string="a", new_string="b")
    status = (ws / "t").stat()
    call("write_file", path="l", content="c", append=True)
    assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o755, *owner)
    assert (ws / "t").stat().st_ino == status.st_ino  # an append is made in place
    assert (ws / "l").is_symlink()
    call("move_file", source="l", destination="m")
    assert os.readlink(ws / "m") == "t"
    call("delete_file", path="m")
    assert os.listdir(ws) == ["t"] and (ws / "t").read_text() == "bc"


@pytest.mark.parametrize("append", [False, True])
def test_nothing_is_written_through_a_hard_link(ws, call, canary, append):
    os.link(canary, ws / "f")
    call("write_file", path="f", content="x", append=append)
    assert canary.read_text() == "CANARY\n"
    assert (ws / "f").read_text() == "CANARY\n" * append + "x"


def test_a_link_that_leads_outside_can_be_deleted(ws, call, canary):
    (ws / "l").symlink_to(canary)
    call("delete_file", path="l")
    assert canary.exists() and not os.listdir(ws)


def test_moving_and_deleting_lose_and_uncover_nothing(ws, make):
    for name in ("a", "b", "conf/secret", "repo/.git/config", "free/secret", ".env"):
        (ws / name).parent.mkdir(exist_ok=True, parents=True)
        (ws / name).write_text(name)
    tools, before = make(files={"hide": ["conf/secret", "new/secret"]}), sorted(ws.rglob("*"))
    moves = (
        "a>b a>free a>.env .env>c conf>c repo>c free>new a>repo/.git/x free>free/x .>c none>c a>c/"
    )
    for source, destination in (move.split(">") for move in moves.split()):
        assert tools.execute("move_file", {"source": source, "destination": destination}).is_error
    for path in (".env", "conf", "repo/.git/config", ".", "none"):
        assert tools.execute("delete_file", {"path": path}).is_error
    assert sorted(ws.rglob("*")) == before
    assert not tools.execute("move_file", {"source": "free", "destination": "x/y"}).is_error
    assert (ws / "x/y/secret").read_text() == "free/secret"


def test_the_usual_slips_of_an_edit_are_named(call, refused, ws):
    (ws / "f").write_text("if a:\n    b = 1\n")
    slip = {"old_string": "if a:\n  b = 1", "new_string": "x"}
    assert "only the whitespace differs" in refused("edit_file", path="f", **slip)
    assert "line numbers" in call(
        "edit_file", path="f", old_string="if a:", new_string="     1\tif"
    )
    assert refused("edit_file", path="/workspace/f", **slip).endswith("such as f")
