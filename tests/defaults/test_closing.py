"""`close()` waits for what it stops."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.waiting import wait_until
from toolkeep import CallContext, ShellCommand, Tool, tool, workspace_tools
from toolkeep._runtime import closing
from toolkeep._runtime.registry import executor_of
from toolkeep._shell.environment import project
from toolkeep._undo.journal import Journal
from toolkeep.langchain import ShellTool

FOLLOW = "tail -f log"  # which prints a line, and runs until it is stopped


class CleanUp:
    """Takes a while, so that a `close()` that doesn't wait comes back first."""

    def __init__(self):
        self.has_started, self.is_done = threading.Event(), threading.Event()

    def run(self):
        time.sleep(0.2)
        self.is_done.set()

    def tool(self, context: CallContext):
        self.has_started.set()
        context.cancellation.wait(60)
        self.run()


@pytest.fixture
def clean_up():
    return CleanUp()


@pytest.fixture
def listeners():
    return []


@pytest.fixture
def tools(ws, preset, clean_up, listeners):
    def hear(event):
        if event.kind == "progress":
            clean_up.has_started.set()
        for listener in listeners:
            listener(event)

    (ws / "log").write_text("started\n")
    config = {"tools": {"undo": {}, "shell": {"allow": ["tail"]}}}
    options = {"approve": lambda request: True, "on_event": hear}
    with workspace_tools(ws, preset=preset, config=config, **options) as tools:
        tools.register(Tool("work", "Work.", {}, clean_up.tool))
        yield tools


@pytest.fixture
def slow_commands(tools, clean_up, monkeypatch):
    """The work after a command takes longer than a user's function would be given."""

    def prepare(spec, request, settings, notes):
        original(spec, request, settings, notes)
        scratch = shell.scratch(request.conversation).path

        def after(finished):
            if finished:
                clean_up.run()
                assert os.path.isdir(scratch)
                kept_scratch.set()
            return []

        notes.after(after)

    kept_scratch = threading.Event()
    monkeypatch.setattr(closing, "USER_CODE_TIMEOUT", 0.1)
    shell = executor_of(tools).workspaces.fixed.shell
    original = project.prepare
    monkeypatch.setattr(project, "prepare", prepare)
    return kept_scratch


async def started(call, clean_up):
    task = asyncio.create_task(call)
    assert await asyncio.to_thread(clean_up.has_started.wait, 60)
    return task


async def cancel(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_it_waits_for_a_blocking_call_and_its_last_event(tools, clean_up, listeners, is_cancelled):
    context, kinds = CallContext(), []
    listeners.append(lambda event: kinds.append(event.kind))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(tools.execute, "work", context=context)
        assert clean_up.has_started.wait(60)
        if is_cancelled:
            context.cancellation.set()
            call.result()
        tools.only([]).close()
        assert clean_up.is_done.is_set() and kinds[-1] == "end"


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.parametrize("way", ["shell_exec", "terminal", "a thread of an async tool"])
async def test_it_waits_for_the_work_after_a_command(
    tools, clean_up, slow_commands, way, is_cancelled
):
    @tools.register
    @tool
    async def run(command: ShellCommand):
        """Run a command."""
        await asyncio.to_thread(command.run)

    if way == "terminal":
        call = ShellTool(registry=tools).ainvoke({"commands": FOLLOW})
    else:
        call = tools.aexecute(way if way in tools else "run", {"command": FOLLOW})
    task = await started(call, clean_up)
    if is_cancelled:
        await cancel(task)
    tools.close()  # which blocks the call's loop
    assert slow_commands.is_set()
    await cancel(task)


async def test_it_waits_until_a_cancelled_command_is_recorded(tools, clean_up, monkeypatch):
    def collect(*args, **options):
        clean_up.run()
        return original(*args, **options)

    task = await started(tools.aexecute("shell_exec", {"command": FOLLOW}), clean_up)
    original = Journal.close
    monkeypatch.setattr(Journal, "close", collect)
    monkeypatch.setattr(closing, "USER_CODE_TIMEOUT", 0.1)
    await cancel(task)
    tools.close()
    assert clean_up.is_done.is_set()


@pytest.mark.parametrize("preset", ["developer"])
def test_each_of_two_waits_for_a_job(tools, slow_commands):
    def close(_):
        tools.close()
        return slow_commands.is_set()

    assert "job_id" in tools.execute("shell_exec", {"command": FOLLOW, "background": True}).text
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(close, range(2)))


@pytest.mark.parametrize("on_the_loop", [False, True])
async def test_an_async_function_is_waited_for_unless_that_blocks_it(
    tools, clean_up, monkeypatch, on_the_loop
):
    async def work():
        clean_up.has_started.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(clean_up.run)

    monkeypatch.setattr(closing, "USER_CODE_TIMEOUT", 600)
    tools.register(Tool("work", "Work.", {}, work), replace=True)
    task = await started(tools.aexecute("work"), clean_up)
    if on_the_loop:
        tools.close()
    else:
        await asyncio.to_thread(tools.close)
        assert clean_up.is_done.is_set()
    assert "cancelled" in (await task).text
    assert await asyncio.to_thread(clean_up.is_done.wait, 60)


@pytest.mark.parametrize("stuck", ["tool", "listener"])
def test_it_gives_up_on_a_function_that_never_returns(tools, listeners, monkeypatch, stuck):
    def block():
        is_stuck.set()
        release.wait()

    is_stuck, release = threading.Event(), threading.Event()
    monkeypatch.setattr(closing, "USER_CODE_TIMEOUT", 0.1)
    tools.register(Tool("block", "Block.", {}, block))
    listeners.append(lambda event: event.kind == "progress" and block())
    call = ("block", {}) if stuck == "tool" else ("shell_exec", {"command": FOLLOW})
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(tools.execute, *call)
            assert is_stuck.wait(60)
            pool.submit(tools.close).result(60)
        finally:
            release.set()


def test_a_tool_may_close_its_own_registry(tools, monkeypatch):
    def leave():
        tools.close()
        has_returned.set()

    has_returned = threading.Event()
    monkeypatch.setattr(closing, "USER_CODE_TIMEOUT", 600)
    tools.register(Tool("leave", "Leave.", {}, leave))
    tools.execute("leave")
    assert has_returned.wait(60) and "closed" in tools.execute("list_files").text


def test_a_listener_that_closes_leaves_its_command_what_it_needs(tools, listeners, slow_commands):
    scratch = executor_of(tools).workspaces.fixed.shell.scratch((None, None))
    listeners.append(lambda event: event.kind == "progress" and tools.close())
    assert tools.execute("shell_exec", {"command": FOLLOW}).is_error
    wait_until(lambda: not os.path.exists(scratch.path))
    assert slow_commands.is_set()
