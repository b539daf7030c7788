"""What a subcommand is, what it is given, and what it answers."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from .._config.settings import Settings
from .._runtime.policy import WorkspacePolicy
from .._runtime.registry import Registry
from .output import Report, table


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
    policy: WorkspacePolicy

    def heading(self) -> Report:
        """Which folder and which rules a report is about."""
        file = self.policy._config_file
        return {
            "root": str(self.policy._root),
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
    render: Callable[[Report], Iterable[str]] = table
