"""What the way through costs for a call that does nothing, and what importing costs."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile

from langchain_core.tools import tool as langchain_tool
from llama_index.core.tools import FunctionTool

import toolkeep
from toolkeep.langchain import to_langchain
from toolkeep.llamaindex import to_llamaindex

from .measure import medians, row, table

CALLS = 1000
ARGS = {"a": 1, "b": 2}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def repeated(call):
    return lambda: [call() for _ in range(CALLS)]


def awaited(call):
    async def run():
        for _ in range(CALLS):
            await call()

    return lambda: asyncio.run(run())


def calls(folder):
    quiet, heard = (toolkeep.workspace_tools(folder, on_event=f).only([]) for f in (None, id))
    for registry in (quiet, heard):
        registry.register(toolkeep.tool(add))
    bare, function = langchain_tool(add), FunctionTool.from_defaults(add)
    (adapted,), (llama,) = to_langchain(quiet), to_llamaindex(quiet)
    pairs = {
        "`execute`; a bare LangChain `@tool`": (
            repeated(lambda: quiet.execute("add", ARGS)),
            repeated(lambda: bare.invoke(ARGS)),
        ),
        "The same with a listener": (
            repeated(lambda: heard.execute("add", ARGS)),
            repeated(lambda: bare.invoke(ARGS)),
        ),
        "`aexecute`; its `ainvoke`": (
            awaited(lambda: quiet.aexecute("add", ARGS)),
            awaited(lambda: bare.ainvoke(ARGS)),
        ),
        "Through `to_langchain`; the bare tool": (
            repeated(lambda: adapted.invoke(ARGS)),
            repeated(lambda: bare.invoke(ARGS)),
        ),
        "Through `to_llamaindex`; a bare `FunctionTool`": (
            awaited(lambda: llama.acall(**ARGS)),
            awaited(lambda: function.acall(**ARGS)),
        ),
    }
    table("A trivial call; its peer", "toolkeep, µs", "Peer, µs", "Ratio")
    for name, (ours, peer) in pairs.items():
        times = medians(9, ours=ours, peer=peer)
        row(name, *(times[key] * 1000 / CALLS for key in times), times["ours"] / times["peer"])


def milliseconds(statement):
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    # uv and editable installs leave no bytecode: the first round must be free to write it.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment)) * 1000


def imports():
    table("Import; its peer", "toolkeep, ms", "Peer, ms", "Ratio")
    for pair in (
        ("import toolkeep", "import langchain_core.tools"),
        ("from toolkeep import tool, workspace_tools", "from langchain_core.tools import tool"),
    ):
        rounds = [[*map(milliseconds, pair)] for _ in range(9)]
        ours, peer = map(statistics.median, zip(*rounds, strict=True))
        row("; ".join(f"`{statement}`" for statement in pair), ours, peer, ours / peer)


def main():
    with tempfile.TemporaryDirectory() as folder:
        calls(folder)
    imports()
