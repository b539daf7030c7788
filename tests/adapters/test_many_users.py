"""One compiled agent, many people."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial

import pytest
from langchain.agents import create_agent
from llama_index.core.agent.workflow import FunctionAgent, ToolCallResult
from workflows import Context

from benchmarks.runners import ASK
from examples.scripted import langchain_model, llamaindex_model
from toolkeep import CallContext, ConfigError, Tool, tool, workspace_tools
from toolkeep._runtime import workspaces
from toolkeep.langchain import InOrder, to_langchain
from toolkeep.llamaindex import ToolActivity, to_llamaindex
from toolkeep.memory import SqliteMemory

USERS = [f"u{number:02}" for number in range(50)]
TURNS = 4
FDS = "/proc/self/fd"
# It waits for as long as the file is there, which is until every other user has finished.
WAIT = ("shell_exec", {"command": "while [ -e hold ]; do sleep 0.1; done; cat name"})


def turn(number):
    append = ("write_file", {"path": "log", "content": f"{number} ", "append": True})
    others = [("read_file", {"path": "name"}), ("memory_search", {"query": "name"})]
    others += [("read_file", {"path": "../u00/name"}), ("memory_save", {"content": f"n{number}"})]
    return [append, others[number % 4] if number else WAIT]


def langchain_runner(tools, script, identify, is_async=True):
    adapted = to_langchain(tools, context=lambda runtime: identify(runtime.context), events=True)
    agent = create_agent(langchain_model(script), adapted, middleware=[InOrder()])

    async def run(given):
        options = {"context": given, "stream_mode": ["custom", "values"]}
        if is_async:
            chunks = [chunk async for chunk in agent.astream(ASK, **options)]
        else:
            chunks = await asyncio.to_thread(list, agent.stream(ASK, **options))
        texts = [m.content for m in chunks[-1][1]["messages"] if m.type == "tool"]
        return texts, [chunk["user"] for mode, chunk in chunks if mode == "custom"]

    return run


def llamaindex_runner(tools, script, identify):
    async def context(ctx):
        return identify(await ctx.store.get("given"))

    adapted = to_llamaindex(tools, context=context, events=True)
    agent = FunctionAgent(tools=adapted, llm=llamaindex_model(script))

    async def run(given):
        ctx = Context(agent)
        await ctx.store.set("given", given)
        handler = agent.run("Go.", ctx=ctx, max_iterations=99)
        events = [event async for event in handler.stream_events()]
        await handler
        texts = [e.tool_output.content for e in events if isinstance(e, ToolCallResult)]
        return texts, [event.user for event in events if isinstance(event, ToolActivity)]

    return run


@pytest.fixture(params=["langchain", "langchain, sync", "llamaindex"])
def runner(request):
    if request.param == "llamaindex":
        return llamaindex_runner
    return lambda *given: langchain_runner(*given, is_async=request.param == "langchain")


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("runner", ["langchain", "llamaindex"], indirect=True)
async def test_nothing_reaches_the_wrong_user_and_a_long_command_delays_nobody(tmp_path, runner):
    store, events = SqliteMemory(tmp_path / "memory.db"), []
    tools = workspace_tools(
        lambda context: tmp_path / context.user,
        preset="coding",
        config={"tools": {"shell": {"timeout": 600}}},
        memory=store,
        approve=lambda request: True,
        on_event=events.append,
    )
    for user in USERS:
        (tmp_path / user).mkdir()
        (tmp_path / user / "name").write_text(f"<{user}>")
        tools.execute("memory_save", {"content": f"name <{user}>"}, context=CallContext(user))
    (tmp_path / "u00/hold").touch()
    run = runner(tools, [turn(n) for n in range(TURNS)], lambda given: CallContext(given["user"]))
    slow, *others = [asyncio.create_task(run({"user": user})) for user in USERS]
    results = await asyncio.gather(*others)
    assert not slow.done()
    (tmp_path / "u00/hold").unlink()
    for user, (texts, streamed) in zip(USERS, [await slow, *results], strict=True):
        assert (tmp_path / user / "log").read_text().split() == list(map(str, range(TURNS)))
        assert {other for other in USERS if f"<{other}>" in "".join(texts)} == {user}
        assert sum(f"<{user}>" in text for text in texts) == (3 if user == "u00" else 2)
        assert set(streamed) == {user} and len(streamed) >= 5 * TURNS
    assert all(f"<{e.context.user}>" in e.text for e in events if "<u" in e.text)
    tools.close()
    store.close()


@pytest.mark.parametrize(
    "identify",
    [
        lambda given: CallContext(given["user"]),
        lambda given: CallContext(user=given.get("user"), session="s"),
        lambda given: CallContext(user=""),
        lambda given: CallContext(),
        lambda given: given.get("user"),
    ],
)
async def test_a_missing_identity_fails_closed(make, ws, runner, identify):
    events = []
    (text,), _ = await runner(make(on_event=events.append), [turn(1)[:1]], identify)({"x": 1})
    assert text.startswith("error: denied: this run doesn't say who") and not os.listdir(ws)
    assert [event.text for event in events] == [text]


async def test_a_program_with_one_user_may_name_only_a_session(tools, runner):
    run = runner(tools, [turn(1)[:1]], lambda given: CallContext(session="s"))
    assert (await run({"x": 1}))[0] == ["appended 2 bytes to log"]


@pytest.mark.slow
def test_idle_users_hold_no_threads_processes_or_descriptors(tmp_path, monkeypatch):
    def held():
        threads = [thread for thread in threading.enumerate() if "toolkeep" in thread.name]
        children = open(f"/proc/self/task/{os.getpid()}/children").read()  # noqa: SIM115
        files = {(fd, os.path.realpath(f"{FDS}/{fd}")) for fd in os.listdir(FDS)}
        return set(threads), set(children.split()), {f for f in files if is_unbounded(*f)}

    def is_unbounded(fd, target):
        """A process keeps a fixed number of folder watches, open histories and layers."""
        is_bounded = any(
            part in target for part in ("inotify", "mountinfo", "/history/", "/homes-")
        )
        return os.path.lexists(f"{FDS}/{fd}") and not is_bounded

    def work(user):
        (tmp_path / user).mkdir()
        results = tools.execute_batch([*turn(0), *turn(4)], context=CallContext(user))
        return not any(result.is_error for result in results[:3])

    monkeypatch.setattr(workspaces, "MAX_USERS", 5)
    monkeypatch.setattr("toolkeep._sandbox.resident.IDLE_TIMEOUT", 0.5)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    tools = workspace_tools(lambda c: tmp_path / c.user, preset="coding", approve=lambda r: True)
    before = held()
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, USERS[:12]))
    patience = time.monotonic() + 30
    while any(map(set.difference, held(), before)) or len([*tmp_path.glob("toolkeep-*")]) > 5:
        assert time.monotonic() < patience, [*map(set.difference, held(), before)]
        time.sleep(0.1)


@pytest.mark.parametrize("adapt", [to_langchain, to_llamaindex])
async def test_direct_calls_on_one_loop_wait_only_for_their_own_user(ws, adapt):
    user, other_is_done, done = ContextVar("user"), asyncio.Event(), []

    @tool(timeout=5)
    async def work(name: str):
        """The first waits until another user's call has ended."""
        if name == "a1":
            await other_is_done.wait()
        done.append(name)

    async def context(_):
        await asyncio.sleep(0.05 if user.get() == "a1" else 0)
        return CallContext(user.get()[0])

    async def call(name):
        user.set(name)
        await (made.ainvoke({"name": name}) if adapt is to_langchain else made.acall(name=name))
        other_is_done.set()

    registry = workspace_tools(ws).only([])
    registry.register(work)
    [made] = adapt(registry, context=context)
    await asyncio.gather(*map(call, ["a1", "a2", "b1"]))
    assert done == ["b1", "a1", "a2"]


@pytest.mark.parametrize("adapt", [to_langchain, to_llamaindex])
def test_an_adapter_says_what_it_takes(ws, adapt):
    with pytest.raises(ConfigError, match="not a list"):
        adapt([*workspace_tools(ws)])
    with pytest.raises(ConfigError, match="must be a function"):
        adapt(workspace_tools(ws), context=CallContext("a"))


@pytest.mark.slow
@pytest.mark.parametrize("adapt", [to_langchain, to_llamaindex])
async def test_direct_calls_are_held_up_by_no_other_user_and_never_by_their_own_loop(ws, adapt):
    user, release = ContextVar("user"), threading.Event()
    registry = workspace_tools(ws).only([])
    registry.register(Tool("stuck", "Overrun.", {}, lambda: release.wait(), timeout=0.05))
    registry.register(Tool("nap", "Wait.", {}, partial(asyncio.sleep, 0.1)))
    registry.register(Tool("quick", "Return.", {}, lambda: "done", timeout=2))
    stuck, nap, quick = adapt(registry, context=lambda _: CallContext(user.get()))

    async def call(made):
        return str(await (made.ainvoke({}) if adapt is to_langchain else made.acall()))

    try:
        user.set("a")
        assert "timed out" in await call(stuck)
        user.set("b")
        assert await call(quick) == "done"
        napping = asyncio.create_task(call(nap))
        await asyncio.sleep(0)
        assert str(quick.invoke({}) if adapt is to_langchain else quick.call()) == "done"
        await napping
        user.set("a")
        assert "still running" in await call(quick)
    finally:
        release.set()
