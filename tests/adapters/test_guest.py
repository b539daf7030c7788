"""An app that adopts the tools keeps its streams, its loop and its ways of saying yes."""

import asyncio
import base64
import io
import os
import subprocess

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from llama_index.core.agent.workflow import FunctionAgent
from PIL import Image

from benchmarks.runners import ASK
from examples.scripted import langchain_model, llamaindex_model
from toolkeep import workspace_tools
from toolkeep.langchain import InOrder, MemoryRetriever, ask_by_interrupt, to_langchain
from toolkeep.llamaindex import ToolActivity, to_llamaindex
from toolkeep.memory import SqliteMemory

THREAD = {"configurable": {"thread_id": "t"}}
WRITE = ("write_file", {"path": "f", "content": "x"})
ECHO = ("shell_exec", {"command": "echo live; exit 3"})


@pytest.mark.parametrize("events", [False, True])
async def test_events_reach_a_stream_only_when_asked_for(tools, events):
    agent = create_agent(langchain_model([[WRITE]]), to_langchain(tools, events=events))
    assert bool(list(agent.stream(ASK, stream_mode="custom"))) == events
    llm = llamaindex_model([[WRITE]])
    handler = FunctionAgent(tools=to_llamaindex(tools, events=events), llm=llm).run("Go.")
    assert any([isinstance(e, ToolActivity) async for e in handler.stream_events()]) == events
    await handler


@pytest.mark.skipif(not hasattr(ToolRuntime, "emit_output_delta"), reason="it has no such channel")
def test_a_command_gives_live_output_and_its_exit_code_as_data(tools):
    agent = create_agent(langchain_model([[ECHO]]), to_langchain(tools))
    chunks = list(agent.stream(ASK, stream_mode=["tools", "values"]))
    assert [data["delta"] for mode, data in chunks if "delta" in data] == ["live\n"]
    assert chunks[-1][1]["messages"][2].artifact == {"exit_code": 3, "job_id": None}


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        *((yes, None) for yes in ("yes", " Y ", "OK.", "approve", {"approved": True})),
        *((yes, None) for yes in ([{"type": "accept"}], {"decisions": [{"type": "approve"}]})),
        *((no, "Ask, or try") for no in ("no", 1, {"approved": "maybe"}, ["yes", "no"])),
        ({"type": "approve", "approved": False}, "Ask, or try"),
        ("yes, but in another file", "They said: yes, but"),
        ([{"type": "response", "args": "later"}], "They said: later"),
    ],
    ids=str,
)
def test_the_ordinary_ways_of_saying_yes_approve_and_nothing_else(make, ws, answer, said):
    tools = to_langchain(make(tools={"ask": ["write_file"]}, approve=ask_by_interrupt))
    agent = create_agent(langchain_model([[WRITE]]), tools, checkpointer=InMemorySaver())
    (question,) = agent.invoke(ASK, THREAD)["__interrupt__"]
    text = agent.invoke(Command(resume={question.id: answer}), THREAD)["messages"][2].text
    assert (ws / "f").exists() == (said is None) and (said or "wrote") in text


@pytest.mark.parametrize("watches", [0, 32])
async def test_nothing_blocks_the_loop(full, ws, tmp_path, monkeypatch, watches):
    blockbuster = pytest.importorskip("blockbuster")
    monkeypatch.setattr("toolkeep._fs.watch.MAX_INSTANCES", watches)
    subprocess.run(["git", "init", "-q", ws], check=True)
    monkeypatch.chdir(ws.parent)
    (ws / ".env").write_text("KEY=0123456789abcdef")
    calls = [WRITE, ECHO, ("search_files", {"pattern": "x"}), ("memory_save", {"content": "a"})]
    settings = {"tools": {"memory": {"path": str(tmp_path / "m.db")}}}
    with blockbuster.blockbuster_ctx("toolkeep") as checks:
        checks.functions["threading.Lock.acquire"].deactivate()  # as `langgraph dev` does
        for root in ("ws", lambda context: os.path.realpath("ws")):
            async with workspace_tools(root, config=settings) as tools:
                before, model = await tools.acheckpoint(), langchain_model([calls, [("undo", {})]])
                agent = create_agent(
                    model,
                    to_langchain(tools),
                    system_prompt=tools.guidance(),
                    middleware=[InOrder()],
                    checkpointer=InMemorySaver(),
                )
                messages = (await agent.ainvoke(ASK, THREAD))["messages"]
                statuses = [each.status for each in messages if isinstance(each, ToolMessage)]
                assert statuses == ["success"] * 5, [each.text for each in messages]
                assert await tools.adiff(before) == ""
                assert len(await tools.ahistory()) >= 2
    assert "closed" in (await tools.aexecute("list_files")).text


def test_a_retriever_takes_a_whole_message(tmp_path):
    with SqliteMemory(tmp_path / "m.db") as store:
        store.save_many(["The deploy key rotates on Mondays", "Lunch is at noon"])
        for length in (5000, 500_000):
            (found,) = MemoryRetriever(store).invoke("log " * (length // 4) + "when is lunch?")
            assert found.page_content == "Lunch is at noon"


@pytest.mark.slow
@pytest.mark.parametrize("per_turn", [1, 12])
async def test_many_images_stay_within_what_a_provider_takes(tools, ws, per_turn):
    noise = Image.frombytes("RGB", (1000, 1000), os.urandom(3_000_000))
    await asyncio.to_thread(noise.save, ws / "a.png")
    turns = [[("read_file", {"path": "a.png"})] * per_turn] * (12 // per_turn)
    agent = create_agent(langchain_model(turns), to_langchain(tools, images=True))
    messages = (await agent.ainvoke(ASK))["messages"]
    blocks = [message.content[-1] for message in messages if isinstance(message, ToolMessage)]
    assert len(blocks) == 12 and sum(len(block["base64"]) for block in blocks) < 15_000_000
    assert Image.open(io.BytesIO(base64.b64decode(blocks[-1]["base64"]))).width > 400
