"""The content of files, and a command's output."""

import io
import json
import os
import re
import shutil
import time
import zipfile
from contextlib import suppress

from benchmarks.document_samples import plain_pdf, text_page

from .targets import answered, seeded

NOTEBOOK = """{"nbformat_minor": 5, "cells": [{"cell_type": "markdown", "source": "# A"},
 {"cell_type": "code", "source": ["a = 1\\n", "a"], "outputs": [{"data": {"text/plain": ["1"]}},
 {"output_type": "error", "traceback": ["E"]}, {"text": "[output]"}]}]}"""
WORD = """<document xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><body>
<p><r><t>a</t></r></p><tbl><tr><tc><p><r><t>b</t></r></p></tc></tr></tbl></body></document>"""
SHEET = """<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>
<row r="1"><c r="A1"><v>1.5</v></c><c r="C1"><f>A1</f><v>0</v></c></row></sheetData></worksheet>"""
SLIDE = """<sld xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"
xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"><cSld><spTree><sp><nvSpPr>
<cNvPr id="2" name="a"/><cNvSpPr/><nvPr/></nvSpPr><spPr/><txBody><a:p><a:r><a:t>a</a:t></a:r></a:p>
</txBody></sp></spTree></cSld></sld>"""
VALUE = re.compile(rb'((?<==")(?!http://schemas)[^"]*(?=")|(?<=>)[^<>\s][^<>]*(?=</))')
READ_PARTS = re.compile(r"^(?!.*(theme|Layout|Effects|docProps)).*\.(xml|rels)$")
GIF = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


def image_seeds():
    from PIL import Image

    yield os.fsdecode(GIF)
    for kind in ("PNG", "JPEG", "WEBP"):
        Image.new("RGB", (3, 2)).save(stored := io.BytesIO(), kind)
        yield os.fsdecode(stored.getvalue())


@seeded(f"a = 1§b = 2§{NOTEBOOK}", f"# A§# B\n[[new cell: code]]\nc§{NOTEBOOK}")
def notebooks(folder):
    from toolkeep import workspace_tools

    def target(text):
        """The input is `old§new§notebook`."""
        old, new, stored = ["", "", *text.split("§", 2)][-3:]
        before = stored.encode(errors="surrogateescape")
        file.write_bytes(before)
        was_notebook = "\n[a notebook: " in answered(tools, "read_file", path=file.name)
        edit = answered(tools, "edit_file", path=file.name, old_string=old, new_string=new)
        if edit.startswith("error: "):
            assert file.read_bytes() == before
        elif was_notebook and before.isascii():
            assert isinstance(json.loads(file.read_bytes())["cells"], list)

    file = folder / "a.ipynb"
    with workspace_tools(folder, preset="coding") as tools:
        yield target


@seeded(WORD, SHEET, SLIDE, os.fsdecode(plain_pdf([text_page("a"), "0 0 9 9 re f"])))
def documents(folder):
    from benchmarks.office_samples import contract, deck, workbook
    from toolkeep import ToolError
    from toolkeep._documents.document import Selection
    from toolkeep._documents.reading import convert

    blanks = {
        "<d": (members_of(contract()), "word/document.xml"),
        "<w": (members_of(workbook()), "xl/worksheets/sheet1.xml"),
        "<s": (members_of(deck()), "ppt/slides/slide1.xml"),
    }

    def target(text):
        """The input is the main part of an Office file, or else a whole file."""
        content = os.fsencode(text)
        if text[:2] in blanks:
            members, main = blanks[text[:2]]
            content = zipped(members | {main: content})
        try:
            document = convert(io.BytesIO(content), Selection((), stop_at=time.monotonic() + 5))
        except ToolError:
            assert text not in (WORD, SHEET, SLIDE)
        else:
            assert document.text.encode() or document.images or document.notes

    yield target


@seeded("d\x01\x005\nd\x09\x02-1", "w\x20\x01A1:XFD9\nw\x07\x00", "s\x10\x0399999999999")
def office_parts(folder):
    from benchmarks.office_samples import contract, deck, workbook
    from toolkeep import ToolError
    from toolkeep._documents.document import Selection
    from toolkeep._documents.reading import convert

    samples = []
    for members in map(members_of, (contract(), workbook(), deck())):
        parts = {name: VALUE.split(content) for name, content in members.items()}
        read = [name for name in parts if READ_PARTS.search(name)]
        places = [(name, at) for name in read for at in range(1, min(len(parts[name]), 1500), 2)]
        samples.append((parts, places))

    def target(text):
        """A changed byte seldom leaves XML whole, so each line picks a value in a sample and gives
        it another. Its first byte picks the sample, and the next two the value."""
        lines = os.fsencode(text).split(b"\n")
        parts, places = samples[sum(lines[0][:1]) % len(samples)]
        changed = {name: list(pieces) for name, pieces in parts.items()}
        for line in lines:
            name, at = places[int.from_bytes(line[1:3], "little") % len(places)]
            changed[name][at] = re.sub(rb'[^ -~]|["<&]', b"", line[3:])
        content = zipped({name: b"".join(pieces) for name, pieces in changed.items()})
        with suppress(ToolError):
            convert(io.BytesIO(content), Selection((), stop_at=time.monotonic() + 5)).text.encode()

    yield target


@seeded(
    "a = 1\n",
    "\ufeffé\r\n",
    "caf\udce9 au lait\n",
    "\udcff\udcfea\0\n\0",
    "# coding: koi8-r\n\udcc1",
)
def encodings(folder):
    from toolkeep import workspace_tools

    def target(text):
        """Whatever a file's encoding is taken for, adding to it leaves its bytes."""
        file.write_bytes(before := os.fsencode(text))
        answered(tools, "read_file", path=file.name)
        answered(tools, "search_files", pattern="é")
        answered(tools, "write_file", path=file.name, content="é\n", append=True)
        assert file.read_bytes().startswith(before)

    file = folder / "a.txt"
    with workspace_tools(folder, preset="coding", config={"tools": {"undo": False}}) as tools:
        yield target


@seeded('[>=1000]#,##0.0,"K";[Red](0.00%);"-";@', "[h]:mm:ss.0 AM/PM", "# ??/16", "##0.0E+0")
def number_formats(folder):
    from toolkeep._documents.office.number_formats import formatted, formatted_text

    def target(code):
        """No format makes a workbook unreadable, or hides a number that isn't zero."""
        for value in (0, 1, -0.004, 45352.75, 1e-300, -1e300, 999.9999):
            assert formatted(value, code)[0] or not value
        assert "text" in formatted_text("text", code)

    yield target


def members_of(document):
    with zipfile.ZipFile(io.BytesIO(document)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stored.getvalue()


@seeded(*image_seeds())
def images(folder):
    from PIL import Image

    from toolkeep import ToolError
    from toolkeep._documents.images import fitted

    def target(text):
        try:
            picture = fitted(io.BytesIO(os.fsencode(text)))
        except ToolError:
            return
        with Image.open(io.BytesIO(picture.image.data)) as sent:
            sent.load()
            assert max(sent.size) <= 2000 and sent.get_format_mimetype() == picture.image.media_type

    yield target


@seeded("a = 1§a = 2§if b:\r\n\ta = 1\r\n", "  2\t‘b’ §c§\ufeffa\n'b'\n", "é§e§caf\udce9\n")
def edits(folder):
    from toolkeep import workspace_tools

    def target(text):
        """The input is `old§new§file`."""
        old, new, stored = ["", "", *text.split("§", 2)][-3:]
        file.write_bytes(os.fsencode(stored))
        answered(tools, "read_file", path=file.name)
        edit = answered(tools, "edit_file", path=file.name, old_string=old, new_string=new)
        if edit.startswith("error: "):
            assert file.read_bytes() == os.fsencode(stored)

    file = folder / "a.txt"
    with workspace_tools(folder, preset="coding") as tools:
        yield target


@seeded("\x1b[31mé\x1b[0m\r\n10%\r100%\n\x1b]0;title\x07" + "東京 " * 50, "a\0b\0\udcff")
def output(folder):
    from toolkeep._shell.capture import Capture

    def target(text):
        """A job's output, which comes in pieces and is looked at between them."""
        capture = Capture(200)
        for piece in os.fsencode(text).split(b"|"):
            capture.add(piece)
            capture.fresh().encode()
            rest = capture.hand_over(more_to_come=True)
            shown = capture.text(200)
            assert len(shown.encode()) <= 200 and "\0" not in shown
            capture = rest

    yield target


@seeded(
    "*** Update File: f\n*** Move to: d/g\n@@ a\n-b\n+c\n \n*** End of File§a\r\nb\n\n",
    "*** Delete File: f\n*** Add File: f\n+a\n*** Update File: f\n@@\n a\n+b§a",
)
def patches(folder):
    from toolkeep import workspace_tools

    def target(text):
        """The input is `patch§file`."""
        lines, _, stored = text.partition("§")
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        (folder / "f").write_bytes(before := os.fsencode(stored))
        said = answered(tools, "apply_patch", input=f"*** Begin Patch\n{lines}\n*** End Patch")
        if said.startswith("error: "):
            assert os.listdir(folder) == ["f"] and (folder / "f").read_bytes() == before

    config = {"tools": {"style": "openai", "undo": False, "files": {"check_stale": False}}}
    with workspace_tools(folder, preset="coding", config=config) as tools:
        yield target
