"""How judging grows with a command, and what each preset allows. No command is run."""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

from toolkeep import workspace_tools

from .measure import medians, row, table

DOCUMENT = "cat > notes.txt <<EOF\n" + "a line of text with $HOME in it\n" * 12 + "EOF\n"
REPEATED = {
    "Here-documents": (DOCUMENT, 250),
    "Lines of `V=$(echo 1) # note`": ("V=$(echo 1) # note\n", 4000),
    "Stages of a pipeline": ("cat | ", 10_000),
}


def main():
    growth()
    shares()


def growth():
    config = {"tools": {"shell": {"sandbox": "off"}}}
    tools = workspace_tools(tempfile.gettempdir(), preset="coding", config=config)

    def judge(command):
        assert tools.check("shell_exec", {"command": command + "true"}).verdict == "allow"

    table("Judging", "Count", "A tenth of them, ms", "All, ms", "Ratio")
    for name, (part, count) in REPEATED.items():
        few, all_ = partial(judge, part * (count // 10)), partial(judge, part * count)
        times = medians(7, few=few, all=all_)
        row(name, f"{count:,}", times["few"], times["all"], times["all"] / times["few"])


def shares():
    default = Path(__file__).parents[2] / "shared" / "data"
    file = Path(os.environ.get("TOOLKEEP_DATA", default), "agent-commands.jsonl")
    if not file.exists():
        print("Skipped: set TOOLKEEP_DATA to a folder that holds agent-commands.jsonl.")
        return
    commands = [json.loads(line) for line in file.read_text().splitlines()]
    table("Preset", f"Allowed, of {len(commands):,}", "Share")
    for preset, operators in (("coding", True), ("strict", False), ("strict", True)):
        config = {"tools": {"shell": {"sandbox": "off", "allow_operators": operators}}}
        tools = workspace_tools(tempfile.gettempdir(), preset=preset, config=config)
        allowed = sum(
            tools.check("shell_exec", {"command": c}).verdict == "allow" for c in commands
        )
        name = "strict, with operators" if preset == "strict" and operators else preset
        row(name, f"{allowed:,}", f"{allowed / len(commands):.2%}")
