"""Chooses the best back end that holds on this machine, by trying each."""

import os
import re
import sys
from dataclasses import dataclass, replace

from .._config.settings import ShellSettings
from . import selftest
from .backends import linux
from .backends.base import Backend, Feature, Wrapper
from .backends.full import Full
from .backends.guarded import Guarded
from .backends.seatbelt import Seatbelt
from .process import Sandbox
from .spec import View

LEVELS = ("full", "guarded", "off")  # the best first


@dataclass(frozen=True)
class Confinement:
    _backend: Backend
    problem: str | None = None  # why it is less than was asked for
    is_unusable: bool = False  # it holds on this machine, but doesn't work in the workspace

    @classmethod
    def available(cls, settings: ShellSettings, root: str | None = None) -> "Confinement":
        """With `root`, the level must also work in that workspace."""
        if settings.wrapper or settings.sandbox == "off":
            return cls(Wrapper() if settings.wrapper else Backend())
        asked = settings.sandbox
        accepted = LEVELS[: LEVELS.index(asked) + 1]
        unusable = None  # the best that holds, but not in this workspace
        for backend in sorted(candidates(), key=lambda each: each.level not in accepted):
            if not selftest.verdict(backend).holds:
                continue
            if root is None or selftest.workspace_verdict(backend, root).holds:
                return cls(
                    backend, None if backend.level in accepted else _less(asked, backend, root)
                )
            unusable = unusable or backend
        if unusable and root:  # not "off": what a command does to the folder must not lift it
            reason = selftest.workspace_verdict(unusable, root).reason
            return cls(unusable, f"no sandbox works in {root} ({reason})", is_unusable=True)
        return cls(Backend(), _less(asked, Backend(), root))

    @property
    def level(self) -> str:
        return self._backend.level

    @property
    def missing(self) -> frozenset[Feature]:
        return self._backend.missing

    def has(self, feature: Feature) -> bool:
        return feature not in self.missing

    def view(self, scratch: str) -> View:
        return self._backend.view(scratch)

    def sandbox(self) -> Sandbox:
        return Sandbox(self._backend)


def candidates() -> list[Backend]:
    """The best first. Landlock can deny a whole mount, as it does Docker Desktop's shared ones."""
    if sys.platform == "darwin":
        return [Seatbelt()]
    if not linux.is_supported():
        return []
    found = linux.kernel_features()
    choices = dict.fromkeys([found, replace(found, rights=0, scopes=0)])
    return [
        *map(Full, choices),
        *map(Guarded, choices),
        *(Full(features, is_supervised=False) for features in choices),
    ]


def why_not(level: str, root: str | None) -> str:
    """Why the best back end of a level doesn't work. Empty if it does."""
    for backend in candidates():
        if backend.level == level:
            reason = selftest.verdict(backend).reason
            release = os.uname().release  # which only words the reason
            if reason and sys.platform == "linux" and _numbers_in(release) < [5, 14]:
                return f"it needs Linux 5.14 or later, and this is {release}"
            return reason or (selftest.workspace_verdict(backend, root).reason if root else "")
    return "it needs Linux on x86_64 or aarch64"


def _numbers_in(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:2]]


def _less(asked: str, best: Backend, root: str | None) -> str:
    return (
        f'this machine can\'t give sandbox = "{asked}" ({why_not(asked, root)}); '
        f'the most it can give is sandbox = "{best.level}"'
    )
