"""Fixtures that choose a sandbox level. They skip only where the kernel lacks what a level needs,
so a broken launcher fails."""

import subprocess
from functools import cache

import pytest

from toolkeep._sandbox import levels, selftest
from toolkeep._sandbox.backends.all import unmet_requirement


@cache
def _has_namespaces():
    trial = "unshare -Urmpnf --mount-proc true"
    return subprocess.run(trial, shell=True, capture_output=True).returncode == 0


@pytest.fixture
def full():
    if not selftest.landlock_abi() or not _has_namespaces():
        pytest.skip("this machine has no Landlock or no user namespaces")
    verdict = selftest.verdict("full", selftest.landlock_abi())
    assert verdict.holds, verdict.reason


@pytest.fixture
def pretend(request, monkeypatch):
    """Makes the machine look as if it gave no more than a level, or an older Landlock."""
    real_abi, real_verdict = selftest.landlock_abi(), selftest.verdict

    def pretend(level, abi=None):
        if level == "full":
            request.getfixturevalue("full")
        abi = 0 if level == "off" else abi or real_abi
        if level != "off" and (abi > real_abi or unmet_requirement(level, abi)):
            pytest.skip("this kernel's Landlock is too old")
        better = levels.LEVELS[: levels.LEVELS.index(level)]

        def verdict(asked, abi):
            if abi and asked in better:
                return selftest.Verdict(False, "no user namespaces")
            return real_verdict(asked, abi)

        monkeypatch.setattr(selftest, "landlock_abi", lambda: abi)
        monkeypatch.setattr(selftest, "verdict", verdict)
        assert level == "off" or verdict(level, abi).holds, verdict(level, abi).reason

    return pretend


@pytest.fixture
def guarded(pretend):
    pretend("guarded")


@pytest.fixture(params=["full", "guarded"])
def level(request):
    """Runs a test at each level that hides and protects."""
    request.getfixturevalue(request.param)
    return request.param
