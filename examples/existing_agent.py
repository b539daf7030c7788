"""An ordinary agent, with three tools of its own and one from an MCP server, adopts toolkeep.

`before` and `after` differ in five lines, which give the agent order, a policy and an audit log.
It needs `langchain[mcp]`.
"""

import asyncio
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_core.tools import tool
from scripted import langchain_model

from toolkeep import ReadPath, Registry, WorkspacePolicy, WritePath
from toolkeep.audit import AuditLog
from toolkeep.langchain import InOrder, from_langchain, to_langchain


@tool
def write_note(path: str, text: str) -> str:
    """Write a note to a file."""
    time.sleep(0.2)  # as on a slow disk
    Path(path).write_text(text)
    return f"wrote {path}"


@tool
def read_note(path: str) -> str:
    """Read a note."""
    return Path(path).read_text() if Path(path).exists() else "there is no such note"


@tool
def refund(order: int) -> str:
    """Pay an order back."""
    return f"refunded order {order}"


def before(model, mcp_tools):
    tools = [write_note, read_note, refund, *mcp_tools]
    return create_agent(model, tools)


def after(model, mcp_tools):
    tools = [write_note, read_note, refund, *mcp_tools]
    effects = {"write_note": {"path": WritePath}, "read_note": {"path": ReadPath}}
    kept = [from_langchain(each, effects=effects.get(each.name)) for each in tools]
    policy = WorkspacePolicy(".", config={"tools": {"ask": ["refund"]}})
    registry = Registry(kept, policy=policy, on_event=AuditLog("../audit.jsonl"))
    return create_agent(model, to_langchain(registry), middleware=[InOrder()])


TURN = [
    ("find_order", {"number": 7}),
    ("write_note", {"path": "case.txt", "text": "The kettle leaks."}),
    ("read_note", {"path": "case.txt"}),
    ("write_note", {"path": "../elsewhere.txt", "text": "Oops."}),
    ("refund", {"order": 7}),
]


async def main():
    server = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("orders_server.py"))],
    }
    async with MCPAdapter({"mcpServers": {"orders": server}}) as orders:
        mcp_tools = await orders.list_tools()
        for build in (before, after):
            with tempfile.TemporaryDirectory() as top:
                Path(top, "notes").mkdir()
                with contextlib.chdir(Path(top, "notes")):
                    await show(build.__name__, build(langchain_model([TURN]), mcp_tools))


async def show(title, agent):
    print(f"== {title}")
    state = await agent.ainvoke({"messages": [("user", "Settle order 7.")]})
    for message in state["messages"]:
        if message.type == "tool":
            print(f"{message.name}: {message.text}")
    if (audit := Path("../audit.jsonl")).exists():
        print(f"The audit log has {len(audit.read_text().splitlines())} records.")


if __name__ == "__main__":
    asyncio.run(main())
