"""What a model didn't mean is never written in silence."""

import os
import tracemalloc

import pytest

from benchmarks.document_samples import plain_pdf, text_page


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("src/m.py\n", "'\\n'"),
        (" src/m.py", "white space"),
        ("src/new.py ", "white space"),
        ("src/\u200bm.py", "\\u200b"),
        ("$TMPDIR/m.py", "variable"),
        ("${HOME}/m.py", "variable"),
        ("$(pwd)/m.py", "variable"),
        ("%TEMP%/m.py", "variable"),
        ("~root/m.py", "~ is expanded"),
        ("src\\m.py", "backslash"),
        ("C:/work/m.py", "drive"),
        ("file:///work/m.py", "URL"),
        ('"src/m.py"', "quotes"),
        ("`m.py`", "quotes"),
        ("src/*.py", "wildcard"),
        ("src/m.py:12", "spelled src/m.py"),
        ("src/m.py#L3", "spelled src/m.py"),
        ("@src/m.py", "spelled src/m.py"),
        ("src%2Fm.py", "spelled src/m.py"),
    ],
)
def test_another_tools_spelling_makes_no_file_but_a_real_name_works(ws, call, refused, path, says):
    (ws / "src").mkdir()
    (ws / "src/m.py").write_text("old")
    assert says in refused("write_file", path=path, content="x")
    assert says in refused("move_file", source="src/m.py", destination=path)
    assert sorted(ws.rglob("*")) == [ws / "src", ws / "src/m.py"]
    (ws / path).parent.mkdir(parents=True, exist_ok=True)
    (ws / path).touch()
    call("write_file", path=path, content="x")
    assert (ws / path).read_text() == "x"


@pytest.mark.parametrize(
    "path",
    ["routes/$id.tsx", "$lang/a", "app/[...slug]/(g)/@modal/p", "A$1.class", "a b/it's", "12:30"],
)
def test_odd_names_that_projects_have_can_be_made(ws, call, path):
    assert call("write_file", path=path, content="x") == f"wrote 1 bytes to {path}"


def test_a_name_with_a_newline_can_be_read_as_it_is_listed(ws, call):
    (ws / "a\nb").write_text("x")
    assert call("read_file", path=call("list_files")) == "     1\tx"


@pytest.mark.parametrize("lead", ["b", "ws"])
def test_a_new_folder_before_an_existing_path_gets_a_note(ws, call, lead):
    (ws / "m.py").touch()
    assert "m.py was not changed]" in call("write_file", path=f"{lead}/m.py", content="x")


@pytest.mark.parametrize(
    "as_sent",
    [
        str,
        str.strip,
        lambda page: page.replace("b = 2", "b = 3\nc = 4"),
        lambda page: "\n".join(line.strip() for line in page.split("\n")),
    ],
)
def test_numbered_lines_are_not_written_back(ws, call, refused, as_sent):
    (ws / "f").write_text("a = 1\n\nb = 2\nd = 5\n")
    content = as_sent(call("read_file", path="f"))
    assert "numbers and tabs" in refused("write_file", path="f", content=content)
    assert (ws / "f").read_text() == "a = 1\n\nb = 2\nd = 5\n"


def test_numbers_that_are_data_are_written(ws, call):
    call("write_file", path="table.tsv", content="1\tone\n2\ttwo\n")
    call("write_file", path="table.tsv", content="1\tone\n2\ttwo\n3\tthree\n")
    call("write_file", path="column", content="     1\n     2\n")
    (ws / "listing").write_text("     1\tmade by cat -n\n")
    call("write_file", path="listing", content="     1\tchanged\n")


@pytest.mark.parametrize(
    ("line", "old", "says"),
    [
        ("say('well, it’s fine by me')", "it's fine", "U+2019 RIGHT SINGLE QUOTATION MARK"),
        ("x" * 5000 + " pages 3–5 of it " + "y" * 5000, "pages 3-5", "U+2013 EN DASH"),
        ("name = 'Pаris'", "'Paris'", "CYRILLIC SMALL LETTER A"),
        ("a\u200bb = compute()", "ab = compute()", "ZERO WIDTH SPACE"),
        ("MAX_Retries = 3", "MAX_RETRIES = 3", "it has"),
    ],
)
def test_a_near_miss_shows_the_real_line_and_names_the_difference(ws, refused, line, old, says):
    (ws / "f").write_text(f"it is fine\npages\n{line}\nlast = 3\n")
    hint, shown = refused("edit_file", path="f", old_string=old, new_string="x").split("\n")
    assert says in hint and shown.startswith("     3\t") and line.strip("xy") in shown


def test_the_hint_finds_the_row_in_a_large_table_of_digits(ws, refused):
    rows = [",".join(str(n * k * 7919 % 9973) for k in range(1, 40)) for n in range(1, 2000)]
    (ws / "f").write_text("\n".join(rows))
    old = "\n".join(rows[1500:1502]).replace(",", ", ", 1)
    hint = refused("edit_file", path="f", old_string=old, new_string="x")
    assert "only the whitespace" in hint and hint.endswith(f"{rows[1500]}\n  1502\t{rows[1501]}")


def test_an_unrelated_text_gets_no_hint(ws, refused):
    (ws / "f").write_text("import os\nprint(os.name)\n")
    assert "Read the file again" in refused(
        "edit_file", path="f", old_string="class Widget(Base):", new_string="x"
    )


def test_replace_all_is_sized_before_it_is_built(ws, refused):
    (ws / "f").write_text("x\n" * 20_000)
    tracemalloc.start()
    text = refused("edit_file", path="f", old_string="x", new_string="y" * 15_000, replace_all=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "max_edit_bytes" in text and peak < 10_000_000 and os.path.getsize(ws / "f") == 40_000


def test_a_documents_text_does_not_replace_it(ws, call, refused):
    pytest.importorskip("pypdfium2")
    stored = plain_pdf([text_page("first"), text_page("second")])
    (ws / "a.pdf").write_bytes(stored)
    page = call("read_file", path="a.pdf", pages=2)
    assert "second" in page and "first" not in page
    assert "is a document" in refused("write_file", path="a.pdf", content="second")
    assert (ws / "a.pdf").read_bytes() == stored


def test_an_edit_of_an_empty_file_is_told_to_write_it(ws, refused):
    (ws / "empty").touch()
    result = refused("edit_file", path="empty", old_string="a", new_string="b")
    assert result.endswith("The file is empty; write all of it")
