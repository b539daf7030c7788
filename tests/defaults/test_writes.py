"""A write never destroys what the model didn't see."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.defaults.conftest import BuiltIn, DropIns

LONG = "".join(f"line {number} of a long file\n" for number in range(9000))
LEGACY = {
    "cp1252": "tea,£20\n".encode("cp1252"),
    "a stray byte": "café,3\n“thé”,4\n".encode() + b"bad\xff,5\n",
    "a late stray byte": "café,3\n".encode() + b"x,1\n" * 40 + b"\x81\x8d,5\n",
    "mixed endings": b"a,1\r\nb,2\nc,3\r\n",
    "duplicates in cp932": "日本語のテキストです。\n".encode("cp932") * 3 + b"\x87\x90\n",
}


def shown_text(result):
    """What a model takes for the file's text."""
    lines = [line for line in result.splitlines() if not re.fullmatch(r"\[.*\]", line)]
    return "".join(re.sub(r"^ *\d+\t", "", line) + "\n" for line in lines)


def test_the_users_later_edit_is_kept_until_it_has_been_read(kit, ws):
    (ws / "a").write_text("one\n")
    kit.read("a")
    (ws / "a").write_text("one\nmine\n")
    assert "Read it again" in kit.write("a", "two\n")
    assert (ws / "a").read_text() == "one\nmine\n"
    kit.read("a")
    kit.write("a", "two\nmine\n")
    assert (ws / "a").read_text() == "two\nmine\n"


def test_nor_is_it_deleted_or_copied_over(ws):
    kit = DropIns(ws)
    for name in "ab":
        (ws / name).write_text("one\n")
    kit.read("a")
    (ws / "a").write_text("mine\n")
    copy = {"source_path": "b", "destination_path": "a"}
    assert "Read it again" in kit.tools["copy_file"].invoke(copy)
    assert "Read it again" in kit.tools["file_delete"].invoke({"file_path": "a"})
    assert (ws / "a").read_text() == "mine\n"


@pytest.mark.parametrize("text", [LONG, "x" * 200_000 + "\nend\n"], ids=["paged", "clipped"])
def test_a_part_is_not_written_back_as_the_whole(kit, ws, text):
    (ws / "a").write_text(text)
    refusal = kit.write("a", shown_text(kit.read("a")).replace("line 1 ", "row 1 "))
    assert "only a part" in refusal and (ws / "a").read_text() == text
    assert ("edit_file" in refusal) != isinstance(kit, DropIns)


def test_a_file_that_was_never_read_can_be_replaced(kit, ws):
    (ws / "a").write_text(LONG)
    kit.write("a", "new\n")
    assert (ws / "a").read_text() == "new\n"


def test_following_the_refusals_advice_ends_in_a_write(ws, preset):
    kit = BuiltIn(ws, preset)
    (ws / "a").write_text(f"{LONG}{'x' * 5000}\nend\n")
    kit.read("a")
    for _ in range(30):
        advice = re.search(r"offset=(\d+), column=(\d+)", kit.write("a", "new\n"))
        if not advice:
            break
        kit.tools.execute("read_file", {"path": "a", "offset": advice[1], "column": advice[2]})
    assert (ws / "a").read_text() == "new\n"


def test_an_edit_does_not_make_the_rest_read(ws, preset):
    kit = BuiltIn(ws, preset)
    (ws / "a").write_text(LONG)
    kit.read("a")
    edit = {"path": "a", "old_string": "line 1 ", "new_string": "row 1 "}
    assert not kit.tools.execute("edit_file", edit).is_error
    assert "only a part" in kit.write("a", "new\n")


@pytest.mark.parametrize("name", LEGACY)
def test_adding_a_row_changes_no_other_byte(kit, ws, name):
    (ws / "a.csv").write_bytes(LEGACY[name])
    assert "error" not in kit.write("a.csv", shown_text(kit.read("a.csv")) + "cake,30\n")
    assert (ws / "a.csv").read_bytes().rstrip() == LEGACY[name] + b"cake,30"


@pytest.mark.parametrize("row", ["cake,£30", "ケーキ,30", "gâteau,30"])
@pytest.mark.parametrize("name", LEGACY)
def test_a_row_that_does_not_fit_a_guess_converts_nothing(kit, ws, name, row):
    (ws / "a.csv").write_bytes(LEGACY[name])
    result = kit.write("a.csv", f"{shown_text(kit.read('a.csv'))}{row}\n")
    assert (ws / "a.csv").read_bytes().startswith(LEGACY[name]) and "utf-8'" not in result


def test_converting_takes_a_read_that_names_the_encoding(ws, preset):
    tools = BuiltIn(ws, preset).tools
    (ws / "a").write_bytes(LEGACY["cp1252"])

    def convert(**read):
        text = shown_text(tools.execute("read_file", {"path": "a", **read}).text)
        return tools.execute("write_file", {"path": "a", "content": text, "encoding": "utf-8"})

    assert "only a guess" in convert().text and (ws / "a").read_bytes() == LEGACY["cp1252"]
    assert not convert(encoding="cp1252").is_error and (ws / "a").read_text() == "tea,£20\n"


def test_a_corrected_guess_holds_for_later_changes(ws, preset):
    kit = BuiltIn(ws, preset)
    (ws / "a").write_bytes(LEGACY["cp1252"])
    kit.tools.execute("read_file", {"path": "a", "encoding": "cp1252"})
    kit.write("a", "tea,£20\nthé,£3\n")
    kit.tools.execute("edit_file", {"path": "a", "old_string": "£3", "new_string": "£4"})
    assert (ws / "a").read_bytes() == "tea,£20\nthé,£4\n".encode("cp1252")


def test_a_changed_line_does_not_lose_the_bytes_that_could_not_be_shown(ws, preset):
    kit = BuiltIn(ws, preset)
    (ws / "a").write_bytes(b"bad\xff,5\n")
    text = shown_text(kit.tools.execute("read_file", {"path": "a", "encoding": "utf-8"}).text)
    assert "edit_file" in kit.write("a", text.replace("5", "6"))
    assert (ws / "a").read_bytes() == b"bad\xff,5\n"


def test_a_drop_in_does_not_convert_a_file_away_from_what_it_declares(ws):
    declaration = '<?xml version="1.0" encoding="ISO-8859-1"?>\n'
    (ws / "a.xml").write_bytes(f"{declaration}<a>é</a>\n".encode("latin-1"))
    assert "error" in DropIns(ws).write("a.xml", f"{declaration}<a>→</a>\n")


LINES = st.lists(
    st.tuples(
        st.lists(st.sampled_from([b"a", b"\xff", b"\x81", "é".encode(), b"\xa3", b" "])),
        st.sampled_from([b"\n", b"\r\n"]),
    ),
    min_size=1,
    max_size=8,
)


@pytest.mark.slow
@settings(max_examples=60)
@given(LINES, st.sampled_from([None, "utf-8"]))
def test_any_text_that_is_written_back_is_the_same_file(make, ws, lines, encoding):
    tools = make()
    stored = b"".join(b"".join([b"x", *parts, ending]) for parts, ending in lines)
    (ws / "a").write_bytes(stored)
    read = tools.execute("read_file", {"path": "a", "encoding": encoding})
    if not read.is_error:
        text = "".join(f"{line[7:]}\n" for line in read.text.split("\n") if line[0] != "[")
        assert not tools.execute("write_file", {"path": "a", "content": text}).is_error
    assert (ws / "a").read_bytes() == stored


@pytest.mark.parametrize("path", [".vscode/tasks.json", ".mcp.json"])
def test_a_file_that_runs_by_itself_needs_approval(kit, ws, path):
    assert "no approver" in kit.write(path, "{}") and not (ws / path).exists()
