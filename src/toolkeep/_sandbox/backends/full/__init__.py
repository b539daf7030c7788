"""Namespaces, Landlock and seccomp: a command sees only a root that was built for it."""

import os
from typing import Any

from ...base import Sandbox
from ...resident import load
from ...spec import SandboxSpec, View
from .. import landlock
from ..landlock import CONNECT_UNIX, READ, USE_DEVICE, WRITE
from . import mounts

_FOR_ANOTHER_USER = landlock.CAP_DAC_OVERRIDE | landlock.CAP_CHOWN | landlock.CAP_FOWNER
_MAP_ANOTHER_USER = landlock.CAP_SETUID | landlock.CAP_SETGID


class Full(Sandbox):
    level = "full"
    confines = True
    has_own_root = True
    has_overlays = True
    modules = load(
        ".launcher.lockdown",
        ".backends.full.root",
        ".backends.full.overlays",
        ".backends.full.namespaces",
    )

    @classmethod
    def view(cls, scratch: str) -> View:
        return mounts.VIEW

    @classmethod
    def shows_cache(cls, scratch: str, cache: str) -> bool:
        return os.path.exists(f"{mounts.layer(scratch, cache)}/mounted")

    def setup(self, spec: SandboxSpec) -> dict[str, Any]:
        network = "host" if spec.network else "conversation" if spec.background else "command"
        return {"network": network, "owner": _owner(spec), "overlays": mounts.layers(spec)}

    def plan(self, spec: SandboxSpec) -> dict[str, Any]:
        for layer in mounts.layers(spec).values():  # stays empty if the launcher is older than it
            os.makedirs(f"{layer}/merged", exist_ok=True)
        # A job's Unix socket can be reached in the scratch folder, where the host has none.
        scratch = ("/tmp", mounts.VIEW.tmp, mounts.VIEW.home)
        grants = [
            ("/", READ),  # the root holds nothing else
            ("/dev/pts", USE_DEVICE),
            *((path, WRITE) for path in ("/dev/shm", *spec.caches)),
            *((path, WRITE | CONNECT_UNIX * spec.background) for path in scratch),
        ]
        scoped = landlock.SCOPE_SIGNALS
        if spec.network:  # otherwise, abstract sockets belong to the private network
            scoped |= landlock.SCOPE_ABSTRACT_SOCKETS
        kept = _FOR_ANOTHER_USER if _owner(spec) else 0
        rules = landlock.lockdown(spec, grants, abi=self.abi, capabilities=kept, scoped=scoped)
        root = {"stage": f"{spec.scratch}/stage", "workspace": spec.workspace, **mounts.plan(spec)}
        return super().plan(spec) | rules | root

    def guard_plan(self, spec: SandboxSpec) -> dict[str, Any]:
        # A pin would hide later mounts from a process that is inside its folder already.
        return {"guards": [mount for mount in mounts.guard_mounts(spec) if mount[0] != "pin"]}


def _owner(spec: SandboxSpec) -> tuple[int, int] | None:
    return landlock.foreign_owner(spec.workspace, _MAP_ANOTHER_USER)
