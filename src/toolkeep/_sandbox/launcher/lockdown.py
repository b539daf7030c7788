"""Gives up, for good, the capabilities, files and system calls that a plan doesn't grant."""

from __future__ import annotations

import _ctypes
import posix
import stat

from . import confiner
from .kernel import O_PATH, Kernel, Long, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_CAPABILITY_VERSION, _SECCOMP_FILTER = 0x20080522, 2
_LANDLOCK_PATH_BENEATH, _LANDLOCK_FILE_RIGHTS = 1, 0xC007


class Confiner(confiner.Confiner):
    def confine(self, plan: dict[str, Any]) -> None:
        drop_capabilities(self.kernel, plan["capabilities"])
        restrict_files(self.kernel, *plan["landlock"])
        filter_calls(self.kernel, plan["seccomp"])


def drop_capabilities(kernel: Kernel, kept: int) -> None:
    kernel("prctl", _PR_SET_NO_NEW_PRIVS, 1)  # so that even root's exec regains none
    kernel("capset", words(_CAPABILITY_VERSION), words(kept << 32 | kept, 0, 0))


def restrict_files(
    kernel: Kernel, handled: int, scoped: int, grants: list[tuple[str, int]]
) -> None:
    ruleset = kernel("landlock_create_ruleset", words(handled, 0, scoped), 24, 0)
    for path, rights in grants:
        try:
            fd = posix.open(path, O_PATH | posix.O_NOFOLLOW)
        except (FileNotFoundError, PermissionError):
            continue
        rights &= handled
        if not stat.S_ISDIR(posix.fstat(fd).st_mode):
            rights &= _LANDLOCK_FILE_RIGHTS
        if rights:
            kernel("landlock_add_rule", ruleset, _LANDLOCK_PATH_BENEATH, words(rights, fd), 0)
        posix.close(fd)
    kernel("landlock_restrict_self", ruleset, 0)
    posix.close(ruleset)


def filter_calls(kernel: Kernel, program: list[int]) -> None:
    buffer = (Long * len(program))(*program)
    address = _ctypes.addressof(buffer)
    kernel("prctl", _PR_SET_SECCOMP, _SECCOMP_FILTER, words(len(buffer), address))
