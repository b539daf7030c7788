"""Timing, memory and tables."""

import ctypes
import gc
import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path


def medians(rounds, **contenders):
    """Median milliseconds of each function. They take turns, so all meet the same noise."""
    os.sync()  # or files just made are written back during the timing
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, function in contenders.items():
            start = time.perf_counter()
            function()
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def added_megabytes(setup, work):
    """By how much `work` raises the peak resident memory of a fresh process."""
    code = f"""
{setup}
def status(key):
    return int(open("/proc/self/status").read().split(key + ":")[1].split()[0])
open("/proc/self/clear_refs", "w").write("5")  # forget the peak so far
before = status("VmRSS")
{work}
print((status("VmHWM") - before) / 1024)
"""
    return float(subprocess.check_output([sys.executable, "-W", "ignore", "-c", code]))


def held_at_rest():
    """What this process holds once no more of its threads end."""
    threads = None
    while threads != (threads := threading.active_count()):
        time.sleep(2.5)  # a thread with no work ends after 2 s
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)  # glibc keeps freed memory for each thread, which would count as ours
    return {
        "threads": threading.active_count(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "processes": len(children_of(os.getpid())),
        "objects": len(gc.get_objects()),
        "MB": int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20,
    }


def children_of(pid):
    found = []
    with suppress(OSError):  # it has ended
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            found += map(int, listing.read_text().split())
    return found


def table(*heads):
    print("\n| " + " | ".join(heads) + " |\n|" + "---|" * len(heads))


def row(*cells):
    texts = (
        f"{c:,.{0 if c >= 100 else 1 if c >= 10 else 2}f}" if type(c) is float else str(c)
        for c in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)
