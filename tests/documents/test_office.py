"""Word, Excel and PowerPoint files, as their readers see them."""

import io
import random
import shutil
import zipfile

import pytest

from benchmarks import office
from benchmarks import office_samples as samples
from benchmarks.office_samples import add_item, add_xml, run, saved, with_lists
from tests.documents.test_documents import archive, read
from toolkeep._core.numerals import numeral
from toolkeep._documents.office import excel
from toolkeep._documents.office.number_formats import formatted

needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def lines(data):
    return [line for line in read(data).text.splitlines() if line]


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def relationships(**targets):
    listed = (
        f'<Relationship Id="{kind}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    return f"<Relationships>{''.join(listed)}</Relationships>"


def word(body, **parts):
    """`parts` are by the kind of their relationship."""
    namespaces = f'xmlns:w="w" xmlns:r="{RELATIONSHIPS}"'
    made = {f"word/{kind}.xml": f"<root {namespaces}>{xml}</root>" for kind, xml in parts.items()}
    made["word/_rels/document.xml.rels"] = relationships(**{k: f"{k}.xml" for k in parts})
    made["word/document.xml"] = f"<document {namespaces}><body>{body}</body></document>"
    return archive(made)


def sheet(rows, after=""):
    book = (
        f'<workbook xmlns:r="{RELATIONSHIPS}"><sheets><sheet name="S" r:id="worksheet"/></sheets>'
    )
    return archive(
        {
            "xl/workbook.xml": f"{book}</workbook>",
            "xl/_rels/workbook.xml.rels": relationships(worksheet="a.xml"),
            "xl/a.xml": f"<worksheet><sheetData>{rows}</sheetData>{after}</worksheet>",
        }
    )


def test_a_contract():
    assert lines(samples.contract()) == [
        *("# Article I Scope", "  Section I.01 Definitions"),
        *("1. Delivery", "Words about delivery", "2. Payment", "Words about payment"),
        *("3. Liability", "Words about liability", "  3.1 Caps", "    (a) Direct"),
        *("    (b) Indirect", "      i) Profit", "  3.2 Notice", "# Article II Annex"),
        *("7. Restarted", "1st Place", "  One: Count", "    First: Turn", "      A Grade"),
        "| Site | Site (merged) | Crates |",
        "| --- | --- | --- |",
        "| North | Dock | 12 |",
        "| North (merged) | Yard | 30 |",
        "The fee is [comment by Reviewer: Too high?][deleted by Reviewer: 400] "
        "[inserted by Reviewer: 500] per m^2^",
        "~~Void~~ [hidden: Answer]",
        "[terms](https://example.com/terms)",
        "Rate $(a)/(b)$",
        "[image: A map of the harbour]",
        *("[header]", "Harbour Ltd"),
    ]
    assert "no fixed pages" in read(samples.contract(), "2").notes[0]


def test_a_workbook():
    found = lines(samples.workbook())
    assert [line.split(" | ")[1].removesuffix(" |") for line in found[3:17]] == [
        *("$1,200.00", "1,300.00 €", "£(1,400)", "25.6%", "12.5 kg", "2.5 million", "00501"),
        *("(555) 123-4567", "1 3/4", "1.23E+05", "36:00", "18:00", "yes (1)", "2024-03-01"),
    ]
    assert found[17:] == [
        "[sheet 2: Layout]",
        "| Region | Site | [hidden column] Cost | Crates |",
        "| --- | --- | --- | --- |",
        "| North | Dock | 5 | 12 [comment by Reviewer: Counted twice] |",
        "| North (merged) | Yard | 6 | 30 |",
        "| [hidden row] | Shed | 7 | 99 |",
        "| [rates](https://example.com/rates) | one<br>two |  | ~~Gone~~ |",
        "[image: A logo]",
        *("[bar chart: Stock]", "|  |  |", "| --- | --- |", "| Dock | 12 |", "| Yard | 30 |"),
        *("Prices exclude tax", "[footer: Confidential]"),
        *("[sheet 3: Old (hidden)]", "| Superseded |", "| --- |"),
    ]
    assert "rounded" in read(samples.workbook(), "1").notes[0]


def test_a_deck():
    assert lines(samples.deck()) == [
        *("[slide 1]", "# Plan", "3. [Order](https://example.com/order)", "  a) Check"),
        *("  b) Count", "4. Ship", "Notes: Speak up", "[slide 2]", "| Region | Site |"),
        *("| --- | --- |", "| North | Dock |", "| North (merged) | Yard |", "[pie chart]"),
        *("|  | Share |", "| --- | --- |", "| East | 25% |", "| West | 75% |"),
        *("[image: The new depot]", "[slide 3: hidden]", "# Spare"),
    ]


def test_a_slide_has_its_layouts_numbering_and_words_and_its_arrows():
    from pptx import Presentation

    deck, place = Presentation(), (0, 0, 9999, 9999)
    slide = deck.slides.add_slide(layout := deck.slide_layouts[1])
    (styles,) = layout.placeholders[1]._element.xpath(".//a:lstStyle")
    styles.append(level := styles.makeelement(styles.tag.replace("lstStyle", "lvl1pPr"), {}))
    bullet = styles.tag.replace("lstStyle", "buAutoNum")
    level.append(styles.makeelement(bullet, {"type": "romanUcPeriod"}))
    slide.placeholders[1].text = "one\ntwo"
    boxes = [slide.shapes.add_group_shape().shapes.add_textbox(*place) for _ in range(3)]
    for box, text in zip(boxes, ("Order", "Ship", "Draft"), strict=True):
        box.text = text
    layout.shapes._spTree.append(boxes[2]._element)
    line = slide.shapes.add_connector(1, *place)
    line.begin_connect(boxes[0], 0)
    line.end_connect(boxes[1], 0)
    assert lines(saved(deck))[1:] == [
        *("I. one", "II. two", "Order", "Ship", "[Order -- Ship]"),
        "[on this slide and others of its layout: Draft]",
    ]


def field(instruction, result=None, data=""):
    begin, separate, end = (
        f'<r><fldChar fldCharType="{kind}">{data}</fldChar></r>'
        for kind in ("begin", "separate", "end")
    )
    shown = separate + run(result) if result else ""
    return f"{begin}<r><instrText>{instruction}</instrText></r>{shown}{end}"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (field('HYPERLINK "https://a.test/" \\t "_blank" \\l "b"', "a"), "[a](https://a.test/#b)"),
        (field('HYPERLINK \\l "top"', "a") + field("REF clause \\r", " 3.1"), "a 3.1"),
        (field("FORMCHECKBOX", data="<ffData><checkBox><checked/></checkBox></ffData>"), "☒"),
        (field("AUTONUM"), "[automatic number]"),
        (run("a", "<b/>") + run("b ", "<b/><i/>") + run("c", '<b val="0"/>'), "**a*b*** c"),
        ('<r><sym font="Wingdings" char="F0FC"/><sym font="Symbol" char="F06D"/></r>', "✓μ"),
        (f"<sdt><sdtContent>{run('chosen')}</sdtContent></sdt>", "chosen"),
        (f"<r><pict><txbxContent><p>{run('in')}</p></txbxContent></pict></r>", "[text box: in]"),
        ('<r><object><OLEObject ProgID="Visio"/></object></r>', "[an embedded object (Visio), "),
    ],
)
def test_what_a_paragraph_can_hold(content, text):
    assert read(word(f"<p>{content}</p>")).text.startswith(text)


def test_notes_are_numbered_in_the_order_of_their_marks():
    def notes(kind, *numbers):
        return "".join(f'<{kind} id="{n}"><p>{run(f"text {n}")}</p></{kind}>' for n in numbers)

    marks = '<footnoteReference id="9"/><endnoteReference id="4"/><footnoteReference id="2"/>'
    made = word(
        f"<p><r>{marks}</r></p>", footnotes=notes("footnote", 2, 9), endnotes=notes("endnote", 4)
    )
    assert lines(made) == ["[^1][^i][^2]", "[^1]: text 9", "[^i]: text 4", "[^2]: text 2"]


def test_smartart_comes_as_an_outline():
    points = "".join(f'<pt modelId="{n}"><t><p>{run(n)}</p></t></pt>' for n in "abc")
    links = "".join(
        f'<cxn srcId="{a}" destId="{b}" srcOrd="{n}"/>' for a, b, n in ("0c1", "0a0", "ab0")
    )
    data = f'<ptLst><pt modelId="0" type="doc"/>{points}</ptLst><cxnLst>{links}</cxnLst>'
    made = word('<p><r><drawing><relIds r:dm="data"/></drawing></r></p>', data=data)
    assert lines(made) == ["[diagram]", "- a", "  - b", "- c"]


def test_a_hidden_paragraph_mark_keeps_its_number_and_a_header_that_is_off_is_left_out():
    made = with_lists()
    for text in ("run-in", ""):
        add_xml(add_item(made, text, 71)._p.pPr, "<w:rPr><w:vanish/></w:rPr>")
    add_item(made, "next", 71)
    made.sections[0].first_page_header.paragraphs[0].text = "Draft"
    assert lines(saved(made)) == ["1. run-in", "3. next"]


def test_a_clause_that_was_deleted_takes_no_number():
    made = with_lists()
    items = [add_item(made, text, 71) for text in ("kept", "", "next")]
    add_xml(items[1]._p.pPr, "<w:rPr><w:del/></w:rPr>")
    add_xml(items[1]._p, f"<w:del>{run('gone', tag='delText')}</w:del>")
    assert lines(saved(made)) == ["1. kept", "[deleted: gone]", "2. next"]


@pytest.mark.parametrize(
    ("number", "style", "text"),
    [
        *((28, "lowerLetter", "bb"), (1994, "upperRoman", "MCMXCIV"), (112, "ordinal", "112th")),
        *(
            (22, "ordinal", "22nd"),
            (40, "ordinalText", "Fortieth"),
            (21, "chineseCounting", "二十一"),
        ),
        *((12, "ordinalText", "Twelfth"), (10**9, "lowerLetter", "1000000000"), (3, "other", "3")),
    ],
)
def test_numerals(number, style, text):
    assert numeral(number, style) == text


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (2.5, "0", "3 (2.5)"),
        (7, ";;;", "(7)"),
        (-5, "0.00;[Red]0.00", "-5.00"),
        (-0.05, "[Red][<=-0.03]0.0%;0.0%", "-5.0%"),
        (-1200, '#,##0 "€";[Red]#,##0"€"', "-1,200€"),
        (-5, '0;0" CR"', "5 CR"),
        (12.5, "#,##0.00 USD", "12.50 USD"),
        (0, '0;-0;"nil"', "nil"),
        (45352.5, "m/d/yy", "2024-03-01 12:00:00"),
        (45352, "mmm-yy", "Mar-24 (2024-03-01)"),
        (1, "yyyy-mm-dd", "1900-01-01"),
        (1e300, "yyyy-mm-dd", "1e+300"),
        (0.5625, "h:mm AM/PM", "1:30 PM"),
        (1500, '[>=1000]0.0,"K";0', "1.5K"),
        (3, 'General" days"', "3 days"),
    ],
)
def test_a_format_conceals_nothing_in_silence(value, code, text):
    assert formatted(value, code)[0] == text


def test_cells_as_other_programs_write_them():
    cells = '<c s=""><v>1</v></c><c t="inlineStr"><is><t>a|_x000D_\n_x005F_x0041_</t></is></c>'
    cells += '<c r="XFD1" t="b"><v>1</v></c>'
    formulas = '<c><f t="shared" si="0">B1*2</f></c><c><f t="shared" si="0"/></c>'
    made = sheet(f"<row>{cells}</row><row>{formulas}</row>".replace("<c><f", '<c r="A2"><f', 1))
    assert lines(made)[1:] == [
        "|  | A | B | XFD |",
        "| --- | --- | --- | --- |",
        "| 1 | 1 | a\\|<br>_x0041_ | TRUE |",
        "| 2 | =B1*2 | =B1*2 in A2, moved to here |  |",
    ]


def test_indents_and_a_charts_units_and_groups():
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        cells, indented = book.add_worksheet(), book.add_format({"indent": 1})
        cells.write_row("A1", ["Costs", "Q1", 3])
        cells.write_row("A2", ["Rent", "Q2", 1])
        cells.write("A3", "Heat", indented)
        for kind, labels in {
            "line": {"num_format": '0.0"bn"'},
            "pie": {"percentage": True},
        }.items():
            chart = book.add_chart({"type": kind})
            chart.add_series({"values": "=Sheet1!$C$1:$C$2", "data_labels": labels})
            cells.insert_chart("E1", chart)
    assert {"| ↳ Heat |  |  |", "|  | 3.0bn |", "|  | 3 (75%) |"} <= {*lines(file.getvalue())}


def test_a_long_sheet_says_where_it_is_cut_and_keeps_its_merges(monkeypatch):
    rows = "<row><c><f>6*7</f><v>42</v></c><c><f>1+1</f><v>0</v></c></row>"
    rows += "".join(f'<row><c r="B{n}"><v>{n}</v></c></row>' for n in range(2, 60_000))
    made = sheet(rows, '<mergeCells><mergeCell ref="A1:A1048576"/></mergeCells>')
    monkeypatch.setattr(excel, "MAX_CELLS", 3)
    found = read(made)
    assert found.text.endswith("| 42 | 0 (=1+1) |\n| --- | --- |\n| 42 (merged) | 2 |")
    assert "up to row 2" in found.notes[0] and "up to row 1" in read(made, stop_at=0).notes[0]


def with_backslashes(name, content):
    return name.replace("/", "\\"), content


def in_other_folders(name, content):
    for folder in ("xl/", "word/", "ppt/"):
        name = name.removeprefix(folder) if name.count("/") > 1 or "_rels" not in name else name
        content = content.replace(f'Target="{folder}'.encode(), b'Target="/')
    return name, content


def in_capitals(name, content):
    return f"/{name.upper()}", content


def in_strict_form(name, content):
    usual = b"http://schemas.openxmlformats.org/%s/2006/"
    for schema in (b"officeDocument", b"spreadsheetml", b"wordprocessingml", b"drawingml"):
        content = content.replace(usual % schema, b"http://purl.oclc.org/ooxml/%s/" % schema)
    return name, content


def in_utf_16(name, content):
    if not name.endswith((".xml", ".rels")):
        return name, content
    return name, content.decode().replace("UTF-8", "UTF-16").replace("utf-8", "UTF-16").encode(
        "utf-16"
    )


@pytest.mark.parametrize("make", [samples.contract, samples.workbook, samples.deck])
def test_every_way_of_packing_reads_alike(make):
    made = make()
    for repack in (with_backslashes, in_other_folders, in_capitals, in_strict_form, in_utf_16):
        other = archive(dict(repack(*each) for each in reversed(members(made).items())))
        assert read(other) == read(made), repack.__name__
    assert read(b"#!stub\n" + made) == read(made)


@pytest.mark.slow
@needs_libreoffice
def test_what_libreoffice_shows_is_in_our_text(tmp_path):
    paths = list(office.written(tmp_path))
    shown = office.rendered(paths, tmp_path)
    for path in paths:
        assert len(shown[path.name].split()) > 10
        assert not office.missing(shown[path.name], office.ours(path)), path.name


@pytest.mark.slow
@needs_libreoffice
def test_random_lists_and_number_formats_agree_with_libreoffice(tmp_path):
    import xlsxwriter

    choose, made, level = random.Random(0), with_lists(), -1
    for number in range(300):
        level = choose.randint(0, min(level + 1, 3))
        add_item(made, f"item{number}", 71, level)
    made.save(tmp_path / "lists.docx")
    codes = [code for _, code in samples.NUMBERS if not {*"hy"} & {*code}]
    codes += [
        "#,##0.00;(#,##0.00)",
        "#.##",
        "0.0#",
        "##0.0E+0",
        "# ??/16",
        "?/??",
        "000-00",
        "0.0,",
    ]
    cases = [
        (round(choose.uniform(-1, 3), 4) * 10 ** choose.randint(0, 7), choose.choice(codes))
        for _ in range(1000)
    ]
    with xlsxwriter.Workbook(tmp_path / "numbers.xlsx") as book:
        cells = book.add_worksheet()
        for row, (value, code) in enumerate(cases):
            cells.write_row(row, 0, [value, row], book.add_format({"num_format": code}))
            cells.write(row, 1, "end")
    shown = office.rendered([tmp_path / "lists.docx", tmp_path / "numbers.xlsx"], tmp_path)
    assert office.ours(tmp_path / "lists.docx").split() == shown["lists.docx"].split()
    wrong = []
    for (value, code), line in zip(cases, shown["numbers.xlsx"].splitlines(), strict=True):
        ours = formatted(value, code)[0].removesuffix(f"({value:.15g})")
        if "".join(ours.split()).rstrip(".") != "".join(line.split()[:-1]):
            wrong.append((value, code, ours, line))
    assert not wrong
