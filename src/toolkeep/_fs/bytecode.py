"""Python trusts its bytecode by the source's size and whole seconds, and an agent is quicker."""

import os
import struct
from contextlib import suppress

from .folder import Folder

_HEADER = struct.Struct("<III")  # after the magic number: flags, and the source's time and size


def outdate_bytecode(folder: int, name: str) -> None:
    """Move a source's time to the next second, if what was compiled before would pass for it."""
    if not name.endswith(".py"):
        return
    with suppress(OSError), Folder(folder, "").folder("__pycache__") as cache:
        compiled = set()
        for each in cache.entries():
            if each.startswith(name.removesuffix("py")):
                with cache.open(each) as file:
                    compiled.add(file.read(16)[4:])
        status = os.lstat(name, dir_fd=folder)
        seconds = written = int(status.st_mtime)
        while _HEADER.pack(0, seconds % 2**32, status.st_size % 2**32) in compiled:
            seconds += 1
        if seconds != written:
            os.utime(name, (seconds, seconds), dir_fd=folder, follow_symlinks=False)
