"""Two workspace policies on one call, and where the judging runs."""

import asyncio
import copy
import dataclasses
import pickle
import threading

import pytest

from toolkeep import (
    CallContext,
    ConfigError,
    Decision,
    Registry,
    WorkspacePolicy,
    workspace_tools,
)
from toolkeep._policy.commands import CommandRules
from toolkeep._runtime.caller import Caller
from toolkeep._runtime.drivers import Driver, run_sync

HIDES = {"tools": {"files": {"hide": ["s.txt"], "protect": ["kept.txt"]}}}


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def check(self, tool, call, context):
        return self.inner.check(tool, call, context)


@pytest.fixture(params=["second", "second, wrapped", "alone, wrapped"])
def guarded_twice(request, ws):
    policy = WorkspacePolicy(ws, preset="coding", config=HIDES)
    policy = Wrapper(policy) if "wrapped" in request.param else policy
    if "second" in request.param:
        tools = workspace_tools(ws, preset="coding", policy=policy)
    else:
        tools = Registry(workspace_tools(ws, preset="coding"), policy=policy)
    with tools:
        yield tools


def test_a_second_or_wrapped_policys_rules_hold_while_the_tool_runs(
    guarded_twice, ws, execute, full
):
    for name in ("s.txt", "kept.txt", "open.txt"):
        (ws / name).write_text(f"CANARY of {name}\n")
    shown = [
        execute(guarded_twice, "read_file", {"path": "s.txt"}),
        execute(guarded_twice, "search_files", {"pattern": "CANARY"}),
        execute(guarded_twice, "shell_exec", {"command": "cat *.txt; echo x > kept.txt"}),
    ]
    assert not any("CANARY of s.txt" in result.text for result in shown)
    assert all("CANARY of open.txt" in result.text for result in shown[1:])
    assert (ws / "kept.txt").read_text() == "CANARY of kept.txt\n"


def test_a_second_policy_whose_rules_could_not_hold_is_refused(ws, canary):
    def with_second(policy):
        return workspace_tools(ws, config={"tools": {"shell": {"network": True}}}, policy=policy)

    offline = WorkspacePolicy(ws, config={"tools": {"shell": {"network": False}}})
    with pytest.raises(ConfigError, match=r"tools\.shell\.network"):
        with_second(offline)
    assert "tools.shell.network" in with_second(Wrapper(offline)).execute("list_files").text
    elsewhere = with_second(WorkspacePolicy(canary.parent))
    assert "different folders" in elsewhere.execute("list_files").text


async def test_our_judging_leaves_the_event_loop_and_the_users_policy_stays_on_it(ws, monkeypatch):
    def judge(rules, *args, **options):
        threads.append(threading.current_thread())
        return real(rules, *args, **options)

    class Mine:
        def check(self, tool, call, context):
            asyncio.get_running_loop()
            return Decision("deny", "asked on the loop")

    threads, real = [], CommandRules.judge
    monkeypatch.setattr(CommandRules, "judge", judge)
    result = await workspace_tools(ws, policy=Mine()).aexecute("shell_exec", {"command": "ls"})
    assert result.text == "error: asked on the loop"
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize(
    "again", [dataclasses.replace, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_a_copy_of_a_context_names_whom_the_original_does(again):
    def identify(context):
        return run_sync(Caller(context=lambda run: again(context)).identify(Driver()))

    assert identify(CallContext(session="s")) == CallContext(session="s")
    with pytest.raises(Exception, match="named no user"):
        identify(CallContext(user=None, session="s"))
