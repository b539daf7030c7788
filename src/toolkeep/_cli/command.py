"""What a subcommand is, what it is given, and how its report is printed."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TextIO

from .._config.settings import Settings
from .._core.display import Colour, coloured, encodable, one_line
from .._policy.masking import Masker
from .._runtime.executor import Executor
from .._runtime.registry import Registry, executor_of
from .._runtime.workspace import Workspace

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


class Exit(IntEnum):
    OK = 0
    PROBLEM = 1  # also Python's code for a crash, which a test for a denial must not take for one
    MISTAKE = 2
    ASK = 3
    DENY = 4


Answer = tuple[Exit, Report]


@dataclass(frozen=True)
class Invocation:
    options: argparse.Namespace
    settings: Settings
    registry: Registry

    @property
    def executor(self) -> Executor:
        return executor_of(self.registry)

    @property
    def workspace(self) -> Workspace:
        assert self.executor.workspaces and self.executor.workspaces.fixed
        return self.executor.workspaces.fixed

    def heading(self) -> Report:
        """Which folder and which rules a report is about."""
        assert self.executor.workspaces
        file = self.executor.workspaces.config_file
        return {
            "root": str(self.workspace.root),
            "config": file and str(file),
            "preset": self.settings.preset,
            "agent": self.options.agent,
        }


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    exit_codes: str
    run: Callable[[Invocation], Answer]
    add_arguments: Callable[[argparse.ArgumentParser], Any] = lambda parser: None
    render: Callable[[Report], Iterable[str]] = table  # the lines for a person
    is_masked: bool = True
