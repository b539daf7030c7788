"""The share of a real model's commands that each preset allows. They are judged, never run."""

import json
import os
import tempfile
from pathlib import Path

from toolkeep import workspace_tools

from .measure import row, table


def main():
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
