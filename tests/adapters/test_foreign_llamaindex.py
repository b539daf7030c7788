"""LlamaIndex's own tools, under a registry."""

import pytest
from llama_index.core import Document, SummaryIndex
from llama_index.core.agent.workflow import FunctionAgent, ToolCallResult
from llama_index.core.llms import MockLLM
from llama_index.core.tools import FunctionTool, QueryEngineTool, ToolOutput
from llama_index.core.tools.tool_spec.base import BaseToolSpec
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent

from examples.scripted import llamaindex_model
from tests.adapters.conftest import registry_of
from toolkeep import ConfigError
from toolkeep.langchain import to_langchain
from toolkeep.llamaindex import from_llamaindex, to_llamaindex


def agent_with(tools, *turn):
    adopted = to_llamaindex(registry_of(map(from_llamaindex, tools)))
    return FunctionAgent(tools=adopted, llm=llamaindex_model([list(turn)]))


async def outputs(tools, *turn):
    events = agent_with(tools, *turn).run("Go.").stream_events()
    return [event.tool_output async for event in events if isinstance(event, ToolCallResult)]


async def add(ctx: Context, item: str) -> str:
    """Add to the basket."""
    await ctx.store.set("basket", basket := await ctx.store.get("basket", "") + item)
    return basket


async def test_the_context_arrives_and_calls_keep_their_order():
    tool = FunctionTool.from_defaults(add)
    results = await outputs([tool], *(("add", {"item": item}) for item in "abcdef"))
    assert max((each.content for each in results), key=len) == "abcdef"
    assert list(from_llamaindex(tool).schema["properties"]) == ["item"]


def test_elsewhere_a_tool_says_what_it_lacks():
    registry = registry_of([from_llamaindex(FunctionTool.from_defaults(add))])
    assert "only a LlamaIndex workflow" in to_langchain(registry)[0].invoke({"item": "a"})


async def test_a_query_engine_keeps_its_source_nodes_and_returns_directly():
    index = SummaryIndex.from_documents([Document(text="Kettles leak.")])
    engine = index.as_query_engine(llm=MockLLM(max_tokens=2))
    tool = QueryEngineTool.from_defaults(engine, "manual", "The manual.", return_direct=True)
    answer = await agent_with([tool], ("manual", {"input": "Kettles?"})).run("Go.")
    assert str(answer) == "text text"
    assert [source.node.text for source in answer.raw.source_nodes] == ["Kettles leak."]


class Case(BaseToolSpec):
    spec_functions = ("upper", "lower")

    def upper(self, text: str) -> str:
        """Upper case."""
        return text.upper()

    async def lower(self, text: str) -> str:
        """Lower case."""
        return text.lower()


def test_the_tools_of_a_spec_work_in_every_runner(run):
    registry = registry_of(map(from_llamaindex, Case().to_tool_list()))
    assert run(registry, [("upper", {"text": "a"}), ("lower", {"text": "B"})]) == ["A", "b"]


def test_a_whole_spec_is_told_what_works():
    with pytest.raises(ConfigError, match="to_tool_list"):
        from_llamaindex(Case())


async def test_an_error_flag_and_an_exception_are_kept():
    def flagged(_):
        return ToolOutput("a", "no stock", raw_input={}, is_error=True)

    def fail():
        raise KeyError("kettle")

    tools = [
        FunctionTool.from_defaults(lambda: None, name="a", description="A.", callback=flagged),
        FunctionTool.from_defaults(fail),
    ]
    results = {each.tool_name: each for each in await outputs(tools, ("a", {}), ("fail", {}))}
    assert results["a"].is_error and results["a"].content == "error: no stock"
    assert results["fail"].is_error and isinstance(results["fail"].exception, KeyError)


def test_a_bound_argument_cannot_be_sent():
    def query(text: str, key: str) -> str:
        """Query."""
        return text + key

    tool = FunctionTool.from_defaults(query, partial_params={"key": "k"})
    registry = registry_of([from_llamaindex(tool)])
    assert registry.execute("query", {"text": "a"}).text == "ak"
    assert "unknown argument" in registry.execute("query", {"text": "a", "key": "x"}).text


@pytest.mark.parametrize(("value", "kept"), [({"a": 1}, True), (object(), False)])
def test_langchain_gets_only_an_artifact_that_a_checkpointer_can_save(value, kept):
    tool = FunctionTool.from_defaults(lambda: value, name="get", description="Get.")
    (made,) = to_langchain(registry_of([from_llamaindex(tool)]))
    message = made.invoke({"type": "tool_call", "id": "1", "name": "get", "args": {}})
    assert (message.content, message.artifact) == (str(value), value if kept else None)


async def test_its_own_question_reaches_the_stream():
    async def confirm(ctx: Context) -> str:
        """Ask."""
        answer = await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(), "sure")
        return answer.response

    tool = FunctionTool.from_defaults(confirm, return_direct=True)
    handler = agent_with([tool], ("confirm", {})).run("Go.")
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            handler.ctx.send_event(HumanResponseEvent(response="quite"))
    assert str(await handler) == "quite"
