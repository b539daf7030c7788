"""Order holds or the call fails: a later call never overtakes an earlier one in silence."""

import asyncio
import threading
import time
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelCallLimitMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool as foreign
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt
from llama_index.core.objects import ObjectRetriever
from llama_index.core.tools import FunctionTool

from benchmarks.runners import ASK, LANGCHAIN, LLAMAINDEX, tool_node_graph
from examples.scripted import langchain_model
from toolkeep._runtime.ordering import turns
from toolkeep.langchain import (
    FileManagementToolkit,
    InOrder,
    ShellTool,
    _steps,
    _watcher,
    ask_by_interrupt,
    to_langchain,
)
from toolkeep.llamaindex import _positions as llamaindex_steps
from toolkeep.llamaindex import to_llamaindex

THREAD = {"configurable": {"thread_id": "t"}}
# Long enough for a call that doesn't wait to get ahead. A right result doesn't depend on it.
HEAD_START = 0.2


@dataclass
class Kit:
    tools: list
    path: str = "path"
    content: str = "content"
    shell: tuple = ("shell_exec", "command")

    def append(self, text):
        return "write_file", {self.path: "f", self.content: text, "append": True}

    def run(self, command):
        return self.shell[0], {self.shell[1]: command}


@pytest.fixture(autouse=True)
def fresh_names():
    """Tools are known by name across the process, and other tests give ours any name."""
    earlier = set(_watcher.our_names)
    _watcher.our_names.clear()
    yield
    _watcher.our_names.update(earlier)


@pytest.fixture
def kit(make, preset):
    return Kit(to_langchain(make(preset, approve=lambda _: True)))


@pytest.fixture
def drop_ins(ws):
    tools = [*FileManagementToolkit(root_dir=ws).get_tools(), ShellTool(root_dir=ws)]
    return Kit(tools, "file_path", "text", ("terminal", "commands"))


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def invoke(agent, given=ASK, **config):
        if request.param == "sync":
            return agent.invoke(given, THREAD | config)
        return asyncio.run(agent.ainvoke(given, THREAD | config))

    return invoke


@pytest.fixture
def theirs(ws):
    """The user's own tools, as plain functions."""

    def save(text: str) -> str:
        """Append slowly."""
        time.sleep(HEAD_START)
        with open(ws / "f", "a") as file:
            file.write(text)
        return "saved"

    def look() -> str:
        """Read."""
        return (ws / "f").read_text()

    return save, look


class Around(AgentMiddleware):
    """Calls `before` with each call, and answers the call itself if that returns text."""

    def __init__(self, before):
        self.before = before

    def wrap_tool_call(self, request, handler):
        return self.answer(request, self.before(request.tool_call)) or handler(request)

    async def awrap_tool_call(self, request, handler):
        text = await asyncio.to_thread(self.before, request.tool_call)
        return self.answer(request, text) or await handler(request)

    def answer(self, request, text):
        return text and ToolMessage(text, tool_call_id=request.tool_call["id"])


def agent_of(tools, turn, *middleware):
    model = langchain_model([turn])
    return create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())


def node_of(tools, turn, around=None):
    names = ("wrap_tool_call", "awrap_tool_call") if around else ()
    options = {name: getattr(around, name) for name in names}
    return tool_node_graph(langchain_model([turn]), tools, options, checkpointer=InMemorySaver())


def results(state):
    found = [message for message in state["messages"] if message.type == "tool"]
    return [message.text for message in sorted(found, key=lambda m: m.tool_call_id)]


def is_first(call):
    return call["id"] == "call_0_0"


def check_a_held_write_comes_first(kit, invoke, build, seconds):
    hold = Around(lambda call: time.sleep(seconds * is_first(call)))
    state = invoke(build(kit.tools, [kit.append("written"), kit.run("cat f")], hold))
    assert "written" in results(state)[1]


def check_their_write_comes_first(kit, theirs, run):
    turn = [("save", {"text": "mine"}), kit.run("cat f")]
    assert "mine" in run([*kit.tools, foreign(theirs[0])], [turn])[1]


@pytest.mark.slow
def test_a_command_waits_for_a_write_that_middleware_holds_for_six_seconds(kit):
    check_a_held_write_comes_first(kit, lambda agent: agent.invoke(ASK, THREAD), agent_of, 6)


@pytest.mark.slow
@pytest.mark.parametrize("build", [agent_of, node_of])
def test_a_drop_in_waits_for_a_write_that_middleware_holds(drop_ins, invoke, build):
    check_a_held_write_comes_first(drop_ins, invoke, build, 1.5)


def test_a_command_waits_for_the_users_own_tool(kit, theirs):
    check_their_write_comes_first(kit, theirs, LANGCHAIN["create_agent, sync"])


@pytest.mark.parametrize("runner", LANGCHAIN)
def test_a_drop_in_waits_for_the_users_own_tool(drop_ins, theirs, runner):
    check_their_write_comes_first(drop_ins, theirs, LANGCHAIN[runner])


@pytest.mark.parametrize("runner", LANGCHAIN)
@pytest.mark.parametrize("is_async", [False, True])
def test_the_users_own_tool_waits_for_a_command(drop_ins, theirs, runner, is_async):
    async def alook():
        return theirs[1]()

    look = foreign(theirs[1])
    look.coroutine = alook if is_async else None
    turn = [drop_ins.run(f"sleep {HEAD_START}; printf ours > f"), ("look", {})]
    assert LANGCHAIN[runner]([*drop_ins.tools, look], [turn])[1] == "ours"


@pytest.mark.parametrize("build", [agent_of, node_of])
def test_the_users_own_tools_still_run_together(drop_ins, invoke, build):
    barrier = threading.Barrier(2, timeout=20)
    meet = foreign("meet", description="Meet.")(lambda: str(barrier.wait()))
    turn = [drop_ins.append("a"), ("meet", {}), ("meet", {})]
    assert sorted(results(invoke(build([*drop_ins.tools, meet], turn)))[1:]) == ["0", "1"]


def many_looks_after_a_write(kit, look, build):
    turn = [kit.append("a"), *[(look.name, {})] * 40]
    agent = build([*kit.tools, look], turn)
    running = agent.ainvoke(ASK, THREAD | {"callbacks": [BaseCallbackHandler()]})
    return results(asyncio.run(asyncio.wait_for(running, 60)))[1:]


@pytest.mark.parametrize("build", [agent_of, node_of])
def test_waiting_tools_leave_the_loop_a_thread(drop_ins, theirs, build):
    looks = many_looks_after_a_write(drop_ins, foreign(theirs[1]), build)
    assert all(text == "a" or (build is node_of and "Send it again" in text) for text in looks)


def test_the_users_tool_never_overtakes_if_another_agent_has_ours_by_that_name(
    drop_ins, theirs, tools
):
    to_langchain(tools)
    looks = many_looks_after_a_write(drop_ins, foreign("search_files")(theirs[1]), agent_of)
    assert "a" in looks and all(text == "a" or "Send it again" in text for text in looks)


def test_calls_that_never_reach_a_tool_hold_nothing_up(drop_ins, theirs, invoke, ws):
    answer_the_first = Around(lambda call: "No." if is_first(call) else None)
    turn = [drop_ins.append("a"), ("unknown", {}), ("save", {}), drop_ins.append("b")]
    invoke(agent_of([*drop_ins.tools, foreign(theirs[0])], turn, answer_the_first))
    assert (ws / "f").read_text() == "b"


def test_in_a_bare_node_unknown_and_invalid_calls_hold_nothing_up(drop_ins, theirs, invoke, ws):
    turn = [("unknown", {}), ("save", {}), ("write_file", {}), drop_ins.append("b")]
    invoke(node_of([*drop_ins.tools, foreign(theirs[0])], turn))
    assert (ws / "f").read_text() == "b"


@pytest.mark.parametrize(
    ("build", "limit"), [(agent_of, "RUNNING_TIMEOUT"), (node_of, "ARRIVAL_TIMEOUT")]
)
def test_a_call_that_has_waited_too_long_is_not_run(
    drop_ins, invoke, ws, monkeypatch, build, limit
):
    class SecondEnded(BaseCallbackHandler):
        def on_tool_error(self, *_, **__):
            has_ended.set()

    def hold(call):
        assert not is_first(call) or has_ended.wait(20)

    has_ended = threading.Event()
    monkeypatch.setattr(turns, limit, 0.05)
    agent = build(drop_ins.tools, [drop_ins.append("a"), drop_ins.append("b")], Around(hold))
    state = invoke(agent, callbacks=[SecondEnded()])
    assert "send this one again" in results(state)[1] and (ws / "f").read_text() == "a"


class Twice(AgentMiddleware):
    """Makes the first call again after a pause, as a retry does."""

    def wrap_tool_call(self, request, handler):
        if is_first(request.tool_call):
            handler(request)
            time.sleep(HEAD_START)
        return handler(request)

    async def awrap_tool_call(self, request, handler):
        if is_first(request.tool_call):
            await handler(request)
            await asyncio.sleep(HEAD_START)
        return await handler(request)


class AskForCapitals(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        if request.tool_call["args"]["text"].isupper():
            interrupt(request.tool_call["args"]["text"])
        return handler(request)

    async def awrap_tool_call(self, request, handler):
        return await self.wrap_tool_call(request, handler)


@pytest.fixture(params=["absent", "first", "last"])
def among(request):
    """A list of middleware with `InOrder` at some place in it."""
    places = {"absent": ([], []), "first": ([InOrder()], []), "last": ([], [InOrder()])}
    before, after = places[request.param]
    return lambda middleware: [*before, middleware, *after]


def test_a_retry_keeps_its_place(drop_ins, invoke, ws, among):
    invoke(agent_of(drop_ins.tools, [*map(drop_ins.append, "ab")], *among(Twice())))
    assert (ws / "f").read_text() == "aab"


def test_no_call_is_lost_to_middleware_that_ends_the_run(drop_ins, invoke, ws, among):
    limit = ModelCallLimitMiddleware(run_limit=1)
    invoke(agent_of(drop_ins.tools, [*map(drop_ins.append, "abc")], *among(limit)))
    assert (ws / "f").read_text() == "abc"


def test_approval_middleware_asks_once_for_each_call(drop_ins, theirs, invoke, ws, among):
    turn = [*map(drop_ins.append, "aBc"), ("save", {"text": "d"}), drop_ins.append("E")]
    agent = agent_of([*drop_ins.tools, foreign(theirs[0])], turn, *among(AskForCapitals()))
    asked, state = [], invoke(agent)
    assert (ws / "f").read_text() == "a"
    while questions := state.get("__interrupt__"):
        asked += [question.value for question in questions]
        state = invoke(agent, Command(resume={question.id: True for question in questions}))
    assert sorted(asked) == ["B", "E"] and (ws / "f").read_text() == "aBcdE"


@pytest.mark.parametrize("is_first_hook", [True, False])
def test_a_call_sees_the_state_that_an_earlier_one_set_or_is_not_run(invoke, is_first_hook):
    @foreign
    def count(runtime: ToolRuntime) -> Command:
        """Count the messages."""
        answer = ToolMessage(str(len(runtime.state["messages"])), tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [answer]})

    middleware = [InOrder(), ModelCallLimitMiddleware(run_limit=1)]
    if not is_first_hook:
        middleware.reverse()
    first, second = results(invoke(agent_of([count], [("count", {})] * 2, *middleware)))
    assert first == "2" and (second == "3" if is_first_hook else "Send it again" in second)


def test_a_bare_node_is_not_paused_where_the_users_tool_would_run_again(make, theirs, invoke, ws):
    kit = Kit(to_langchain(make(tools={"ask": ["write_file"]}, approve=ask_by_interrupt)))
    turn = [("save", {"text": "a"}), kit.append("b")]
    state = invoke(node_of([*kit.tools, foreign(theirs[0])], turn))
    assert "first call of your next turn" in results(state)[1] and (ws / "f").read_text() == "a"


@pytest.mark.parametrize("build", [agent_of, node_of])
def test_the_users_tool_pauses_with_an_earlier_call(make, theirs, invoke, ws, build, caplog):
    kit = Kit(to_langchain(make(tools={"ask": ["write_file"]}, approve=ask_by_interrupt)))
    agent = build([*kit.tools, foreign(theirs[0])], [kit.append("a"), ("save", {"text": "b"})])
    assert len(invoke(agent)["__interrupt__"]) == 1 and not (ws / "f").exists()
    _steps._paused.clear()  # as if the resume came to another process
    invoke(agent, Command(resume=True))
    assert (ws / "f").read_text() == "ab" and not caplog.text


@pytest.mark.parametrize("runner", LLAMAINDEX)
def test_in_llamaindex_a_command_waits_for_the_users_own_tool(make, preset, theirs, runner):
    ours = to_llamaindex(make(preset, approve=lambda _: True))
    turn = [("save", {"text": "mine"}), ("shell_exec", {"command": "cat f"})]
    assert "mine" in LLAMAINDEX[runner]([*ours, FunctionTool.from_defaults(theirs[0])], [turn])[1]


@pytest.mark.parametrize("runner", LLAMAINDEX)
def test_a_slow_tool_retriever_changes_no_order(tools, runner):
    class Slow(ObjectRetriever):
        def __init__(self):
            pass

        async def aretrieve(self, query):
            await asyncio.sleep(HEAD_START * (query == "write_file"))
            return to_llamaindex(tools)

    turn = [("write_file", {"path": "f", "content": "new"}), ("read_file", {"path": "f"})]
    assert LLAMAINDEX[runner]([], [turn], tool_retriever=Slow())[1].endswith("new")


@pytest.mark.parametrize("runner", LLAMAINDEX)
def test_in_llamaindex_the_user_is_told_once_of_a_tool_that_cannot_be_held(
    tools, theirs, runner, monkeypatch
):
    monkeypatch.setattr(llamaindex_steps, "_has_warned", False)
    offered = [*to_llamaindex(tools), FunctionTool.from_defaults(theirs[0])]
    turn = [("shell_exec", {"command": f"sleep {HEAD_START}"}), ("save", {"text": "a"})]
    with pytest.warns(UserWarning, match="save started before.*from_llamaindex") as caught:
        LLAMAINDEX[runner](offered, [turn, turn])
    assert sum("toolkeep" in str(each.message) for each in caught) == 1
