"""What a subcommand is, what it is given, and what it answers."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from .._config.settings import Settings
from .._runtime.executor import Executor
from .._runtime.registry import Registry, executor_of
from .._runtime.workspace import Workspace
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
