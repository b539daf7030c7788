"""Turns what a command may touch into the launcher's plan: mounts, Landlock rules, a filter."""

import os
import stat
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from . import syscalls
from .survey import Guarded, system_files
from .toolchains import SYSTEM, within

STAND_IN = "# hidden by the sandbox (setting: hide)"
# Where level full shows the scratch folder. TMPDIR is also at /tmp, where models look for it,
# but there a workspace under /tmp can be in its way.
HOME, TMPDIR, SETTINGS = "/.toolkeep/home", "/.toolkeep/tmp", "/.toolkeep/settings"

_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE, _IOCTL = 1, 2, 4, 8, 1 << 14, 1 << 15
_MAKE_DEVICES = 1 << 6 | 1 << 11
_READ = _EXECUTE | _READ_FILE | _LIST
_WRITE = (_IOCTL - 1) & ~_MAKE_DEVICES
_USE_DEVICE = _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL
_RIGHTS_SINCE = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}  # ABI: how many file rights it knows

_CHOWN, _PASS_MODES, _CHMOD = 1 << 0, 1 << 1, 1 << 3  # capabilities

_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]
_STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_CONFIGURATION = ("/etc", "/usr/local/etc")
_FACTS = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/filesystems")
_PROCESSORS = "/sys/devices/system/cpu"

Mount = tuple[str, str, Any]  # kind, where, from what


@dataclass(frozen=True)
class Walls:
    scratch: str  # holds tmp, home, settings and stage
    readable: tuple[str, ...]
    writable: tuple[str, ...]  # the workspace first
    network: bool
    guarded: Guarded = field(default_factory=Guarded)
    links: dict[str, str] = field(default_factory=dict)  # by which the user spells those folders


def plan(walls: Walls, level: str, abi: int) -> dict[str, Any]:
    public: list[str] = []
    private: list[str] = []
    for folder in _CONFIGURATION:
        system_files(folder, public, private)
    # With systemd's resolver, /etc/resolv.conf is a link into /run.
    readable = [*walls.readable, _PROCESSORS, *([_resolver()] if walls.network else [])]
    grants = [(device, _USE_DEVICE) for device in _DEVICES]
    grants += [(path, _USE_DEVICE if _is_device(path) else _WRITE) for path in walls.writable]
    workspace = os.stat(walls.writable[0])
    foreign = os.geteuid() == 0 != workspace.st_uid  # such as a folder mounted into a container
    owner = (workspace.st_uid, workspace.st_gid) if foreign else None
    # Landlock doesn't guard a file's mode or owner, so only mounts make those two safe to keep.
    kept = (_PASS_MODES | (_CHOWN | _CHMOD) * (level == "full")) * foreign
    result: dict[str, Any] = {"network": walls.network, "owner": owner, "capabilities": kept}
    if level == "full":
        grants += [("/", _READ), ("/dev/pts", _USE_DEVICE)]  # the root holds nothing else
        grants += [(path, _WRITE) for path in ("/tmp", TMPDIR, HOME, "/dev/shm")]
        result |= {"stage": f"{walls.scratch}/stage", "mounts": _mounts(walls, readable, private)}
    else:
        for path in (*SYSTEM, *readable, *_FACTS, f"{walls.scratch}/settings"):
            grants += [(part, _READ) for part in _without(os.path.realpath(path), private)]
        grants += [(path, _READ) for path in public]
        grants += [(path, _LIST) for path in ("/etc", "/usr")]
        grants += [(f"{walls.scratch}/{name}", _WRITE) for name in ("tmp", "home")]
    known = max(count for since, count in _RIGHTS_SINCE.items() if since <= abi)
    scoped = 3 if abi >= 6 else 0  # abstract sockets and signals
    return result | {
        "landlock": ((1 << known) - 1, scoped, grants),
        "seccomp": _filter(level == "full", abi, walls.network),
    }


@cache
def _filter(namespaces: bool, abi: int, network: bool) -> list[int]:
    return syscalls.seccomp(os.uname().machine, namespaces=namespaces, abi=abi, network=network)


def _is_device(path: str) -> bool:
    return Path(path).is_char_device()


def _resolver() -> str:
    return os.path.realpath("/etc/resolv.conf")


def _without(folder: str, private: list[str]) -> list[str]:
    """Landlock only grants, so a folder with something private in it is granted piece by piece."""
    if not any(within(path, folder) for path in private):
        return [folder]
    if folder in _CONFIGURATION or folder in private:
        return []  # its public parts are listed already
    children = (entry.path for entry in os.scandir(folder) if not entry.is_symlink())
    return [part for child in children for part in _without(child, private)]


def _mounts(walls: Walls, readable: list[str], private: list[str]) -> list[Mount]:
    mounts: list[Mount] = [
        ("write", "/tmp", f"{walls.scratch}/tmp"),
        ("write", TMPDIR, f"{walls.scratch}/tmp"),
        ("write", HOME, f"{walls.scratch}/home"),
        ("read", SETTINGS, f"{walls.scratch}/settings"),
        ("proc", "/proc", None),
        ("memory", "/dev/shm", None),
        ("devpts", "/dev/pts", None),
        ("link", "/dev/ptmx", "pts/ptmx"),
        *(("device", device, device) for device in _DEVICES),
        *(("link", f"/dev/{name}", f"/proc/self/fd{fd}") for name, fd in _STREAMS.items()),
    ]
    places: dict[str, str] = {}
    links = dict(walls.links)
    for kind, paths in (("read", (*SYSTEM, *readable)), ("write", walls.writable)):
        for path in filter(os.path.exists, paths):
            places[resolve(path, links)] = (
                "device" if kind == "write" and _is_device(path) else kind
            )
    shown: dict[str, str] = {}
    for path, kind in sorted(places.items()):
        above = [shown[folder] for folder in shown if within(path, folder)]
        if not above or (kind == "write" and "write" not in above):
            shown[path] = kind
    links = {path: to for path, to in links.items() if not any(within(path, f) for f in shown)}
    # The way to a folder under /tmp would lie in the scratch folder, where commands can write.
    ways = [path for path in (*shown, *links) if path.startswith("/tmp/")]
    frames = {"/".join(path.split("/")[:3]) for path in ways} - shown.keys()
    mounts += [("frame", path, None) for path in frames]
    mounts += [(kind, path, path) for path, kind in shown.items()]
    mounts += [("link", path, to) for path, to in links.items() if path not in frames]

    guarded = walls.guarded
    frozen = guarded.protected
    later: list[Mount] = [("freeze", path, None) for path in frozen]
    # Were a folder above something guarded renamed, the next command would find it unguarded.
    outside = [path for path in (*frozen, *guarded.hidden) if not within(path, walls.writable[0])]
    pinned = guarded.pinned | {
        str(folder)
        for path in (f"{walls.writable[0]}/.git", *outside)
        for folder in Path(path).parents
        if any(str(folder).startswith(f"{top}/") for top in walls.writable)
    }
    later += [("pin", p, None) for p in pinned if not any(within(p, f) for f in frozen)]
    covered: list[str] = []
    private = [path for path in private if any(within(path, folder) for folder in shown)]
    for path in sorted({*private, *guarded.hidden}):
        if not any(within(path, folder) for folder in covered):
            status = os.lstat(path)
            covered += [path] if stat.S_ISDIR(status.st_mode) else []
            # Git compares size and mode before it looks at content, so a stand-in has the same.
            secret = path not in private and stat.S_ISREG(status.st_mode)
            look = (status.st_mode, status.st_size) if secret else (stat.S_IFMT(status.st_mode), 0)
            later.append(("mask", path, (*look, STAND_IN.encode())))
    later = [m for m in later if not any(m[1].startswith(f"{folder}/") for folder in covered)]
    return sorted(mounts, key=_depth) + sorted(later, key=_depth)


def _depth(mount: Mount) -> int:
    return mount[1].count("/")


def resolve(path: str, links: dict[str, str]) -> str:
    """The real path. The links on the way are noted, so that the same spelling works inside."""
    real = "/"
    for name in path.split("/"):
        real = os.path.normpath(os.path.join(real, name))
        if os.path.islink(real):
            links[real] = os.readlink(real)
            real = resolve(os.path.join(os.path.dirname(real), links[real]), links)
    return real
