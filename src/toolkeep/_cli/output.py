"""Prints a report, as JSON for a program or as lines for a person."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import Any, TextIO

from .._policy.masking import Masker
from .._runtime.display import one_line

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
        print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)


class Verbatim(str):
    """A line that is printed as it is. In any other, control characters are escaped."""


class Colour(IntEnum):
    BOLD = 1
    RED = 31
    GREEN = 32
    YELLOW = 33
    CYAN = 36


def paint(text: str, colour: Colour | None) -> str:
    """For stdout, where only a terminal gets colour."""
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if colour is None or not wanted or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{colour:d}m{text}\x1b[0m"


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
            shown = ", ".join(value) if isinstance(value, list) else value
            shown = ("no", "yes")[value] if isinstance(value, bool) else shown or "none"
            yield f"{indent}{f'{key}:':{width}} {shown}"
