"""What programs that were written for a framework's own tools expect of ours."""

import asyncio
import inspect

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_model_call
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from llama_index.core.agent.workflow import AgentInput, CodeActAgent, FunctionAgent
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span_handlers import SimpleSpanHandler
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent

from benchmarks.runners import ASK
from examples.scripted import langchain_model, llamaindex_model
from tests.adapters.conftest import registry_of
from toolkeep import CallContext, Image, Result, Tool, ToolError, workspace_tools
from toolkeep.langchain import InOrder, ask_by_interrupt, to_langchain
from toolkeep.llamaindex import ApprovalEvent, ask_by_event, to_llamaindex

THREAD = {"configurable": {"thread_id": "t"}}


def appends(letters):
    return [("write_file", {"path": "f", "content": c, "append": True}) for c in letters]


def tool_call(name, **args):
    return {"type": "tool_call", "id": "1", "name": name, "args": args}


def test_a_langchain_tool_has_a_function_and_a_plain_schema(tools):
    made = {tool.name: tool for tool in to_langchain(tools)}
    made["write_file"].func("a", content="x")
    read = made["read_file"]
    assert read.func(path="a") == "     1\tx" and "leads outside" in read.func(path="../a")
    schema = tools.schemas(["read_file"])[0]["parameters"]
    assert list(read.args_schema["properties"]) == list(schema["properties"])
    assert read.args_schema["required"] == ["path"]


def test_arguments_may_have_any_name(run):
    names = ["runtime", "config", "schema", "_id", "from", "a-b", "self", "args", "model_config"]
    schema = {"properties": {name: {"type": "string"} for name in names}}
    registry = registry_of([Tool("odd", "Odd.", schema, lambda **args: "".join(args.values()))])
    assert run(registry, [("odd", dict(zip(names, "123456789", strict=True)))]) == ["123456789"]


async def test_a_code_act_agent_shows_real_signatures(tools, ws):
    adapted = to_llamaindex(tools.only(["write_file", "move_file"]))
    agent = CodeActAgent(lambda code: "", tools=adapted, llm=llamaindex_model([]))
    events = [e async for e in agent.run("Go.").stream_events() if isinstance(e, AgentInput)]
    prompt = events[-1].input[0].content
    assert "def move_file(source: str, destination: str) -> str:" in prompt
    assert adapted[1].metadata.description in prompt and "    destination: " in prompt
    assert inspect.signature(adapted[0].real_fn).parameters["append"].default is False
    adapted[0].real_fn("f", "a")
    assert (ws / "f").read_text() == "a"


@pytest.mark.parametrize(("path", "failed"), [("../x", True), (".", False)])
async def test_a_denied_call_is_an_error_in_a_langchain_trace(tools, path, failed):
    (made,) = to_langchain(tools.only("list_files"))
    collector, call = RunCollectorCallbackHandler(), tool_call("list_files", path=path)
    config = {"callbacks": [collector]}
    messages = [made.invoke(call, config), await made.ainvoke(call, config)]
    assert [message.status == "error" for message in messages] == [failed] * 2
    assert ["leads outside" in (run.error or "") for run in collector.traced_runs] == [failed] * 2


@pytest.mark.parametrize(("path", "failed"), [("../x", True), (".", False)])
async def test_a_denied_call_is_an_error_in_a_llamaindex_trace(tools, monkeypatch, path, failed):
    (made,) = to_llamaindex(tools.only("list_files"))
    spans = SimpleSpanHandler()
    monkeypatch.setattr(get_dispatcher(), "span_handlers", [spans])
    outputs = [made(path=path), await made.acall(path=path)]
    assert [output.is_error for output in outputs] == [failed] * 2
    assert (len(spans.dropped_spans), len(spans.completed_spans)) == ((2, 0) if failed else (0, 2))


@pytest.mark.parametrize("images", [True, False])
def test_images_and_artifacts_become_each_frameworks_own_and_stay_out_of_events(images):
    result = Result("a chart", images=(Image(b"PIXELS", "image/png"),), artifact={"rows": "ROWS"})
    events = []
    registry = registry_of([Tool("draw", "Draw.", {}, lambda: result)], on_event=events.append)
    message = to_langchain(registry, images=images)[0].invoke(tool_call("draw"))
    output = to_llamaindex(registry, images=images)[0].call()
    assert message.artifact == output.raw_output == {"rows": "ROWS"}
    if images:
        assert message.content[1] == {
            "type": "image",
            "base64": "UElYRUxT",
            "mime_type": "image/png",
        }
        assert output.blocks[1].resolve_image().read() == b"PIXELS"
    else:
        assert message.content == output.content and "image/png, 6 bytes" in output.content
    logged = str([event.to_dict() for event in events])
    assert not any(word in logged for word in ("PIXELS", "UElYRUxT", "ROWS"))


def test_retry_middleware_does_not_multiply_our_retries():
    tries = []

    def flaky():
        tries.append(1)
        raise ToolError("busy", retryable=True)

    tools = to_langchain(registry_of([Tool("flaky", "Flaky.", {}, flaky)]))
    middleware = [InOrder(), ToolRetryMiddleware(initial_delay=0)]
    state = create_agent(langchain_model([[("flaky", {})]]), tools, middleware=middleware).invoke(
        ASK
    )
    assert len(tries) == 3 and state["messages"][2].status == "error"


def test_each_user_is_offered_only_their_own_tools(ws):
    agents = {"reader": {"tools": ["read_file"]}, "writer": {"tools": ["read_file", "write_file"]}}
    tools = workspace_tools(ws, config={"agents": agents}, agent=lambda context: context.user)
    offered = []

    @wrap_model_call
    def own_tools_only(request, handler):
        own = tools.offered_to(CallContext(user=request.runtime.context))
        offered.append([tool for tool in request.tools if tool.name in own])
        return handler(request.override(tools=offered[-1]))

    agent = create_agent(langchain_model([]), to_langchain(tools), middleware=[own_tools_only])
    for user, table in agents.items():
        agent.invoke(ASK, context=user)
        own = to_llamaindex(tools.offered_to(CallContext(user=user)))
        assert [t.name for t in offered[-1]] == [t.metadata.name for t in own] == table["tools"]


EDIT = {"type": "edit", "edited_action": {"name": "write_file", "args": {"path": "other"}}}


@pytest.mark.parametrize(
    ("decisions", "told"),
    [
        ([{"type": "approve"}], "1 byte"),
        ([{"type": "reject", "message": "not now"}], "They said: not now"),
        ([EDIT], '"path": "other"'),
        ([{"type": "approve"}, {"type": "reject"}], "did not approve"),
        ([], "did not approve"),
    ],
)
def test_a_screen_for_human_in_the_loop_middleware_can_answer(make, ws, decisions, told):
    tools = to_langchain(make(tools={"ask": ["write_file"]}, approve=ask_by_interrupt))
    agent = create_agent(langchain_model([appends("a")]), tools, checkpointer=InMemorySaver())
    (question,) = agent.invoke(ASK, THREAD)["__interrupt__"]
    (action,), (review,) = question.value["action_requests"], question.value["review_configs"]
    assert action["name"] == review["action_name"] == "write_file"
    assert action["args"]["content"] == "a" and "+a" in action["description"]
    state = agent.invoke(Command(resume={"decisions": decisions}), THREAD)
    assert told in state["messages"][2].content
    assert (ws / "f").exists() == (decisions == [{"type": "approve"}])


def agent_that_asks(registry, turn, *others):
    return FunctionAgent(tools=[*to_llamaindex(registry), *others], llm=llamaindex_model([turn]))


async def test_a_screen_for_input_required_events_can_answer(make, ws):
    registry = make(tools={"ask": ["write_file"]}, approve=ask_by_event)
    handler = agent_that_asks(registry, appends("abcdef")).run("Go.")
    answers = iter(["yes", "no", " Y\n", "yes, but not that", True, ""])
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            assert "write_file" in event.prefix
            handler.ctx.send_event(HumanResponseEvent(response=next(answers)))
    await handler
    assert (ws / "f").read_text() == "ace"


@pytest.mark.parametrize("by_id", [True, False])
async def test_one_response_answers_one_of_two_open_questions(make, ws, by_id):
    ran = []
    registry = make(tools={"ask": ["look"]}, approve=ask_by_event)
    schema = {"properties": {"n": {"type": "integer"}}}
    registry.register(Tool("look", "Look.", schema, lambda n: ran.append(n), tier="read_only"))
    handler = agent_that_asks(registry, [("look", {"n": 1}), ("look", {"n": 2})]).run("Go.")
    asked = []
    async for event in handler.stream_events():
        if isinstance(event, ApprovalEvent) and len(asked := [*asked, event]) == 2:
            for each in reversed(asked) if by_id else asked:
                fields = {"id": each.id} if by_id else {}
                handler.ctx.send_event(HumanResponseEvent(response="n=2" in each.preview, **fields))
    await handler
    assert ran == [2]


async def test_a_yes_that_may_be_for_another_tools_question_approves_nothing(make, ws):
    async def confirm(ctx: Context) -> str:
        """Ask."""
        await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(), "sure")
        return "sure"

    registry = make(tools={"ask": ["write_file"]}, approve=ask_by_event)
    handler, asked = (
        agent_that_asks(registry, [*appends("a"), ("confirm", {})], confirm).run("Go."),
        0,
    )
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent) and (asked := asked + 1) == 2:
            handler.ctx.send_event(HumanResponseEvent(response="yes"))
    await asyncio.wait_for(handler, 60)
    assert not (ws / "f").exists()
