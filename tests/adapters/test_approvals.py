"""The approvers that ship, in real agent loops."""

import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from llama_index.core.agent.workflow import FunctionAgent

from benchmarks.runners import ASK, tool_node_graph
from examples.scripted import langchain_model, llamaindex_model
from tests.adapters.paused_agent import SCRIPT, tools_for
from toolkeep._runtime import turns
from toolkeep.langchain import InOrder, ask_by_interrupt, to_langchain
from toolkeep.llamaindex import ApprovalEvent, ask_by_event, to_llamaindex

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.mark.parametrize("runner", ["InOrder", "tools alone", "custom", "llamaindex"])
def test_with_a_restart_before_each_answer_every_write_is_done_once_and_in_order(ws, runner):
    def live(*answer):
        command = [sys.executable, "-m", "tests.adapters.paused_agent", runner, ws.parent, *answer]
        said = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
        return said.strip(), (ws / "f").read_text()

    assert live() == ("+B", "a")
    assert live("yes") == ("+D", "aBc")
    assert live("no") == ("+E", "aBc")
    assert live("yes") == ("done", "aBcEf")
    log = [json.loads(line) for line in (ws.parent / "audit").read_text().splitlines()]
    ends = [record["id"] for record in log if record["kind"] == "end"]
    assert len(ends) == len(set(ends)) == 6
    assert runner == "llamaindex" or {record["id"] for record in log} == set(ends)


@pytest.mark.parametrize("is_async", [False, True])
def test_only_a_plain_yes_approves_and_a_reason_reaches_the_model(ws, is_async):
    tools = to_langchain(tools_for(ws.parent, ask_by_interrupt))
    options = {"middleware": [InOrder()], "checkpointer": InMemorySaver()}
    agent = create_agent(langchain_model(SCRIPT), tools, **options)
    for given in (ASK, *(Command(resume=a) for a in (False, "not today", {"type": "approve"}))):
        state = (
            asyncio.run(agent.ainvoke(given, THREAD)) if is_async else agent.invoke(given, THREAD)
        )
    assert (ws / "f").read_text() == "acEf"
    assert state["messages"][5].content.endswith("They said: not today")


def test_a_bare_tool_node_is_never_paused_where_a_restart_would_repeat_a_write(ws):
    tools = to_langchain(tools_for(ws.parent, ask_by_interrupt))
    a, b, c = SCRIPT[0][:3]
    agent = tool_node_graph(langchain_model([[a, b], [b, c]]), tools, checkpointer=InMemorySaver())
    state = agent.invoke(ASK, THREAD)
    assert "first call of your next turn" in state["messages"][3].content
    turns._turns.clear()  # as if the resume came to another process
    agent.invoke(Command(resume=True), THREAD)
    assert (ws / "f").read_text() == "aBc"


async def test_an_event_is_answered_once_from_any_thread_and_equal_calls_are_asked_apart(ws):
    tools = to_llamaindex(tools_for(ws.parent, ask_by_event))
    script = [[SCRIPT[0][1]] * 11 + [SCRIPT[0][0]]]
    handler, asked = FunctionAgent(tools=tools, llm=llamaindex_model(script)).run("Go."), []
    async for event in handler.stream_events():
        if isinstance(event, ApprovalEvent):
            asked.append(json.loads(event.model_dump_json())["id"])
            if len(asked) % 2:
                event.reject("no")
            threading.Thread(target=event.approve).start()
    await handler
    assert len(set(asked)) == 11 and (ws / "f").read_text() == "BBBBBa"
