"""What ten times the calls cost, and for how long our code stalls an event loop."""

import asyncio
import fcntl
import gc
import tempfile
import time
from functools import partial
from pathlib import Path

from langchain.agents import create_agent

from examples.scripted import langchain_model
from toolkeep import CallContext, workspace_tools
from toolkeep.audit import AuditLog
from toolkeep.langchain import InOrder, to_langchain

from .measure import medians, row, table
from .runners import ASK

APPEND = ("write_file", {"path": "f", "content": "x", "append": True})
RUNS = 200

HERE_DOCUMENTS = "".join(f"cat > /dev/null <<END\n{'text ' * 80}\nEND\n" for _ in range(250))
DIGITS = "".join(f"{n * 7919 % 10**8:08},{n % 97:02},{n * 31 % 10**6:06}\n" for n in range(21_000))
HARD_CALLS = {
    "250 here-documents": ("shell_exec", {"command": HERE_DOCUMENTS}),
    "4,000 substitutions": ("shell_exec", {"command": "V=$(echo 1) # note\n" * 4000 + "sudo ls"}),
    "A near miss in 400 KB": (
        "edit_file",
        {"path": "digits.csv", "old_string": DIGITS[9500:9600] + " 1", "new_string": ""},
    ),
    "A 5 MB write, with its preview": (
        "write_file",
        {"path": "digits.csv", "content": DIGITS[::-1] * 12},
    ),
    "The audit log is locked": APPEND,
}


def gathered(tools, count):
    async def all_at_once():
        await asyncio.gather(*(tools.aexecute(*APPEND) for _ in range(count)))

    asyncio.run(all_at_once())


def one_turn(tools, count, middleware):
    model = langchain_model([[APPEND] * count])
    create_agent(model, to_langchain(tools), middleware=middleware).invoke(ASK)


def growth(tools):
    table("Calls", "ms", "Ten times as many, ms", "×")
    for name, count, run in (
        ("100 gathered writes", 100, partial(gathered, tools)),
        ("A turn of 20 with InOrder()", 20, lambda n: one_turn(tools, n, [InOrder()])),
        ("A turn of 20 without", 20, lambda n: one_turn(tools, n, [])),
    ):
        took = medians(3, few=partial(run, count), many=partial(run, count * 10))
        row(name, took["few"], took["many"], took["many"] / took["few"])
    took = medians(
        5,
        ordered=lambda: one_turn(tools, 100, [InOrder()]),
        plain=lambda: one_turn(tools, 100, []),
    )
    table("A turn of 100", "With InOrder(), ms", "Without, ms", "×")
    row("Appends", took["ordered"], took["plain"], took["ordered"] / took["plain"])


async def longest_stall(tools, hard_call):
    """In ms, while conversations read a file once a second each and one makes the call."""

    async def converse(number):
        context = CallContext(session=str(number))
        await asyncio.sleep(number / RUNS)
        while not done.is_set():
            await tools.aexecute("read_file", {"path": "small.txt"}, context=context)
            await asyncio.sleep(1)

    async def watch():
        worst = 0.0
        while not done.is_set():
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            worst = max(worst, time.perf_counter() - before - 0.001)
        return worst * 1000

    done = asyncio.Event()
    others = asyncio.gather(*map(converse, range(RUNS)))
    await asyncio.sleep(0.1)
    watcher = asyncio.create_task(watch())
    await asyncio.gather(asyncio.sleep(1), *([tools.aexecute(*hard_call)] if hard_call else []))
    done.set()
    await others
    return await watcher


def stalls(folder):
    (folder / "ws/small.txt").write_text("text\n")
    log = folder / "audit"
    options = {"config": {"tools": {"ask": ["write_file"]}}, "approve": lambda request: True}
    table(f"Beside {RUNS} async conversations", "Longest stall, ms")
    with workspace_tools(
        folder / "ws", preset="coding", on_event=AuditLog(log), **options
    ) as tools:
        tools.execute("shell_exec", {"command": "true"})
        gc.freeze()  # a full collection of the frameworks' modules is no stall of ours
        for name, call in {"Nothing else": None, **HARD_CALLS}.items():
            (folder / "ws/digits.csv").write_text(DIGITS)
            with log.open() as held:
                if "locked" in name:
                    fcntl.flock(held, fcntl.LOCK_EX)
                row(name, asyncio.run(longest_stall(tools, call)))
        gc.unfreeze()
        tools.execute("list_files")  # which waits for the log's last lines


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ws").mkdir()
        with workspace_tools(folder / "ws") as tools:
            growth(tools)
        stalls(folder)
