"""Load, forks and Ctrl-C."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from benchmarks.stress import Run
from toolkeep import CallContext, workspace_tools
from toolkeep._core import locks
from toolkeep._runtime.ordering.scheduler import scheduler

APPEND = ("write_file", {"path": "f", "content": "x", "append": True})


@pytest.mark.slow
def test_many_conversations_keep_their_order_and_leave_nothing(tmp_path, request):
    run, lines = Run(tmp_path), set(scheduler.queues)
    request.addfinalizer(run.close)
    run.make(1600)
    before = run.held()
    run.make(3200)
    after = run.held()
    assert run.misordered() == 0 and set(scheduler.queues) <= lines
    assert run.counts.total() == 4800 and len(run.counts) == 4
    assert after["threads"] <= before["threads"] + 1  # one listens while any job is unread
    assert after["processes"] <= before["processes"]
    assert after["descriptors"] <= before["descriptors"] + 16  # the store's pool may still fill


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_child_works_whatever_its_parent_held_when_it_forked(ws):
    def hold():
        with ExitStack() as held:
            for lock in list(locks._locks):
                held.enter_context(lock)
            holding.set()
            forked.wait()

    tools = workspace_tools(lambda context: ws, preset="coding", approve=lambda request: True)
    calls = [APPEND, ("shell_exec", {"command": "printf y >> f"}), ("list_files", {})]
    tools.execute_batch(calls)
    holding, forked = threading.Event(), threading.Event()
    threading.Thread(target=hold).start()
    holding.wait()
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        failed = any(result.is_error for result in tools.execute_batch(calls))
        tools.close()
        os._exit(failed)
    forked.set()
    assert os.waitpid(child, 0)[1] == 0
    assert not any(r.is_error for r in tools.execute_batch(calls, context=CallContext()))
    assert (ws / "f").read_text() == "xyxyxy"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["tools.execute_batch(calls)", "run(tools.aexecute_batch(calls))"])
def test_ctrl_c_stops_the_command_and_the_batch_and_the_tools_still_work(ws, way):
    code = f"""if True:
        import signal, toolkeep
        from asyncio import run
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tools = toolkeep.workspace_tools({str(ws)!r}, preset="coding", approve=lambda r: True)
        calls = [("shell_exec", {{"command": "touch begun; sleep 50; touch late"}}), {APPEND!r}]
        try:
            {way}
        except KeyboardInterrupt:
            tools.execute("write_file", {{"path": "after", "content": ""}})
    """
    with subprocess.Popen([sys.executable, "-c", code]) as host:
        while not (ws / "begun").exists() and host.poll() is None:
            time.sleep(0.02)
        host.send_signal(signal.SIGINT)
        assert host.wait(30) == 0
    assert sorted(os.listdir(ws)) == ["after", "begun"]
