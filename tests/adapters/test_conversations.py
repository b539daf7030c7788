"""Chats, threads and sub-agents are told apart with no setting, and outlast their registries."""

import threading
from importlib.metadata import version

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer, Memory
from workflows import Context
from workflows.context.serializers import JsonSerializer

from benchmarks.runners import ASK
from examples.scripted import langchain_model, llamaindex_model
from tests.sandbox.agent import Agent, job_id, new_marker, printed_by, running
from toolkeep import CallContext, workspace_tools
from toolkeep._runtime.registry import executor_of
from toolkeep.langchain import to_langchain
from toolkeep.llamaindex import to_llamaindex

THREAD = {"configurable": {"thread_id": "t"}}


def write_then_undo(name):
    return [[("write_file", {"path": name, "content": ""})], "Written.", [("undo", {})]]


def names(ws):
    return sorted(path.name for path in ws.iterdir())


@pytest.fixture
def tools(make):
    return make(None, approve=lambda request: True)


@pytest.mark.parametrize("kept", ["context", "saved context", "memory", "buffer"])
async def test_a_llamaindex_chat_undoes_only_its_own_work(tools, ws, kept):
    if kept in ("memory", "buffer") and version("llama-index-workflows").startswith("2.22."):
        pytest.skip("that release copies an agent's memory, or fails to")
    agents, chats, scripts = {}, {}, {name: write_then_undo(name) for name in "ab"}
    for name in "ab":
        llm = llamaindex_model(scripts[name])
        agents[name] = agent = FunctionAgent(tools=to_llamaindex(tools), llm=llm)
        memory = {"memory": Memory, "buffer": ChatMemoryBuffer}.get(kept)
        chats[name] = {"memory": memory.from_defaults()} if memory else {"ctx": Context(agent)}
        await agent.run("Go.", **chats[name])
    if kept == "saved context":
        saved = chats["a"]["ctx"].to_dict(JsonSerializer())
        chats["a"] = {"ctx": Context.from_dict(agents["a"], saved, JsonSerializer())}
    scripts["a"][0] = [("undo", {})]  # some releases forget a context's messages between runs
    await agents["a"].run("Take it back.", **chats["a"])
    assert names(ws) == ["b"]


@pytest.mark.parametrize("as_data", [False, True])
def test_a_langchain_chat_without_a_thread_undoes_only_its_own_work(tools, ws, as_data):
    agents = {
        name: create_agent(langchain_model(write_then_undo(name)), to_langchain(tools))
        for name in "ab"
    }
    shared = [SystemMessage("Be brief."), HumanMessage("An example.")]
    messages, _ = (agents[name].invoke({"messages": [*shared, name]})["messages"] for name in "ab")
    if as_data:
        messages = [message.model_copy(update={"id": None}) for message in messages]
    agents["a"].invoke({"messages": [*messages, "Take it back."]})
    assert names(ws) == ["b"] and {step.session for step in tools.history()} == {None}


def test_each_sub_agent_undoes_its_own_work_and_the_parent_all(tools, ws):
    both_wrote = threading.Barrier(2, timeout=30)

    @tool
    def meet() -> str:
        """Meet."""
        return str(both_wrote.wait())

    @tool
    def delegate(name: str) -> str:
        """Delegate."""
        turns = [[("write_file", {"path": name, "content": ""})], [("meet", {})]]
        if name == "a":
            turns.append([("undo", {"steps": 2})])
        sub_agent = create_agent(langchain_model(turns), [meet, *to_langchain(tools)])
        return sub_agent.invoke({"messages": ["Go."]})["messages"][-1].text

    turns = [[("delegate", {"name": name}) for name in "ab"], "Done.", [("undo", {})]]
    offered = [delegate, *to_langchain(tools)]
    agent = create_agent(langchain_model(turns), offered, checkpointer=InMemorySaver())
    agent.invoke(ASK, THREAD)
    assert names(ws) == ["b"] and {step.session for step in tools.history()} == {"t"}
    agent.invoke(ASK, THREAD)
    assert names(ws) == []


def test_an_agent_that_is_a_node_stays_one_conversation(tools, ws):
    graph = StateGraph(MessagesState)
    graph.add_node(
        "coder", create_agent(langchain_model(write_then_undo("a")), to_langchain(tools))
    )
    app = graph.add_edge(START, "coder").compile(checkpointer=InMemorySaver())
    app.invoke(ASK, THREAD)
    assert names(ws) == ["a"]
    app.invoke(ASK, THREAD)
    assert names(ws) == []


def test_a_checkpoint_remembers_whose_it_is(ws):
    with workspace_tools(lambda context: {7: ws}[context.user]) as tools:
        own, other = CallContext(7, "one"), CallContext(7, "other")
        before = tools.checkpoint(context=own)
        for context in (own, other):
            tools.execute("write_file", {"path": context.session, "content": "x"}, context=context)
        assert "+++ b/one" in tools.diff(before) and "other" not in tools.diff(before)
        tools.restore(before)
    assert names(ws) == ["other"]


def test_a_registry_for_each_request_goes_on_where_the_last_stopped(level, ws):
    def request(session="t", **settings):
        return Agent(workspace_tools(ws, **settings), CallContext("ann", session))

    (ws / "a").write_text("seen")
    request().call("read_file", path="a")
    job = request().start(f"echo kept > /tmp/a; echo ready; cat; sleep {(marker := new_marker())}")
    (ws / "a").write_text("the user's")
    assert "changed" in request().call("write_file", path="a", content="lost")
    assert "ready" in request().call("job_output", job_id=job, until="ready")
    assert printed_by(request().run("cat /tmp/a")) == "kept"
    assert "no job" in request("other").call("job_stop", job_id=job)

    another = request(config={"tools": {"max_output_bytes": 9999}})  # which shares nothing
    assert "typed" in another.call("job_input", job_id=job, text="typed\n\x04")
    assert "was stopped" in another.call("job_stop", job_id=job) and not running(marker)


def test_closing_a_registry_ends_no_job_that_another_still_serves(full, make):
    one, other = (Agent(make(None), CallContext(session="t")) for _ in range(2))
    job = job_id(one.run("sleep 99", background=True))
    other.run("true")
    other.tools.close()
    assert "running" in one.output(job)


def test_registries_with_different_proxies_share_no_workspace(ws):
    proxies = ["http://ann:a@proxy.test", "http://bob:b@proxy.test"]
    for proxy in proxies:
        with workspace_tools(ws, config={"tools": {"shell": {"proxy": proxy}}}) as tools:
            assert executor_of(tools).workspaces.fixed.settings.tools.shell.proxy == proxy
