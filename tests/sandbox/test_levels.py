"""The self-test, and the choice of a level."""

import os
import resource
import subprocess
import sys

import pytest

from tests.sandbox.test_sandbox import run
from toolkeep import workspace_tools
from toolkeep._config.settings import ShellSettings
from toolkeep._sandbox import selftest
from toolkeep._sandbox.backends import all as backends
from toolkeep._sandbox.backends.off import Off
from toolkeep._sandbox.levels import Confinement
from toolkeep._sandbox.process import LaunchError

ONLY_FULL = {"tools": {"shell": {"sandbox": "full"}}}


@pytest.mark.parametrize("best", ["guarded", "off"])
def test_below_the_configured_level_each_command_needs_approval(ws, pretend, canary, best):
    pretend(best)
    with pytest.warns(UserWarning, match=f'the most it can give is sandbox = "{best}"') as caught:
        tools = workspace_tools(ws, preset="coding", config=ONLY_FULL)
        assert 'sandbox = "full"' in run(tools, "touch f") and not os.listdir(ws)
    assert len(caught) == 1
    with pytest.warns(UserWarning):
        tools = workspace_tools(ws, preset="coding", config=ONLY_FULL, approve=lambda request: True)
    assert ("CANARY" in run(tools, f"touch f; cat {canary}")) == (best == "off")
    assert os.listdir(ws) == ["f"]


@pytest.mark.parametrize("level", ["full", "guarded"])
def test_the_self_test_notices_walls_that_do_not_hold(full, monkeypatch, level):
    monkeypatch.setitem(backends.BACKENDS, level, Off)
    monkeypatch.setattr(selftest, "_verdicts", {})
    verdict = selftest.verdict(level, selftest.landlock_abi())
    assert not verdict.holds
    assert all(leak in verdict.reason for leak in ("read outside", "network", "signal", "UDP"))


def test_a_host_without_namespaces_is_offered_guarded(full, ws):
    script = f"import toolkeep; toolkeep.workspace_tools({str(ws)!r}, config={ONLY_FULL})"
    shut = (
        'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'  # inside the test's own namespace
    )
    command = ["unshare", "-Ur", "sh", "-ec", shut, "sh", sys.executable, "-c", script]
    assert (
        'is sandbox = "guarded"' in subprocess.run(command, capture_output=True, text=True).stderr
    )


def test_a_passing_error_is_not_remembered(full, monkeypatch):
    monkeypatch.setattr(selftest, "_verdicts", {})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        starved = selftest.verdict("full", selftest.landlock_abi())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "Too many open files" in starved.reason
    assert selftest.verdict("full", selftest.landlock_abi()).holds


@pytest.mark.parametrize(("asked", "falls_short"), [("full", True), ("guarded", False)])
def test_the_setting_is_the_least_level_accepted(pretend, asked, falls_short):
    pretend("guarded")
    found = Confinement.available(ShellSettings(sandbox=asked))
    assert (found.level, bool(found.shortfall)) == ("guarded", falls_short)


def test_the_trial_of_a_workspace_leaves_no_trace_in_it(level, ws, monkeypatch):
    monkeypatch.setattr(selftest, "_verdicts", {})
    before = ws.stat()
    assert selftest.workspace_verdict(level, selftest.landlock_abi(), str(ws)).holds
    assert ws.stat().st_ctime_ns == before.st_ctime_ns and not os.listdir(ws)


@pytest.mark.parametrize(
    ("failing", "expected"), [(["full"], "guarded"), (["full", "guarded"], "full")]
)
def test_a_level_that_fails_in_the_workspace_is_passed_over_but_never_for_off(
    full, ws, monkeypatch, failing, expected
):
    def failing_there(backend):
        class OnAnOddFileSystem(backend):
            def plan(self, spec):
                if spec.workspace == str(ws):
                    raise LaunchError("open_tree: Invalid argument")
                return super().plan(spec)

        return OnAnOddFileSystem

    monkeypatch.setattr(selftest, "_verdicts", {})
    for name in failing:
        monkeypatch.setitem(backends.BACKENDS, name, failing_there(backends.BACKENDS[name]))
    found = Confinement.available(ShellSettings(sandbox="full"), str(ws))
    assert found.level == expected and "open_tree: Invalid argument" in found.shortfall
