"""Whether what LibreOffice shows of a document is in our text, and in a peer's; and the speed.

TOOLKEEP_DOCUMENTS may name a folder of more Word, Excel and PowerPoint files to compare.
"""

import csv
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from toolkeep._documents.document import Selection
from toolkeep._documents.reading import convert

from . import office_samples as samples
from .document_samples import paragraphs
from .measure import row, table

# Every sheet, in UTF-8, as it is shown.
AS_SHOWN = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
SUFFIXES = (".docx", ".xlsx", ".xlsm", ".pptx")
_TOKEN = re.compile(r"[^\W_]+(?:[.,:/]\d+)*%?|[$€£¥]")


def rendered(paths, folder):
    """By name, the text that LibreOffice draws for each."""
    import pypdfium2

    def run(target, sources):
        profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", target, "--outdir", folder]
        if sources:
            subprocess.run([*command, *sources], check=True, capture_output=True)

    books = [path for path in paths if path.suffix.startswith(".xl")]
    run(AS_SHOWN, books)
    run("pdf", [path for path in paths if path not in books])
    texts = {}
    for path in paths:
        if path in books:
            sheets = [
                each for each in folder.glob("*.csv") if each.name.startswith(f"{path.stem}-")
            ]
            rows = (csv.reader(each.read_text("utf-8").splitlines(True)) for each in sheets)
            texts[path.name] = "\n".join("\t".join(cells) for each in rows for cells in each)
        elif (pdf := folder / f"{path.stem}.pdf").exists():
            pages = pypdfium2.PdfDocument(pdf)
            texts[path.name] = "\n".join(page.get_textpage().get_text_range() for page in pages)
    return texts


def tokens(text):
    """A set, since a page's header is drawn many times. The marks in a word are ours."""
    return {*_TOKEN.findall(text.lower()), *_TOKEN.findall(re.sub(r"[*^~=]", "", text.lower()))}


def missing(shown, text):
    """We write a date year first."""
    for date in re.findall(r"\d{4}-\d\d-\d\d", text):
        year, month, day = date.split("-")
        text += f" {month}/{day}/{year[2:]} {month}/{day}/{year} {int(month)}/{int(day)}/{year}"
    return set(_TOKEN.findall(shown.lower())) - tokens(text)


def ours(path):
    with open(path, "rb") as file:
        return convert(file, Selection()).text


def readers():
    found = {"toolkeep": ours}
    with suppress(ImportError):
        from markitdown import MarkItDown

        found["markitdown"] = lambda path: MarkItDown().convert(path).markdown
    with suppress(ImportError):
        import anydoc

        found["anydoc"] = anydoc.to_markdown
    return found


def written(folder):
    makers = {"contract.docx": samples.contract, "book.xlsx": samples.workbook}
    for name, make in (makers | {"deck.pptx": samples.deck}).items():
        (folder / name).write_bytes(make())
        yield folder / name


def fidelity(title, paths, folder):
    shown, peers = rendered(paths, folder), readers()
    table(title, "Files", "Refused", "Words and numbers shown", "Missing")
    for name, read in peers.items():
        counts = Counter()
        for path in (path for path in paths if shown.get(path.name, "").strip()):
            counts["files"] += 1
            try:
                lost = missing(shown[path.name], read(path))
            except Exception:
                counts["refused"] += 1
                continue
            counts.update(shown=len(missing(shown[path.name], "")), missing=len(lost))
            if lost and read is ours:
                print(path.name, sorted(lost)[:12], file=sys.stderr)
        row(name, *(str(counts[key]) for key in ("files", "refused", "shown", "missing")))


def cost(code):
    """Seconds and megabytes of a new process with its children, after the code's first line."""
    imports, _, work = code.partition("\n")
    script = f"""{imports}
import resource, time
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before, start = peak(), time.perf_counter()
{work}
seconds = time.perf_counter() - start
print(seconds, (peak() - before + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024)"""
    return [*map(float, subprocess.check_output([sys.executable, "-c", script]).split())]


def large_files(folder):
    import docx
    import xlsxwriter

    with xlsxwriter.Workbook(folder / "long.xlsx") as book:
        sheet, money = book.add_worksheet(), book.add_format({"num_format": "$#,##0.00"})
        for n in range(100_000):
            sheet.write_row(n, 0, [n, f"Order {n}", f"Depot {n % 50}", n % 7])
            sheet.write(n, 4, n * 1.25, money)
    made = docx.Document()
    for text in paragraphs(3000):
        made.add_paragraph(text, "List Number")
    made.save(folder / "long.docx")
    return ["long.xlsx", "long.docx"]


def speed(folder):
    table("File", "Seconds", "MB", "markitdown, seconds", "markitdown, MB")
    for name in large_files(folder):
        tools = (
            f"import toolkeep; t = toolkeep.workspace_tools({str(folder)!r}, preset='read-only')"
        )
        figures = cost(f"{tools}\nassert not t.execute('read_file', {{'path': {name!r}}}).is_error")
        if "markitdown" in readers():
            peer = "import markitdown; m = markitdown.MarkItDown()"
            figures += cost(f"{peer}\nm.convert({str(folder / name)!r})")
        row(name, *figures)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if shutil.which("soffice"):
            fidelity("Each feature", list(written(folder)), folder)
            if more := os.environ.get("TOOLKEEP_DOCUMENTS"):
                paths = [path for path in Path(more).rglob("*") if path.suffix in SUFFIXES]
                fidelity("Other files", sorted(paths), folder)
        else:
            print("The comparison with LibreOffice is skipped: soffice is not installed.")
        speed(folder)
