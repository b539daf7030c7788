"""The table of targets."""

import re
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    start: Callable  # takes an empty folder, and is a context for the function that checks a text
    seeds: tuple[str, ...]


TARGETS: dict[str, Target] = {}


def seeded(*seeds):
    """Adds a target. In its texts, bytes that aren't UTF-8 are as `os.fsdecode` gives them."""

    def add(function):
        TARGETS[function.__name__] = Target(contextmanager(function), seeds)
        return function

    return add


def answered(tools, name, **args):
    """An exception that is not a `ToolError` reaches the model under its type's name."""
    text = tools.execute(name, args).text
    assert not re.match(rf"error: ({name} (failed: \w+:|timed)|denied: the policy)", text), text
    return text
