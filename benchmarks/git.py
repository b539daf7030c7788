"""Git under `git_write = "safe"`, beside plain git in the same repository."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from toolkeep import workspace_tools

from .levels import available_levels, confined, plain
from .measure import medians, row, table

COMMANDS = {
    "`git status`": "git status --short",
    "`git commit -a`": "echo more >> 0/0 && git commit -qam more",
}
LOOSE_REFS = "seq 10000 | sed 's|.*|create refs/tags/& HEAD|' | git update-ref --stdin"


def main():
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home):
        os.environ.pop("XDG_STATE_HOME", None)
        settings = "[user]\nname = Test\nemail = test@example.com\n[gc]\nauto = 0\n"
        Path(home, ".gitconfig").write_text(settings)
        root = repository(Path(home, "repository"))
        heads = (head for level in available_levels() for head in (f"`{level}`, ms", "× plain"))
        table("15,000 files", "Plain, ms", *heads)
        compare(root, "")
        subprocess.run(LOOSE_REFS, shell=True, cwd=root, check=True)
        compare(root, ", 10,000 loose refs")


def repository(root):
    for number in range(15_000):
        (folder := root / str(number // 20)).mkdir(parents=True, exist_ok=True)
        (folder / str(number % 20)).write_text(str(number))
    time.sleep(1)  # or git would doubt its index, and read every file
    script = "git init -q && git add . && git commit -qm first && echo A=1 > .env"
    subprocess.run(script, shell=True, cwd=root, check=True)
    return root


def compare(root, label):
    with ExitStack() as stack:
        agents = {
            level: stack.enter_context(workspace_tools(root, preset="developer"))
            for level in available_levels()
        }
        for name, command in COMMANDS.items():
            runners = {level: confined(tools, level, command) for level, tools in agents.items()}
            outside, *inside = medians(15, plain=plain(root, command), **runners).values()
            figures = (figure for taken in inside for figure in (taken, taken / outside))
            row(name + label, outside, *figures)
