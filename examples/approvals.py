"""A LangChain agent pauses before each write. You see its diff, and answer y or n."""

import tempfile
from pathlib import Path

import scripted
from langchain.agents import create_agent
from langgraph.checkpoint.memory import (
    InMemorySaver,
)  # with SqliteSaver, a pause outlasts a restart
from langgraph.types import Command

from toolkeep import workspace_tools
from toolkeep.langchain import InOrder, ask_by_interrupt, to_langchain

SCRIPT = [
    [
        ("edit_file", {"path": "app.ini", "old_string": "8000", "new_string": "8080"}),
        ("write_file", {"path": "app.ini", "content": "debug = true\n", "append": True}),
    ]
]

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "app.ini")
    file.write_text("[server]\nport = 8000\n")
    config = {"tools": {"ask": ["side_effecting", "privileged"]}}
    tools = workspace_tools(folder, config=config, approve=ask_by_interrupt)
    agent = create_agent(
        scripted.langchain_model(SCRIPT),
        to_langchain(tools),
        middleware=[InOrder()],
        checkpointer=InMemorySaver(),
    )

    thread = {"configurable": {"thread_id": "1"}}
    state = agent.invoke({"messages": [("user", "Move the server to port 8080.")]}, thread)
    while questions := state.get("__interrupt__"):
        answers = {q.id: input(f"\n{q.value['preview']}\nRun it? ") == "y" for q in questions}
        state = agent.invoke(Command(resume=answers), thread)
    print(f"\napp.ini is now:\n{file.read_text()}")
