"""How often a turn of several calls gives a wrong result, with our tools and with stock ones."""

import asyncio
import tempfile
import time
import uuid
from pathlib import Path

from deepagents.backends import FilesystemBackend
from langchain_community.agent_toolkits import FileManagementToolkit
from langchain_core.tools import tool as langchain_tool
from llama_index.core.tools import FunctionTool

from toolkeep import Call, Tier, Tool, workspace_tools
from toolkeep.langchain import to_langchain
from toolkeep.llamaindex import to_llamaindex

from .measure import medians, row, table
from .runners import LANGCHAIN, LLAMAINDEX

RUNS = 200


def append(text):
    return "write_file", {"content": text, "append": True}


def edit(old, new):
    return "edit_file", {"old_string": old, "new_string": new}


# The turn, and whether its results and the file are right. The file starts as "1 2".
TURNS = {
    "Write, then read": (
        [("write_file", {"content": "new"}), ("read_file", {})],
        lambda results, text: results[1].endswith("new"),
    ),
    "Four appends": ([append(c) for c in "abcd"], lambda results, text: text == "1 2abcd"),
    "Two edits": ([edit("1", "x"), edit("2", "y")], lambda results, text: text == "x y"),
}


def stock(folder):
    """langchain-community's read and write, and deepagents' edit, under our argument names."""
    kit = {tool.name: tool for tool in FileManagementToolkit(root_dir=folder).get_tools()}
    backend = FilesystemBackend(folder, virtual_mode=True)

    def read_file(path: str) -> str:
        """Read."""
        return kit["read_file"]._run(path)

    def write_file(path: str, content: str, append: bool = False) -> str:
        """Write."""
        return kit["write_file"]._run(path, content, append)

    def edit_file(path: str, old_string: str, new_string: str) -> str:
        """Edit."""
        return str(backend.edit(path, old_string, new_string))

    return read_file, write_file, edit_file


def wrong(run, tools, folder, calls, is_right):
    """Each run has its own file, since a write over one that was reset is refused as stale."""
    count = 0
    for _ in range(RUNS):
        file = Path(folder, uuid.uuid4().hex)
        file.write_text("1 2")
        turn = [(name, {"path": file.name, **args}) for name, args in calls]
        count += not is_right(run(tools, [turn]), file.read_text())
        file.unlink()
    return count


def main():
    with tempfile.TemporaryDirectory() as folder, workspace_tools(folder) as registry:
        print(f"\nWrong results in {RUNS} runs, toolkeep / stock tools:")
        table("Runner", *TURNS)
        for name, run in (LANGCHAIN | LLAMAINDEX).items():
            if name in LANGCHAIN:
                both = to_langchain(registry), list(map(langchain_tool, stock(folder)))
            else:
                both = to_llamaindex(registry), list(map(FunctionTool.from_defaults, stock(folder)))
            counts = ([wrong(run, t, folder, *turn) for t in both] for turn in TURNS.values())
            row(name, *(f"{ours} / {theirs}" for ours, theirs in counts))

        registry.register(Tool("nap", "Nap.", {}, lambda: time.sleep(0.1), tier=Tier.READ_ONLY))
        calls = [Call("nap")] * 8
        took = medians(
            10,
            sleep=lambda: time.sleep(0.1),
            execute_batch=lambda: registry.execute_batch(calls),
            aexecute_batch=lambda: asyncio.run(registry.aexecute_batch(calls)),
        )
        table("Eight 100 ms reads", "ms", "× one sleep")
        for name in ("execute_batch", "aexecute_batch"):
            row(name, took[name], took[name] / took["sleep"])
