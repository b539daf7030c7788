import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.waiting import wait_until
from toolkeep import Call, CallContext, Tier, Tool, WritePath, tool

READ = {"tier": Tier.READ_ONLY}


def add(tools, name, function, **options):
    tools.register(Tool(name, "A test's tool.", {}, function, **options))


def append(text):
    return Call("write_file", {"path": "log", "content": text, "append": True})


@pytest.fixture(params=["sync", "async"])
def batch(request, tools):
    if request.param == "sync":
        return tools.execute_batch
    return lambda *args, **kw: asyncio.run(tools.aexecute_batch(*args, **kw))


def test_neighbouring_reads_run_at_the_same_time(tools, batch):
    add(tools, "meet", threading.Barrier(8, timeout=20).wait, **READ)
    assert sorted(r.text for r in batch([Call("meet")] * 8)) == list("01234567")


def test_a_failure_stops_only_a_chain(batch, ws):
    calls = [append("a"), Call("read_file", {"path": "none"}), Call("list_files"), append("b")]
    assert [r.is_error for r in batch(calls)] == [False, True, False, False]
    assert [r.is_error for r in batch(calls, stop_on_error=True)] == [False, True, True, True]
    assert (ws / "log").read_text() == "aba"


async def test_gathered_calls_keep_their_order(tools, ws):
    await asyncio.gather(*(tools.aexecute("write_file", append(c).args) for c in "abcdefgh"))
    assert (ws / "log").read_text() == "abcdefgh"


def test_later_calls_are_refused_while_a_write_is_stuck(tools, batch, ws, monkeypatch):
    monkeypatch.setattr("toolkeep._runtime.runner.OVERDUE_TIMEOUT", 0.1)
    release = threading.Event()
    add(tools, "stuck", lambda: release.wait(60), timeout=0.05)
    first, second = batch([Call("stuck"), append("a")])
    assert "timed out after 0.05 s" in first.text
    assert "stuck is still running" in second.text
    assert "stuck is still running" in batch([Call("list_files")])[0].text
    assert not batch([append("b")], context=CallContext(session="other"))[0].is_error
    release.set()
    wait_until(lambda: not batch([append("c")])[0].is_error)
    assert (ws / "log").read_text() == "bc"


def test_a_stuck_read_holds_up_nothing(tools, batch):
    release = threading.Event()
    add(tools, "stuck", lambda: release.wait(60), timeout=0.05, **READ)
    assert [r.is_error for r in batch([Call("stuck"), append("a")])] == [True, False]
    release.set()


def test_a_handle_stops_working_at_the_deadline(tools, batch, ws):
    @tool(timeout=0.05)
    def late(path: WritePath, context: CallContext):
        """Writes too late."""
        context.cancellation.wait(60)
        path.write_text("late")

    tools.register(late)
    results = batch([Call("late", {"path": "log"}), append("a")])
    assert [r.is_error for r in results] == [True, False]
    assert (ws / "log").read_text() == "a"


def test_conversations_do_not_wait_for_each_other(tools):
    add(tools, "meet", threading.Barrier(2, timeout=20).wait, tier=Tier.PRIVILEGED)
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda s: tools.execute("meet", context=CallContext(session=s)), "ab")
    assert sorted(r.text for r in results) == ["0", "1"]


def test_conversations_never_lose_each_others_edits(tools, ws):
    @tool
    def bump(path: WritePath):
        """A slow read, change and write."""
        text = path.read_text()
        time.sleep(0.002)
        path.write_text(text + "+")

    tools.register(bump)
    (ws / "f").write_text("".join(f"<{n}>" for n in range(30)))
    (ws / "link").symlink_to("f")

    def converse(n):
        edit = {"path": "link", "old_string": f"<{n}>", "new_string": "x"}
        calls = [("edit_file", edit), ("bump", {"path": "f"})]
        return tools.execute_batch(calls, context=CallContext(session=str(n)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(converse, range(30)))
    assert (ws / "f").read_text() == "x" * 30 + "+" * 30


def test_a_tool_may_call_other_tools(tools, batch, ws):
    add(tools, "agent", lambda: tools.execute_batch([append("a"), append("b")]), timeout=20)
    assert not any(r.is_error for r in batch([Call("agent"), append("c")]))
    assert (ws / "log").read_text() == "abc"


async def test_cancellation_passes_through_and_later_calls_never_run(tools, ws):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    add(tools, "wait", wait)
    task = asyncio.create_task(tools.aexecute_batch([Call("wait"), append("a")]))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await cancelled.wait()
    assert (await tools.aexecute("list_files")).text == "(empty folder)"


async def test_a_blocking_call_behind_one_on_its_own_loop_gets_an_error_at_once(tools, ws):
    started, release = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        await release.wait()

    add(tools, "wait", wait)
    task = asyncio.create_task(tools.aexecute("wait"))
    await started.wait()
    assert "await aexecute" in tools.execute("list_files").text
    assert "await aexecute" in tools.execute_batch([append("a")])[0].text
    assert not tools.execute("list_files", context=CallContext(session="other")).is_error
    release.set()
    assert not (await task).is_error and not tools.execute_batch([append("b")])[0].is_error
    assert (ws / "log").read_text() == "b"


async def test_a_waiting_call_can_be_cancelled_without_letting_the_next_one_pass(tools, ws):
    release, waiting = asyncio.Event(), CallContext()
    add(tools, "wait", release.wait)
    first = asyncio.create_task(tools.aexecute("wait"))
    second = asyncio.create_task(tools.aexecute("write_file", append("a").args, context=waiting))
    third = asyncio.create_task(tools.aexecute("write_file", append("b").args))
    await asyncio.sleep(0)
    waiting.cancellation.set()
    assert "cancelled" in (await second).text and not third.done()
    release.set()
    await asyncio.gather(first, third)
    assert (ws / "log").read_text() == "b"


def test_a_tool_may_have_another_write_the_file_that_it_holds(tools, batch, ws):
    @tool(timeout=20)
    def twice(path: WritePath):
        """Write directly, and then through the registry."""
        path.write_text("a")
        return tools.execute_batch([append("b")])[0]

    tools.register(twice)
    assert not batch([Call("twice", {"path": "log"})])[0].is_error
    assert (ws / "log").read_text() == "ab"


@pytest.mark.parametrize("seed", range(90))
def test_order_holds_for_random_tiers_delays_failures_deadlines_and_cancellations(tools, seed):
    rng, log, tiers = random.Random(seed), [], []

    def make_tool(n):
        delay, fails = rng.choice([0, 0, 0.002, 0.02]), rng.random() < 0.2

        def finish():
            log.append(("end", n))
            if fails:
                raise ValueError(n)
            return n

        def plain():
            log.append(("start", n))
            time.sleep(delay)
            return finish()

        async def stubborn():
            log.append(("start", n))
            try:
                await asyncio.sleep(delay)
            except asyncio.CancelledError:
                await asyncio.sleep(0.005)
            return finish()

        tiers.append(rng.choice([Tier.READ_ONLY, *Tier]))
        timeout = rng.choice([10, 10, 0.005])
        add(tools, f"t{n}", rng.choice([plain, stubborn]), tier=tiers[n], timeout=timeout)
        return Call(f"t{n}")

    calls = [make_tool(n) for n in range(rng.randint(2, 10))]
    doomed = [n for n in range(len(calls)) if rng.random() < 0.15]

    async def gathered():
        tasks = [asyncio.create_task(tools.aexecute(call.name)) for call in calls]
        for n in doomed:
            asyncio.get_running_loop().call_later(rng.random() / 50, tasks[n].cancel)
        return await asyncio.gather(*tasks, return_exceptions=True)

    context = CallContext()
    if doomed:
        threading.Timer(rng.random() / 20, context.cancellation.set).start()
    if seed % 3 == 0:
        results = tools.execute_batch(calls, context=context)
    else:
        work = gathered() if seed % 3 == 1 else tools.aexecute_batch(calls, context=context)
        results = asyncio.run(work)

    assert len(results) == len(calls)
    for n, result in enumerate(results):
        if isinstance(result, asyncio.CancelledError):
            assert n in doomed
        elif not result.is_error:
            assert result.text == str(n)
    events = list(log)
    assert len(set(events)) == len(events)  # nothing ran twice
    for position, (kind, n) in enumerate(events):
        for earlier in range(n) if kind == "start" else ():
            changes = tiers[earlier] is not Tier.READ_ONLY
            finished_read = not changes and str(results[earlier]) == str(earlier)
            if changes or (finished_read and tiers[n] is not Tier.READ_ONLY):
                assert not any(m == earlier for _, m in events[position:])
                assert (("start", earlier) in events) == (("end", earlier) in events[:position])
