"""What safe git adds to git, and how a command's cost grows with what is hidden."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from toolkeep import workspace_tools

from .measure import medians, row, table

GIT = "git -c user.name=Test -c user.email=test@example.com"
COMMANDS = {
    "`echo hi`": "echo hi",
    "`git status`": "git status --short",
    "`git commit -a`": f"echo more >> 0/0 && {GIT} commit -qam more",
}


def main():
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home):
        os.environ.pop("XDG_STATE_HOME", None)
        safe_git(Path(home))
        hidden_folders(Path(home))


def run(tools, command):
    text = tools.execute("shell_exec", {"command": command}).text
    assert text.startswith("exit_code: 0"), text


def safe_git(home):
    root = home / "repository"
    for folder in range(100):
        (root / str(folder)).mkdir(parents=True)
        for file in range(20):
            (root / str(folder) / str(file)).write_text(str(file))
    script = f"git init -q && git add . && {GIT} commit -qm first && echo A=1 > .env"
    subprocess.run(script, shell=True, cwd=root, check=True)

    def tools(git_write):
        config = {"tools": {"undo": False, "shell": {"git_write": git_write}}}
        return workspace_tools(root, preset="developer", config=config)

    table("2,000 files", "`git_write = true`, ms", '`"safe"`, ms', "Ratio")
    with tools(True) as direct, tools("safe") as safe:
        for name, command in COMMANDS.items():
            times = medians(
                15, direct=partial(run, direct, command), safe=partial(run, safe, command)
            )
            row(name, times["direct"], times["safe"], times["safe"] / times["direct"])


def hidden_folders(home):
    table("Hidden folders", "`echo hi`, ms", "For each folder, µs")
    for count in (300, 1000, 3000):
        root = home / str(count)
        for number in range(count):
            (root / str(number) / ".ssh").mkdir(parents=True)
        with workspace_tools(root, preset="coding") as tools:
            taken = medians(3, echo=partial(run, tools, "echo hi"))["echo"]
        row(f"{count:,}", taken, taken * 1000 / count)
