"""One agent serves two users at once, each with a workspace, memories and rights of their own."""

import asyncio
import tempfile
from pathlib import Path

import scripted
from langchain.agents import create_agent

from toolkeep import CallContext, workspace_tools
from toolkeep.audit import AuditLog
from toolkeep.langchain import InOrder, to_langchain
from toolkeep.memory import SqliteMemory
from toolkeep.terminal import LiveView

ROLES = {"u1": "developer", "u2": "reviewer"}
CONFIG = {
    "agents": {
        "developer": {"tools": ["read_file", "write_file", "memory_save", "memory_search"]},
        "reviewer": {"tools": ["read_file", "memory_search"]},
    }
}
SCRIPT = [
    [("write_file", {"path": "plan.md", "content": "Ship on Friday."})],
    [("memory_save", {"content": "The release is on Friday."})],
    [("read_file", {"path": "plan.md"}), ("memory_search", {"query": "release"})],
]


async def main(base):
    folders = {user: base / user for user in ROLES}
    for folder in folders.values():
        folder.mkdir()
    tools = workspace_tools(
        lambda context: folders[context.user],
        config=CONFIG,
        agent=lambda context: ROLES[context.user],
        memory=SqliteMemory(base / "memory.db"),
        on_event=[AuditLog(base / "audit.jsonl"), LiveView()],
    )
    adapted = to_langchain(tools, context=lambda run: CallContext(user=run.context["user"]))
    agent = create_agent(scripted.langchain_model(SCRIPT), adapted, middleware=[InOrder()])

    async def serve(user):
        state = await agent.ainvoke({"messages": [("user", "Plan it.")]}, context={"user": user})
        return f"{user} recalls: {state['messages'][-2].content}"

    print("", *await asyncio.gather(*map(serve, ROLES)), sep="\n")
    print("\nThe audit log starts:", (base / "audit.jsonl").read_text().splitlines()[0])


with tempfile.TemporaryDirectory() as temporary:
    asyncio.run(main(Path(temporary)))
