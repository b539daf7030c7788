"""Word, Excel and PowerPoint files that use each feature which a reader could lose."""

import datetime
import io

_W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
_M = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
_BY = 'w:author="Reviewer" w:date="2024-01-01T00:00:00Z"'
# For each list, the format and the text of each level.
LISTS = {
    71: [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)"), ("lowerRoman", "%4)")],
    72: [("upperRoman", "Article %1"), ("decimalZero", "Section %1.%2")],
    73: [("ordinal", "%1"), ("cardinalText", "%2:"), ("ordinalText", "%3:"), ("upperLetter", "%4")],
}
# A value, and its number format.
NUMBERS = [
    (1200, '"$"#,##0.00'),
    (1300, "#,##0.00\\ [$€-407]"),
    (-1400, '_("£"* #,##0_);_("£"* \\(#,##0\\);_("£"* "-"_);_(@_)'),
    (0.256, "0.0%"),
    (12.5, '0.0 "kg"'),
    (2_500_000, '0.0,, "million"'),
    (501, "00000"),
    (5551234567, "(000) 000-0000"),
    (1.75, "# ?/?"),
    (123456, "0.00E+00"),
    (1.5, "[h]:mm"),
    (0.75, "hh:mm"),
    (1, '"yes";;"no"'),
    (datetime.date(2024, 3, 1), "yyyy-mm-dd"),
]


def saved(made):
    made.save(file := io.BytesIO())
    return file.getvalue()


def picture():
    from PIL import Image

    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), "PNG")
    return file


def add_xml(parent, *elements):
    from docx.oxml import parse_xml

    parent.extend(parse_xml(f"<w:p {_W} {_M}>{''.join(elements)}</w:p>"))


def run(text, properties="", tag="t"):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:{tag} xml:space="preserve">{text}</w:{tag}></w:r>'


def numbering(number, level=0):
    return f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'


def with_lists():
    """An empty Word document with `LISTS`. List 74 is list 71 again, from 7."""
    import docx

    made = docx.Document()
    root = made.part.numbering_part.element
    root.clear()
    for number, levels in LISTS.items():
        body = "".join(
            f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>'
            f'<w:lvlText w:val="{text}"/></w:lvl>'
            for level, (kind, text) in enumerate(levels)
        )
        add_xml(root, f'<w:abstractNum w:abstractNumId="{number}">{body}</w:abstractNum>')
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    for number, like, more in [*((each, each, "") for each in LISTS), (74, 71, restart)]:
        add_xml(root, f'<w:num w:numId="{number}"><w:abstractNumId w:val="{like}"/>{more}</w:num>')
    return made


def add_item(made, text, number, level=0):
    paragraph = made.add_paragraph(text)
    add_xml(paragraph._p.get_or_add_pPr(), numbering(number, level))
    return paragraph


def contract():
    made = with_lists()
    add_xml(made.styles["Heading 1"].element.get_or_add_pPr(), numbering(72))
    made.sections[0].header.paragraphs[0].text = "Harbour Ltd"
    made.add_heading("Scope", 1)
    add_item(made, "Definitions", 72, 1)
    for text in ("Delivery", "Payment", "Liability"):
        add_item(made, text, 71)
        made.add_paragraph(f"Words about {text.lower()}")
    for level, text in [(1, "Caps"), (2, "Direct"), (2, "Indirect"), (3, "Profit"), (1, "Notice")]:
        add_item(made, text, 71, level)
    made.add_heading("Annex", 1)
    add_item(made, "Restarted", 74)
    for level, text in enumerate(["Place", "Count", "Turn", "Grade"]):
        add_item(made, text, 73, level)

    table = made.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Site"
    table.cell(1, 0).merge(table.cell(2, 0)).text = "North"
    for place, text in {2: "Crates", 4: "Dock", 5: "12", 7: "Yard", 8: "30"}.items():
        table.cell(*divmod(place, 3)).text = text

    price = made.add_paragraph("The fee is ")
    add_xml(
        price._p,
        f'<w:del w:id="1" {_BY}>{run("400 ", tag="delText")}</w:del>',
        f'<w:ins w:id="2" {_BY}>{run("500")}</w:ins>',
        run(" per m"),
        run("2", '<w:vertAlign w:val="superscript"/>'),
    )
    made.add_comment(price.runs[0], text="Too high?", author="Reviewer")
    add_xml(made.add_paragraph()._p, run("Void", "<w:strike/>"), run(" Answer", "<w:vanish/>"))
    link = '<w:fldSimple w:instr="HYPERLINK &quot;https://example.com/terms&quot;">'
    add_xml(made.add_paragraph()._p, f"{link}{run('terms')}</w:fldSimple>")
    parts = "<m:num><m:r><m:t>a</m:t></m:r></m:num><m:den><m:r><m:t>b</m:t></m:r></m:den>"
    add_xml(made.add_paragraph("Rate ")._p, f"<m:oMath><m:f>{parts}</m:f></m:oMath>")
    made.add_picture(picture())._inline.docPr.set("descr", "A map of the harbour")
    return saved(made)


def workbook():
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet("Formats")
        sheet.set_column("A:B", 24)
        sheet.write_row("A1", ["Name", "Value"])
        for row, (value, code) in enumerate(NUMBERS, 1):
            sheet.write(row, 0, f"Case{row}")
            sheet.write(row, 1, value, book.add_format({"num_format": code}))

        sheet = book.add_worksheet("Layout")
        sheet.write_row("A1", ["Region", "Site", "Cost", "Crates"])
        sheet.merge_range("A2:A3", "North", book.add_format())
        for row, cells in enumerate([["Dock", 5, 12], ["Yard", 6, 30], ["Shed", 7, 99]], 1):
            sheet.write_row(row, 1, cells)
        sheet.set_row(3, options={"hidden": True})
        sheet.set_column("C:C", options={"hidden": True})
        sheet.write_url("A6", "https://example.com/rates", string="rates")
        sheet.write("B6", "one\r\ntwo")
        sheet.write("D6", "Gone", book.add_format({"font_strikeout": True}))
        sheet.write_comment("D2", "Counted twice", {"author": "Reviewer"})
        sheet.insert_textbox("A8", "Prices exclude tax")
        sheet.insert_image("A16", "a.png", {"image_data": picture(), "description": "A logo"})
        chart = book.add_chart({"type": "column"})
        chart.add_series({"categories": "=Layout!$B$2:$B$3", "values": "=Layout!$D$2:$D$3"})
        chart.set_title({"name": "Stock"})
        sheet.insert_chart("A18", chart)
        sheet.set_footer("&CConfidential")

        sheet = book.add_worksheet("Old")
        sheet.write("A1", "Superseded")
        sheet.hide()
    return file.getvalue()


def deck():
    from pptx import Presentation
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE
    from pptx.util import Inches

    def place(top):
        return Inches(1), Inches(top), Inches(6), Inches(2)

    made = Presentation()
    steps, figures, spare = (made.slides.add_slide(made.slide_layouts[n]) for n in (1, 6, 1))
    steps.shapes.title.text = "Plan"
    frame = steps.placeholders[1].text_frame
    frame.text = "Order\nCheck\nCount\nShip"
    for paragraph, level in zip(frame.paragraphs, (0, 1, 1, 0), strict=True):
        paragraph.level, properties = level, paragraph._p.get_or_add_pPr()
        style = {"type": "alphaLcParenR"} if level else {"type": "arabicPeriod", "startAt": "3"}
        tag = properties.tag.replace("pPr", "buAutoNum")
        properties.append(properties.makeelement(tag, style))
    frame.paragraphs[0].runs[0].hyperlink.address = "https://example.com/order"
    steps.notes_slide.notes_text_frame.text = "Speak up"

    table = figures.shapes.add_table(3, 2, *place(0.5)).table
    table.cell(1, 0).merge(table.cell(2, 0))
    for at, text in {0: "Region", 1: "Site", 2: "North", 3: "Dock", 5: "Yard"}.items():
        table.cell(*divmod(at, 2)).text = text
    data = CategoryChartData(number_format="0%")
    data.categories = ["East", "West"]
    data.add_series("Share", [0.25, 0.75])
    chart = figures.shapes.add_chart(XL_CHART_TYPE.PIE, *place(3), data).chart
    chart.has_legend = chart.plots[0].has_data_labels = True
    chart.plots[0].data_labels.show_value = True
    image = figures.shapes.add_picture(picture(), *place(5.2))
    image._element.nvPicPr.cNvPr.set("descr", "The new depot")

    spare.shapes.title.text = "Spare"
    spare._element.set("show", "0")
    return saved(made)
