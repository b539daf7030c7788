"""Gives up, for good, the capabilities, files and system calls that a plan doesn't grant."""

from __future__ import annotations

import _ctypes
import posix
import stat

from .kernel import O_PATH, Kernel, Long, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plans import Ruleset

_PR_SET_NO_NEW_PRIVS, _CAPABILITY_VERSION, _SET_MODE_FILTER = 38, 0x20080522, 1
_LANDLOCK_PATH_BENEATH, _LANDLOCK_FILE_RIGHTS = 1, 0xC007

COPIED_FD = 1021  # the one descriptor whose status the supervisor is asked for
NEW_LISTENER = 8
# Once the supervisor has received a call, no signal handler can restart it.
WAIT_KILLABLY = 32


def drop_capabilities(kernel: Kernel, kept: int) -> None:
    kernel("prctl", _PR_SET_NO_NEW_PRIVS, 1)  # so that even root's exec regains none
    kernel("capset", words(_CAPABILITY_VERSION), words(kept << 32 | kept, 0, 0))


def lower_capabilities(kernel: Kernel, kept: int) -> None:
    """For this thread. It could raise them again, and that keeps a command from tracing it."""
    sets = (Long * 3)()  # effective and permitted, for the first 32; inheritable; the next 32
    kernel("capget", words(_CAPABILITY_VERSION), _ctypes.addressof(sets))
    permitted = sets[0] >> 32 & 0xFFFFFFFF
    kernel("capset", words(_CAPABILITY_VERSION), words(permitted << 32 | kept, 0, 0))


def create_ruleset(kernel: Kernel, handled: int, scoped: int) -> int:
    fields = words(handled, 0, scoped) if scoped else words(handled)
    return kernel("landlock_create_ruleset", fields, len(fields), 0)


def restrict_files(kernel: Kernel, rules: Ruleset) -> None:
    handled, scoped, grants = rules
    ruleset = create_ruleset(kernel, handled, scoped)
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


def filter_calls(kernel: Kernel, program: list[int], flags: int) -> int:
    """Returns the listener, if `flags` ask for one."""
    buffer = (Long * len(program))(*program)
    return kernel("seccomp", _SET_MODE_FILTER, flags, words(len(buffer), _ctypes.addressof(buffer)))
