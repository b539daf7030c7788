"""Documents from real programs, long PDFs, and files that expand hugely, through read_file."""

import itertools
import os
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

from toolkeep import workspace_tools

from . import document_samples as samples
from .measure import added_megabytes, medians, row, table


def reader(folder):
    tools = workspace_tools(folder, preset="read-only")
    return lambda name: tools.execute("read_file", {"path": name}).text


def real_programs(folder):
    texts = samples.paragraphs(40)
    made = [samples.from_matplotlib(folder, texts)]
    if shutil.which("soffice"):
        made += samples.from_libreoffice(folder, texts)
    else:
        print("LibreOffice's files are skipped: soffice is not installed.")
    read = reader(folder)
    table("File", "Words kept, %", "Table in order", "Seconds")
    for path in made:
        started = time.perf_counter()
        text = re.sub(r"(?m)^ *\d+\t", "", read(path.name))  # without the line numbers
        seconds = time.perf_counter() - started
        kept = 100 * samples.share_of_words(" ".join(texts), text)
        row(path.name, kept, "yes" if samples.has_table_in_order(text) else "no", seconds)


def long_pdfs(folder):
    import pypdfium2

    def bare(path):
        pages = itertools.islice(pypdfium2.PdfDocument(path), 20)
        return [page.get_textpage().get_text_range() for page in pages]

    def uncached(path):
        os.utime(path)
        assert "[page 20]" in read(path.name)

    read, page = (
        reader(folder),
        samples.text_page("Eight plain words stand on each line here\n" * 55),
    )
    (folder / "warm.pdf").write_bytes(samples.plain_pdf([page]))
    setup = (
        f"from benchmarks.documents import reader; read = reader({str(folder)!r}); read('warm.pdf')"
    )
    table("PDF", "MB", "First 20 pages, ms", "× PDFium in this process", "MB added to the host")
    for count in (500, 5000):
        path = folder / f"{count}.pdf"
        path.write_bytes(samples.plain_pdf([page] * count))
        ms = medians(3, ours=lambda path=path: uncached(path), bare=lambda path=path: bare(path))
        added = added_megabytes(setup, f"read({path.name!r})")
        row(f"{count} pages", path.stat().st_size / 1e6, ms["ours"], ms["ours"] / ms["bare"], added)


def expanding(folder):
    spaces = b" " * (1 << 20)
    with (
        zipfile.ZipFile(
            folder / "huge.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        for _ in range(1024):
            member.write(spaces)
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(spaces) for _ in range(2048)) + packer.flush()
    stream = (
        f"<</Filter/FlateDecode/Length {len(packed)}>>stream\n{packed.decode('latin-1')}\nendstream"
    )
    pdf = samples.plain_pdf([""], extra=[stream], page_entries="/Contents 4 0 R")
    (folder / "huge.pdf").write_bytes(pdf)
    read = reader(folder)
    table("File", "Expands to", "Seconds", "Result")
    for name, size in [("huge.docx", "1 GB"), ("huge.pdf", "2 GB")]:
        started = time.perf_counter()
        text = read(name)
        row(name, size, time.perf_counter() - started, text.splitlines()[0])


def main():
    with tempfile.TemporaryDirectory() as folder:
        real_programs(Path(folder))
        long_pdfs(Path(folder))
        expanding(Path(folder))
