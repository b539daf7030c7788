"""Chooses the best back end that holds on this machine."""

from dataclasses import dataclass

from .._config.settings import ShellSettings
from . import selftest
from .backends.all import BACKENDS
from .base import Sandbox

LEVELS = ("full", "guarded", "off")  # the best first


@dataclass(frozen=True)
class Confinement:
    level: str  # for people to read; code asks the back end what it can do
    shortfall: str | None = None  # why it is less than was asked for
    is_unusable: bool = False  # it holds on this machine, but doesn't work in the workspace

    @property
    def backend(self) -> type[Sandbox]:
        return BACKENDS[self.level]

    def sandbox(self) -> Sandbox:
        return self.backend(selftest.landlock_abi())

    @classmethod
    def available(cls, settings: ShellSettings, root: str | None = None) -> "Confinement":
        """With `root`, the level must also work in that workspace."""
        if settings.wrapper or settings.sandbox == "off":
            return cls("wrapper" if settings.wrapper else "off")
        abi = selftest.landlock_abi()
        reasons: dict[str, str] = {}
        unusable = None  # the best level that holds, but not in this workspace
        for level in LEVELS[:-1]:
            found = selftest.verdict(level, abi)
            if found.holds and root is not None:
                found = selftest.workspace_verdict(level, abi, root)
                unusable = unusable or level
            if found.holds:
                return cls(level, _shortfall(settings.sandbox, level, reasons))
            reasons[level] = found.reason
        if unusable:  # not "off": what a command does to the folder must not lift the sandbox
            return cls(unusable, f"no sandbox works in {root} ({reasons[unusable]})", True)
        return cls("off", _shortfall(settings.sandbox, "off", reasons))


def _shortfall(asked: str, level: str, reasons: dict[str, str]) -> str | None:
    if asked not in reasons:
        return None
    return (
        f'this machine can\'t give sandbox = "{asked}" ({reasons[asked]}); '
        f'the most it can give is sandbox = "{level}"'
    )
