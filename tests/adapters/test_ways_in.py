"""`route_in_order` for a bare `ToolNode`, and `SandboxPolicy` for `ShellToolMiddleware`."""

import asyncio
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from benchmarks.runners import ASK
from examples.scripted import langchain_model
from tests.sandbox.agent import new_marker, running
from tests.waiting import wait_until
from toolkeep import ConfigError
from toolkeep.langchain import SandboxPolicy, ask_by_interrupt, route_in_order, to_langchain

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.mark.parametrize("is_async", [False, True])
def test_the_router_orders_every_tool_also_across_an_approval(make, ws, is_async):
    @tool
    def own(letter: str) -> str:
        """Append, after a while."""
        time.sleep((ord("z") - ord(letter)) / 2000)
        with open(ws / "f", "a") as file:
            return str(file.write(letter))

    calls = [("own", {"letter": letter}) for letter in "abcdefghij"]
    calls[4] = ("write_file", {"path": "f", "content": "e", "append": True})
    model = langchain_model([calls])
    tools = [own, *to_langchain(make(tools={"ask": ["write_file"]}, approve=ask_by_interrupt))]
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools)).add_edge(START, "model").add_edge("tools", "model")
    app = graph.add_conditional_edges("model", route_in_order, ["tools", END]).compile(
        InMemorySaver()
    )
    for given, written in ((ASK, "abcd"), (Command(resume=True), "abcdefghij")):
        state = asyncio.run(app.ainvoke(given, THREAD)) if is_async else app.invoke(given, THREAD)
        assert (ws / "f").read_text() == written
    assert len(state["messages"]) == 13 and state["messages"][-1].text == "Done."


def in_shell(tools, root, *calls, **options):
    policy = SandboxPolicy(tools, **options)
    middleware = ShellToolMiddleware(root, execution_policy=policy, env={"STAGE": "test"})
    turns = [[("shell", {"command": call} if isinstance(call, str) else call)] for call in calls]
    agent = create_agent(langchain_model(turns), middleware=[middleware])
    return [each.text for each in agent.invoke(ASK)["messages"] if each.type == "tool"]


def test_the_middlewares_shell_keeps_its_state_is_confined_and_can_be_undone(
    level, make, ws, canary
):
    (ws / ".env").write_text("API_KEY=Zq8xLm3vRt7wPk2n\n")
    (ws / "log").write_text("Zq8xLm3vRt7wPk2n\n")
    tools = make(None)
    before = tools.checkpoint()
    texts = in_shell(
        tools,
        ws,
        "mkdir sub; cd sub; export A=1",
        "echo $A $STAGE > made; cat made",
        f"cat {canary} ../.env ../log; echo x > {canary}",
        {"restart": True},
        "pwd",
    )
    assert texts[1].strip() == "1 test" and texts[4].strip() == str(ws)
    assert "API_KEY=" in texts[2] and "Zq8x" not in texts[2] and "CANARY" not in texts[2]
    assert "removed: sub/made" in tools.restore(before).text and canary.read_text() == "CANARY\n"


@pytest.mark.slow
def test_a_command_that_times_out_there_leaves_no_process(level, make, ws):
    marker = new_marker()
    texts = in_shell(make(None), ws, f"sleep {marker}", "echo again", command_timeout=1)
    assert "timed out" in texts[0] and texts[1].strip() == "again"
    wait_until(lambda: not running(marker))


def test_a_shell_that_the_rules_refuse_is_not_started(full, make, ws, canary):
    with pytest.raises(ConfigError, match="must lie in the workspace"):
        in_shell(make(None), canary.parent, "pwd")
    for tools in (make("strict"), make(None).only("read_file")):
        with pytest.raises(ConfigError, match="could not start"):
            in_shell(tools, ws, "pwd")
