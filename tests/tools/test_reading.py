import os
import re
import tracemalloc

import pytest


def test_lines_are_numbered_and_a_page_says_how_to_go_on(ws, call):
    (ws / "f").write_bytes(b"a\r\n\nc\fd\xe2\x80\xa8e\nf")
    assert (
        call("read_file", path="f", limit=None)
        == "     1\ta\n     2\t\n     3\tc\fd\u2028e\n     4\tf"
    )
    assert call("read_file", path="f", offset="2", limit=1) == (
        "     2\t\n[more lines remain; go on with offset=3]"
    )
    assert call("read_file", path="f", offset=4, limit=1) == "     4\tf"
    assert call("read_file", path="f", offset=5) == "(empty file or offset beyond end of file)"
    assert call("search_files", pattern="f") == "f:4:f"


def test_a_file_with_only_carriage_returns_has_lines(ws, call):
    (ws / "f").write_bytes(b"a\rb\r")
    assert call("read_file", path="f") == "     1\ta\n     2\tb"
    call("edit_file", path="f", old_string="a\nb", new_string="a\nx\nb")
    assert (ws / "f").read_bytes() == b"a\rx\rb\r"


def test_following_the_notes_reaches_every_line_within_the_output_limit(ws, make):
    lines = [f"línea {n}" for n in range(500)]
    (ws / "f").write_text("\n".join(lines))
    tools, seen, offset = make(tools={"max_output_bytes": 1000}), [], ["1"]
    while offset:
        page = tools.execute("read_file", {"path": "f", "offset": offset[0]}).text
        assert len(page.encode()) <= 1000
        seen += re.findall(r"\t(.*)", page)
        offset = re.findall(r"offset=(\d+)", page)
    assert seen == lines


def test_the_rest_of_a_clipped_line_can_be_reached(ws, call):
    line = "".join(f"é{n}" for n in range(60_000))
    (ws / "f").write_bytes(f"first\r\n{line}\r\nlast".encode())
    page = call("read_file", path="f")
    assert len(page) < 2200 and page.endswith("     3\tlast")
    seen = ""
    while found := re.search(r"2\t(.*)\.\.\. \[line clipped.*column=(\d+)\]", page):
        seen += found[1]
        page = call("read_file", path="f", offset=2, limit=1, column=found[2])
    assert seen + page.split("\t")[1].split("\n")[0] == line


@pytest.mark.parametrize("separator", ["\n", " "])
def test_memory_stays_flat_in_a_large_file(ws, call, separator):
    with open(ws / "log", "w") as file:
        for n in range(60):
            file.write(f"{'x' * 99}{separator}" * 10_000 + f"mark {n}{separator}")
    tracemalloc.start()
    page = call("read_file", path="log", offset=300_030 if separator == "\n" else 1, limit=1)
    found = call("search_files", pattern=r"mark 29\b")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000 and "mark 29" in found
    if separator == "\n":
        assert page.startswith("300030\tmark 29") and found == "log:300030:mark 29"


def test_what_is_not_text_is_refused_with_its_kind(ws, refused):
    (ws / "packed").write_bytes(b"\x1f\x8b\x08\0\1\2\3\4" + bytes(92))
    (ws / "paper").write_bytes(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3")
    (ws / "numbers").write_bytes(b"".join(n.to_bytes(8, "little") for n in range(999)))
    (ws / "noise").write_bytes(bytes(range(1, 256)))
    (ws / "folder").mkdir()
    os.mkfifo(ws / "pipe")
    assert "application/gzip, 100 bytes" in refused("read_file", path="packed")
    assert "paper can't be read" in refused("read_file", path="paper")
    assert all("binary" in refused("read_file", path=name) for name in ("numbers", "noise"))
    assert "list_files" in refused("read_file", path="folder")
    assert "FIFO" in refused("read_file", path="pipe")
    assert "FIFO" in refused("write_file", path="pipe", content="")


def test_a_missing_path_suggests_near_names_but_no_hidden_one(ws, refused):
    (ws / "source").mkdir()
    (ws / "source/README.md").touch()
    (ws / ".env").touch()
    assert "source/README.md?" in refused("read_file", path="source/readme.md")
    assert "source/README.md?" in refused("read_file", path="sources/README.md")
    assert ".env" not in refused("read_file", path="env")


def test_logs_with_a_progress_bar_or_a_stray_nul_are_text(ws, call):
    (ws / "bar").write_bytes(b"1%\r" * 100_000 + b"\nlast\r\n")
    (ws / "crash").write_bytes(b"an ordinary line\n" * 4 + b"last\0\n")
    assert call("search_files", pattern="last") == "bar:2:last\ncrash:5:last\\0"


def test_a_name_that_is_not_utf8_can_be_read_as_it_is_listed(ws, call):
    (ws / "caf\udce9").write_text("x")
    assert call("read_file", path=call("list_files")) == "     1\tx"
