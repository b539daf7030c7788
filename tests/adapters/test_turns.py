"""Turns that are hard to keep in order: repeated ids and many calls."""

import asyncio
import json
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool as foreign
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from benchmarks.runners import ASK, tool_node_graph
from examples import scripted
from examples.scripted import langchain_model
from toolkeep import Decision, workspace_tools
from toolkeep.langchain import InOrder, _steps, ask_by_interrupt, to_langchain

pytestmark = pytest.mark.filterwarnings("error:toolkeep")

THREAD = {"configurable": {"thread_id": "t"}}
READ = ("read_file", {"path": "f"})


def appends(letters):
    return [("write_file", {"path": "f", "content": c, "append": True}) for c in letters]


def results(state):
    return [message.content for message in state["messages"] if message.type == "tool"]


class AsksForCapitals:
    def check(self, tool, call, context):
        return Decision("ask" if call.args.get("content", "").isupper() else "allow", "a capital")


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return lambda agent, given: agent.invoke(given, THREAD)
    return lambda agent, given: asyncio.run(agent.ainvoke(given, THREAD))


@pytest.fixture
def asking(ws):
    with workspace_tools(ws, policy=AsksForCapitals(), approve=ask_by_interrupt) as tools:
        yield to_langchain(tools)


@pytest.fixture(params=["x", ""])
def one_id(request, monkeypatch):
    monkeypatch.setattr(scripted, "_calls", lambda _, calls: [(request.param, *c) for c in calls])


@pytest.mark.parametrize("middleware", [[], [InOrder()]])
def test_calls_with_one_id_are_approved_and_answered_as_with_distinct_ids(
    asking, ws, invoke, one_id, middleware
):
    model = langchain_model([[*appends("a"), READ, *appends("B"), READ, *appends("cD"), READ]])
    agent = create_agent(model, asking, middleware=middleware, checkpointer=InMemorySaver())
    seen = []
    for given in (ASK, Command(resume=True), Command(resume=False)):
        state = invoke(agent, given)
        seen.append((ws / "f").read_text())
    assert seen == ["a", "aBc", "aBc"] and "did not approve" in results(state)[5]
    assert [results(state)[n] for n in (1, 3, 6)] == ["     1\ta", "     1\taB", "     1\taBc"]


def test_twins_with_one_id_keep_their_own_results_when_they_arrive_backwards(tools, one_id):
    arrivals, last_is_in = [], threading.Event()

    def hold_back_the_first(request, handler):
        arrivals.append(request)
        if request is arrivals[0]:
            assert last_is_in.wait(20)
        elif request.tool_call["name"] == "read_file":
            threading.Timer(0.05, last_is_in.set).start()
        return handler(request)

    tools.execute("write_file", {"path": "f", "content": "a"})
    first, last = (("read_file", json.loads('{"path": "./f"}')) for _ in range(2))
    model = langchain_model([[first, *appends("b"), last]])
    node = {"wrap_tool_call": hold_back_the_first}
    state = tool_node_graph(model, to_langchain(tools), node).invoke(ASK)
    assert results(state)[::2] == ["     1\ta", "     1\tab"]


def test_a_long_turn_dispatches_each_call_once(tools, ws, invoke):
    class Counting(InOrder):
        def before_model(self, state, runtime):
            steps.append(1)
            return super().before_model(state, runtime)

    steps, letters = [], [str(n % 10) for n in range(40)]
    agent = create_agent(
        langchain_model([appends(letters)]), to_langchain(tools), middleware=[Counting()]
    )
    invoke(agent, ASK)
    assert (ws / "f").read_text() == "".join(letters) and len(steps) == 2


@pytest.mark.parametrize("restart", [False, True])
def test_a_long_turn_pauses_and_goes_on_with_every_write_once(asking, ws, invoke, restart):
    model = langchain_model([appends("abCdefghijklmNo")])
    agent = create_agent(model, asking, middleware=[InOrder()], checkpointer=InMemorySaver())
    seen = []
    for given in (ASK, Command(resume=True), Command(resume=True)):
        if restart:
            _steps._paused.clear()
        state = invoke(agent, given)
        seen.append((ws / "f").read_text())
    assert seen == ["ab", "abCdefghijklm", "abCdefghijklmNo"] and len(results(state)) == 15


def test_in_a_long_turn_a_call_sees_the_state_that_an_earlier_one_set(invoke):
    @foreign
    def count(runtime: ToolRuntime) -> Command:
        """Count the messages."""
        answer = ToolMessage(str(len(runtime.state["messages"])), tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [answer]})

    agent = create_agent(langchain_model([[("count", {})] * 11]), [count], middleware=[InOrder()])
    assert results(invoke(agent, ASK)) == [str(n) for n in range(2, 13)]


def test_in_a_long_turn_nothing_runs_after_a_tool_that_raises(tools, ws, invoke):
    fail = foreign("fail", description="Fail.")(lambda: 1 / 0)
    model = langchain_model([[*appends("a"), ("fail", {}), *appends("bcdefghijk")]])
    with pytest.raises(ZeroDivisionError):
        invoke(create_agent(model, [*to_langchain(tools), fail], middleware=[InOrder()]), ASK)
    assert (ws / "f").read_text() == "a"
