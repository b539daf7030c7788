"""A run that names its user needs no `context` function."""

from dataclasses import dataclass
from importlib import metadata
from types import SimpleNamespace
from uuid import UUID

import pytest
from langchain.agents import AgentState, create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.graph import START, MessagesState, StateGraph
from llama_index.core.agent.workflow import AgentInput, FunctionAgent, ToolCallResult
from llama_index.core.memory import Memory
from pydantic import BaseModel
from workflows import Context, Workflow, step
from workflows.events import StartEvent, StopEvent

from examples.scripted import langchain_model, llamaindex_model
from tests.memory.test_working_memory import notes
from toolkeep import CallContext, langchain, llamaindex, workspace_tools
from toolkeep.langchain import FileManagementToolkit, ShellTool, to_langchain
from toolkeep.llamaindex import to_llamaindex
from toolkeep.memory import SqliteMemory

SAVE = ("memory_save", {"content": "The door code is 4711"})
SEARCH = ("memory_search", {"query": "door code"})
NOTE = ("update_working_memory", {"content": "Ann's plan"})
WRITE = ("write_file", {"path": "a", "content": "one\n"})


@dataclass
class Settings:
    user_id: object


class Model(BaseModel):
    user_id: object


class State(AgentState):
    user_id: object


@pytest.fixture
def store(tmp_path):
    with SqliteMemory(tmp_path / "memory.db") as store:
        yield store


@pytest.fixture
def events():
    return []


@pytest.fixture
def tools(ws, preset, store, events):
    options = {"memory": store, "on_event": events.append, "approve": lambda request: True}
    with workspace_tools(ws, preset=preset, config={"tools": {"undo": {}}}, **options) as tools:
        yield tools


def configured(**values):
    return {"config": {"configurable": values}}


def served(identity, user_id):
    """What a LangGraph server passes. Without authentication, the identity is empty."""
    return configured(langgraph_auth_user=SimpleNamespace(identity=identity), user_id=user_id)


def in_langchain(adapted, call, state=None, middleware=(), **options):
    model = langchain_model([[call]])
    agent = create_agent(model, adapted, state_schema=State, middleware=middleware)
    return agent.invoke({"messages": ["Go."], **(state or {})}, **options)["messages"][-2].text


async def llamaindex_events(tools, call, stored, **options):
    agent = FunctionAgent(tools=to_llamaindex(tools), llm=llamaindex_model([[call]]))
    ctx = Context(agent)
    for key, value in stored.items():
        await ctx.store.set(key, value)
    handler = agent.run("Go.", ctx=ctx, **options)
    events = [event async for event in handler.stream_events()]
    await handler
    return events


LANGCHAIN = {
    "config": lambda user: configured(user_id=user),
    "mapping": lambda user: {"context": {"user_id": user}},
    "dataclass": lambda user: {"context": Settings(user)},
    "model": lambda user: {"context": Model(user_id=user)},
    "state": lambda user: {"state": {"user_id": user}},
    "metadata": lambda user: {"config": {"metadata": {"user_id": user}}},
}
LLAMAINDEX = {
    "store": lambda user: {"user_id": user},
    "agent's state": lambda user: {"state": {"user_id": user}},
}


@pytest.fixture(params=[*LANGCHAIN, *LLAMAINDEX])
def run_as(request, tools):
    """Has an agent make one call, with its user named in each of the ways."""

    async def run_as(user, call):
        if request.param in LANGCHAIN:
            return in_langchain(to_langchain(tools), call, **LANGCHAIN[request.param](user))
        events = await llamaindex_events(tools, call, LLAMAINDEX[request.param](user))
        return next(e.tool_output.content for e in events if isinstance(e, ToolCallResult))

    return run_as


async def test_a_users_memories_are_theirs_alone(run_as, store):
    await run_as("ann", SAVE)
    assert "4711" in await run_as("ann", SEARCH)
    assert "4711" not in await run_as("bob", SEARCH)
    assert [memory.namespace for memory in store.export()] == ["ann"]


async def test_a_user_that_is_named_but_unusable_is_refused(run_as, store):
    for user in ("", " ", None, True, 1.5, ["ann"], {"id": "ann"}, ()):
        assert "its user_id must be" in await run_as(user, SAVE), user
    assert not [*store.export()]


@pytest.mark.parametrize(
    ("options", "user"),
    [
        ({}, None),
        (configured(user_id=0), 0),
        (configured(user_id=UUID(int=1)), UUID(int=1)),
        (served("ann", "ann"), "ann"),
        (served("", ""), None),
        (served("", None), None),
        (served("", "ann"), "ann"),
        (served("ann", "ann") | {"context": Settings(None)}, "ann"),
        (served("bob", "ann"), ("bob", "ann")),
        (configured(user_id="ann") | {"context": Settings("guest")}, ("guest", "ann")),
        (configured(user_id="ann") | {"state": {"user_id": "bob"}}, "ann"),
    ],
)
def test_who_the_user_is(tools, store, options, user):
    in_langchain(to_langchain(tools), SAVE, **options)
    assert [memory.namespace for memory in store.export()] == [user]


def test_a_context_function_wins(tools, store):
    adapted = to_langchain(tools, context=lambda runtime: CallContext("bob"))
    in_langchain(adapted, SAVE, **configured(user_id=""))
    assert [memory.namespace for memory in store.export()] == ["bob"]


def test_a_tool_that_a_node_calls_by_hand_has_the_runs_user(tools, store):
    def node(state):
        save.invoke(SAVE[1])

    [save] = to_langchain(tools.only(["memory_save"]))
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    graph.invoke({"messages": []}, context={"user_id": "ann"})
    assert [memory.namespace for memory in store.export()] == ["ann"]


async def test_a_step_that_is_editing_its_state_can_call_a_tool(tools, store):
    class Saving(Workflow):
        @step
        async def save(self, ctx: Context, start: StartEvent) -> StopEvent:
            await ctx.store.set("user_id", "ann")
            async with ctx.store.edit_state():
                await save.acall(content="awaited")
                save.call(content="blocking")
            return StopEvent()

    [save] = to_llamaindex(tools.only(["memory_save"]))
    await Saving().run()
    assert [memory.namespace for memory in store.export()] == ["ann", "ann"]


def test_the_drop_ins_know_the_user(tools, events):
    adapted = [*FileManagementToolkit(registry=tools).get_tools(), ShellTool(registry=tools)]
    for call in (("list_directory", {}), ("terminal", {"commands": "ls"})):
        in_langchain(adapted, call, **configured(user_id="ann"))
        assert events[-1].context.user == "ann"
        assert "its user_id must be" in in_langchain(adapted, call, **configured(user_id=""))


@pytest.mark.parametrize("way", ["config", "dataclass"])
def test_the_deepagents_backend_knows_the_user(tools, events, way):
    deepagents = pytest.importorskip("deepagents")
    from toolkeep.deepagents import WorkspaceBackend

    model = langchain_model([[("ls", {"path": "/"})]])
    agent = deepagents.create_deep_agent(model, backend=WorkspaceBackend(tools))
    agent.invoke({"messages": ["Go."]}, **LANGCHAIN[way]("ann"))
    assert {event.context.user for event in events} == {"ann"}
    refused = agent.invoke({"messages": ["Go."]}, **LANGCHAIN[way](""))
    assert "its user_id must be" in refused["messages"][-2].text


@pytest.mark.parametrize("way", ["config", "dataclass", "state"])
def test_langchain_shows_a_working_note_to_its_user_alone(tools, store, way):
    class Prompts(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **_):
            self.last = [message.text for message in messages[0]]

    def shown_to(user, call):
        options, prompts = LANGCHAIN[way](user), Prompts()
        options.setdefault("config", {})["callbacks"] = [prompts]
        middleware = [langchain.WorkingMemory(store)]
        in_langchain(to_langchain(tools), call, middleware=middleware, **options)
        return notes(prompts.last)

    store.set_note("Nobody's plan")
    assert shown_to("ann", NOTE) == ["Ann's plan"]
    assert shown_to("bob", SEARCH) == shown_to("", SEARCH) == []


async def test_llamaindex_shows_a_working_note_to_its_user_alone(tools, store):
    async def shown_to(user, call):
        memory = Memory.from_defaults(memory_blocks=[llamaindex.WorkingMemory(store)])
        events = await llamaindex_events(tools, call, {"user_id": user}, memory=memory)
        *_, last = (event for event in events if isinstance(event, AgentInput))
        return notes(message.content or "" for message in last.input)

    if metadata.version("llama-index-workflows") == "2.22.1":
        pytest.skip("any run with a Memory fails in this release")
    store.set_note("Nobody's plan")
    assert await shown_to("ann", NOTE) == ["Ann's plan"]
    assert await shown_to("bob", SEARCH) == await shown_to("", SEARCH) == []


@pytest.mark.parametrize("context", [None, CallContext(session="t"), CallContext(7)])
def test_a_checkpoint_covers_a_run_that_named_its_user(tools, ws, context):
    before = tools.checkpoint(context=context)
    in_langchain(to_langchain(tools), WRITE, **configured(user_id=7, thread_id="t"))
    assert "+one" in tools.diff(before, context=context)
    assert "removed: a" in tools.restore(before, context=context).text
    assert not (ws / "a").exists()


async def test_an_mcp_server_knows_the_user_of_a_token(tools, store):
    pytest.importorskip("mcp_types")
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client
    from mcp.server.auth.provider import AccessToken
    from mcp.server.auth.settings import AuthSettings

    from toolkeep.mcp import to_mcp

    async def verify_token(token):
        return AccessToken(token=token, client_id="app", scopes=[], subject=token)

    url = "http://127.0.0.1:8000/mcp"  # served in this process, with no socket
    app = to_mcp(tools).streamable_http_app(
        auth=AuthSettings(issuer_url=url, resource_server_url=None),
        token_verifier=SimpleNamespace(verify_token=verify_token),
        json_response=True,
    )
    async with app.router.lifespan_context(app):
        for user in ("ann", "bob"):
            headers = {"Authorization": f"Bearer {user}"}
            async with (
                httpx2.AsyncClient(transport=httpx2.ASGITransport(app), headers=headers) as http,
                Client(streamable_http_client(url, http_client=http)) as client,
            ):
                await client.call_tool(*SAVE)
    assert [memory.namespace for memory in store.export()] == ["ann", "bob"]


def test_a_users_checkpoint_covers_nobody_else(tools, ws):
    before = tools.checkpoint(context=CallContext("ann"))
    for user in ("ann", "bob", None):
        write = {"path": str(user), "content": "one\n"}
        tools.execute("write_file", write, context=CallContext(user))
    tools.restore(before)
    assert sorted(path.name for path in ws.iterdir()) == ["None", "bob"]


def test_a_user_who_is_named_by_a_number_can_undo(ws):
    with workspace_tools(ws, preset="developer") as tools:
        for call in (WRITE, ("undo", {})):
            answer = in_langchain(to_langchain(tools), call, **configured(user_id=7, thread_id="t"))
    assert "removed: a" in answer
