"""The approvers that ship, in real agent loops."""

import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from llama_index.core.agent.workflow import FunctionAgent, ToolCallResult
from llama_index.core.memory import ChatMemoryBuffer
from pydantic import BaseModel, Field
from workflows import Context, Workflow, step
from workflows.events import StartEvent, StopEvent

from benchmarks.runners import ASK, tool_node_graph
from examples.scripted import langchain_model, llamaindex_model
from tests.adapters.paused_agent import SCRIPT, tools_for
from toolkeep import CallContext, Tool, workspace_tools
from toolkeep._core.versions import is_older
from toolkeep.langchain import InOrder, _steps, ask_by_interrupt, to_langchain
from toolkeep.llamaindex import ApprovalEvent, ask_by_event, to_llamaindex

THREAD = {"configurable": {"thread_id": "t"}}
LOSES_ORDER = is_older("llama-index-workflows", "2.26.1")


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["InOrder", "tools alone", "custom", "llamaindex"])
def test_with_a_restart_before_each_answer_every_write_is_done_once_and_in_order(ws, runner):
    if runner == "llamaindex" and LOSES_ORDER:
        pytest.skip("this release restores a turn in another order")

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


@pytest.mark.parametrize("letters", ["aB", "aBcdefg"])
async def test_a_restored_turn_goes_on_in_order_or_says_that_it_cannot(ws, letters):
    turn = [("write_file", {"path": "f", "content": c, "append": True}) for c in letters]
    script = [turn, [("write_file", {"path": "later", "content": "x"})]]
    tools = to_llamaindex(tools_for(ws.parent, ask_by_event))
    agent = FunctionAgent(tools=tools, llm=llamaindex_model(script))
    handler = agent.run("Go.")
    async for event in handler.stream_events():
        if isinstance(event, ApprovalEvent):
            saved = handler.ctx.to_dict()
            break
    await handler.cancel_run()
    await asyncio.gather(handler, return_exceptions=True)
    handler, results = agent.run(ctx=Context.from_dict(agent, saved)), []
    await handler.ctx.store.set("memory", ChatMemoryBuffer.from_defaults())
    async for event in handler.stream_events():
        if isinstance(event, ApprovalEvent):
            event.approve()
        elif isinstance(event, ToolCallResult):
            results.append(event.tool_output.content)
    await handler
    is_refused = LOSES_ORDER and len(letters) > 2
    assert (ws / "f").read_text() == ("a" if is_refused else letters)
    assert ("2.26.1 or later" in results[0]) == is_refused and (ws / "later").exists()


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
    _steps._paused.clear()  # as if the resume came to another process
    agent.invoke(Command(resume=True), THREAD)
    assert (ws / "f").read_text() == "aBc"


WRITE = ("write_file", {"path": "f", "content": "new\n"})


def agent_that_asks(ws, ask, middleware, saver, user="u1"):
    config = {"tools": {"ask": ask}}
    tools = workspace_tools(ws, config=config, approve=ask_by_interrupt)
    adapted = to_langchain(tools, context=lambda _: CallContext(user))
    return create_agent(
        langchain_model([[WRITE]]), adapted, middleware=middleware, checkpointer=saver
    )


@pytest.mark.parametrize("middleware", [[], [InOrder()]])
@pytest.mark.parametrize("answer", [False, {"type": "approve", "by": "u9"}])
def test_an_answer_counts_though_the_rules_have_stopped_asking(ws, middleware, answer):
    saver = InMemorySaver()
    agent_that_asks(ws, ["write_file"], middleware, saver).invoke(ASK, THREAD)
    agent_that_asks(ws, [], middleware, saver).invoke(Command(resume=answer), THREAD)
    assert (ws / "f").exists() == bool(answer)


@pytest.mark.parametrize(("user", "text"), [("u2", "another user"), ("u1", "the file changed")])
async def test_a_yes_holds_only_for_what_was_shown(ws, user, text):
    saver = InMemorySaver()
    (ws / "f").write_text("old\n")
    await agent_that_asks(ws, ["write_file"], [InOrder()], saver).ainvoke(ASK, THREAD)
    (ws / "f").write_text(now := "old\n" if user == "u2" else "hours of work\n")
    resumed = agent_that_asks(ws, ["write_file"], [InOrder()], saver, user)
    state = await resumed.ainvoke(Command(resume=True), THREAD)
    assert text in state["messages"][2].content and (ws / "f").read_text() == now


def test_in_a_bare_tool_node_an_answer_sent_twice_approves_nothing_else(ws):
    config = {"tools": {"ask": ["list_files", "write_file"]}}
    tools = to_langchain(workspace_tools(ws, config=config, approve=ask_by_interrupt))
    model = langchain_model([[("list_files", {}), WRITE], [WRITE]])
    agent = tool_node_graph(model, tools, checkpointer=InMemorySaver())
    [question] = agent.invoke(ASK, THREAD)["__interrupt__"]
    for _ in range(2):
        state = agent.invoke(Command(resume={question.id: True}), THREAD)
    assert state["__interrupt__"] and not (ws / "f").exists()


def test_a_yes_holds_for_a_call_inside_an_approved_tool_whose_defaults_vary(ws):
    config = {"tools": {"ask": ["write_file", "delegate"]}}
    tools = workspace_tools(ws, config=config, approve=ask_by_interrupt)

    class Job(BaseModel):
        id: UUID = Field(default_factory=uuid4)

    tools.register(Tool("delegate", "Delegate.", Job, lambda id: tools.execute(*WRITE).text))
    model = langchain_model([[("delegate", {})]])
    agent = create_agent(model, to_langchain(tools), checkpointer=InMemorySaver())
    for given in (ASK, Command(resume=True), Command(resume=True)):
        state = agent.invoke(given, THREAD)
    assert state["messages"][2].content == "wrote 4 bytes to f"


def test_in_a_bare_tool_node_no_call_takes_the_yes_of_one_that_is_now_denied(ws):
    config = {"tools": {"ask": ["write_file"]}}
    tools = to_langchain(workspace_tools(ws, config=config, approve=ask_by_interrupt))
    model = langchain_model([[WRITE, ("write_file", {"path": "unasked", "content": ""})]])
    agent = tool_node_graph(model, tools, checkpointer=InMemorySaver())
    agent.invoke(ASK, THREAD)
    (ws / "f").symlink_to(ws.parent / "outside")
    state = agent.invoke(Command(resume=True), THREAD)
    assert "leads outside" in state["messages"][2].content and not (ws / "unasked").exists()


async def test_a_sync_step_is_told_at_once_that_it_cannot_ask(ws, caplog):
    config = {"tools": {"ask": ["write_file"]}}
    tools = workspace_tools(ws, config=config, approve=ask_by_event).only("write_file")

    class Flow(Workflow):
        @step
        def write(self, event: StartEvent) -> StopEvent:
            return StopEvent(to_llamaindex(tools)[0].call(**WRITE[1]).content)

    assert "only in an async step" in await Flow(timeout=20).run()
    assert "listener failed" not in caplog.text


def test_what_a_failing_approver_says_stays_from_the_model(make):
    def approve(request):
        raise OSError("https://hooks.test/sesame")

    result = make(tools={"ask": ["write_file"]}, approve=approve).execute(*WRITE)
    assert "approver failed (OSError)" in result.text and "sesame" not in result.text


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
