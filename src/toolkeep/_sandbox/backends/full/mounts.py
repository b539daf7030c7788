"""Lists the mounts that make up a command's root."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

from ...._fs.paths import is_below, parents, resolve
from ... import system
from ...spec import SandboxSpec, View
from .. import landlock
from .root import STAND_INS

# TMPDIR is also at /tmp, where models look for it, but a workspace under /tmp can be in its way.
VIEW = View("/.toolkeep/home", "/.toolkeep/tmp", "/.toolkeep/settings", "/.toolkeep/output")

_STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}

Mount = tuple[str, str, str | None]  # kind, where, from what

_SPECIAL: list[Mount] = [
    ("proc", "/proc", None),
    ("memory", "/dev/shm", None),
    ("devpts", "/dev/pts", None),
    ("link", "/dev/ptmx", "pts/ptmx"),
    *(("device", device, device) for device in landlock.DEVICES),
    *(("link", f"/dev/{name}", f"/proc/self/fd{fd}") for name, fd in _STREAMS.items()),
]


def plan(spec: SandboxSpec) -> dict[str, Any]:
    shown, links = _shown(spec)
    sources = {cache: f"{layer}/merged" for cache, layer in layers(spec).items()}
    # The way to a folder under /tmp would lie in the scratch folder, where commands can write.
    under_tmp = [path for path in (*shown, *links) if path.startswith("/tmp/")]
    frames = {"/".join(path.split("/")[:3]) for path in under_tmp} - shown.keys()
    mounts = [
        *_scratch_mounts(spec.scratch),
        *_SPECIAL,
        *(("frame", path, None) for path in frames),
        *((kind, path, sources.get(path, path)) for path, kind in shown.items()),
        *(("link", path, to) for path, to in links.items() if path not in frames),
    ]
    private = [path for path in system.configuration()[1] if is_below(path, shown)]
    return {"mounts": _top_down(mounts), "guards": guard_mounts(spec, private)}


def layers(spec: SandboxSpec) -> dict[str, str]:
    """For each cache, the folder that holds its overlay."""
    return {cache: layer(spec.scratch, cache) for cache in spec.caches}


def layer(scratch: str, cache: str) -> str:
    return f"{scratch}/layer-{hashlib.sha256(os.fsencode(cache)).hexdigest()[:12]}"


def _scratch_mounts(scratch: str) -> list[Mount]:
    return [
        ("write", "/tmp", f"{scratch}/tmp"),
        ("write", VIEW.tmp, f"{scratch}/tmp"),
        ("write", VIEW.home, f"{scratch}/home"),
        ("read", VIEW.settings, f"{scratch}/settings"),
        ("read", VIEW.output, f"{scratch}/output"),
        ("read", STAND_INS, f"{scratch}/stand-ins"),
    ]


def _shown(spec: SandboxSpec) -> tuple[dict[str, str], dict[str, str]]:
    """The host's paths that need a mount, each with its kind, and the links that lead to them."""
    links = dict(spec.links)
    kinds = {}
    for path in filter(os.path.exists, (*system.SYSTEM, *landlock.readable(spec))):
        kinds[resolve(path, links)] = "read"
    for path in filter(os.path.exists, spec.writable):
        kinds[resolve(path, links)] = "device" if landlock.is_device(path) else "write"
    kinds |= dict.fromkeys(spec.caches, "write")
    shown: dict[str, str] = {}
    for path, kind in sorted(kinds.items()):
        above = {shown[parent] for parent in parents(path) if parent in shown}
        if not above or (kind == "write" and "write" not in above):
            shown[path] = kind
    return shown, {path: to for path, to in links.items() if not is_below(path, shown)}


def guard_mounts(spec: SandboxSpec, private: Iterable[str] = ()) -> list[Mount]:
    """What goes on top of parts of the root: pins, read-only copies and stand-ins."""
    guards = spec.guards
    frozen, hidden = set(guards.protected), {*guards.hidden, *private}
    stand_ins = {
        path: STAND_INS + stand_in.removeprefix(f"{spec.scratch}/stand-ins")
        for path, stand_in in guards.stand_ins.items()
    }
    pinned = [path for path in spec.pinned_folders() - frozen if not is_below(path, frozen)]
    mounts: list[Mount] = [
        *(("freeze", path, None) for path in frozen),
        *(("pin", path, None) for path in pinned),
        *(("mask", path, stand_ins.get(path)) for path in hidden),
    ]
    return _top_down(mount for mount in mounts if not is_below(mount[1], hidden))


def _top_down(mounts: Iterable[Mount]) -> list[Mount]:
    return sorted(mounts, key=lambda mount: mount[1].count("/"))
