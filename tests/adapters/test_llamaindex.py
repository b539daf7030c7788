import asyncio

import pytest
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent, ToolCallResult
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai import OpenAI, OpenAIResponses

from examples.scripted import llamaindex_model
from tests.adapters.conftest import check_strict
from toolkeep import CallContext, Tool
from toolkeep.llamaindex import ToolActivity, to_llamaindex
from toolkeep.llamaindex._internals import step_context


def appends(letters):
    return [("write_file", {"path": "f", "content": c, "append": True}) for c in letters]


def test_the_tools_are_function_tools_with_a_tier_and_a_whole_schema(tools, ws):
    read = to_llamaindex(tools)[0]
    assert isinstance(read, FunctionTool) and read.metadata.safety_tier == "read_only"
    schema = read.metadata.get_parameters_dict()
    assert schema == read.metadata.fn_schema.model_json_schema()
    assert list(schema["properties"]) == list(tools.schemas()[0]["parameters"]["properties"])
    assert read(path="f").is_error
    (ws / "f").write_text("a")
    assert read("f").content == read.fn(path="f") == "     1\ta"


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("strict", [False, True])
async def test_the_real_openai_client_completes_a_run(tools, openai, strict, streaming):
    openai.script = [[*appends("abcd"), ("read_file", {"path": "f", "offset": None})]]
    llm = OpenAI(model="gpt-4o", api_base=openai.url, strict=strict, max_retries=0)
    agent = FunctionAgent(tools=to_llamaindex(tools), llm=llm, streaming=streaming)
    assert str(await agent.run("Go.")) == "Done."
    answers = {m.get("tool_call_id"): m["content"] for m in openai.requests[1]["messages"]}
    assert answers["c04"] == "     1\tabcd"
    sent = [spec["function"] for spec in openai.requests[0]["tools"]]
    assert [spec.pop("strict") for spec in sent] == [strict] * len(tools)
    assert [list(spec["parameters"]["properties"]) for spec in sent] == [
        list(tool.schema["properties"]) for tool in tools
    ]


def test_strict_schemas_can_be_asked_for(tools):
    llm = OpenAIResponses(model="gpt-4o", api_key="none", strict=True)
    for spec in llm._prepare_chat_with_tools(to_llamaindex(tools, strict=True))["tools"]:
        check_strict(spec["parameters"])


async def test_a_react_agent_works(tools, ws):
    llm = llamaindex_model([[call] for call in appends("ab")], react=True)
    assert str(await ReActAgent(tools=to_llamaindex(tools), llm=llm).run("Go.")) == "Done."
    assert (ws / "f").read_text() == "ab"


async def test_the_context_comes_from_the_store_and_progress_goes_to_the_stream(tools):
    async def context(ctx):
        return CallContext(user=await ctx.store.get("user"))

    def who(context: CallContext):
        context.progress(context.user)

    tools.register(Tool("who", "Who.", {}, who))
    agent = FunctionAgent(
        tools=to_llamaindex(tools, context=context, events=True),
        llm=llamaindex_model([[("who", {})]]),
    )
    ctx = Context(agent)
    await ctx.store.set("user", "u1")
    handler = agent.run("Go.", ctx=ctx)
    events = [e async for e in handler.stream_events() if isinstance(e, ToolActivity)]
    assert [event.kind for event in events] == ["decision", "start", "progress", "end"]
    assert events[2].text == events[2].user == "u1" and events[3].output_bytes == 2


async def test_an_awaited_approver_keeps_order_in_a_long_turn(make, ws):
    async def approve(request):
        await asyncio.sleep(0.005)
        return request.call.args["content"] != "c"

    tools = make(tools={"ask": ["write_file"]}, approve=approve)
    await FunctionAgent(
        tools=to_llamaindex(tools), llm=llamaindex_model([appends("abcdefghijkl")])
    ).run("Go.")
    assert (ws / "f").read_text() == "abdefghijkl"


async def test_no_call_overtakes_one_that_waits_for_an_event(make, ws):
    async def approve(request):
        letter = request.call.args["content"]
        answer = await step_context().wait_for_event(
            HumanResponseEvent,
            waiter_id=letter,
            waiter_event=InputRequiredEvent(letter=letter),
            requirements={"letter": letter},
        )
        return answer.yes

    tools = make(tools={"ask": ["write_file"]}, approve=approve)
    agent = FunctionAgent(
        tools=to_llamaindex(tools), llm=llamaindex_model([appends("abcdefghijkl")])
    )
    handler, refused = agent.run("Go."), []
    async for event in handler.stream_events():
        if isinstance(event, ToolCallResult) and event.tool_output.is_error:
            refused.append(event.tool_output.content)
            if len(refused) == 11:
                handler.ctx.send_event(HumanResponseEvent(letter="a", yes=True))
    await handler
    assert (ws / "f").read_text() == "a"
    assert all("still waiting for an answer" in text for text in refused)


async def test_cancelling_the_run_stops_the_call_and_the_rest_of_its_turn(tools, ws):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            stopped.set()

    tools.register(Tool("wait", "Wait.", {}, wait))
    llm = llamaindex_model([[("wait", {}), *appends("abcdef")]])
    handler = FunctionAgent(tools=to_llamaindex(tools), llm=llm).run("Go.")
    await started.wait()
    await handler.cancel_run()
    await stopped.wait()
    await asyncio.gather(handler, return_exceptions=True)
    assert not (ws / "f").exists()
