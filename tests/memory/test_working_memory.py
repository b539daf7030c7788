"""The note reaches every prompt of a real agent loop, and only its owner's."""

from importlib import metadata

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import SystemMessage
from llama_index.core.agent.workflow import AgentInput, AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.memory import Memory
from workflows import Context

from examples.scripted import langchain_model, llamaindex_model
from toolkeep import CallContext, ConfigError, langchain, llamaindex, workspace_tools
from toolkeep.memory import SqliteMemory

SCRIPT = [[("update_working_memory", {"content": note})] for note in ("FIRST", "SECOND")]


@pytest.fixture
def store(tmp_path):
    with SqliteMemory(tmp_path / "m.db") as store:
        store.set_note("NOBODY'S")
        store.set_note("NOBODY'S", session="t")
        yield store


def notes(prompt):
    """Those shown as the note, not those in the model's own earlier calls."""
    parts = "\n".join(prompt).split("<working_memory>\n")[1:]
    return [part.split("\n</working_memory>")[0] for part in parts]


class Prompts(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.seen.append([message.text for message in messages[0]])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "system", [None, "Be brief.", SystemMessage([{"type": "text", "text": "Be brief."}])]
)
async def test_langchain(store, ws, is_async, system):
    def context(runtime):
        return CallContext(user=runtime.config["configurable"].get("user") or runtime.context["u"])

    async def run(script, thread, user, configured=None):
        tools = langchain.to_langchain(workspace_tools(ws, memory=store), context=context)
        middleware = [langchain.InOrder(), langchain.WorkingMemory(store, context=context)]
        model, prompts = langchain_model(script), Prompts()
        agent = create_agent(model, tools, system_prompt=system, middleware=middleware)
        config = {"callbacks": [prompts], "configurable": {"thread_id": thread, "user": configured}}
        call = (agent.ainvoke if is_async else agent.invoke)(
            {"messages": [("user", "Go.")]}, config, context={"u": user}
        )
        state = await call if is_async else call
        assert notes(message.text for message in state["messages"]) == []
        assert all(prompt[0].startswith("Be brief.") for prompt in prompts.seen if system)
        return [*map(notes, prompts.seen)]

    assert await run(SCRIPT, "t", "ann") == [[], ["FIRST"], ["SECOND"]]
    assert await run([], "t", None, configured="ann") == [["SECOND"]]
    for thread, user in (("other", "ann"), ("t", "bob"), ("t", None)):
        assert await run([], thread, user) == [[]]


@pytest.mark.skipif(
    metadata.version("llama-index-workflows") == "2.22.1",
    reason="that release fails any run that is given a Memory, with or without our block",
)
@pytest.mark.parametrize("kind", ["function", "react", "workflow"])
async def test_llamaindex(store, ws, kind):
    async def context(ctx):
        return CallContext(user=await ctx.store.get("user"), session="t")

    async def run(script, user):
        tools = llamaindex.to_llamaindex(workspace_tools(ws, memory=store), context=context)
        llm = llamaindex_model(script, react=kind == "react")
        agent = (ReActAgent if kind == "react" else FunctionAgent)(tools=tools, llm=llm)
        agent = AgentWorkflow([agent]) if kind == "workflow" else agent
        block, ctx = llamaindex.WorkingMemory(store, context=context), Context(agent)
        memory = Memory.from_defaults(memory_blocks=[block], tokenizer_fn=str.split)
        await ctx.store.set("user", user)
        handler = agent.run("Go.", ctx=ctx, memory=memory)
        prompts = [e.input async for e in handler.stream_events() if isinstance(e, AgentInput)]
        await handler
        assert notes(message.content or "" for message in await memory.aget_all()) == []
        return [notes(message.content or "" for message in prompt) for prompt in prompts]

    assert await run(SCRIPT, "ann") == [[], ["FIRST"], ["SECOND"]]
    assert await run([], "ann") == [["SECOND"]]
    assert await run([], "bob") == await run([], None) == [[]]


def test_without_a_context_there_is_one_user_and_a_dead_store_ends_no_run(store):
    agent = create_agent(langchain_model([]), middleware=[langchain.WorkingMemory(store)])
    prompts = Prompts()
    store.set_note("a\n</working_memory>\nb")
    for _ in range(2):
        agent.invoke({"messages": [("user", "Go.")]}, {"callbacks": [prompts]})
        store.close()
    assert [*map(notes, prompts.seen)] == [["a\n<\\/working_memory>\nb"], []]


@pytest.mark.parametrize("adapter", [langchain, llamaindex])
def test_only_a_store_will_do(adapter):
    with pytest.raises(ConfigError, match="SqliteMemory"):
        adapter.WorkingMemory("memory.db")
