"""Runs commands at a chosen sandbox level, or in plain bash."""

import subprocess
from unittest import mock

from toolkeep._sandbox import levels, selftest


def available_levels():
    holding = (each.level for each in levels.candidates() if selftest.verdict(each).holds)
    return list(dict.fromkeys(holding))


def at_level(level):
    """A context in which the machine gives only this level."""
    candidates = [each for each in levels.candidates() if each.level == level]
    return mock.patch.object(levels, "candidates", lambda: candidates)


def confined(tools, level, command):
    def run():
        with at_level(level):
            text = tools.execute("shell_exec", {"command": command}).text
        assert text.startswith("exit_code: 0"), text

    return run


def plain(folder, command):
    def run():
        subprocess.run(["bash", "-c", command], cwd=folder, check=True, capture_output=True)

    return run
