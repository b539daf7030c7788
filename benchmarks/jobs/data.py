"""Answer from a PDF, a Word file and a notebook; make a chart and look at it."""

import json
import zipfile

from ..document_samples import plain_pdf, text_page

PROGRAMS = ()
OFFICE = "http://schemas.openxmlformats.org"
WORD = {
    "[Content_Types].xml": (
        f'<Types xmlns="{OFFICE}/package/2006/content-types">'
        '<Default Extension="xml" ContentType="application/xml"/></Types>'
    ),
    "word/document.xml": (
        f'<w:document xmlns:w="{OFFICE}/wordprocessingml/2006/main"><w:body>'
        "<w:p><w:r><w:t>South shipped 85 crates.</w:t></w:r></w:p></w:body></w:document>"
    ),
}
CHART = """\
import matplotlib.pyplot as plt

plt.bar(["North", "South", "West"], [120, 85, 42])
plt.savefig("chart.png")
"""


def create(folder):
    pages = [text_page("Contents"), text_page("North shipped 120 crates.")]
    (folder / "north report.pdf").write_bytes(plain_pdf(pages))
    with zipfile.ZipFile(folder / "south.docx", "w") as archive:
        for name, text in WORD.items():
            archive.writestr(name, text)
    output = {"output_type": "stream", "name": "stdout", "text": ["West shipped 42 crates.\n"]}
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "source": ["report()"]}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}}
    notebook["cells"] = [cell | {"outputs": [output]}]
    (folder / "west.ipynb").write_text(json.dumps(notebook))


def work(agent):
    agent.call("search_files", "north report.pdf", pattern="shipped")
    agent.call("search_files", "120 crates", pattern="shipped", path="north report.pdf")
    agent.call("read_file", "120 crates", path="north report.pdf", pages="2")
    agent.call("read_file", "85 crates", path="south.docx")
    agent.call("read_file", "42 crates", path="west.ipynb")
    agent.call("write_file", path="chart.py", content=CHART)
    agent.run("python3 chart.py")
    assert agent.call("read_file", "640x480", path="chart.png").images
