"""Tells by a file's change time, which no program can set back, whether it has changed."""

import os
import time


def ctime_at(path: str) -> int:
    """In nanoseconds, and 0 where nothing can be seen. A link is not followed."""
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0


def version(status: os.stat_result) -> tuple[int, int, int]:
    """What differs after any change."""
    return status.st_ino, status.st_ctime_ns, status.st_size


def version_at(path: str) -> tuple[int, int, int] | None:
    try:
        return version(os.stat(path))
    except OSError:
        return None


def is_settled(ctime: int) -> bool:
    """Whether a further change would get a later time. Some file systems keep whole seconds."""
    tick = 50_000_000 if ctime % 10**9 else 2_500_000_000
    return time.time_ns() - ctime > tick
