"""Documents with known text: from LibreOffice and matplotlib, and plain PDFs of any length."""

import random
import re
import subprocess
from collections import Counter

VOCABULARY = """harbour ledger café naïve Übergabe straße quarterly efficient workflow office
    invoice shipment поставка договор δοκιμή forecast warehouse pallet margin audit""".split()  # noqa: SIM905
TABLE = [
    ["Region", "Crates", "Carrier"],
    *([f"Depot{n}", str(100 + n), f"Line{n}"] for n in range(8)),
]
_NAMESPACES = {"office": "office", "text": "text", "table": "table"}
_NAMESPACES |= {"draw": "drawing", "svg": "svg-compatible"}
_ODF = "".join(
    f' xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in _NAMESPACES.items()
)


def paragraphs(count):
    choices = random.Random(0).choices
    return [f"Item{n} {' '.join(choices(VOCABULARY, k=30))}." for n in range(count)]


def share_of_words(source, text):
    wanted, found = (Counter(re.findall(r"[^\W_]+", each)) for each in (source, text))
    return (wanted & found).total() / wanted.total()


def has_table_in_order(text):
    rows = (r"[ |*]+".join(row) for row in TABLE)
    return bool(re.search(r"[\s|*-]+".join(rows), text))


def _table(rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(map(cell.format, r))}</table:table-row>" for r in rows
    )
    columns = f'<table:table-column table:number-columns-repeated="{len(rows[0])}"/>'
    return f"<table:table>{columns}{body}</table:table>"


def _slide(content):
    place = 'svg:x="1cm" svg:y="1cm" svg:width="24cm" svg:height="12cm"'
    return f"<draw:page><draw:frame {place}>{content}</draw:frame></draw:page>"


def from_libreoffice(folder, texts):
    """A PDF, Word, Excel and PowerPoint file, each with the texts and `TABLE`."""
    prose = [f"<text:p>{text}</text:p>" for text in texts]
    slides = [*(f"<draw:text-box>{each}</draw:text-box>" for each in prose), _table(TABLE)]
    sources = {
        "fodt": ("text", "".join(prose) + _table(TABLE), ["pdf", "docx"]),
        "fods": ("spreadsheet", _table([[text] for text in texts]) + _table(TABLE), ["xlsx"]),
        "fodp": ("presentation", "".join(map(_slide, slides)), ["pptx"]),
    }
    for suffix, (kind, body, formats) in sources.items():
        source = folder / f"libreoffice.{suffix}"
        source.write_text(
            f'<?xml version="1.0" encoding="UTF-8"?><office:document{_ODF} office:version="1.2" '
            f'office:mimetype="application/vnd.oasis.opendocument.{kind}">'
            f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document>"
        )
        for target in formats:
            yield converted(source, target)


def converted(source, target):
    profile = f"-env:UserInstallation={(source.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", target, source.name]
    subprocess.run(command, cwd=source.parent, check=True, capture_output=True)
    return source.with_suffix(f".{target}")


def from_matplotlib(folder, texts):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(30, 12))
    for number, text in enumerate(texts):
        figure.text(0.01, 0.98 - 0.5 * number / len(texts), text, size=7)
    axes = figure.add_axes((0.1, 0.05, 0.3, 0.3), xticks=[], yticks=[])
    axes.table(TABLE, loc="center")
    figure.savefig(folder / "matplotlib.pdf")
    return folder / "matplotlib.pdf"


def text_page(text):
    lines = "".join(f"({line}) Tj T* " for line in text.splitlines())
    return f"BT /F 10 Tf 12 TL 40 750 Td {lines}ET"


def plain_pdf(pages, *, page_entries="", catalog_entries="", trailer_entries="", extra=()):
    """A PDF whose pages have these content streams. The `extra` objects are numbered from 4."""
    first = 4 + len(extra)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog_entries}>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *extra,
    ]
    for content in pages:
        objects.append(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R{page_entries}>>"
        )
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    pieces, index, size = ["%PDF-1.4\n"], ["0000000000 65535 f \n"], 9
    for number, body in enumerate(objects, 1):
        index.append(f"{size:010} 00000 n \n")
        pieces.append(f"{number} 0 obj\n{body}\nendobj\n")
        size += len(pieces[-1])
    trailer = (
        f"trailer\n<</Size {len(index)}/Root 1 0 R{trailer_entries}>>\nstartxref\n{size}\n%%EOF\n"
    )
    return "".join([*pieces, f"xref\n0 {len(index)}\n", *index, trailer]).encode("latin-1")
