"""LangChain's own tools, under a registry."""

import asyncio
import base64
import threading
from typing import Annotated, Any

import pytest
from langchain.agents import AgentState, create_agent
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

from benchmarks.runners import ASK
from examples.scripted import langchain_model
from tests.adapters.conftest import registry_of
from toolkeep import ConfigError, ReadPath, ShellCommand, Tier, Url, WritePath
from toolkeep.langchain import InOrder, from_langchain, to_langchain
from toolkeep.llamaindex import to_llamaindex

THREAD = {"configurable": {"thread_id": "t"}}
TOKEN = "open-sesame-1234"


def adopted(*tools, **options):
    return to_langchain(registry_of(map(from_langchain, tools)), **options)


def call(made, **args):
    return made.invoke({"type": "tool_call", "id": "1", "name": made.name, "args": args})


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def invoke(agent, *args, **options):
        if request.param == "sync":
            return agent.invoke(*args, **options)
        return asyncio.run(agent.ainvoke(*args, **options))

    return invoke


class Shop(AgentState):
    basket: str
    coupon: str


@tool
def look(
    word: str,
    runtime: ToolRuntime[str, Any],
    config: RunnableConfig,
    basket: Annotated[str, InjectedState("basket")],
    store: Annotated[BaseStore, InjectedStore()],
    call_id: Annotated[str, InjectedToolCallId],
) -> str:
    """Look around."""
    thread = config["configurable"]["thread_id"]
    return f"{word} {runtime.context} {thread} {basket} {type(store).__name__} {call_id}"


def test_injected_values_arrive_and_the_model_cannot_send_them(invoke):
    events = []
    tools = to_langchain(registry_of([from_langchain(look)], on_event=events.append))
    assert list(tools[0].args) == ["word"]
    model = langchain_model([[("look", {"word": "hi", "basket": "forged"})]])
    agent = create_agent(model, tools, state_schema=Shop, store=InMemoryStore())
    state = invoke(agent, ASK | {"basket": "tea"}, THREAD, context="u1")
    assert state["messages"][2].content == "hi u1 t tea InMemoryStore call_0_0"
    assert events[-1].call.args == {"word": "hi"}


def test_a_value_that_the_program_injects_arrives():
    @tool
    def greet(word: str, user: Annotated[str, InjectedToolArg]) -> str:
        """Greet."""
        return f"{word} {user}"

    assert adopted(greet)[0].invoke({"word": "hi", "user": "u1"}) == "hi u1"


def test_elsewhere_a_tool_says_what_it_lacks():
    result = registry_of([from_langchain(look)]).execute("look", {"word": "hi"})
    assert result.is_error and "only a LangChain agent" in result.text


def test_a_command_updates_the_state_in_order_and_its_message_is_masked(make, invoke):
    @tool
    def add(item: str, runtime: ToolRuntime) -> Command:
        """Add to the basket."""
        message = ToolMessage(f"added with TOKEN={TOKEN}", tool_call_id=runtime.tool_call_id)
        return Command(update={"basket": runtime.state["basket"] + item, "messages": [message]})

    registry = make(tools={"mask_output": True}).only([])
    registry.register(from_langchain(add))
    model = langchain_model([[("add", {"item": item}) for item in "abc"]])
    agent = create_agent(model, to_langchain(registry), state_schema=Shop, middleware=[InOrder()])
    state = invoke(agent, ASK | {"basket": ""})
    assert state["basket"] == "abc"
    assert state["messages"][2].content.startswith("added") and TOKEN not in str(state)


def test_an_artifact_blocks_and_return_direct_are_kept(invoke):
    blocks = [{"type": "text", "text": "a", "id": "x"}, {"type": "file", "url": "file:///a.pdf"}]

    @tool(response_format="content_and_artifact", return_direct=True)
    def report() -> tuple:
        """Report."""
        return blocks, {"rows": [1]}

    last = invoke(create_agent(langchain_model([[("report", {})]]), adopted(report)), ASK)
    assert (last["messages"][-1].content, last["messages"][-1].artifact) == (blocks, {"rows": [1]})


@pytest.mark.parametrize("handled", [True, False])
def test_a_failure_is_flagged(handled):
    def fail():
        raise ToolException("no stock")

    made = StructuredTool.from_function(fail, description="Fail.", handle_tool_error=handled)
    message = call(adopted(made)[0])
    assert message.status == "error" and message.content.endswith("no stock")


def test_the_schema_defaults_and_metadata_are_the_tools_own():
    class Line(BaseModel):
        count: int = Field(ge=1, description="How many.")

    @tool
    def order(lines: list[Line], notes: dict, size: tuple[int, int] = (1, 2)) -> str:
        """Order."""
        return f"{lines[0].count} {notes} {size}"

    order.metadata, order.tags = {"team": "shop"}, ["shop"]
    (made,) = adopted(order)
    ours, own = (convert_to_openai_function(each)["parameters"] for each in (made, order))
    assert ours["required"] == own["required"]
    count = {"type": "integer", "description": "How many. (minimum: 1)"}
    assert ours["properties"]["lines"]["items"]["properties"] == {"count": count}
    assert (made.metadata["team"], made.tags) == ("shop", ["shop"])
    assert call(made, lines=[{"count": 2}], notes={"a": 1}).content == "2 {'a': 1} (1, 2)"
    assert "minimum of 1" in call(made, lines=[{"count": 0}], notes={}).content


class Shout(BaseTool):
    name: str = "shout.loud"
    description: str = ""

    def _run(self, text: str):
        return text.upper()


@tool
async def whisper(text: str) -> str:
    """Whisper."""
    return text.lower()


def test_every_kind_of_tool_works_in_every_runner(run):
    registry = registry_of(
        map(from_langchain, [Shout(), whisper, Tool("flip", str.swapcase, "Flip.")])
    )
    turn = [("shout_loud", {"text": "a"}), ("whisper", {"text": "B"}), ("flip", {"__arg1": "c"})]
    assert run(registry, turn) == ["A", "b", "C"]


@pytest.mark.parametrize("images", [True, False])
def test_an_image_reaches_both_frameworks_only_when_asked_for(images):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n picture").decode()

    @tool
    def shot() -> list:
        """Take a picture."""
        return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]

    registry = registry_of([from_langchain(shot)])
    message = call(to_langchain(registry, images=images)[0])
    output = to_llamaindex(registry, images=images)[0].call()
    for shown in (str(message.content), str(output.blocks)):
        assert (data in shown, "can't be shown" in shown) == (images, not images)


def test_its_own_interrupt_pauses_the_graph(invoke):
    @tool
    def confirm() -> str:
        """Ask."""
        return interrupt("Sure?")

    model = langchain_model([[("confirm", {})]])
    agent = create_agent(model, adopted(confirm), checkpointer=InMemorySaver())
    assert invoke(agent, ASK, THREAD)["__interrupt__"][0].value == "Sure?"
    assert invoke(agent, Command(resume="quite"), THREAD)["messages"][2].content == "quite"


async def test_a_plain_tool_past_its_deadline_holds_back_the_next_write():
    release, done = threading.Event(), []

    @tool
    def write(wait: bool) -> str:
        """Write."""
        if wait:
            release.wait(60)
        done.append(wait)
        return "ok"

    registry = registry_of([from_langchain(write, timeout=0.05)])
    assert "timed out" in (await registry.aexecute("write", {"wait": True})).text
    assert "still running" in (await registry.aexecute("write", {"wait": False})).text
    assert not done
    release.set()


@tool
def act(paths: list[str] | None = None, target: str = ".env", command: str = "", url: str = ""):
    """Act."""
    return repr([paths, target])


@pytest.mark.parametrize(
    ("effects", "args", "refusal"),
    [
        ({"paths": ReadPath}, {"paths": ["a", "../b"]}, "leads outside"),
        ({"target": ReadPath}, {}, "hidden"),
        ({"target": WritePath}, {"target": ".git/config"}, "protected"),
        ({"command": ShellCommand}, {"command": "ls; sudo ls"}, "sudo"),
        ({"url": Url}, {"url": "file:///notes.txt"}, "http"),
    ],
)
def test_the_policy_judges_declared_effects(make, ws, effects, args, refusal):
    (ws / ".env").write_text("KEY=1\n")
    registry = make(deny=["sudo"])
    registry.register(from_langchain(act, effects=effects))
    decision = registry.check("act", args)
    assert decision.verdict == "deny" and refusal in decision.reason


def test_a_tool_with_effects_gets_plain_strings(tools, ws):
    tools.register(from_langchain(act, effects={"paths": ReadPath, "target": WritePath}))
    assert tools.execute("act", {"paths": ["a"], "target": "b"}).text == f"[['{ws}/a'], '{ws}/b']"


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: from_langchain(act, effects={"path": WritePath}), "paths, target"),
        (lambda: from_langchain(act, effects={"target": str}), "WritePath"),
        (lambda: from_langchain(act, tier=Tier.READ_ONLY, effects={"target": WritePath}), "read-"),
        (lambda: from_langchain([act]), "call it on each"),
        (lambda: registry_of([act]), "from_langchain"),
    ],
)
def test_a_mistake_says_what_works(build, named):
    with pytest.raises(ConfigError, match=named):
        build()
