"""The self-test, and the choice of a level."""

import os
import resource
import subprocess
import sys

import pytest

from tests.sandbox.test_sandbox import run
from toolkeep import workspace_tools
from toolkeep._config.settings import ShellSettings
from toolkeep._sandbox import levels, selftest
from toolkeep._sandbox.backends import linux
from toolkeep._sandbox.backends.base import Backend
from toolkeep._sandbox.backends.full import Full
from toolkeep._sandbox.backends.guarded import Guarded
from toolkeep._sandbox.levels import Confinement
from toolkeep._sandbox.process import LaunchError

ONLY_FULL = {"tools": {"shell": {"sandbox": "full"}}}


def best(level):
    return next(backend for backend in levels.candidates() if backend.level == level)


@pytest.mark.parametrize("most", ["guarded", "off"])
def test_below_the_configured_level_each_command_needs_approval(ws, pretend, canary, most):
    pretend(most)
    with pytest.warns(UserWarning, match=f'the most it can give is sandbox = "{most}"') as caught:
        tools = workspace_tools(ws, preset="coding", config=ONLY_FULL)
        assert 'sandbox = "full"' in run(tools, "touch f") and not os.listdir(ws)
    assert len(caught) == 1
    with pytest.warns(UserWarning):
        tools = workspace_tools(ws, preset="coding", config=ONLY_FULL, approve=lambda request: True)
    assert ("CANARY" in run(tools, f"touch f; cat {canary}")) == (most == "off")
    assert os.listdir(ws) == ["f"]


def test_the_self_test_notices_walls_that_do_not_hold():
    verdict = selftest.verdict(Backend())
    assert not verdict.holds
    for leak in ("read outside", "network", "signal", "UDP", "hidden", "protected"):
        assert leak in verdict.reason


@pytest.mark.slow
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
        starved = selftest.verdict(best("full"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "Too many open files" in starved.reason
    assert selftest.verdict(best("full")).holds


@pytest.mark.parametrize(("asked", "falls_short"), [("full", True), ("guarded", False)])
def test_the_setting_is_the_least_level_accepted(pretend, asked, falls_short):
    pretend("guarded")
    found = Confinement.available(ShellSettings(sandbox=asked))
    assert (found.level, bool(found.problem)) == ("guarded", falls_short)


def test_the_trial_of_a_workspace_leaves_no_trace_in_it(level, ws, monkeypatch):
    monkeypatch.setattr(selftest, "_verdicts", {})
    before = ws.stat()
    assert selftest.workspace_verdict(best(level), str(ws)).holds
    assert ws.stat().st_ctime_ns == before.st_ctime_ns and not os.listdir(ws)


@pytest.mark.parametrize(("failing", "expected"), [([Full], "guarded"), ([Full, Guarded], "full")])
def test_a_level_that_fails_in_the_workspace_is_passed_over_but_never_for_off(
    full, ws, monkeypatch, failing, expected
):
    def failing_there(real):
        def plan(self, spec):
            if spec.workspace == str(ws):
                raise LaunchError("open_tree: Invalid argument")
            return real(self, spec)

        return plan

    monkeypatch.setattr(selftest, "_verdicts", {})
    for backend in failing:
        monkeypatch.setattr(backend, "plan", failing_there(backend.plan))
    found = Confinement.available(ShellSettings(sandbox="full"), str(ws))
    assert found.level == expected and "open_tree: Invalid argument" in found.problem


def test_a_folder_that_landlock_denies_is_confined_without_it(level, make, ws, canary, monkeypatch):
    """As Docker Desktop's shared folders are, whatever a rule grants."""
    real = linux.KernelFeatures.ruleset

    def ruleset(self, handled, scoped, grants):
        return real(self, handled, scoped, [each for each in grants if each[0] != str(ws)])

    monkeypatch.setattr(linux.KernelFeatures, "ruleset", ruleset)
    monkeypatch.setattr(selftest, "_verdicts", {})
    (ws / ".env").write_text("CANARY")
    text = run(make(sandbox=level), f"mkdir d && echo works > d/f && mv d/f g; cat g .env {canary}")
    assert "stdout:\nworks\n" in text and "CANARY" not in text
