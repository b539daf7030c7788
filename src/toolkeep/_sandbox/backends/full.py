"""Level full: namespaces, in which a command sees only a root that was built for it."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..._fs.paths import is_below, parents, resolve
from .. import system
from ..launcher.plans import Mount, Plan, Ruleset, Setup
from ..launcher.root import STAND_INS
from ..resident import load
from ..spec import SandboxSpec, View
from . import linux, seccomp
from .base import Backend, Feature
from .linux import CONNECT_UNIX, READ, REFER, USE_DEVICE, WRITE, KernelFeatures

# TMPDIR is also at /tmp, where models look for it, but a workspace under /tmp can be in its way.
_VIEW = View("/.toolkeep/home", "/.toolkeep/tmp", "/.toolkeep/settings", "/.toolkeep/output")

_STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
# Each command starts a session, so this leads only to a terminal that it has made.
_OWN_TERMINAL = list(filter(linux.is_device, ["/dev/tty"]))

_SPECIAL: list[Mount] = [
    ("proc", "/proc", None),
    ("memory", "/dev/shm", None),
    ("devpts", "/dev/pts", None),
    ("link", "/dev/ptmx", "pts/ptmx"),
    *(("device", device, device) for device in linux.DEVICES),
    *(("device", device, device) for device in _OWN_TERMINAL),
    *(("link", f"/dev/{name}", f"/proc/self/fd{fd}") for name, fd in _STREAMS.items()),
]


@dataclass(frozen=True)
class Full(Backend):
    """Without a supervisor, read-only mounts protect the paths that exist when it starts."""

    features: KernelFeatures
    is_supervised: bool = True
    level = "full"
    modules = linux.MODULES | load(".launcher.root", ".launcher.namespaces")

    @property
    def missing(self) -> frozenset[Feature]:
        return frozenset() if self.is_supervised else frozenset({Feature.SUPERVISOR})

    def view(self, scratch: str) -> View:
        return replace(_VIEW, private_tmp=f"{scratch}/tmp")

    def setup(self, spec: SandboxSpec) -> Setup:
        network = "host" if spec.network else "conversation" if spec.background else "command"
        return {
            "namespaces": {"network": network, "owner": _owner(spec), "overlays": _layers(spec)}
        }

    def plan(self, spec: SandboxSpec) -> Plan:
        for layer, _ in _layers(spec).values():  # stays empty if the launcher is older than it
            os.makedirs(f"{layer}/merged", exist_ok=True)
        plan, kept = super().plan(spec), linux.FOR_ANOTHER_USER if _owner(spec) else 0
        mounts, private = _mounts(spec)
        guards = self._guards(spec, private)
        plan["root"] = {"stage": f"{spec.scratch}/stage", "mounts": mounts, "guards": guards}
        plan["host_ports"] = [] if spec.network else list(spec.host_ports)
        program = seccomp.for_full(self.is_supervised)
        plan["lockdown"] = {
            "capabilities": kept,
            "landlock": self._ruleset(spec),
            "seccomp": seccomp.allocation_limit(spec.max_allocation) + program,
        }
        if self.is_supervised:
            plan["supervision"] = linux.supervision(spec, self.features, kept)
            plan["supervision"]["scratch"] += ["/tmp", "/dev/shm", *_own_folders(spec)]
        return plan

    def _ruleset(self, spec: SandboxSpec) -> Ruleset | None:
        """The mounts are the boundary. Landlock adds to it, and keeps the host's sockets out."""
        # A job's Unix socket can be reached in the scratch folder, where the host has none.
        scratch = ("/tmp", _VIEW.tmp, _VIEW.home, *spec.home.private)
        grants = [(path, USE_DEVICE) for path in ("/dev/pts", *_OWN_TERMINAL)]
        grants += [(path, CONNECT_UNIX) for path in scratch if spec.background]
        if not self.is_supervised:
            if not self.features.rights & REFER:  # it would forbid every rename between folders
                return None
            grants += linux.write_grants(spec.writable)
            grants += [(path, WRITE) for path in (*scratch, "/dev/shm", *spec.home.shown)]
        scoped = linux.SCOPE_SIGNALS
        if spec.network:  # otherwise, abstract sockets belong to the private network
            scoped |= linux.SCOPE_ABSTRACT_SOCKETS
        return self.features.ruleset(~READ, scoped, grants)

    def _guards(self, spec: SandboxSpec, private: Iterable[str]) -> list[Mount]:
        """What goes on top of parts of the root: stand-ins, read-only copies and pins."""
        guards, hidden = spec.guards, {*spec.guards.hidden, *private}
        stand_ins = {
            path: STAND_INS + stand_in.removeprefix(f"{spec.scratch}/stand-ins")
            for path, stand_in in guards.stand_ins.items()
        }
        mounts: list[Mount] = [("mask", path, stand_ins.get(path)) for path in hidden]
        if not self.is_supervised:
            frozen = set(guards.protected)
            pinned = (path for path in spec.pinned_folders() - frozen if not is_below(path, frozen))
            mounts[:0] = [("pin", path, None) for path in pinned]
            mounts[:0] = [("freeze", path, None) for path in frozen]
        return _top_down(mount for mount in mounts if not is_below(mount[1], hidden))


def _owner(spec: SandboxSpec) -> tuple[int, int] | None:
    return linux.foreign_owner(spec.workspace, linux.CAP_SETUID | linux.CAP_SETGID)


def _mounts(spec: SandboxSpec) -> tuple[list[Mount], list[str]]:
    """Those that make up the root, and the system's private paths that they would show."""
    shown, links = _shown(spec)
    sources = {path: f"{layer}/merged" for path, (layer, _) in _layers(spec).items()}
    sources |= {path: spec.home.own(path) for path in spec.home.private if path not in sources}
    real = [path for path in (*shown, *links) if path not in spec.home.shown]
    frames = linux.frames(real, ["/tmp", *spec.home.private]) - shown.keys()
    mounts = [
        *_scratch_mounts(spec.scratch),
        *_SPECIAL,
        *(("frame", path, None) for path in frames),
        *((kind, path, sources.get(path, path)) for path, kind in shown.items()),
        *(("link", path, to) for path, to in links.items() if path not in frames),
    ]
    private = [path for path in system.private_paths() if is_below(path, shown)]
    return _top_down(mounts), private


def _own_folders(spec: SandboxSpec) -> list[str]:
    return [*spec.home.private, *spec.home.shown]


def _layers(spec: SandboxSpec) -> dict[str, tuple[str, bool]]:
    """For each folder that shows through, the one that holds its overlay."""
    home = spec.home
    return {path: (overlay_of(home.layer, path), path in home.programs) for path in home.shown}


def overlay_of(layer: str, folder: str) -> str:
    return f"{layer}/overlay-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"


def _scratch_mounts(scratch: str) -> list[Mount]:
    return [
        ("write", "/tmp", f"{scratch}/tmp"),
        ("write", _VIEW.tmp, f"{scratch}/tmp"),
        ("write", _VIEW.home, f"{scratch}/home"),
        ("read", _VIEW.settings, f"{scratch}/settings"),
        ("read", _VIEW.output, f"{scratch}/output"),
        ("read", STAND_INS, f"{scratch}/stand-ins"),
    ]


def _shown(spec: SandboxSpec) -> tuple[dict[str, str], dict[str, str]]:
    """The host's paths that need a mount, each with its kind, and the links that lead to them."""
    links = dict(spec.links)
    kinds = {}
    for path in filter(os.path.exists, linux.readable(spec)):
        kinds[resolve(path, links)] = "read"
    for path in filter(os.path.exists, spec.writable):
        kinds[resolve(path, links)] = "device" if linux.is_device(path) else "write"
    private = {path for path in spec.home.private if path not in spec.home.shown}
    kinds |= dict.fromkeys(_own_folders(spec), "write")
    shown: dict[str, str] = {}
    for path, kind in sorted(kinds.items()):
        nearest = next((parent for parent in parents(path) if parent in shown), None)
        is_there = nearest is not None and nearest not in private
        if not is_there or (kind == "write" and nearest not in spec.writable):
            shown[path] = kind
    whole = shown.keys() - private
    return shown, {path: to for path, to in links.items() if not is_below(path, whole)}


def _top_down(mounts: Iterable[Mount]) -> list[Mount]:
    return sorted(mounts, key=lambda mount: mount[1].count("/"))
