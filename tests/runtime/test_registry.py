import asyncio
import sys
import threading

import pytest

from toolkeep import (
    Call,
    CallContext,
    ConfigError,
    Decision,
    ReadPath,
    Registry,
    Tool,
    ToolError,
    WorkspacePolicy,
    tool,
    workspace_tools,
)

WRITE = ("write_file", {"path": "f", "content": "x"})


def simple(function, **options):
    return Tool("t", "A test's tool.", {}, function, **options)


class Says:
    def __init__(self, answer):
        self.answer, self.seen = answer, []

    def check(self, tool, call, context):
        self.seen.append(call)
        return self.answer()


def test_tools_can_be_listed_replaced_and_filtered(tools):
    tools.register(simple(lambda: "one"))
    with pytest.raises(ConfigError, match="replace=True"):
        tools.register(simple(lambda: "two"))
    tools.register(simple(lambda: "two"), replace=True)
    view = tools.only(["t"])
    assert view.execute("t", {}).text == "two"
    assert "no tool named 'write_file'. The tools are: t" in view.execute(*WRITE).text
    assert [set(s) for s in tools.schemas(["t"])] == [{"name", "description", "parameters"}]
    tools.unregister("t")
    assert "t" not in tools and tools.check("t", {}).verdict == "deny"
    with pytest.raises(ConfigError):
        tools.only(["t"])


def test_guidance_states_the_rules_in_force(make):
    assert "no pipes" in make("strict").guidance()
    assert "in bash" in make("coding").guidance()
    assert "git push" in make("coding", deny=["git push"]).guidance()
    assert "Commands" not in make("read-only").guidance()


@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: sys.exit(3), lambda: next(iter(()))])
def test_any_failure_becomes_a_result(tools, execute, fail):
    tools.register(simple(fail))
    result = execute(tools, "t", {})
    assert result.is_error and result.text.startswith("error: t failed: ")


def test_a_cancellation_inside_a_tool_is_that_tools_failure(tools, execute):
    async def waits():
        task = asyncio.create_task(asyncio.sleep(9))
        task.cancel()
        await task

    tools.register(simple(waits))
    assert "was cancelled" in execute(tools, "t").text


def test_a_keyboard_interrupt_passes_through(tools):
    def interrupted():
        raise KeyboardInterrupt

    tools.register(simple(interrupted))
    with pytest.raises(KeyboardInterrupt):
        tools.execute_batch([("t", {}), WRITE])
    assert "f" not in tools.execute("list_files").text.split()


@pytest.mark.parametrize(
    ("error", "failures", "runs", "fails"),
    [
        (ToolError("busy", retryable=True), 2, 3, False),
        (ToolError("busy", retryable=True), 99, 3, True),
        (ToolError("no"), 1, 1, True),
        (ConnectionError(), 1, 1, True),
    ],
)
def test_only_retryable_errors_are_retried(tools, execute, error, failures, runs, fails):
    seen = []

    def flaky():
        seen.append(1)
        if len(seen) <= failures:
            raise error

    tools.register(simple(flaky))
    assert (execute(tools, "t", {}).is_error, len(seen)) == (fails, runs)


@pytest.mark.parametrize(
    ("value", "kept"),
    [("12345\n12345\n", "12345"), ("é" * 9, "é" * 5), ("\ud800" * 3, "\\ud800\\ud8")],
)
def test_output_is_cut_at_a_line_or_a_character(make, value, kept):
    tools = make(tools={"max_output_bytes": 10, "save_output": False})
    tools.register(simple(lambda: value))
    assert tools.execute("t").text == kept + "\n... [output truncated]"


def test_async_tools_run_from_both_sides(tools, execute):
    async def later():
        await asyncio.sleep(0)
        return "done"

    for function in (later, lambda: later()):
        tools.register(simple(function), replace=True)
        assert execute(tools, "t").text == "done"


async def test_the_sync_side_works_inside_a_running_loop(tools):
    tools.register(simple(lambda: asyncio.sleep(0, "done")))
    assert tools.execute("t").text == "done"


def test_the_strictest_policy_wins_and_sees_clean_arguments(ws, execute):
    lax = Says(lambda: Decision("allow"))
    tools = workspace_tools(ws, policy=lax)
    assert execute(tools, "read_file", {"path": "../x"}).is_error
    execute(tools, "write_file", '{"path": "f", "content": 1, "append": "true"}')
    expected = {"path": "f", "content": "1", "append": True, "encoding": None}
    assert lax.seen == [Call("write_file", expected)]
    strict = workspace_tools(ws, policy=Says(lambda: Decision("deny", "not today")))
    assert execute(strict, *WRITE).text == "error: not today"


@pytest.mark.parametrize("answer", [lambda: 1 / 0, lambda: True, lambda: None])
def test_a_broken_policy_denies(ws, execute, answer):
    tools = workspace_tools(ws, policy=Says(answer))
    assert execute(tools, *WRITE).is_error and tools.check(*WRITE).verdict == "deny"
    assert not (ws / "f").exists()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("answer", [True, False, "no", RuntimeError])
def test_only_a_yes_runs_the_call(make, ws, execute, is_async, answer):
    asked = []

    def approve(request):
        asked.append(request)
        if answer is RuntimeError:
            raise answer
        return answer

    async def approve_later(request):
        return approve(request)

    tools = make(tools={"ask": ["side_effecting"]}, approve=approve_later if is_async else approve)
    result = execute(tools, *WRITE)
    assert (ws / "f").exists() == (answer is True) != result.is_error
    assert [r.call.name for r in asked] == ["write_file"] and 'path="f"' in asked[0].preview


def test_asking_without_an_approver_is_a_refusal(make):
    tools = make(tools={"ask": ["write_file"]})
    assert tools.check(*WRITE).verdict == "ask"
    assert "no approver" in tools.execute(*WRITE).text


def test_an_approver_may_use_the_tools(make, execute):
    tools = make(
        tools={"ask": ["write_file"]}, approve=lambda _: not tools.execute("list_files").is_error
    )
    assert not execute(tools, *WRITE).is_error


def test_each_user_can_have_a_workspace(tmp_path):
    for user in "ab":
        (tmp_path / user).mkdir()
    tools = workspace_tools(lambda context: tmp_path / context.user)
    assert not tools.execute(*WRITE, context=CallContext(user="a")).is_error
    assert tools.execute("read_file", {"path": "../a/f"}, context=CallContext(user="b")).is_error
    assert tools.execute(*WRITE).is_error  # the function raises without a user
    assert [p.parent.name for p in tmp_path.glob("*/f")] == ["a"]


def test_handles_need_a_workspace_from_somewhere(ws):
    @tool
    def size(path: ReadPath) -> int:
        """Size."""
        return len(path.read_bytes())

    (ws / "f").write_text("abc")
    own = Registry([size], policy=Says(lambda: Decision("allow")))
    assert "needs a WorkspacePolicy" in own.execute("size", {"path": "f"}).text
    here = CallContext(workspace=ws)
    assert own.execute("size", {"path": "f"}, context=here).text == "3"
    assert own.check("size", {"path": "../f"}, context=here).verdict == "deny"
    policy = WorkspacePolicy(ws)
    assert Registry([size], policy=policy).execute("size", {"path": "f"}).text == "3"
    assert policy.check(size, Call("size", {"path": "/etc"}), here).verdict == "deny"


def test_closing_stops_calls_and_refuses_new_ones(tools):
    def wait(context: CallContext):
        threading.Thread(target=tools.close).start()
        context.cancellation.wait(30)
        raise ToolError("stopped")

    tools.register(simple(wait))
    assert tools.execute("t").is_error
    assert "closed" in tools.execute("list_files").text
