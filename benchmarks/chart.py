"""`python -m benchmarks.chart` draws docs/chart.svg from the summary in docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
EVEN, DECADE, ROW = 700, 130, 24  # in pixels: where the ratio is 1, a factor of ten, a bar


def svg():
    summary = (DOCS / "performance.md").read_text("utf-8").split("## Summary")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| (.+?) \| (.+?) \| ([\d.]+) \|$", summary.replace("`", ""))
    bottom = 40 + ROW * len(rows)
    parts = ['<text x="12" y="22" font-weight="bold">toolkeep\'s time over its peer\'s</text>']
    for ratio in (0.01, 0.1, 1, 10):
        x = EVEN + DECADE * round(math.log10(ratio))
        parts.append(f'<path d="M{x} 30V{bottom}" stroke="{"#333" if ratio == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x}" y="22" text-anchor="middle">{ratio}×</text>')
    for number, (job, peer, ratio) in enumerate(rows):
        y, length = 38 + ROW * number, round(DECADE * math.log10(float(ratio)))
        colour, label, anchor = ("#c8553d", 5, "start") if length > 0 else ("#2a7f62", -5, "end")
        parts += [
            f'<text x="12" y="{y + 13}">{escape(job)}',
            f'<tspan fill="#666">beside {escape(peer)}</tspan></text>',
            f'<path d="M{EVEN} {y}h{length}v16H{EVEN}z" fill="{colour}"/>',
            f'<text x="{EVEN + length + label}" y="{y + 13}" text-anchor="{anchor}">{ratio}</text>',
        ]
    size = f'width="860" height="{bottom + 8}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "chart.svg").write_text(svg(), "utf-8")
