"""No namespaces and no privileges: Landlock, seccomp, and a supervisor that acts for the command.

`filter` runs in the host. The other modules run in the launcher, starting from `supervisor`.
"""

import os
from dataclasses import replace
from typing import Any

from ...._fs.paths import within
from ... import system
from ...base import Sandbox
from ...resident import load
from ...spec import SandboxSpec
from .. import landlock
from ..landlock import CONNECT_UNIX, LIST, READ, USE_DEVICE, WRITE, Grant
from .filter import program

_FOR_ANOTHER_USER = landlock.CAP_DAC_OVERRIDE | landlock.CAP_CHOWN | landlock.CAP_FOWNER
_SHARED_MEMORY = "/dev/shm"
_SYSTEM_TREES = ("/usr", "/lib", "/etc")
_MODULES = (
    *("calls", "blocking", "processes", "paths", "judge", "system_files", "opening", "names"),
    *("attributes", "servers", "held", "sockets", "supervisor"),
)


class Guarded(Sandbox):
    level = "guarded"
    confines = True
    has_tmp = False
    modules = load(".launcher.lockdown", *(f".backends.guarded.{name}" for name in _MODULES))

    def plan(self, spec: SandboxSpec) -> dict[str, Any]:
        view = self.view(spec.scratch)
        scratch, shared_memory = [view.tmp, view.home], f"{spec.scratch}/shm"
        os.makedirs(shared_memory, exist_ok=True)
        folders = [path for path in spec.writable if not landlock.is_device(path)]
        writable = [*folders, *scratch, shared_memory]
        grants = [
            *_system_grants(spec),
            *((path, USE_DEVICE) for path in ("/dev/pts", "/dev/ptmx")),
            *((path, READ) for path in ("/proc", f"{spec.scratch}/stand-ins")),
            *((path, WRITE | CONNECT_UNIX) for path in writable),
        ]
        kept = _FOR_ANOTHER_USER if landlock.foreign_owner(spec.workspace, _FOR_ANOTHER_USER) else 0
        keeper = landlock.ruleset(spec, grants, self.abi, scoped=0)
        # The command may read what the keeper may, since running a program is not handed over.
        handled, scoped, _ = landlock.ruleset(spec, [], self.abi)
        own = [("/dev/pts", USE_DEVICE), *((path, CONNECT_UNIX) for path in scratch)]
        is_redirected = os.path.isdir(_SHARED_MEMORY) and _SHARED_MEMORY not in folders
        return super().plan(_with_java_tmp(spec)) | {
            "capabilities": kept,
            "landlock": keeper,
            "command_landlock": (handled & ~READ, scoped, own),
            "seccomp": landlock.with_limits(
                spec, program(os.uname().machine, self.abi, spec.network)
            ),
            "guards": self.guard_plan(spec),
            "writable": writable,
            "scratch": scratch,
            "redirects": {_SHARED_MEMORY: shared_memory} if is_redirected else {},
            "network": spec.network,
            "unix_datagrams": bool(handled & CONNECT_UNIX),
        }

    def guard_plan(self, spec: SandboxSpec) -> dict[str, Any]:
        guards = spec.guards
        return {
            "hidden": list(guards.hidden),
            "protected": list(guards.protected),
            "pinned": list(spec.pinned_folders()),
            "stand_ins": dict(guards.stand_ins),
            "plain": _plain_trees(spec),
        }


def _plain_trees(spec: SandboxSpec) -> list[str]:
    """The system's folders that hold nothing for the supervisor to judge."""
    judged = (spec.scratch, *spec.writable, *spec.guards.hidden)
    trees = {tree: os.path.realpath(tree) for tree in _SYSTEM_TREES if os.path.isdir(tree)}
    return [tree for tree, real in trees.items() if not any(within(p, real) for p in judged)]


def _with_java_tmp(spec: SandboxSpec) -> SandboxSpec:
    """Java ignores TMPDIR, and /tmp is closed. The price is a line on every JVM's stderr."""
    options = spec.environment.get("JAVA_TOOL_OPTIONS", "")
    options = f'"-Djava.io.tmpdir={Guarded.view(spec.scratch).tmp}" {options}'.strip()
    return replace(spec, environment={**spec.environment, "JAVA_TOOL_OPTIONS": options})


def _system_grants(spec: SandboxSpec) -> list[Grant]:
    """The rights that a command needs outside the writable folders."""
    view = Guarded.view(spec.scratch)
    public, private = system.configuration()
    readable = (*system.SYSTEM, *landlock.readable(spec), view.settings, view.output)
    parts = [part for path in readable for part in _without(os.path.realpath(path), private)]
    return [
        *((path, READ) for path in (*parts, *public)),
        *((path, LIST) for path in ("/etc", "/usr", *spec.guards.listable)),
    ]


def _without(folder: str, private: list[str]) -> list[str]:
    """Landlock only grants, so a folder with something private in it is granted piece by piece."""
    if not any(within(path, folder) for path in private):
        return [folder]
    if folder in system.CONFIGURATION or folder in private:
        return []  # its public parts are listed already
    children = (entry.path for entry in os.scandir(folder) if not entry.is_symlink())
    return [part for child in children for part in _without(child, private)]
