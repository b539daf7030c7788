"""Level guarded: no namespaces and no privileges, so the supervisor makes every open too."""

import errno
import os
from dataclasses import dataclass, replace

from .. import system
from ..launcher.plans import Plan, Update
from ..spec import SandboxSpec
from . import linux, seccomp
from .base import Backend, Feature
from .linux import CONNECT_UNIX, READ, REFER, USE_DEVICE, KernelFeatures

_SHARED_MEMORY = "/dev/shm"


@dataclass(frozen=True)
class Guarded(Backend):
    features: KernelFeatures
    level = "guarded"
    modules = linux.MODULES

    @property
    def missing(self) -> frozenset[Feature]:
        return frozenset({Feature.OWN_ROOT, *([] if self.features.rights else [Feature.LANDLOCK])})

    def plan(self, spec: SandboxSpec) -> Plan:
        features, view, spec = self.features, spec.view, _as_it_sees_it(spec)
        shared_memory = f"{spec.scratch}/shm"
        os.makedirs(shared_memory, exist_ok=True)
        owner = linux.foreign_owner(spec.workspace, linux.FOR_ANOTHER_USER)
        kept = linux.FOR_ANOTHER_USER if owner else 0
        readable = [*map(os.path.realpath, linux.readable(spec)), view.settings, view.output]

        supervision = linux.supervision(spec, features, kept)
        supervision["scratch"].append(shared_memory)
        supervision["readable"] = readable
        supervision["configuration"] = list(map(os.path.realpath, system.CONFIGURATION))
        supervision["errno_outside"] = errno.EACCES
        supervision["verifies_paths"] = not features.rights
        has_datagrams = bool(features.rights & CONNECT_UNIX)
        supervision["sockets"] = {"network": spec.network, "unix_datagrams": has_datagrams}
        if os.path.isdir(_SHARED_MEMORY) and _SHARED_MEMORY not in spec.writable:
            supervision["redirects"] = {_SHARED_MEMORY: shared_memory}

        # Running a program is not handed over, so the command itself can read what it may run.
        writable = [*spec.writable, *supervision["scratch"]]
        grants = [("/dev/pts", USE_DEVICE), *((path, READ) for path in (*readable, *writable))]
        grants += [(path, CONNECT_UNIX) for path in (view.tmp, view.home)]
        # A second line of defence, unless it would forbid every rename between folders.
        if features.rights & REFER:
            own = [*grants, *linux.write_grants(writable), ("/dev/ptmx", USE_DEVICE)]
            own += [(path, READ) for path in ("/proc", f"{spec.scratch}/stand-ins")]
            own += [(path, CONNECT_UNIX) for path in writable]
            supervision["landlock"] = features.ruleset(~0, 0, own)

        plan = super().plan(spec)
        program = seccomp.for_guarded(features, spec.network)
        plan["supervision"] = supervision
        plan["lockdown"] = {
            "capabilities": kept,
            "landlock": features.ruleset(~0, ~0, grants),
            "seccomp": seccomp.allocation_limit(spec.max_allocation) + program,
        }
        return plan

    def update(self, spec: SandboxSpec) -> Update:
        return {"attention": linux.attention(_as_it_sees_it(spec))}


def _as_it_sees_it(spec: SandboxSpec) -> SandboxSpec:
    """There are no mounts: caches are only readable, and nothing covers a hidden file.

    Java ignores TMPDIR, and /tmp is closed. The price is a line on every JVM's stderr.
    """
    options = spec.environment.get("JAVA_TOOL_OPTIONS", "")
    options = f'"-Djava.io.tmpdir={spec.view.tmp}" {options}'.strip()
    return replace(
        spec,
        environment={**spec.environment, "JAVA_TOOL_OPTIONS": options},
        readable=[*spec.readable, *spec.caches],
        guards=replace(spec.guards, hidden_suffices=False),
    )
