import base64
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Picture

PLOT = {"image/png": "iVBORw0KGgo" * 9000, "text/plain": ["<Figure size 640x480>"]}


def code(source, *outputs):
    lines = source.splitlines(keepends=True)
    fields = {"execution_count": 1, "id": "c", "metadata": {}, "outputs": list(outputs)}
    return {"cell_type": "code", **fields, "source": lines}


def notebook(*cells):
    return {"cells": list(cells), "metadata": {"title": "T"}, "nbformat": 4, "nbformat_minor": 5}


CELLS = [
    {"cell_type": "markdown", "id": "m", "metadata": {}, "source": "# Café"},
    code(
        'total = 1\nprint("total", total)',
        {"output_type": "stream", "name": "stdout", "text": ["0%\r100%\n", "total 1\n"]},
        {"output_type": "display_data", "data": PLOT, "metadata": {"source": 1.50}},
    ),
    code("1 / 0", {"output_type": "error", "traceback": ["\x1b[31mZeroDivisionError\x1b[0m"]}),
]
SHOWN = """[cell 1: markdown]
# Café
[cell 2: code]
total = 1
print("total", total)
[output]
100%
total 1
<Figure size 640x480>
(image/png left out)
[cell 3: code]
1 / 0
[output]
ZeroDivisionError"""


@pytest.fixture
def file(ws):
    (ws / "n.ipynb").write_text(json.dumps(notebook(*CELLS), indent=1, ensure_ascii=False))
    return ws / "n.ipynb"


@pytest.fixture
def edit(file, call):
    def edit(old, new, **options):
        call("edit_file", path="n.ipynb", old_string=old, new_string=new, **options)
        return json.loads(file.read_bytes())["cells"]

    return edit


def test_cells_are_read_and_searched_as_text_without_pictures(file, call):
    *rows, note, on_images = call("read_file", path="n.ipynb").split("\n")
    assert "\n".join(row.partition("\t")[2] for row in rows) == SHOWN and "[new cell: code]" in note
    assert (
        call("search_files", pattern='print("t', literal=True) == 'n.ipynb:5:print("total", total)'
    )
    assert call("search_files", pattern="iVBOR") == "(no matches)"
    assert 'pages="2"' in on_images


def test_pages_gives_the_images_of_those_cells(ws, make):
    def png(width):
        Picture.new("RGB", (width, 4)).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def bundle(width):
        return {"image/png": base64.encodebytes(png(width)).decode().splitlines(keepends=True)}

    def plot(data):
        return {"output_type": "display_data", "data": data, "metadata": {}}

    def read(pages):
        return tools.execute("read_file", {"path": "n.ipynb", "pages": pages})

    pasted = {**CELLS[0], "attachments": {"a.png": bundle(1)}}
    damaged = code("c", plot({"image/png": "é"}), plot({"image/png": "AAAA"}), plot(bundle(4)))
    cells = [pasted, code("a"), code("b", plot(bundle(2)), plot(bundle(3))), damaged]
    (ws / "n.ipynb").write_text(json.dumps(notebook(*cells)))
    tools = make()
    assert [image.data for image in read("3").images] == [png(2), png(3)]
    assert read("1-2").text.startswith("n.ipynb, cell 1: PNG image, 1x4 pixels\n[")
    assert "[cell 2: code]" in read("2").text  # it has none
    result = read("4")
    assert result.text.count("cell 4 can't be shown") == 2 and result.images[0].data == png(4)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "style",
    [
        {"indent": 1, "ensure_ascii": False},
        {"indent": 2},
        {"indent": "\t"},
        {},
        {"separators": (",", ":")},
    ],
)
def test_an_edit_changes_only_its_own_lines_of_the_json(file, edit, style, ending):
    def stored(*cells):
        return json.dumps(notebook(*cells), **style).replace("\n", ending).encode()

    file.write_bytes(stored(*CELLS))
    edit('1\nprint("total"', '"é"\nx = 2\nprint("sum"')
    changed = code('total = "é"\nx = 2\nprint("sum", total)', *CELLS[1]["outputs"])
    assert file.read_bytes() == stored(CELLS[0], changed, CELLS[2])


def test_the_extension_counts_in_capitals_too(ws, file, call):
    file.rename(ws / "N.IPYNB")
    assert "[cell 1: markdown]" in call("read_file", path="N.IPYNB")
    assert call("search_files", pattern='print("t', literal=True).startswith("N.IPYNB:5:")


def test_a_rename_leaves_outputs_alone(edit):
    cell = edit("total", "n", replace_all=True)[1]
    assert cell["source"] == ["n = 1\n", 'print("n", n)'] and cell["outputs"] == CELLS[1]["outputs"]


def test_cells_can_be_added_and_removed(edit):
    cells = edit(
        "[cell 3: code]", "[new cell: markdown]\nNote\n[new cell: code]\ny\n[cell 3: code]"
    )
    assert [cells[:2], cells[4]] == [CELLS[:2], CELLS[2]]
    assert cells[2].keys() == {"cell_type", "id", "metadata", "source"}
    assert cells[3] | {"id": "c"} == code("y") | {"execution_count": None}
    assert edit("[cell 1: markdown]\n# Café\n", "") == cells[1:]
    assert edit("ZeroDivisionError", "ZeroDivisionError\n[new cell: code]\nz")[-1]["source"] == [
        "z"
    ]


def test_an_empty_notebook_takes_a_first_cell(file, edit):
    file.write_text(json.dumps(notebook(), indent=1))
    assert edit("[no cells]", "[new cell: code]\nx")[0]["source"] == ["x"]


def test_the_json_can_be_edited_while_it_stays_valid(file, edit):
    edit('"title": "T"', '"title": "U"')
    assert json.loads(file.read_text())["metadata"] == {"title": "U"}


@pytest.mark.parametrize(
    ("name", "args", "says"),
    [
        ("edit_file", {"old_string": "100%", "new_string": "x"}, "output would change"),
        ("edit_file", {"old_string": "[cell 1: markdown]", "new_string": ""}, "outside any cell"),
        ("edit_file", {"old_string": "1 / 0", "new_string": "[cell 1: code]"}, "one number"),
        ("edit_file", {"old_string": "total", "new_string": "x"}, "3 places"),
        ("edit_file", {"old_string": "total  = 1", "new_string": "x"}, "4\ttotal = 1"),
        ("edit_file", {"old_string": '"T"', "new_string": "T"}, "not valid JSON"),
        ("write_file", {"content": SHOWN}, "not valid JSON"),
        ("write_file", {"content": "x = 1", "append": True}, "Add a cell"),
    ],
)
def test_a_change_that_would_break_it_is_refused(file, refused, name, args, says):
    before = file.read_bytes()
    assert says in refused(name, path="n.ipynb", **args)
    assert file.read_bytes() == before


def test_a_broken_notebook_is_shown_as_it_is_and_can_be_mended(file, call, edit):
    file.write_text("<<<<<<< HEAD\n" + file.read_text())
    assert "[shown as it is stored, since it is not valid JSON" in call("read_file", path=file.name)
    assert edit("<<<<<<< HEAD\n", "") == CELLS


PIECES = ["a", "\n", "\n", '"', "\\", "é", "[output]", "[cell 2: code]", "[[new cell: code]]", " "]
SOURCES = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@settings(max_examples=settings().max_examples // 3)
@given(first=SOURCES, second=SOURCES, printed=SOURCES)
def test_no_text_in_a_cell_is_taken_for_a_heading(file, edit, first, second, printed):
    output = {"output_type": "stream", "name": "stdout", "text": printed}
    file.write_text(json.dumps(notebook(code(f"X{first}", output), code(second)), indent=1))
    assert edit("X", "Y\n") == [code(f"Y\n{first}", output), code(second)]
