"""What a command finds in place of a hidden file."""

import os
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress

STAND_IN = "# hidden by the sandbox (setting: hide)"


def stand_ins(hidden: Iterable[str], scratch: str) -> dict[str, str]:
    """Git compares size and mode before it looks at content, so a stand-in has the same."""
    made = {}
    for path in hidden:
        with suppress(OSError):  # then it can't be opened at all
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                made[path] = _stand_in(f"{scratch}/stand-ins", status.st_mode, status.st_size)
    return made


def _stand_in(folder: str, mode: int, size: int) -> str:
    path = f"{folder}/{mode:o}-{size}"
    if not os.path.exists(path):
        with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as file:
            file.write(STAND_IN.encode().ljust(min(size, 1 << 16) - 1) + b"\n")
            file.truncate(size)
            os.fchmod(file.fileno(), mode & 0o777)
            with suppress(FileExistsError):  # another command has just made it
                os.link(file.name, path)
    return path
