"""What the adapters read of each framework beyond its public interface is still there."""

import asyncio
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.types import Command, Send, interrupt
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.tools import FunctionTool
from workflows import Context, Workflow, step
from workflows.events import HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent

from benchmarks.runners import ASK
from examples.scripted import langchain_model, llamaindex_model
from toolkeep._core.versions import is_older
from toolkeep.langchain import _approval, ask_by_interrupt, to_langchain
from toolkeep.langchain import _internals as langchain
from toolkeep.llamaindex import _internals as llamaindex
from toolkeep.llamaindex._positions import step_context

THREAD = {"configurable": {"thread_id": "t"}}
TWO_CALLS = [[("probe", {}), ("probe", {})]]


def probing(look, seen):
    @tool
    def probe(runtime: ToolRuntime) -> str:
        """Probe."""
        seen[runtime.tool_call_id] = look(runtime)
        return "ok"

    return probe


def in_agent(look):
    seen = {}
    create_agent(langchain_model(TWO_CALLS), [probing(look, seen)]).invoke(ASK)
    return [seen[key] for key in sorted(seen)]


def test_a_call_knows_its_send():
    assert in_agent(lambda runtime: langchain.index_of_send(runtime.config)) == [0, 1]
    assert in_agent(lambda runtime: langchain.outer_nodes(runtime.config)) == [[], []]


def test_a_call_knows_the_others_that_its_step_was_sent():
    for sent in in_agent(lambda runtime: langchain.calls_sent(runtime.config)):
        assert {number: call["id"] for number, call in sent.items()} == {
            0: "call_0_0",
            1: "call_0_1",
        }


def test_a_task_knows_the_first_hook_before_the_model():
    seen = {}
    hooks = [before_model(name=name)(lambda state, runtime: None) for name in "ba"]
    probe = probing(lambda runtime: langchain.first_node_before_model(runtime.config), seen)
    create_agent(langchain_model(TWO_CALLS), [probe], middleware=hooks).invoke(ASK)
    assert set(seen.values()) == {"b.before_model"}


def test_a_resumed_task_knows_what_the_finished_ones_wrote():
    def look(runtime):
        if runtime.tool_call_id == "call_0_1":
            interrupt("Sure?")
        config = runtime.config
        return langchain.answered_before_resume(config), langchain.channels_written(config)

    seen = {}
    tools = [probing(look, seen)]
    agent = create_agent(langchain_model(TWO_CALLS), tools, checkpointer=InMemorySaver())
    agent.invoke(ASK, THREAD)
    agent.invoke(Command(resume=True), THREAD)
    assert seen["call_0_1"] == ({"call_0_0"}, {"messages"})


def test_the_calls_of_a_step_are_tasks_of_their_own():
    one, other = in_agent(lambda runtime: langchain.task_of(runtime.config))
    assert one.step == other.step and one.id != other.id


def test_a_resumed_task_is_the_same_and_knows_its_question():
    looks = []

    def look(runtime):
        looks.append(
            (langchain.task_of(runtime.config), langchain.pending_interrupts(runtime.config))
        )
        interrupt("Sure?")

    model = langchain_model([[("probe", {})]])
    agent = create_agent(model, [probing(look, {})], checkpointer=InMemorySaver())
    agent.invoke(ASK, THREAD)
    agent.invoke(Command(resume=True), THREAD)
    assert looks == [(looks[0][0], []), (looks[0][0], ["Sure?"])]


@pytest.mark.parametrize("found", [None, []])
def test_an_approval_fails_closed_when_its_question_cannot_be_found(make, ws, monkeypatch, found):
    tools = to_langchain(make(tools={"ask": ["write_file"]}, approve=ask_by_interrupt))
    model = langchain_model([[("write_file", {"path": "f", "content": ""})]])
    agent = create_agent(model, tools, checkpointer=InMemorySaver())
    agent.invoke(ASK, THREAD)
    monkeypatch.setattr(_approval, "pending_interrupts", lambda config: found)
    state = agent.invoke(Command(resume=True), THREAD)
    assert "can't tell" in state["messages"][2].content and not (ws / "f").exists()


def test_we_know_whether_a_jump_runs_answered_calls_again():
    seen = []

    @before_model(can_jump_to=["tools"])
    def jump_once(state, runtime):
        return {"jump_to": "tools"} if not seen else None

    @wrap_tool_call
    def note(request, handler):
        seen.append(request.tool_call["id"])
        return handler(request)

    calls = [{"id": id_, "name": "probe", "args": {}} for id_ in "ab"]
    messages = [AIMessage("", tool_calls=calls), ToolMessage("ok", tool_call_id="a")]
    agent = create_agent(langchain_model([]), [probing(id, {})], middleware=[jump_once, note])
    agent.invoke({"messages": messages})
    assert ("a" in seen) == langchain.JUMP_RUNS_WHOLE_TURN


def test_a_tool_node_takes_one_call_with_the_state():
    seen, call = {}, {"id": "a", "name": "probe", "args": {}, "type": "tool_call"}
    graph = StateGraph(MessagesState)
    graph.add_node("tools", ToolNode([probing(lambda runtime: runtime.state, seen)]))
    graph.add_conditional_edges(
        START, lambda _: Send("tools", langchain.task_input(call, {"k": 1}))
    )
    graph.compile().invoke(ASK)
    assert seen == {"a": {"k": 1}}


def test_injected_parameters_and_async_code_are_told():
    @tool
    async def own(word: str, runtime: ToolRuntime, state: Annotated[dict, InjectedState]):
        """Own."""

    class Plain(BaseTool):
        def _run(self): ...

    assert set(langchain.injected_parameters(own)) == {"runtime", "state"}
    tools = [own, probing(id, {}), Plain(name="plain", description="")]
    assert list(map(langchain.has_async_code, tools)) == [True, False, False]


def test_a_function_tools_async_code_is_told():
    def plain(): ...

    async def own(): ...

    tools = map(FunctionTool.from_defaults, [own, plain])
    assert list(map(llamaindex.has_async_code, tools)) == [True, False]


async def test_a_steps_context_is_found_from_its_tasks_too():
    class Flow(Workflow):
        @step
        async def look(self, ctx: Context, event: StartEvent) -> StopEvent:
            found = await asyncio.to_thread(step_context)
            return StopEvent(found.store is ctx.store)

    assert await Flow().run() and step_context() is None


@pytest.mark.skipif(is_older("llama-index-workflows", "2.22.1"), reason="it numbers no events")
async def test_calls_are_numbered_in_the_models_order():
    numbers = {}

    async def probe(n: int):
        numbers[n] = llamaindex.work_item_number()

    llm = llamaindex_model([[("probe", {"n": n}) for n in range(3)]])
    await FunctionAgent(tools=[probe], llm=llm).run("Go.")
    assert 0 < numbers[0] < numbers[1] < numbers[2]


async def test_the_log_of_a_run_shows_questions_and_responses():
    class Flow(Workflow):
        @step
        async def ask(self, ctx: Context, event: StartEvent) -> StopEvent:
            await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(), "sure")
            return StopEvent(list(llamaindex.tick_log(ctx)))

    handler, response = Flow().run(), HumanResponseEvent(response="yes")
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            handler.ctx.send_event(response)
    ticks = await handler
    assert sum(map(llamaindex.asks_in, ticks)) == 1
    assert any(llamaindex.event_sent_in(tick) is response for tick in ticks)


async def test_a_fresh_run_has_no_restored_calls():
    seen = []

    async def probe():
        seen.append(llamaindex.is_among_restored_calls(step_context()))

    await FunctionAgent(tools=[probe], llm=llamaindex_model(TWO_CALLS)).run("Go.")
    assert seen == [False, False]


def test_the_deepagents_backend_finds_its_tasks_state_and_runtime():
    pytest.importorskip("deepagents")
    from toolkeep.deepagents._internals import task_state

    task, _ = in_agent(lambda runtime: task_state(runtime.config))
    assert task.state["messages"][-1].tool_calls and "messages" in task.channels
    assert task.runtime.execution_info.task_id
