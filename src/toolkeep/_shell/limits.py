"""Stops a command when its conversation has too much memory or too many processes, or when it is
about to fill a disk.

The host watches instead of asking the kernel to refuse: resource limits bind each process alone
and spare root, and containers seldom allow new cgroups.
"""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress

from .._config.settings import ShellSettings
from .._sandbox.process import TICK
from .usage import Usage, bytes_written, measure, with_pages_counted_once

DISK_RESERVE_BYTES = 1 << 30  # or a tenth of a smaller disk

_FASTEST_WRITE = 4 << 30  # bytes a second
_MIN_INTERVAL, _MAX_INTERVAL = 0.001, 0.5
_REST_FACTOR = 20  # of the time that a look took, so that looking costs little of a core


class Limits:
    """One conversation's."""

    def __init__(self, settings: ShellSettings) -> None:
        self.max_memory = settings.max_memory_bytes
        self.max_tasks = settings.max_processes
        self.apply = bool(self.max_memory or self.max_tasks)
        # What each running command had when it was last looked at.
        self.memory: dict[Watch, int] = {}
        self.tasks: dict[Watch, int] = {}


def room_on_disk(folder: str) -> int:
    """How much a command may take before it is stopped."""
    total, _, free = shutil.disk_usage(folder)
    return free - _floor(total, free)


def _floor(total: int, free: int) -> int:
    # On a disk that is nearly full already, a command may take half of what is left.
    return min(DISK_RESERVE_BYTES, total // 10, free // 2)


class Watch:
    """One command's part in them. Of the commands that pass a limit together, the largest goes."""

    def __init__(self, limits: Limits, folders: Iterable[str], has_own_root: bool) -> None:
        self._limits = limits
        self._has_own_root = has_own_root
        by_device = {}
        for folder in folders:
            with suppress(OSError):
                by_device[os.stat(folder).st_dev] = _Disk(folder)
        self._disks = list(by_device.values())
        self._next_look = time.monotonic() + TICK

    @property
    def interval(self) -> float:
        """How long the next `breach` can wait."""
        headroom = min((disk.headroom for disk in self._disks), default=_FASTEST_WRITE)
        return min(TICK, max(_MIN_INTERVAL, headroom / _FASTEST_WRITE))

    def breach(self, init: int) -> str | None:
        """Why the command must be stopped now, if it must."""
        try:
            return self._disk_breach(init) or self._usage_breach(init)
        except OSError as error:
            return f"the command was stopped, since its limits could not be checked ({error})"

    def close(self) -> None:
        self._limits.memory.pop(self, None)
        self._limits.tasks.pop(self, None)

    def _disk_breach(self, init: int) -> str | None:
        for disk in self._disks:
            if disk.is_running_out() and disk.is_filled_by(self._written(init)):
                return (
                    "the command was stopped before it filled the disk, which has "
                    f"{_megabytes(disk.free)} left. Remove what it wrote, and write less"
                )
        return None

    def _written(self, init: int) -> int | None:
        return bytes_written([init, *measure(init, self._limits.max_tasks).pids])

    def _usage_breach(self, init: int) -> str | None:
        limits, start = self._limits, time.monotonic()
        if start < self._next_look:
            return None
        usage = measure(init, limits.max_tasks)
        limits.tasks[self] = usage.tasks
        limits.memory[self] = self._memory(init, usage)
        if self._is_to_blame(limits.tasks, limits.max_tasks):
            return (
                f"the command was stopped: this conversation had over {limits.max_tasks} processes "
                "and threads (setting: max_processes). Run fewer at a time"
            )
        if limits.max_memory and sum(limits.memory.copy().values()) > limits.max_memory:
            limits.memory[self] = self._memory(init, with_pages_counted_once(usage))
            if self._is_to_blame(limits.memory, limits.max_memory):
                return (
                    "the command was stopped: this conversation used over "
                    f"{_megabytes(limits.max_memory)} of memory (setting: max_memory_bytes). Work "
                    "on less at a time"
                )
        now = time.monotonic()
        self._next_look = now + min(_MAX_INTERVAL, max(TICK / 2, (now - start) * _REST_FACTOR))
        return None

    def _memory(self, init: int, usage: Usage) -> int:
        in_files = 0
        if self._has_own_root:
            with suppress(OSError):
                in_files = shutil.disk_usage(f"/proc/{init}/root/dev/shm").used
        return usage.private + max(usage.shared, in_files)

    def _is_to_blame(self, shares: dict["Watch", int], limit: int | None) -> bool:
        amounts = shares.copy().values()
        return limit is not None and sum(amounts) > limit and shares[self] >= max(amounts)


class _Disk:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._total, _, self.free = shutil.disk_usage(folder)
        self._most_free: int = self.free
        self._start_from(self.free, written=0)

    @property
    def headroom(self) -> int:
        # With next to nothing left to lose, looking more often would only burn time.
        return self.free - self._floor if self._floor > 1 << 16 else _FASTEST_WRITE

    def is_running_out(self) -> bool:
        """Whether it would pass its floor before the next look, at the present rate."""
        before = self.free
        with suppress(FileNotFoundError):  # the command may remove a folder that it can write
            self.free = shutil.disk_usage(self._folder).free
        self._most_free = max(self._most_free, self.free)
        lost = before - self.free
        return lost > 0 and self.free - lost < self._floor

    def is_filled_by(self, written: int | None) -> bool:
        """Whether a command that has written this much is one of the causes. Others go on."""
        if written is None or written - self._written >= (self._most_free - self.free) / 16:
            return True
        self._start_from(self.free, written)
        return False

    def _start_from(self, free: int, written: int) -> None:
        self._floor = _floor(self._total, free)
        self._most_free, self._written = free, written


def _megabytes(size: int) -> str:
    return f"{size / 2**20:.0f} MB"
