"""Chooses the best back end that holds on this machine."""

from dataclasses import dataclass

from .._config.settings import ShellSettings
from . import selftest
from .backends.all import BACKENDS
from .base import Sandbox


@dataclass(frozen=True)
class Confinement:
    level: str  # for people to read; code asks the back end what it can do
    shortfall: str | None = None  # why it is less than was asked for

    @property
    def backend(self) -> type[Sandbox]:
        return BACKENDS[self.level]

    def sandbox(self) -> Sandbox:
        return self.backend(selftest.landlock_abi())

    @classmethod
    def available(cls, settings: ShellSettings) -> "Confinement":
        if settings.wrapper or settings.sandbox == "off":
            return cls("wrapper" if settings.wrapper else "off")
        abi = selftest.landlock_abi()
        full = selftest.verdict("full", abi)
        if full.holds:
            return cls("full")
        level = "basic" if selftest.verdict("basic", abi).holds else "off"
        shortfall = (
            f'this machine can\'t give sandbox = "{settings.sandbox}" ({full.reason}); '
            f'the most it can give is sandbox = "{level}"'
        )
        return cls(level, None if level == settings.sandbox else shortfall)
