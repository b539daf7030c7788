"""Prints a report, as JSON for a program or as lines for a person."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from .._core.display import Colour, coloured, encodable, one_line
from .._policy.masking import Masker

Report = dict[str, Any]


def print_json(report: Report) -> None:
    print(json.dumps(report, indent=2))


def print_text(report: Report, render: Callable[[Report], Iterable[str]]) -> None:
    notes = [f"warning: {text}" for text in report.pop("warnings")]
    if "error" in report:
        notes.append(f"error: {report['error']}")
    else:
        _write(sys.stdout, render(report))
    _write(sys.stderr, notes)


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    for line in lines:
        text = line if isinstance(line, Verbatim) else one_line(line)
        print(encodable(text, stream), file=stream)


class Verbatim(str):
    """A line that is printed as it is. In any other, control characters are escaped."""


def paint(text: str, colour: Colour | None) -> str:
    return coloured(text, colour, sys.stdout)


def masked(value: Any, masker: Masker) -> Any:
    if isinstance(value, dict):
        return {key: masked(item, masker) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, masker) for item in value]
    return masker.text(value) if isinstance(value, str) else value


def table(report: Report, indent: str = "") -> Iterator[str]:
    """The report for a person: a table with an `about` is shown as that alone."""
    width = max(map(len, report), default=0) + 1
    for key, value in report.items():
        value = value.get("about", value) if isinstance(value, dict) else value
        if isinstance(value, dict) and value:
            yield f"{indent}{key}:"
            yield from table(value, f"{indent}  ")
        elif value != "":
            label = f"{key}:".ljust(width)
            yield f"{indent}{label} {_cell(value)}"


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not value:
        return "none"
    return ", ".join(value) if isinstance(value, list) else str(value)
