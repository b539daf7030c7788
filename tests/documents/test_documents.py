"""PDFs, and what all formats share. Most tests call the child's function, which is quicker."""

import io
import os
import shutil
import sys
import time
import zipfile
import zlib

import pytest
from PIL import Image as Picture

from benchmarks import document_samples as samples
from benchmarks.document_samples import plain_pdf, text_page
from benchmarks.office_samples import contract
from toolkeep import ToolError
from toolkeep._core.deadline import Deadline
from toolkeep._documents import document, reading
from toolkeep._documents.document import Selection, parse_ranges
from toolkeep._documents.reading import convert, is_document, read_document

pytest.importorskip("pypdfium2", reason="needs the extra documents")

DRAWING = "1 0 0 rg 0 0 612 792 re f"
BOOK = plain_pdf([text_page(f"Text {n}") for n in range(1, 51)])


def read(data, pages="", **selection):
    return convert(io.BytesIO(data), Selection(parse_ranges(pages), **selection))


def read_path(path, **options):
    with open(path, "rb") as file:
        deadline = Deadline(time.monotonic() + 120)
        return read_document(file.fileno(), path.name, deadline=deadline, **options)


def archive(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as made:
        for name, content in members.items():
            made.writestr(name, content)
    return file.getvalue()


@pytest.fixture(scope="module")
def letter():
    return contract()


@pytest.mark.parametrize(
    ("pages", "first", "note"),
    [
        ("", 1, 'pages 1-20 of 50; after their last line, go on with pages="21-40"'),
        ("3", 3, 'page 3 of 50; after their last line, go on with pages="4-23"'),
        (" 7 – 9, 2,8", 2, 'pages 2,7-9 of 50; after their last line, go on with pages="10-29"'),
        ("[49, 50]", 49, "pages 49-50 of 50"),
        ("48-", 48, "pages 48-50 of 50"),
        ("45-999999999", 45, "pages 45-50 of 50"),
    ],
)
def test_a_pdf_comes_by_pages(pages, first, note):
    found = read(BOOK, pages)
    assert found.text.startswith(f"[page {first}]\nText {first}") and found.notes == (note,)


@pytest.mark.parametrize("pages", ["0", "5-2", "two", "-1", "1;2", "51"])
def test_pages_that_are_not_there_get_advice(pages):
    with pytest.raises(ToolError, match="from 1"):
        read(BOOK, pages)


def test_reading_stops_when_room_or_time_runs_out_and_says_where(monkeypatch):
    assert not read(BOOK, "all").notes and "Text 50" in read(BOOK, can_go_on=False).text
    assert read(BOOK, "4-9", stop_at=0).notes == (
        'page 4 of 50; after their last line, go on with pages="5-9"',
    )
    monkeypatch.setattr(document, "ENOUGH_CHARACTERS", 20)
    assert read(BOOK, can_go_on=False).notes[0].startswith("pages 1-2 of 50; the rest is too much")


def test_a_page_without_text_says_so_and_comes_as_an_image(monkeypatch):
    monkeypatch.setattr(document, "MAX_IMAGES", 1)
    pdf = plain_pdf([text_page("Words"), DRAWING, DRAWING])
    found = read(pdf)
    assert found.text == "[page 1]\nWords\n\n[page 2 has no text; it comes as an image]"
    assert found.notes == ('pages 1-2 of 3; after their last line, go on with pages="3"',)
    picture = Picture.open(io.BytesIO(found.images[0].data)).convert("RGB")
    assert picture.height == 1568 and picture.getpixel((600, 600)) == (255, 0, 0)
    assert read(pdf, can_go_on=False).text.endswith("[page 3 is a picture, which is left out]")


def test_a_scan_with_a_stamp_comes_as_an_image_too():
    scan = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "
    found = read(plain_pdf([scan + text_page("Scanned, 1 of 1")]))
    assert found.text == "[page 1; it comes as an image]\nScanned, 1 of 1" and found.images


def test_what_was_typed_into_a_form_is_read():
    field = (
        "<</Type/Annot/Subtype/Widget/FT/Tx/T(n)/V(Typed)/F 4/Rect[90 745 240 760]/DA(/F 9 Tf)>>"
    )
    form = "/AcroForm<</Fields[4 0 R]/DR<</Font<</F 3 0 R>>>>>>"
    pdf = plain_pdf(
        [text_page("Name")], extra=[field], page_entries="/Annots[4 0 R]", catalog_entries=form
    )
    assert read(pdf).text.splitlines()[1:] == ["Name", "[form field n: Name «Typed»]"]


def test_positions_say_which_column_a_number_is_in_and_what_is_a_power():
    cells = [(40, 700, "Rent"), (200, 700, "900"), (40, 680, "Refund"), (300, 680, "900")]
    content = "".join(f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET " for x, y, text in cells)
    content += (
        "BT /F 10 Tf 40 600 Td (Up to 10) Tj /F 6 Tf 4 Ts (6) Tj /F 10 Tf 0 Ts ( cells) Tj ET"
    )
    _, rent, refund, power = read(plain_pdf([content])).text.splitlines()
    assert (rent.index("900"), refund.index("900"), power) == (26, 43, "Up to 10^6 cells")


def test_a_pdfs_comments_links_and_page_numbers_are_read():
    box = "/Rect[38 745 70 760]"
    extra = [
        f"<</Subtype/Link{box}/A<</S/URI/URI(https://example.com/a)>>>>",
        "<</Subtype/StrikeOut/Rect[0 0 600 790]/QuadPoints[38 760 70 760 38 745 70 745]"
        "/T(Reviewer)/Contents(Not agreed)>>",
        f"<</Subtype/Stamp{box}/Name/Draft>>",
    ]
    pdf = plain_pdf(
        [text_page("Terms\nstay")],
        extra=extra,
        page_entries="/Annots[4 0 R 5 0 R 6 0 R]",
        catalog_entries="/PageLabels<</Nums[0<</S/r/St 4>>]>>",
    )
    assert read(pdf).text.splitlines() == [
        "[page 1: numbered iv]",
        "Terms",
        "stay",
        "[Terms](https://example.com/a)",
        "[struck out: Terms]",
        "[comment by Reviewer: Not agreed]",
        "[stamp: Draft]",
    ]


def test_a_picture_beside_text_is_named_and_seen_when_its_page_is_read_alone():
    picture = "q {0} 0 0 {0} 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q ".format
    pdf = plain_pdf([picture(300) + text_page("Figure"), picture(20) + text_page("Logo")])
    found = read(pdf)
    assert found.text == "[page 1]\nFigure\n[image]\n\n[page 2]\nLogo" and not found.images
    assert "send its number alone" in found.notes[0]
    assert read(pdf, "1").images and not read(pdf, "2").images


def test_a_tagged_figure_has_its_words():
    extra = [
        "<</Type/StructTreeRoot/K 5 0 R/ParentTree<</Nums[0[5 0 R]]>>>>",
        "<</Type/StructElem/S/Figure/P 4 0 R/Pg 6 0 R/K 0/Alt(Sales rise)>>",
    ]
    pdf = plain_pdf(
        [f"/Figure<</MCID 0>>BDC 0 0 9 9 re f EMC {text_page('Sales')}"],
        extra=extra,
        page_entries="/StructParents 0",
        catalog_entries="/MarkInfo<</Marked true>>/StructTreeRoot 4 0 R",
    )
    assert read(pdf).text.endswith("Sales\n[image: Sales rise]")


def test_what_cannot_be_read_names_its_cause(letter):
    from msoffcrypto.format.ooxml import OOXMLFile

    OOXMLFile(io.BytesIO(letter)).encrypt("sesame", locked := io.BytesIO())
    keys = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>"
    causes = [
        (locked.getvalue(), "encrypted"),
        (plain_pdf([DRAWING], trailer_entries=keys), "encrypted"),
        (letter[: len(letter) // 2], "damaged"),
        (archive({"word/document.xml": "<cut"}), "damaged"),
        (BOOK[:200], "damaged"),
        (b"\0" * 99, "damaged"),
        (archive({"content.xml": ""}), "OpenDocument"),
        (archive({"word/document.xml": b" " * (17 << 20)}), "expands to 17 MB"),
    ]
    for data, cause in causes:
        with pytest.raises(ToolError, match=cause):
            read(data)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped only on Linux")
@pytest.mark.slow
@pytest.mark.parametrize(("level", "cause"), [(1, "over 100 times its size"), (9, "far too large")])
def test_a_pdf_that_expands_hugely_is_refused(tmp_path, level, cause):
    packer, spaces = zlib.compressobj(level), b" " * (1 << 20)
    packed = b"".join(packer.compress(spaces) for _ in range(300)) + packer.flush()
    stream = f"<</Filter/FlateDecode/Length {len(packed)}>>stream\n{packed.decode('latin-1')}"
    pdf = plain_pdf([""], extra=[f"{stream}\nendstream"], page_entries="/Contents 4 0 R")
    (tmp_path / "a.pdf").write_bytes(pdf)
    with pytest.raises(ToolError, match=cause):
        read_path(tmp_path / "a.pdf")


def test_a_pdf_that_needs_more_memory_than_most_gets_it(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "FIRST_PDF_MEMORY", 20 << 20)
    (tmp_path / "a.pdf").write_bytes(plain_pdf([DRAWING]))
    assert read_path(tmp_path / "a.pdf").images


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(ToolError, match=r"pip install .*pypdfium2"):
        read(BOOK)


def test_a_document_is_known_by_its_content_and_text_stays_text(letter):
    assert is_document("download", BOOK[:8192]) and is_document("download", letter[:8192])
    assert is_document("A.PDF", b"\r\n" + BOOK[:99]) and is_document("old.xls", b"\xd0\xcf\0\0")
    assert not is_document("a.zip", archive({"a.txt": ""}))
    assert not is_document("export.xls", "a\tb\n".encode("utf-16"))
    assert not is_document("a.pdf", b"<html>Not found")


def test_the_child_reads_a_file_once_until_it_changes(tmp_path, letter, monkeypatch):
    path, runs, run = tmp_path / "a.docx", [], reading.run_capped
    monkeypatch.setattr(reading, "run_capped", lambda *a, **k: runs.append(a) or run(*a, **k))
    path.write_bytes(letter)
    assert read_path(path) == read_path(path) == read(letter) and len(runs) == 1
    os.truncate(path, 100)
    with pytest.raises(ToolError, match=r"a\.docx can't be read: it is damaged"):
        read_path(path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_documents_from_real_programs_keep_their_words_and_tables(tmp_path):
    texts = samples.paragraphs(20)
    made = [*samples.from_libreoffice(tmp_path, texts), samples.from_matplotlib(tmp_path, texts)]
    for path in made:
        text = read_path(path).text
        assert samples.share_of_words(" ".join(texts), text) >= 0.95, path.name
        assert samples.has_table_in_order(text), path.name
    with pytest.raises(ToolError, match="old binary format"):
        read_path(samples.converted(tmp_path / "libreoffice.docx", "doc"))
