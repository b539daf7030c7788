"""A shorter way to the files that programs open most: libraries, headers and locales."""

import os
import struct

from ...launcher.kernel import Kernel

_OPEN_HOW = struct.Struct("=QQQ")  # flags, mode, how to resolve
_RESOLVE_NO_XDEV, _RESOLVE_BENEATH = 1, 8


class SystemFiles:
    """Trees that hold nothing writable or guarded. While the kernel keeps a path within one of
    them there is nothing to judge but what Landlock does."""

    def __init__(self, kernel: Kernel, trees: list[str]) -> None:
        self._kernel = kernel
        self._trees = {os.fsencode(tree[1:]): os.open(tree, os.O_PATH) for tree in trees}

    def keep_only(self, trees: list[str]) -> None:
        names = {os.fsencode(tree[1:]) for tree in trees}
        self._trees = {name: fd for name, fd in self._trees.items() if name in names}

    def open(self, path: bytes, flags: int) -> int | None:
        """For reading. None if the path must go the long way."""
        name, _, rest = path[1:].partition(b"/")
        if not path.startswith(b"/") or not rest or (tree := self._trees.get(name)) is None:
            return None
        own_flags = flags & 0xFFFFFFFF | os.O_CLOEXEC | os.O_NOCTTY
        how = _OPEN_HOW.pack(own_flags, 0, _RESOLVE_BENEATH | _RESOLVE_NO_XDEV)
        try:
            return self._kernel("openat2", tree, rest, how, len(how))
        except FileNotFoundError:
            raise
        except OSError:
            return None
