import asyncio
import copy
import random
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_openai import ChatOpenAI
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests

from benchmarks.runners import ASK, executor
from examples.scripted import langchain_model
from toolkeep import CallContext, Tool, workspace_tools
from toolkeep._runtime.ordering.scheduler import scheduler
from toolkeep.langchain import FileManagementToolkit, ShellTool, _steps, to_langchain

EXAMPLES = {
    "read_file": {"path": "f"},
    "list_files": {"recursive": True},
    "search_files": {"pattern": "a"},
    "write_file": {"path": "f", "content": "a"},
    "edit_file": {"path": "f", "old_string": "a", "new_string": "b"},
    "move_file": {"source": "f", "destination": "g"},
    "delete_file": {"path": "f"},
    "shell_exec": {"command": "true"},
    "copy_file": {"source_path": "f", "destination_path": "g"},
    "terminal": {"commands": ["true"]},
}


def appends(letters):
    return [("write_file", {"path": "f", "content": c, "append": True}) for c in letters]


class EachTool:
    @pytest.fixture(autouse=True, params=EXAMPLES)
    def choose(self, request, ws, tools):
        (ws / "f").write_text("a")
        made = [*FileManagementToolkit(root_dir=ws).get_tools(), ShellTool(registry=tools)]
        self.chosen = {tool.name: tool for tool in (*made, *to_langchain(tools))}[request.param]

    @property
    def tool_constructor(self):
        return self.chosen

    @property
    def tool_invoke_params_example(self):
        return EXAMPLES[self.chosen.name]


class TestStandardUnit(EachTool, ToolsUnitTests):
    pass


class TestStandardIntegration(EachTool, ToolsIntegrationTests):
    pass


def test_the_tier_is_in_the_metadata_and_errors_are_flagged(tools):
    made = {tool.name: tool for tool in to_langchain(tools)}
    assert made["shell_exec"].metadata == {"safety_tier": "privileged"}
    call = {"type": "tool_call", "id": "1", "name": "read_file", "args": {"path": "../x"}}
    message = made["read_file"].invoke(call)
    assert message.status == "error" and message.content.startswith("error: ../x leads outside")
    forged = made["list_files"].invoke({"toolkeep_runtime": {"context": "admin"}})
    assert "unknown argument" in forged


def test_text_agents_may_send_a_bare_argument(tools, ws):
    (ws / "f").write_text("a")
    (read,) = to_langchain(tools.only(["read_file"]))
    assert copy.deepcopy(read).run("f") == read.run('{"path": "f"}') == "     1\ta"


@pytest.mark.parametrize("strict", [None, True])
def test_the_real_openai_client_completes_a_run(tools, ws, openai, strict):
    class Chat(ChatOpenAI):
        def bind_tools(self, tools, **options):
            return super().bind_tools(tools, **options | {"strict": strict})

    nulls = {"path": "f", "offset": None, "limit": None, "column": None}
    openai.script = [[*appends("abcd"), ("read_file", nulls)]]
    agent = create_agent(Chat(model="gpt-4o", max_retries=0), to_langchain(tools))
    assert agent.invoke(ASK)["messages"][-1].content == "Done."
    assert openai.requests[1]["messages"][-1]["content"] == "     1\tabcd"
    sent = [spec["function"] for spec in openai.requests[0]["tools"]]
    assert [spec.get("strict") for spec in sent] == [strict] * len(tools)
    assert [list(spec["parameters"]["properties"]) for spec in sent] == [
        list(tool.schema["properties"]) for tool in tools
    ]


def test_the_context_comes_from_the_run_and_progress_goes_to_its_stream(tmp_path):
    def who(context: CallContext):
        context.progress("working")
        return f"{context.user} {context.session} {context.workspace.name}"

    (tmp_path / "u1").mkdir()
    tools = workspace_tools(lambda context: tmp_path / context.user)
    tools.register(Tool("who", "Who.", {}, who))
    made = to_langchain(
        tools, context=lambda runtime: CallContext(user=runtime.context["user"]), events=True
    )
    agent = create_agent(langchain_model([[("who", {})]]), made)
    options = {"context": {"user": "u1"}, "stream_mode": ["custom", "values"]}
    chunks = list(agent.stream(ASK, {"configurable": {"thread_id": "t"}}, **options))
    events = [chunk for mode, chunk in chunks if mode == "custom"]
    assert [event["kind"] for event in events] == ["decision", "start", "progress", "end"]
    wanted = {"tool": "who", "tool_call_id": "call_0_0", "text": "working", "user": "u1"}
    assert wanted.items() <= events[2].items() and events[3]["output_bytes"] == 7
    assert chunks[-1][1]["messages"][-2].content == "u1 t u1"


@pytest.mark.parametrize("workers", [1, 2, 16])
def test_order_holds_when_calls_arrive_backwards_and_nothing_is_kept(tools, ws, workers):
    @wrap_tool_call
    def dawdle(request, handler):
        time.sleep((6 - int(request.tool_call["id"][-1])) / 100)
        return handler(request)

    agent = create_agent(
        langchain_model([appends("abcdef")]), to_langchain(tools), middleware=[dawdle]
    )
    known = {*_steps._steps, *_steps._tasks, *_steps._task_runs}, set(scheduler.queues)
    agent.invoke(ASK, {"max_concurrency": workers})
    assert (ws / "f").read_text() == "abcdef"
    assert {*_steps._steps, *_steps._tasks, *_steps._task_runs} <= known[0]
    assert set(scheduler.queues) <= known[1]


@pytest.mark.parametrize("hook", ["on_tool_start", "on_agent_action"])
async def test_callbacks_do_not_disturb_an_async_agent_executor(tools, ws, hook):
    pauses = random.Random(0)
    slow = type(
        "Slow", (BaseCallbackHandler,), {hook: lambda *_, **__: time.sleep(pauses.random() / 20)}
    )
    agent = executor(to_langchain(tools), [appends("abcdef")])
    await agent.ainvoke({"input": "Go."}, {"callbacks": [slow()]})
    assert (ws / "f").read_text() == "abcdef"


async def test_cancelling_the_agent_stops_the_call_and_the_rest_of_its_turn(tools, ws):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            stopped.set()

    tools.register(Tool("wait", "Wait.", {}, wait))
    agent = create_agent(langchain_model([[("wait", {}), *appends("ab")]]), to_langchain(tools))
    task = asyncio.create_task(agent.ainvoke(ASK))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await stopped.wait()
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
    assert not (ws / "f").exists()
