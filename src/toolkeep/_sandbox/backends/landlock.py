"""The parts of a plan that Linux back ends share: Landlock rules, capabilities and a filter."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from ..spec import SandboxSpec
from . import seccomp, syscalls

EXECUTE, WRITE_FILE, READ_FILE, LIST = 1, 2, 4, 8
TRUNCATE, IOCTL, CONNECT_UNIX = 1 << 14, 1 << 15, 1 << 16
_MAKE_DEVICES = 1 << 6 | 1 << 11
READ = EXECUTE | READ_FILE | LIST
WRITE = (IOCTL - 1) & ~_MAKE_DEVICES
USE_DEVICE = READ_FILE | WRITE_FILE | TRUNCATE | IOCTL
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2
_ALL_SCOPES = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS
_RIGHTS_SINCE = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}  # ABI: how many file rights it knows

CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_SETGID, CAP_SETUID = 1, 2, 8, 64, 128

DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]

Grant = tuple[str, int]  # a path, and the rights beneath it


@cache
def abi_version() -> int:
    """0 where there is no Landlock."""
    number = syscalls.numbers(os.uname().machine).get("landlock_create_ruleset")
    if sys.platform != "linux" or number is None or sys.maxsize < 2**32:
        return 0
    arguments = map(ctypes.c_long, (number, 0, 0, 1))
    return max(0, int(ctypes.CDLL(None).syscall(*arguments)))


def lockdown(
    spec: SandboxSpec,
    grants: list[Grant],
    *,
    abi: int,
    capabilities: int,
    scoped: int,
) -> dict[str, Any]:
    """The plan for `launcher.lockdown`."""
    return {
        "capabilities": capabilities,
        "landlock": ruleset(spec, grants, abi, scoped),
        "seccomp": with_limits(spec, _filter()),
    }


def with_limits(spec: SandboxSpec, program: list[int]) -> list[int]:
    return seccomp.allocation_limit(os.uname().machine, spec.max_allocation) + program


def ruleset(
    spec: SandboxSpec, grants: list[Grant], abi: int, scoped: int = _ALL_SCOPES
) -> tuple[int, int, list[Grant]]:
    """The rights that are handled, the scopes, and the grants, with the devices and the writable
    folders added."""
    grants = [
        *((device, USE_DEVICE) for device in DEVICES),
        *((path, USE_DEVICE if is_device(path) else WRITE) for path in spec.writable),
        *grants,
    ]
    known = max(count for since, count in _RIGHTS_SINCE.items() if since <= abi)
    return (1 << known) - 1, scoped if abi >= 6 else 0, grants


@cache
def _filter() -> list[int]:
    return seccomp.assemble(os.uname().machine, seccomp.common_rules())


def readable(spec: SandboxSpec) -> list[str]:
    """What a command may read besides the system's folders."""
    paths = [*spec.readable, "/sys/devices/system/cpu"]
    if spec.network:  # with systemd's resolver, this is a link into /run
        paths.append(os.path.realpath("/etc/resolv.conf"))
    return paths


def is_device(path: str) -> bool:
    return Path(path).is_char_device()


def foreign_owner(workspace: str, needed: int) -> tuple[int, int] | None:
    """The user and group that root must act for, as in a folder mounted into a container.

    None if root lacks the `needed` capabilities or can't name them; it is then like any user.
    """
    if os.geteuid() != 0 or (status := os.stat(workspace)).st_uid == 0:
        return None
    if _own_capabilities() & needed != needed:
        return None
    if not (_is_mapped(status.st_uid, "uid_map") and _is_mapped(status.st_gid, "gid_map")):
        return None
    return status.st_uid, status.st_gid


def _own_capabilities() -> int:
    return int(Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0], 16)


def _is_mapped(number: int, table: str) -> bool:
    path = Path("/proc/self", table)
    if not path.exists():  # a kernel without user namespaces
        return True
    ranges = (map(int, line.split()) for line in path.read_text().splitlines())
    return any(first <= number < first + count for first, _, count in ranges)
