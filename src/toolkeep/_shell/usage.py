"""Measures the memory, processes and writes of all that descends from a process."""

import os
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

_STATUS = re.compile(rb"^(Threads|RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_SHARES = re.compile(rb"^(Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)
_WRITES = re.compile(rb"^(wchar|write_bytes): (\d+)", re.MULTILINE)


@dataclass
class Usage:
    """Memory is in bytes, without what the kernel can read again from a file."""

    pids: list[int] = field(default_factory=list)
    tasks: int = 0  # processes and threads
    private: int = 0
    shared: int = 0


def measure(init: int, max_tasks: int | None) -> Usage:
    """Quick, but a page that several processes share counts for each. It stops past `max_tasks`."""
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        return _measure_with_ps(init)
    usage = Usage(_children(init))
    for pid in usage.pids:
        status = _numbers(_STATUS, f"/proc/{pid}/status")
        usage.tasks += status[b"Threads"]
        usage.private += (status[b"RssAnon"] + status[b"VmSwap"]) << 10
        usage.shared += status[b"RssShmem"] << 10
        if max_tasks and usage.tasks > max_tasks:
            break
        usage.pids += _children(pid)
    return usage


def with_pages_counted_once(usage: Usage) -> Usage:
    """Slow, since the kernel walks each process's pages."""
    exact = Usage(usage.pids, usage.tasks)
    for pid in usage.pids:
        if shares := _numbers(_SHARES, f"/proc/{pid}/smaps_rollup"):
            exact.private += (shares[b"Pss_Anon"] + shares[b"SwapPss"]) << 10
            exact.shared += shares[b"Pss_Shmem"] << 10
        elif status := _numbers(_STATUS, f"/proc/{pid}/status"):
            exact.private += (status[b"RssAnon"] + status[b"VmSwap"]) << 10
            exact.shared += status[b"RssShmem"] << 10
    return exact if os.path.exists("/proc/self/smaps_rollup") else usage


def bytes_written(pids: list[int]) -> int | None:
    """By these processes and the children that they have reaped. None if the system won't say."""
    if not os.path.exists("/proc/self/io"):
        return None
    return sum(max(_numbers(_WRITES, f"/proc/{pid}/io").values(), default=0) for pid in pids)


def descendants(init: int) -> list[int]:
    pids = _children(init)
    for pid in pids:
        pids += _children(pid)
    return pids


def is_busy(init: int) -> bool:
    """Whether a thread of the command, or of its supervisor, is at work and not waiting."""
    for pid in (init, *descendants(init)):
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                state = _read(f"/proc/{pid}/task/{thread}/stat").rpartition(b") ")[2][:1]
                if state in (b"R", b"D"):
                    return True
    return False


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return []
    lists = (_read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [int(child) for listed in lists for child in listed.split()]


def _numbers(pattern: re.Pattern[bytes], path: str) -> defaultdict[bytes, int]:
    return defaultdict(int, ((name, int(value)) for name, value in pattern.findall(_read(path))))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _measure_with_ps(init: int) -> Usage:
    """For macOS, where an orphan is known only by its process group."""
    query = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "rss="]
    table = subprocess.run(query, capture_output=True, stdin=subprocess.DEVNULL).stdout
    below, resident = defaultdict(list), {}
    for line in table.splitlines():
        pid, parent, group, kilobytes = map(int, line.split())
        below[parent].append(pid)
        below[group].append(pid)
        resident[pid] = kilobytes << 10
    usage, pending = Usage(), [pid for pid in below[init] if pid != init]
    for pid in pending:
        if pid in resident:
            usage.pids.append(pid)
            usage.private += resident.pop(pid)
            pending += below[pid]
    usage.tasks = len(usage.pids)
    return usage
