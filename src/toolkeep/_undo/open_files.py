"""Which files some process is writing to."""

import os
import stat
from contextlib import suppress


def open_for_writing(root: str) -> set[str]:
    """Paths from `root`, as far as /proc shows them. There are none on a system without it."""
    found = set()
    for process in filter(str.isdigit, _names("/proc")):
        for number in _names(f"/proc/{process}/fd"):
            link = f"/proc/{process}/fd/{number}"
            with suppress(OSError):  # closed meanwhile
                path = os.readlink(link)
                # The link's own mode says how the file was opened.
                if path.startswith(f"{root}/") and os.lstat(link).st_mode & stat.S_IWUSR:
                    found.add(path.removeprefix(f"{root}/"))
    return found


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
