"""What on this machine stands in the way of a better level, and how to remove it.

Each obstacle is looked for directly. All that are found are named, since in a container the first
usually hides several more.
"""

import errno
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .backends import syscalls
from .backends.base import Feature
from .launcher.kernel import Kernel

_CLONE_NEWUSER, _NO_SUCH_FLAG = 0x10000000, 1
_CAP_SYS_ADMIN, _CAP_SETFCAP = 1 << 21, 1 << 31
_CONTAINER_PROFILES = ("docker-default", "cri-containerd", "containers-default", "crio-default")
_GVISOR_VERSION = "#1 SMP Sun Jan 10 15:06:54 PST 2016"  # what gVisor always claims to be


@dataclass(frozen=True)
class Obstacle:
    cause: str
    remedy: str


class Machine:
    def __init__(self, root: str = "/") -> None:
        """`root` is where /proc and a container's marks are looked for."""
        self._root = Path(root)

    def obstacles(self, missing: frozenset[Feature]) -> list[Obstacle]:
        """To the features that the best sandbox here is missing."""
        if not missing:
            return []
        if sys.platform != "linux":
            return list(_other_system(missing))
        if _GVISOR_VERSION in self._read("proc/version"):
            cause = "this is gVisor, which has no seccomp listeners"
            remedy = (
                'gVisor already shields the host, so set sandbox = "off" if the container holds '
                "nothing that the agent must not read or change; or run it with runc"
            )
            return [Obstacle(cause, remedy)]
        found = [*self._to_supervisor()] if Feature.SUPERVISOR in missing else []
        found += self._to_landlock() if Feature.LANDLOCK in missing else ()
        if Feature.OWN_ROOT in missing:
            found += [*self._to_namespaces(), *self._to_mounts()]
        return found

    def _to_landlock(self) -> Iterator[Obstacle]:
        code = _try("landlock_create_ruleset", None, 0, 1)
        if code == errno.EOPNOTSUPP:
            yield Obstacle("Landlock is turned off", "add landlock to the kernel's lsm= option")
        elif code and self._status("Seccomp") == "2":
            yield Obstacle(
                "the kernel has no Landlock, or a seccomp filter refuses it",
                "use Linux 5.14 or later with Landlock on, and a runtime whose profile allows "
                "the landlock_* calls",
            )
        elif code:
            yield Obstacle(
                "the kernel has no Landlock",
                "use Linux 5.14 or later on x86_64 or aarch64, with Landlock on",
            )

    def _to_supervisor(self) -> Iterator[Obstacle]:
        scope = self._read("proc/sys/kernel/yama/ptrace_scope")
        if scope in ("2", "3"):
            yield Obstacle(
                f"kernel.yama.ptrace_scope is {scope}, so nothing can supervise a command",
                "on the host, set kernel.yama.ptrace_scope=1",
            )
        elif self._status("Seccomp") == "2":
            yield Obstacle(
                "a seccomp filter refuses a listener, or has one already, and they don't nest",
                "run outside that sandbox; in WSL 2, turn mirrored networking off",
            )
        else:
            yield Obstacle("the kernel can't supervise a command", "use Linux 5.14 or later")

    def _to_namespaces(self) -> Iterator[Obstacle]:
        # The kernel would answer EINVAL, so EPERM comes from a filter.
        if _try("unshare", _CLONE_NEWUSER | _NO_SUCH_FLAG) == errno.EPERM:
            yield Obstacle(
                "a seccomp filter refuses user namespaces",
                self._in_container(
                    docker="--security-opt seccomp=unconfined",
                    kubernetes="seccompProfile.type: Unconfined",
                    otherwise="lift it, as with RestrictNamespaces=no in a systemd unit",
                ),
            )
        if self._read("proc/sys/user/max_user_namespaces") == "0":
            yield Obstacle(
                "user namespaces are turned off", "on the host, raise user.max_user_namespaces"
            )
        capabilities = int(self._status("CapEff") or "0", 16)
        if os.geteuid() == 0 and not capabilities & _CAP_SETFCAP:
            yield Obstacle(
                "root can't enter a user namespace without CAP_SETFCAP",
                "keep that capability, or run as an ordinary user",
            )
        if not capabilities & _CAP_SYS_ADMIN:
            yield from self._to_ordinary_users()

    def _to_ordinary_users(self) -> Iterator[Obstacle]:
        if self._read("proc/sys/kernel/unprivileged_userns_clone") == "0":
            yield Obstacle(
                "only root may make user namespaces",
                "on the host, set kernel.unprivileged_userns_clone=1",
            )
        if self._read("proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
            yield Obstacle(
                "AppArmor restricts user namespaces, as it does on Ubuntu 24.04",
                f"give {os.path.realpath(sys.executable)} an AppArmor profile with the rule "
                "`userns,`, or set kernel.apparmor_restrict_unprivileged_userns=0",
            )

    def _to_mounts(self) -> Iterator[Obstacle]:
        profile = self._read("proc/self/attr/apparmor/current")
        if profile.startswith(_CONTAINER_PROFILES) and profile.endswith("(enforce)"):
            yield Obstacle(
                f"the AppArmor profile {profile.split()[0]} refuses mounts",
                self._in_container(
                    docker="--security-opt apparmor=unconfined",
                    kubernetes="appArmorProfile.type: Unconfined",
                    otherwise="use a profile that allows them",
                ),
            )
        places = [line.split()[4] for line in self._read("proc/self/mountinfo").splitlines()]
        if any(p.startswith("/proc/") and not p.endswith("/binfmt_misc") for p in places):
            yield Obstacle(
                "parts of /proc are masked, so the kernel refuses a new one",
                self._in_container(
                    docker="--security-opt systempaths=unconfined",
                    kubernetes="procMount: Unmasked, and hostUsers: false for the pod",
                    otherwise="unmask them, as with ProtectKernelTunables=no in a systemd unit",
                ),
            )

    def _in_container(self, *, docker: str, kubernetes: str, otherwise: str) -> str:
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            return f"in the container's securityContext, set {kubernetes}"
        if any((self._root / mark).exists() for mark in (".dockerenv", "run/.containerenv")):
            return f"run the container with {docker}"
        return f"in Docker, use {docker}; elsewhere, {otherwise}"

    def _status(self, field: str) -> str:
        return self._read("proc/self/status").partition(f"\n{field}:\t")[2].partition("\n")[0]

    def _read(self, path: str) -> str:
        try:
            return os.fsdecode((self._root / path).read_bytes()).strip()
        except OSError:
            return ""


def _other_system(missing: frozenset[Feature]) -> Iterator[Obstacle]:
    yield Obstacle('only Linux has sandbox = "full"', "use a Linux virtual machine or container")
    if sys.platform == "darwin" and Feature.CONFINEMENT in missing:
        yield Obstacle(
            "sandbox-exec did not pass the self-test",
            "it can't run inside another sandbox; otherwise please report the reason shown",
        )


def _try(call: str, *arguments: int | None) -> int | None:
    """The error's number, for a system call that changes nothing."""
    numbers = syscalls.numbers(os.uname().machine)
    try:
        Kernel(numbers)(call, *arguments)
    except OSError as error:
        return error.errno
    except KeyError:  # another architecture
        return errno.ENOSYS
    return None
