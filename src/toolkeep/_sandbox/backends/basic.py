"""Landlock and seccomp alone. They keep a command in its folders, but hide nothing there."""

import os
from typing import Any

from ..base import Sandbox
from ..environment import system
from ..paths import within
from ..resident import load
from ..spec import SandboxSpec
from . import landlock
from .landlock import CAP_DAC_OVERRIDE, LIST, READ, WRITE, Grant

_FACTS = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/filesystems")


class Basic(Sandbox):
    level = "basic"
    confines = True
    has_tmp = False
    has_loopback = False
    has_proxy = False
    modules = load(".launcher.lockdown")

    def plan(self, spec: SandboxSpec) -> dict[str, Any]:
        # Landlock doesn't guard a file's mode or owner, so root can't keep the right to those.
        kept = CAP_DAC_OVERRIDE if landlock.foreign_owner(spec.workspace, CAP_DAC_OVERRIDE) else 0
        rules = landlock.lockdown(
            spec, grants(spec), abi=self.abi, capabilities=kept, namespaces=False
        )
        return super().plan(spec) | rules


def grants(spec: SandboxSpec) -> list[Grant]:
    """The rights that a command needs outside the writable folders."""
    view = Basic.view(spec.scratch)
    public, private = system.configuration()
    readable = (*system.SYSTEM, *landlock.readable(spec), *_FACTS, view.settings, view.output)
    parts = [part for path in readable for part in _without(os.path.realpath(path), private)]
    return [
        *((path, READ) for path in (*parts, *public)),
        *((path, LIST) for path in ("/etc", "/usr")),
        *((path, LIST) for path in spec.guards.listable),
        *((path, WRITE) for path in (view.tmp, view.home)),
    ]


def _without(folder: str, private: list[str]) -> list[str]:
    """Landlock only grants, so a folder with something private in it is granted piece by piece."""
    if not any(within(path, folder) for path in private):
        return [folder]
    if folder in system.CONFIGURATION or folder in private:
        return []  # its public parts are listed already
    children = (entry.path for entry in os.scandir(folder) if not entry.is_symlink())
    return [part for child in children for part in _without(child, private)]
