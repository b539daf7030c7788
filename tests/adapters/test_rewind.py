"""The files follow LangGraph's time travel."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.sandbox.agent import new_marker, running
from tests.waiting import wait_until
from toolkeep.langchain import InOrder, Rewind, ask_by_interrupt, to_langchain

THREAD = {"configurable": {"thread_id": "t"}}
MARKER = new_marker()
JOB = f"echo >> log; sleep {MARKER}"
OTHERS = {
    "-": {"name": "delete_file", "args": {"path": "old"}},
    "<": {"name": "undo", "args": {}},
    "&": {"name": "shell_exec", "args": {"command": JOB, "background": True}},
}


class Appender(BaseChatModel):
    """Appends each letter of the user's message to a file, but for those in `OTHERS`."""

    @property
    def _llm_type(self):
        return "appender"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        calls = [
            OTHERS.get(letter)
            or {"name": "write_file", "args": {"path": "f", "content": letter, "append": True}}
            for letter in (messages[-1].text if messages[-1].type == "human" else "")
        ]
        calls = [call | {"id": f"{len(messages)}-{n}"} for n, call in enumerate(calls)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


@pytest.fixture(params=["sync", "async"])
def app(request, make, ws):
    class App:
        def __init__(self):
            tools = make(None, tools={"ask": ["delete_file"]}, approve=ask_by_interrupt)
            middleware = [InOrder(), Rewind(tools)]
            self.agent = create_agent(
                Appender(), to_langchain(tools), middleware=middleware, checkpointer=InMemorySaver()
            )

        def run(self, given, config=THREAD):
            """Returns the file afterwards."""
            given = {"messages": [given]} if isinstance(given, str) else given
            if request.param == "sync":
                self.agent.invoke(given, config)
            else:
                asyncio.run(self.agent.ainvoke(given, config))
            return (ws / "f").read_text() if (ws / "f").exists() else None

        def now(self):
            return self.agent.get_state(THREAD).config

        def point(self, messages, node):
            states = self.agent.get_state_history(THREAD)
            alike = (s for s in states if len(s.values.get("messages", ())) == messages)
            return next(state.config for state in alike if node in state.next)

    return App


def test_editing_a_message_and_switching_back(app, ws):
    app = app()
    app.run("a")
    after_a = app.now()
    assert app.run("bc") == "abc"
    after_bc = app.now()
    (ws / "mine").write_text("the user's")
    assert app.run("x", after_a) == "ax"
    after_x = app.now()
    assert app.run("d", after_bc) == "abcd"
    assert app.run("", after_x) == "ax" and (ws / "mine").read_text() == "the user's"


def test_editing_the_first_message(app):
    app = app()
    app.run("ab")
    assert app.run("x", app.point(0, "__start__")) == "x"


@pytest.mark.parametrize(
    ("messages", "node"), [(5, "model"), (6, "tools"), (8, "InOrder.before_model"), (8, "model")]
)
def test_regenerating_from_any_step_does_no_work_twice_and_loses_none(app, messages, node):
    app = app()
    app.run("a")
    app.run("bc")
    point = app.point(messages, node)
    app.run("d")
    assert app.run(None, point) == "abc"


def test_a_resume_and_the_next_message_take_nothing_back(app, ws):
    app = app()
    (ws / "old").touch()
    assert app.run("a-b") == "a"
    assert app.run(Command(resume="yes")) == "ab" and not (ws / "old").exists()
    assert app.run("c") == "abc"


def test_the_users_own_edit_and_another_threads_work_are_spared(app, ws):
    app = app()
    app.run("a")
    after_a = app.now()
    app.run("b")
    (ws / "f").write_text("the user's ")
    assert app.run("x", after_a) == "the user's x"
    assert app.run("y", {"configurable": {"thread_id": "other"}}) == "the user's xy"
    assert app.run("", after_a) == "the user's xy"


def test_a_thread_id_that_a_new_checkpointer_uses_again_takes_nothing_back(app):
    app().run("a")
    assert app().run("b") == "ab"


def test_a_turn_that_is_left_while_an_approval_waits_goes_back(app, ws):
    app = app()
    (ws / "old").touch()
    app.run("a")
    after_a = app.now()
    assert app.run("b-") == "ab"
    assert app.run(None, app.point(5, "model")) == "ab"
    assert app.run("x", after_a) == "ax"


def test_the_models_undo_follows_the_branch_that_it_is_on(app):
    app = app()
    app.run("a")
    after_a = app.now()
    app.run("bc")
    after_bc = app.now()
    assert app.run("x", after_a) == "ax"
    assert app.run("<", after_bc) == "ab"
    assert app.run("<", after_a) is None


def test_a_job_of_the_abandoned_branch_is_stopped(full, app, ws):
    app = app()
    app.run("a")
    after_a = app.now()
    app.run("&")
    wait_until(lambda: running(MARKER))
    assert app.run("x", after_a) == "ax"
    assert not (ws / "log").exists()
    wait_until(lambda: not running(MARKER))
