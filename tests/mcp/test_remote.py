"""`remote_tools`, with a real `toolkeep serve` on the far side."""

import asyncio
import importlib
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from llama_index.core.agent.workflow import FunctionAgent

from benchmarks.runners import ASK, LANGCHAIN, LLAMAINDEX
from examples.scripted import langchain_model, llamaindex_model
from tests.mcp.sshd import SSHD, ssh_to_this_machine
from tests.waiting import wait_until
from toolkeep import CallContext, ConfigError, Decision, Tool, WorkspacePolicy, workspace_tools
from toolkeep._runtime.ordering.scheduler import scheduler
from toolkeep.langchain import InOrder, ask_by_interrupt, to_langchain
from toolkeep.llamaindex import ApprovalEvent, ask_by_event, to_llamaindex

pytest.importorskip("mcp_types")

from toolkeep.mcp import remote_tools

CONFIG = 'preset = "developer"\n[tools]\nask = ["move_file", "search_files"]\n'
MOVE = ("move_file", {"source": "f", "destination": "g"})


def serve(root, *options):
    return [sys.executable, "-m", "toolkeep", "serve", "--root", str(root), *map(str, options)]


def append(text):
    return "write_file", {"path": "f", "content": text, "append": True}


def processes_with(word):
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [int(entry.parent.name)] if word.encode() in entry.read_bytes() else []
        except OSError:
            continue
    return found


class Far:
    """One server for many tests, whose approver, policy and listener each test can swap."""

    def __init__(self, folder):
        self.root, self.config = folder / "ws", folder / "toolkeep.toml"
        self.root.mkdir()
        self.config.write_text(CONFIG)
        self.reset()
        self.tools = remote_tools(
            serve(self.root, "--config", self.config),
            policy=self,
            approve=lambda request: self.approve(request),
            on_event=lambda event: self.events.append(event),
        )

    def reset(self):
        self.events, self.approve, self.verdict = [], lambda request: True, "allow"
        for file in self.root.iterdir():
            file.unlink()

    def check(self, tool, call, context):
        return Decision(self.verdict, "the policy here says so")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    far = Far(tmp_path_factory.mktemp("far"))
    with far.tools:
        yield far


@pytest.fixture
def far(shared, full):
    shared.reset()
    return shared


@pytest.mark.slow
def test_the_tools_and_their_events_are_those_of_a_local_registry(far, ws):
    calls = [
        append("é\ud800"),
        append("a\n"),
        ("read_file", {"path": "f", "offset": None}),
        ("read_file", {"path": ".env"}),
        ("write_file", {"path": "../x", "content": ""}),
        ("search_files", {"pattern": "a"}),
        ("shell_exec", {"command": "cat f; echo b > h"}),
        MOVE,
    ]

    def story(tools, events):
        results = tools.execute_batch(calls[:3]) + [tools.execute(*call) for call in calls[3:]]
        kept = [e for e in events if e.kind != "progress"]
        progress = "".join(e.text for e in events if e.kind == "progress")
        told = [(e.call.name, e.kind, e.verdict, e.tier, e.files) for e in kept]
        return [result.is_error for result in results], results[2:4], told, progress

    events = []
    options = {"config": far.config, "approve": lambda request: True, "on_event": events.append}
    with workspace_tools(ws, **options) as local:
        assert far.tools.schemas() == local.schemas()
        assert story(far.tools, far.events) == story(local, events)
        assert far.tools.guidance() == local.guidance().replace(str(ws), str(far.root))


@pytest.mark.slow
def test_without_an_approver_the_tools_are_described_as_they_are_locally(far):
    with (
        remote_tools(serve(far.root, "--config", far.config)) as remote,
        workspace_tools(far.root, config=far.config) as local,
    ):
        assert remote.schemas() == local.schemas() != far.tools.schemas()
        assert remote.guidance() == local.guidance()
        before = remote.checkpoint()
    assert remote.restore(before).is_error


@pytest.mark.slow
def test_names_that_are_not_utf8_do_not_end_the_server(far):
    context = CallContext("\udce9", "\udce9")
    calls = [
        ("shell_exec", {"command": "echo x > $'caf\\xe9'"}),
        ("read_file", {"path": "../\udce9"}),
        ("write_file", {"path": "../\udce9", "content": ""}),
    ]
    made, *refused = far.tools.execute_batch(calls, context=context)
    assert not made.is_error and all("leads outside" in each.text for each in refused)
    assert [event.files for event in far.events if event.files] == [("caf\\udce9",)]


def test_one_run_does_not_wait_for_the_command_of_another_with_its_session(far):
    tools = {tool.name: tool for tool in to_langchain(far.tools)}
    thread = {"configurable": {"thread_id": "t"}}
    command = {"command": "touch begun; until [ -e go ]; do sleep .02; done"}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(tools["shell_exec"].invoke, command, thread)
        wait_until((far.root / "begun").exists)
        tools["write_file"].invoke({"path": "go", "content": ""}, thread)
        assert waiting.result().startswith("exit_code: 0")
    assert {event.context.session for event in far.events} == {"t"}


def test_a_failure_before_the_command_starts_is_an_error_and_no_wait(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(ConfigError, match="No such file"):
        remote_tools(serve(tmp_path))


async def test_gathered_calls_keep_their_order(far):
    await asyncio.gather(*(far.tools.aexecute(*append(c)) for c in "abcdefgh"))
    assert (far.root / "f").read_text() == "abcdefgh"


def test_an_approver_sees_the_far_files_diff_and_its_yes_holds_only_for_that(far):
    def approve(request):
        previews.append(request.preview)
        if len(previews) == 2:
            (far.root / "f").write_text("someone's work\n")
        return True

    (far.root / "f").write_text("old\n")
    far.tools.execute("read_file", {"path": "f"})  # an earlier test may have written another f
    previews, far.approve, far.verdict = [], approve, "ask"
    assert not far.tools.execute("write_file", {"path": "f", "content": "new\n"}).is_error
    assert "changed while" in far.tools.execute("write_file", {"path": "f", "content": ""}).text
    assert previews[0].endswith("-old\n+new")


def test_a_denial_here_or_a_no_keeps_the_call_from_running(far):
    (far.root / "f").write_text("")
    far.approve = lambda request: False
    assert far.tools.check(*MOVE).verdict == "ask" and far.tools.execute(*MOVE).is_error
    far.verdict = "deny"
    assert "says so" in far.tools.execute(*append("a")).text
    assert os.listdir(far.root) == ["f"] and (far.root / "f").read_text() == ""


def test_a_graph_pauses_for_the_far_sides_question(far):
    far.approve = ask_by_interrupt
    model, thread = langchain_model([[append("a"), MOVE]]), {"configurable": {"thread_id": "t"}}
    agent = create_agent(
        model, to_langchain(far.tools), middleware=[InOrder()], checkpointer=InMemorySaver()
    )
    assert agent.invoke(ASK, thread)["__interrupt__"] and os.listdir(far.root) == ["f"]
    agent.invoke(Command(resume=True), thread)
    assert (far.root / "g").read_text() == "a"


async def test_a_workflow_gets_the_far_sides_question_as_an_event(far):
    far.approve = ask_by_event
    llm = llamaindex_model([[append("a"), MOVE]])
    handler = FunctionAgent(tools=to_llamaindex(far.tools), llm=llm).run("Go.")
    async for event in handler.stream_events():
        if isinstance(event, ApprovalEvent):
            event.approve()
    await handler
    assert (far.root / "g").read_text() == "a"


def test_checkpoints_work_and_a_tool_of_ones_own_runs_here(far):
    before = far.tools.checkpoint()
    far.tools.execute("shell_exec", {"command": "echo made > f"})
    assert "+made" in far.tools.diff(before)
    assert not far.tools.restore(before).is_error and not os.listdir(far.root)
    view = far.tools.only([])
    view.register(Tool("pid", "The process.", {}, os.getpid))
    assert view.execute("pid").text == str(os.getpid())


def test_a_restore_waits_for_the_conversations_earlier_calls(far):
    before = far.tools.checkpoint()
    command = "touch begun; until [ -e go ]; do sleep .02; done; rm go; echo late > f"
    with ThreadPoolExecutor() as pool:
        pool.submit(far.tools.execute, "shell_exec", {"command": command})
        wait_until((far.root / "begun").exists)
        try:
            restored = pool.submit(far.tools.restore, before)
            queues = scheduler.queues
            wait_until(lambda: restored.done() or any(q.waiting for q in list(queues.values())))
        finally:
            (far.root / "go").touch()
        assert not restored.result().is_error
    assert os.listdir(far.root) == ["go"]  # which the command had taken from us


@pytest.mark.slow
def test_a_restore_on_a_hung_server_ends_at_its_deadline_or_when_cancelled(ws, monkeypatch):
    with remote_tools(serve(ws, "--preset", "developer")) as tools, ThreadPoolExecutor() as pool:
        before, context = tools.checkpoint(), CallContext()
        [server] = processes_with(f"serve\0--root\0{ws}")
        os.kill(server, signal.SIGSTOP)
        restored = pool.submit(tools.restore, before, context=context)
        wait_until(lambda: scheduler.queues)
        context.cancellation.set()
        assert "cancelled" in restored.result().text
        monkeypatch.setattr("toolkeep.mcp._remote.HISTORY_TIMEOUT", 0.1)
        monkeypatch.setattr("toolkeep.mcp._remote.TRAVEL_TIME", 0)
        assert "may or may not have been restored" in tools.restore(before).text
    assert not processes_with(f"serve\0--root\0{ws}")


def test_cancelling_stops_the_far_command(far):
    context, command = CallContext(), "touch begun; exec sleep 60601"
    with ThreadPoolExecutor() as pool:
        call = pool.submit(far.tools.execute, "shell_exec", {"command": command}, context=context)
        wait_until((far.root / "begun").exists)
        context.cancellation.set()
        assert "cancelled" in call.result().text
    wait_until(lambda: not processes_with("60601"))


def test_a_command_that_fails_says_why(tmp_path):
    for command, why in [
        ([sys.executable, "-c", "exit('no route to the box')"], "no route to the box"),
        (["no-such-program"], "No such file"),
        ("ssh box toolkeep serve", "a list"),
        (lambda context: serve(tmp_path / context.user), "no user"),
    ]:
        with pytest.raises(ConfigError, match=why):
            remote_tools(command)
    with pytest.raises(ConfigError, match="--config"):
        remote_tools(serve(tmp_path), policy=WorkspacePolicy(tmp_path))


@pytest.mark.slow
def test_each_user_has_a_server_and_closing_ends_them_all(tmp_path):
    for user in "ab":
        (tmp_path / user).mkdir()
    with remote_tools(lambda context: serve(tmp_path / (context.user or ""))) as tools:
        for user in "aba":
            assert not tools.execute(*append(user), context=CallContext(user)).is_error
    assert [(tmp_path / user / "f").read_text() for user in "ab"] == ["aa", "b"]
    assert not processes_with(str(tmp_path))
    assert "closed" in tools.execute(*append("c"), context=CallContext("a")).text


@pytest.fixture
def over_ssh(tmp_path, ws, full):
    if not SSHD:
        pytest.skip("sshd is not installed")
    (tmp_path / "keys").mkdir()
    return [*ssh_to_this_machine(tmp_path / "keys"), shlex.join(serve(ws, "--preset", "developer"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "convert"),
    [
        (LANGCHAIN["create_agent with InOrder, sync"], to_langchain),
        (LLAMAINDEX["FunctionAgent"], to_llamaindex),
    ],
    ids=["langchain", "llamaindex"],
)
def test_over_ssh_an_agent_does_the_examples_whole_job(over_ssh, ws, run, convert, monkeypatch):
    def git(*words):
        return subprocess.check_output(["git", "-C", ws, *words], text=True)

    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    example = importlib.import_module("fix_a_test")
    ws.rmdir()
    example.make_project(ws)
    fix = "+    return sum(values) / len(values)\n"
    with remote_tools(over_ssh) as tools:
        before = tools.checkpoint()
        failed, secret, _, passed, _, _, undone = run(convert(tools), example.SCRIPT)
        assert "AssertionError" in failed and passed.startswith("exit_code: 0")
        assert ".env is hidden" in secret and "not-for-the-model" not in secret
        assert "restored: stats.py" in undone and git("status", "--porcelain") == ""
        assert fix in git("show", "fix") and fix in tools.diff(before)
        assert not tools.restore(before).is_error
    assert {name: (ws / name).read_text() for name in example.PROJECT} == example.PROJECT


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["the server", "ssh"])
def test_when_the_far_side_dies_no_call_is_repeated_and_the_next_reconnects(over_ssh, ws, victim):
    command = f"echo once >> runs; exec sleep {os.getpid()}.5"
    with remote_tools(over_ssh) as tools, ThreadPoolExecutor() as pool:
        assert not tools.execute(*append("a")).is_error
        call = pool.submit(tools.execute, "shell_exec", {"command": command})
        wait_until(lambda: processes_with(f"sleep\0{os.getpid()}.5"))
        word = (
            f"serve\0--root\0{ws}" if victim == "the server" else f"ssh\0-F\0none\0-i\0{ws.parent}"
        )
        os.kill(processes_with(word)[0], signal.SIGKILL)
        assert "may or may not have taken effect" in call.result().text
        wait_until(lambda: not processes_with(f"{os.getpid()}.5"))
        assert not tools.execute(*append("b")).is_error
    assert (ws / "f").read_text() == "ab" and (ws / "runs").read_text() == "once\n"


@pytest.mark.slow
def test_when_the_client_is_killed_nothing_is_left_on_the_far_side(over_ssh, ws):
    code = f"""if True:
        from toolkeep.mcp import remote_tools
        tools = remote_tools({over_ssh!r})
        tools.execute(*{append("a")!r})
        job = {{"command": "sleep {os.getpid()}.25", "background": True}}
        assert "job_id" in tools.execute("shell_exec", job).text
        tools.execute("shell_exec", {{"command": "touch begun; sleep {os.getpid()}.25"}})
    """
    with subprocess.Popen([sys.executable], stdin=subprocess.PIPE, text=True) as client:
        client.stdin.write(code)
        client.stdin.close()
        wait_until((ws / "begun").exists)
        client.kill()
    wait_until(lambda: not processes_with(f"{os.getpid()}.25") + processes_with(str(ws)))
    assert (ws / "f").read_text() == "a"
