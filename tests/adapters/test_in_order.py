"""Other people's tools, approvals and resumes."""

import asyncio
import inspect
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool as foreign
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from benchmarks.runners import ASK, tool_node_graph
from examples import custom_graph, scripted
from examples.scripted import langchain_model
from toolkeep import Decision, tool, workspace_tools
from toolkeep.langchain import InOrder, _steps, to_langchain

pytestmark = pytest.mark.filterwarnings("error:toolkeep")


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    config = {"configurable": {"thread_id": "t"}}
    if request.param == "sync":
        return lambda agent, given: agent.invoke(given, config)
    return lambda agent, given: asyncio.run(agent.ainvoke(given, config))


@pytest.fixture
def log():
    return []


@pytest.fixture
def kit(make, log):
    """`ours` and `theirs` note a letter; the earlier the letter, the longer they take."""

    def note(letter: str) -> str:
        """Note a letter."""
        time.sleep(max(0, ord("f") - ord(letter)) / 200)
        log.append(letter)
        return letter

    def kit(direct=False, **options):
        registry = make(**options).only([])
        registry.register(tool(name="ours")(note))
        made = [*to_langchain(registry), foreign("theirs")(note)]
        for each in made:
            each.return_direct = direct
        return made

    return kit


class AskEachCall(AgentMiddleware):
    def __init__(self, tool_name):
        self.tool_name = tool_name

    def refusal(self, call):
        if call["name"] == self.tool_name and interrupt(call)["type"] != "approve":
            return ToolMessage("No.", tool_call_id=call["id"], name=call["name"], status="error")
        return None

    def wrap_tool_call(self, request, handler):
        return self.refusal(request.tool_call) or handler(request)

    async def awrap_tool_call(self, request, handler):
        return self.refusal(request.tool_call) or await handler(request)


def ask_for_each_call_of(name):
    """LangChain's own middleware, on the releases where it can do that."""
    if "interrupt_mode" in inspect.signature(HumanInTheLoopMiddleware.__init__).parameters:
        return HumanInTheLoopMiddleware({name: True}, interrupt_mode="per_call")
    return AskEachCall(name)


def turn(letters):
    """Capitals are calls of `theirs`."""
    return [("theirs" if c.isupper() else "ours", {"letter": c.lower()}) for c in letters]


def agent_for(calls, tools, *middleware, **options):
    model = langchain_model([calls])
    return create_agent(
        model, tools, middleware=middleware, checkpointer=InMemorySaver(), **options
    )


def test_other_peoples_tools_are_ordered_too(kit, log, invoke):
    limit = ModelCallLimitMiddleware(run_limit=2)
    state = invoke(agent_for(turn("AbCDe"), kit(), InOrder(), limit), ASK)
    assert log == list("abcde") == [m.content for m in state["messages"][2:-1]]
    assert list(state) == ["messages"] and state["messages"][-1].content == "Done."


def test_tools_named_as_read_only_run_together(invoke):
    barrier = threading.Barrier(2, timeout=20)
    meet = foreign("meet", description="Meet.")(lambda: str(barrier.wait()))
    state = invoke(agent_for([("meet", {})] * 2, [meet], InOrder(read_only=["meet"])), ASK)
    assert {m.content for m in state["messages"][2:4]} == {"0", "1"}


def test_no_call_is_dropped_when_the_turn_ends_the_run(kit, log, invoke):
    class Answer(BaseModel):
        """The answer."""

        text: str

    calls = [*turn("Ab"), ("Answer", {"text": "x"}), *turn("Cd")]
    agent = agent_for(calls, kit(), InOrder(), response_format=ToolStrategy(Answer))
    assert invoke(agent, ASK)["structured_response"] == Answer(text="x")
    invoke(agent_for(turn("AbCd"), kit(direct=True), InOrder()), ASK)
    assert log == list("abcdabcd")


@pytest.mark.parametrize("middleware", [[], [InOrder()]])
def test_no_call_is_dropped_when_ids_repeat(kit, log, invoke, monkeypatch, middleware):
    monkeypatch.setattr(scripted, "_calls", lambda _, calls: [("same", *call) for call in calls])
    invoke(agent_for(turn("abc"), kit(), *middleware), ASK)
    assert log == list("abc")


@pytest.mark.parametrize("middleware", [[], [InOrder()]])
def test_approval_of_a_whole_turn(kit, log, invoke, middleware):
    agent = agent_for(turn("abcd"), kit(), *middleware, HumanInTheLoopMiddleware({"ours": True}))
    assert invoke(agent, ASK)["__interrupt__"] and not log
    edit = {"type": "edit", "edited_action": {"name": "ours", "args": {"letter": "x"}}}
    decisions = [{"type": "approve"}, {"type": "reject"}, edit, {"type": "approve"}]
    invoke(agent, Command(resume={"decisions": decisions}))
    assert log == list("axd")


def converse(agent, invoke, answer, forget=False):
    """Answer each question until the run ends. Returns the questions."""
    asked, state = [], invoke(agent, ASK)
    while pending := state.get("__interrupt__"):
        (question,) = pending
        asked.append(question.value)
        if forget:  # as if the resume came to another process
            _steps._paused.clear()
        state = invoke(agent, Command(resume=answer(question.value)))
    assert sum(message.type == "tool" for message in state["messages"]) == 5
    return asked


@pytest.mark.parametrize("direct", [False, True])
def test_approval_of_each_call(kit, log, invoke, direct):
    human = ask_for_each_call_of("theirs")
    agent = agent_for(turn("aBCdE"), kit(direct), InOrder(), human)

    def answer(question):
        return {"type": "reject" if question["args"]["letter"] == "c" else "approve"}

    asked = converse(agent, invoke, answer, forget=not direct)
    assert [question["args"]["letter"] for question in asked] == list("bce")
    assert log == list("abde")


@pytest.mark.parametrize("graph", ["InOrder", "tools alone", "ToolNode", "custom"])
def test_an_approver_that_interrupts(kit, log, invoke, graph):
    def approve(request):
        letter = request.call.args["letter"]
        return letter in "ad" or interrupt(letter) == "yes"

    tools, saver = kit(tools={"ask": ["ours"]}, approve=approve), InMemorySaver()
    model = langchain_model([turn("abcde")])
    agent = {
        "InOrder": lambda: agent_for(turn("abcde"), tools, InOrder()),
        "tools alone": lambda: agent_for(turn("abcde"), tools),
        "ToolNode": lambda: tool_node_graph(model, tools, checkpointer=saver),
        "custom": lambda: custom_graph.build(model, tools, saver),
    }[graph]()
    asked = converse(
        agent, invoke, lambda c: "no" if c == "c" else "yes", graph in ("InOrder", "custom")
    )
    assert asked == list("bce") and log == list("abde")


def test_new_input_during_a_pending_approval_runs_nothing(kit, log, invoke):
    human = ask_for_each_call_of("theirs")
    agent = agent_for(turn("aBc"), kit(), InOrder(), human)
    assert invoke(agent, ASK)["__interrupt__"]
    state = invoke(agent, {"messages": [("user", "Never mind.")]})
    assert log == ["a"] and "__interrupt__" not in state


def test_a_long_turn_fits_the_default_step_limit(kit, log, invoke):
    invoke(agent_for(turn("z" * 40), kit(), InOrder()), ASK)
    assert len(log) == 40


def test_no_call_is_dropped_when_the_structured_output_is_invalid(kit, log, invoke):
    class Answer(BaseModel):
        """The answer."""

        n: int

    calls = [*turn("ab"), ("Answer", {"n": "x"})]
    invoke(agent_for(calls, kit(), InOrder(), response_format=ToolStrategy(Answer)), ASK)
    assert log == list("ab")


@pytest.mark.parametrize("name", ["write_file", "read_file"])
def test_in_a_bare_tool_node_each_answer_goes_to_its_own_call(ws, invoke, name):
    class AskUnlessWritten:
        def check(self, tool, call, context):
            return Decision("allow" if (ws / call.args["path"]).read_text() == "new" else "ask")

    for path in "abcde":
        (ws / path).write_text("old")
    tools = workspace_tools(
        ws, policy=AskUnlessWritten(), approve=lambda r: interrupt(r.call.args["path"]) == "yes"
    )
    more = {"content": "new"} if name == "write_file" else {}
    model = langchain_model([[(name, {"path": path, **more}) for path in "abcde"]])
    agent = tool_node_graph(model, to_langchain(tools), checkpointer=InMemorySaver())
    assert converse(agent, invoke, lambda path: "yes" if path in "ad" else "no") == list("abcde")
    messages = agent.get_state({"configurable": {"thread_id": "t"}}).values["messages"]
    assert [m.status == "error" for m in messages[2:7]] == [False, True, True, False, True]
