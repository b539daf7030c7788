"""Level guarded: no namespaces and no privileges, so the supervisor stands in for mounts too."""

import errno
import os
from dataclasses import dataclass, replace

from ..._fs.folder import Folder
from ..._fs.paths import is_below, parents, resolve, within, within_any
from .. import system
from ..launcher.plans import Plan, Private
from ..spec import SandboxSpec, View
from . import linux, seccomp
from .base import Backend, Feature
from .linux import CONNECT_UNIX, READ, REFER, USE_DEVICE, KernelFeatures


@dataclass(frozen=True)
class Guarded(Backend):
    features: KernelFeatures
    level = "guarded"
    modules = linux.MODULES

    @property
    def missing(self) -> frozenset[Feature]:
        return frozenset({Feature.OWN_ROOT, *([] if self.features.rights else [Feature.LANDLOCK])})

    def view(self, scratch: str) -> View:
        """TMPDIR is another folder, to which programs need no detour."""
        return replace(super().view(scratch), private_tmp=f"{scratch}/own/tmp")

    def plan(self, spec: SandboxSpec) -> Plan:
        features, view = self.features, spec.view
        private = _private(spec)
        owner = linux.foreign_owner(spec.workspace, linux.FOR_ANOTHER_USER)
        kept = linux.FOR_ANOTHER_USER if owner else 0
        readable = [*map(os.path.realpath, linux.readable(spec)), view.settings, view.output]
        readable += [*spec.home.shown, private["listings"]]

        supervision = linux.supervision(spec, features, kept)
        supervision["scratch"] += private["uppers"]
        supervision["private"] = private
        supervision["readable"] = readable
        supervision["configuration"] = list(map(os.path.realpath, system.CONFIGURATION))
        supervision["errno_outside"] = errno.EACCES
        supervision["verifies_paths"] = not features.rights
        has_datagrams = bool(features.rights & CONNECT_UNIX)
        supervision["sockets"] = {
            "network": spec.network,
            "unix_datagrams": has_datagrams,
            "host_ports": list(spec.host_ports),
        }

        # Running a program is not handed over, so the command itself can read what it may run.
        writable = [*spec.writable, *supervision["scratch"]]
        grants = [("/dev/pts", USE_DEVICE), *((path, READ) for path in (*readable, *writable))]
        grants += [(path, CONNECT_UNIX) for path in supervision["scratch"]]
        # A second line of defence, unless it would forbid every rename between folders.
        if features.rights & REFER:
            own = [*grants, *linux.write_grants(writable), ("/dev/ptmx", USE_DEVICE)]
            own += linux.write_grants([private["layer"], private["listings"]])
            own += [(path, READ) for path in ("/proc", f"{spec.scratch}/stand-ins")]
            own += [(path, CONNECT_UNIX) for path in writable]
            supervision["landlock"] = features.ruleset(~0, 0, own)

        plan = super().plan(spec)
        plan["folder"] = _real_folder(spec)
        program = seccomp.for_guarded(features, spec.network)
        plan["supervision"] = supervision
        plan["lockdown"] = {
            "capabilities": kept,
            "landlock": features.ruleset(~0, ~0, grants),
            "seccomp": seccomp.allocation_limit(spec.max_allocation) + program,
        }
        return plan


def _real_folder(spec: SandboxSpec) -> str:
    """The command goes there before it is supervised."""
    is_real = within_any(spec.folder, (*spec.writable, spec.scratch))
    if within(spec.folder, "/tmp") and not is_real:
        return f"{spec.scratch}/own{spec.folder}"
    return spec.folder


def _private(spec: SandboxSpec) -> Private:
    home, scratch = spec.home, spec.scratch
    temporary = map(os.path.realpath, ["/tmp", "/dev/shm"])
    roots = {path: (f"{scratch}/own{path}", False) for path in temporary}
    roots |= {path: (home.own(path), path in home.shown) for path in (*home.private, *home.shown)}
    layer, listings = home.layer or scratch, f"{scratch}/listings"
    for folder in (listings, f"{layer}/own", *(upper for upper, _ in roots.values())):
        if not os.path.isdir(folder):
            with Folder.at(layer if within(folder, layer) else scratch) as top:
                top.folder(os.path.relpath(folder, top.path), create=True).close()
    links = dict(spec.links)
    real = [
        resolve(path, links) for path in (*linux.readable(spec), *spec.writable, scratch, layer)
    ]
    real = [path for path in real if not is_below(path, home.shown) or path in spec.writable]
    real += linux.frames([*real, *links], roots)
    places = [*roots, *real, *links]
    ways = {*links, *(up for path in places for up in parents(path))}
    return {
        "roots": roots,
        "real": real,
        "ways": [path for path in ways if is_below(path, roots)],
        "hidden": [path for path in spec.guards.hidden if is_below(path, home.shown)],
        "layer": layer,
        "uppers": list(dict.fromkeys([f"{layer}/own", f"{scratch}/own"])),
        "listings": listings,
    }
