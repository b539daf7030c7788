"""A LlamaIndex workflow of two agents: one may only read, and the other asks before it edits."""

import asyncio
import tempfile
from pathlib import Path

import scripted
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent

from toolkeep import workspace_tools
from toolkeep.llamaindex import ApprovalEvent, ToolActivity, ask_by_event, to_llamaindex

SCRIPT = [
    [("search_files", {"pattern": "recieve"})],
    [("handoff", {"to_agent": "editor", "reason": "README.md has a typo"})],
    [("edit_file", {"path": "README.md", "old_string": "recieve", "new_string": "receive"})],
]


async def main(folder):
    Path(folder, "README.md").write_text("You recieve one mail a day.\n")
    tools = workspace_tools(folder, config={"tools": {"ask": ["edit_file"]}}, approve=ask_by_event)
    agents = [
        FunctionAgent(
            name=name,
            description=f"The {name} of the docs.",
            tools=to_llamaindex(tools.only(names), events=True),
            llm=scripted.llamaindex_model(SCRIPT),
        )
        for name, names in [("reviewer", ["read_file", "search_files"]), ("editor", ["edit_file"])]
    ]
    handler = AgentWorkflow(agents, root_agent="reviewer").run("Fix the typos.")
    async for event in handler.stream_events():
        if isinstance(event, ToolActivity):
            print(event.kind, event.tool, event.get("verdict") or "")
        elif isinstance(event, ApprovalEvent):
            if await asyncio.to_thread(input, f"{event.preview}\nRun it? ") == "y":
                event.approve()
            else:
                event.reject("leave it as it is")
    await handler
    print(f"\nREADME.md is now: {Path(folder, 'README.md').read_text()}")


with tempfile.TemporaryDirectory() as temporary:
    asyncio.run(main(temporary))
