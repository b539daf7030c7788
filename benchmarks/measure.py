"""Timing, memory and tables."""

import os
import statistics
import subprocess
import sys
import time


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


def table(*heads):
    print("\n| " + " | ".join(heads) + " |\n|" + "---|" * len(heads))


def row(*cells):
    texts = (
        f"{c:,.{0 if c >= 100 else 1 if c >= 10 else 2}f}" if type(c) is float else str(c)
        for c in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)
