"""Fixtures that choose a sandbox level. They skip only where the kernel lacks what a level needs,
so a broken launcher fails."""

import subprocess
from dataclasses import replace
from functools import cache

import pytest

from toolkeep._sandbox import levels, selftest
from toolkeep._sandbox.backends import linux

# The rights and the scopes of each version of Landlock; 4, 7 and 8 added nothing that is used.
LANDLOCK = {0: (0, 0), 1: (13, 0), 2: (14, 0), 3: (15, 0), 5: (16, 0), 6: (16, 3), 9: (17, 3)}


def landlock(abi):
    rights, scopes = LANDLOCK[abi]
    return (1 << rights) - 1, scopes


@cache
def _has_namespaces():
    trial = "unshare -Urmpnf --mount-proc true"
    return subprocess.run(trial, shell=True, capture_output=True).returncode == 0


@pytest.fixture
def pretend(monkeypatch):
    """Makes the machine look as if it gave no more than a level, or had an older kernel."""
    real_candidates, real_verdict = levels.candidates, selftest.verdict
    if not linux.is_supported():
        pytest.skip("needs Linux")
    real = linux.kernel_features()

    def pretend(level, abi=None, *, supervised=True, **features):
        if level == "full" and not _has_namespaces():
            pytest.skip("this machine has no user namespaces")
        if abi is not None:
            rights, scopes = landlock(abi)
            if rights & ~real.rights or scopes & ~real.scopes:
                pytest.skip("this kernel's Landlock is too old")
            features = {"rights": rights, "scopes": scopes, **features}
        monkeypatch.setattr(linux, "kernel_features", lambda: replace(real, **features))
        better = levels.LEVELS[: levels.LEVELS.index(level)]

        def verdict(backend):
            if backend.level in better:
                return selftest.Verdict(False, "no user namespaces")
            if not supervised and getattr(backend, "is_supervised", True):
                return selftest.Verdict(False, "no listener")
            return real_verdict(backend)

        monkeypatch.setattr(selftest, "verdict", verdict)
        if level != "off":
            kind = (each for each in real_candidates() if each.level == level)
            best = next(each for each in kind if getattr(each, "is_supervised", True) == supervised)
            assert verdict(best).holds, verdict(best).reason

    return pretend


@pytest.fixture
def full(pretend):
    pretend("full")


@pytest.fixture
def guarded(pretend):
    pretend("guarded")


@pytest.fixture(params=["full", "guarded"])
def level(request):
    """Runs a test at each level that hides and protects."""
    request.getfixturevalue(request.param)
    return request.param
