"""What the Linux back ends share: the kernel's features, Landlock's rules, and supervision."""

import errno
import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..._fs.paths import parents, within
from .. import system
from ..launcher.kernel import Kernel
from ..launcher.lockdown import NEW_LISTENER, WAIT_KILLABLY, create_ruleset
from ..launcher.plans import Attention, Grant, Ruleset, Supervision
from ..resident import load
from ..spec import SandboxSpec
from . import syscalls

EXECUTE, WRITE_FILE, READ_FILE, LIST = 1, 2, 4, 8
REFER, TRUNCATE, IOCTL, CONNECT_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_MAKE_DEVICES = 1 << 6 | 1 << 11
READ = EXECUTE | READ_FILE | LIST
WRITE = (IOCTL - 1) & ~_MAKE_DEVICES
USE_DEVICE = READ_FILE | WRITE_FILE | TRUNCATE | IOCTL
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2
CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_SETGID, CAP_SETUID = 1, 2, 8, 64, 128
FOR_ANOTHER_USER = CAP_DAC_OVERRIDE | CAP_CHOWN | CAP_FOWNER
DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]

_SUPERVISOR = (
    *("calls", "processes", "overlay", "paths", "announcing", "judge", "names"),
    *("lookups", "redirects", "opening", "attributes", "servers", "sockets", "serving"),
)
MODULES = load(
    ".launcher.lockdown", *(f".supervisor.{name}" for name in _SUPERVISOR), ".launcher.supervised"
)


@dataclass(frozen=True)
class KernelFeatures:
    """What was found by trying. A vendor's kernel may have more or less than its version says."""

    rights: int = 0  # those that Landlock can handle; none if there is no Landlock
    scopes: int = 0
    waits_killably: bool = False

    def ruleset(self, handled: int, scoped: int, grants: list[Grant]) -> Ruleset | None:
        if not self.rights:
            return None
        return handled & self.rights, scoped & self.scopes, grants


def is_supported() -> bool:
    is_64_bit = sys.maxsize > 2**32
    return sys.platform == "linux" and is_64_bit and os.uname().machine in syscalls.ARCHITECTURES


@cache
def kernel_features() -> KernelFeatures:
    kernel = Kernel(syscalls.numbers(os.uname().machine))

    def landlock_takes(handled: int, scoped: int) -> bool:
        try:
            os.close(create_ruleset(kernel, handled, scoped))
        except OSError:
            return False
        return True

    def seccomp_takes(flags: int) -> bool:
        """The flags are checked before the filter, which is missing."""
        try:
            kernel("seccomp", 1, flags, None)
        except OSError as error:
            return error.errno == errno.EFAULT
        return False

    rights = (1 << bit for bit in range(CONNECT_UNIX.bit_length()))
    scopes = (SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS)
    return KernelFeatures(
        rights=sum(right for right in rights if landlock_takes(right, 0)),
        scopes=sum(scope for scope in scopes if landlock_takes(EXECUTE, scope)),
        waits_killably=seccomp_takes(NEW_LISTENER | WAIT_KILLABLY),
    )


def supervision(spec: SandboxSpec, features: KernelFeatures, capabilities: int) -> Supervision:
    """For a command in a root that holds only what it may read."""
    devices, marked = [path for path in spec.writable if is_device(path)], spec.guards.marked
    return {
        "announced": [path for path in spec.writable if path not in devices],
        "scratch": [spec.view.tmp, spec.view.home],
        "readable": [""],
        "configuration": [],
        "devices": [*DEVICES, *devices, "/dev/ptmx", "/dev/pts/ptmx"],
        "private": None,
        "attention": attention(spec),
        "marked": (list(marked.names), list(marked.marks), marked.max_bytes),
        "tells_results": spec.tells_results,
        "errno_outside": errno.EROFS,
        "capabilities": capabilities,
        "landlock": None,
        "waits_killably": features.waits_killably,
        "verifies_paths": False,
        "sockets": None,
    }


def attention(spec: SandboxSpec) -> Attention:
    judged = (spec.scratch, *spec.writable, *spec.guards.hidden)
    trees = []
    for tree in ("/usr", "/lib", *spec.readable, *spec.home.shown):
        real = os.path.realpath(tree)
        if os.path.isdir(real) and not any(within(a, real) or within(real, a) for a in judged):
            trees.append(tree)
    names = spec.guards
    return {"read": list(names.read_names), "change": list(names.change_names), "plain": trees}


def readable(spec: SandboxSpec) -> list[str]:
    """What a command may read, as the user spells it."""
    paths = [*system.SYSTEM, *spec.readable, "/sys/devices/system/cpu"]
    if spec.network:  # with systemd's resolver, this is a link into /run
        paths.append(os.path.realpath("/etc/resolv.conf"))
    return paths


def frames(paths: Iterable[str], private: Collection[str]) -> set[str]:
    """The folders directly in a private one that lead to these paths. Nothing can be written
    there, or a command would seem to succeed in writing beside its workspace."""
    found = set()
    for path in paths:
        for folder in parents(path):
            above, name = os.path.split(folder)
            if above in private and folder not in private and not name.startswith("."):
                found.add(folder)
    return found


def write_grants(paths: Iterable[str]) -> list[Grant]:
    return [(path, USE_DEVICE if is_device(path) else WRITE) for path in (*DEVICES, *paths)]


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
