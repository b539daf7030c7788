"""The default limits on commands: a share of what the machine, or its cgroup, gives."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

MAX_PROCESSES = 2048
MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def default_max_memory() -> int:
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_limits("memory", "memory.max", "memory.limit_in_bytes")
    return _share(min([machine, *limits]))


def default_max_processes() -> int:
    return min([MAX_PROCESSES, *map(_share, _cgroup_limits("pids", "pids.max"))])


def _share(total: int) -> int:
    """The rest is for the host, which must outlive a command that takes all it can."""
    return max(1, total * 3 // 4)


def _cgroup_limits(controller: str, *names: str) -> Iterator[int]:
    for folder in _cgroup_folders(controller):
        for name in names:
            with suppress(OSError, ValueError):  # the file is missing, or says "max"
                yield int((folder / name).read_text())


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it. A container may see only the top one."""
    with suppress(OSError):
        for line in os.fsdecode(MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2, or 1
                own = PurePosixPath(path.lstrip("/"))
                yield from (CGROUPS / controllers / group for group in (own, *own.parents))
