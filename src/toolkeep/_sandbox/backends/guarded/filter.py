"""The seccomp filter of level guarded: which calls go to the supervisor, and which never run."""

import errno
from functools import cache

from ...launcher.kernel import O_PATH
from .. import seccomp
from ..seccomp import ABSENT, ALLOW, NOTIFY, REFUSE, Rule, fail, if_set, when

SUPERVISED = (
    *("creat", "mkdir", "mkdirat", "mknod", "mknodat", "symlink", "symlinkat", "link", "linkat"),
    *("unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2", "truncate"),
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "lchown", "fchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
    *("socket", "bind", "listen", "connect"),
)
# Later calls, such as setxattrat and file_setattr, are ways to a file that nobody judges.
_FIRST_ABSENT = 457
_MSG_FASTOPEN, _IPPROTO_TCP, _TCP_FASTOPEN_CONNECT = 0x20000000, 6, 30
# Joining a multicast group makes the kernel send its address, on any interface. The options, by
# level: IP_ADD_MEMBERSHIP, IPV6_JOIN_GROUP, MCAST_JOIN_GROUP and their variants.
_JOINS = {0: [35, 39, 42, 46], 41: [20, 27, 42, 46]}
_PR_SET_DUMPABLE, _NEW_LISTENER = 4, 8
# File systems take ioctls that change flags or make snapshots through a read-only descriptor.
_FILE_SYSTEM_IOCTLS = [kind << 8 for kind in (*b"fvX", 0x94, 0xBC, 0xF5)]
_GETFLAGS, _FIEMAP, _FSGETXATTR = 0x80086601, 0xC020660B, 0x801C581F
_FICLONE, _FICLONERANGE = 0x40049409, 0x4020940D  # these need a descriptor that can write


@cache
def program(machine: str, abi: int, network: bool) -> list[int]:
    rules = seccomp.rules_without_namespaces(abi) | dict.fromkeys(SUPERVISED, NOTIFY)
    rules |= _file_rules(rules["ioctl"]) | _socket_rules(network) | _process_rules(abi)
    return seccomp.assemble(machine, rules, _FIRST_ABSENT)


def _file_rules(other_ioctls: Rule) -> dict[str, Rule]:
    harmless = [_GETFLAGS, _FIEMAP, _FSGETXATTR, _FICLONE, _FICLONERANGE]
    ioctls = when(1, _FILE_SYSTEM_IOCTLS, fail(errno.ENOTTY), other_ioctls, mask=0xFF00)
    return {
        # An O_PATH descriptor reads nothing, and whatever is done with it is judged then.
        "open": if_set(1, O_PATH, ALLOW, NOTIFY),
        "openat": if_set(2, O_PATH, ALLOW, NOTIFY),
        "ioctl": when(1, harmless, ALLOW, ioctls),
        **dict.fromkeys(["openat2", "uselib", "fanotify_init"], ABSENT),
        # The supervisor would open files past a program's own rules, so it is told there are none.
        "landlock_create_ruleset": ABSENT,
    }


def _socket_rules(network: bool) -> dict[str, Rule]:
    """TCP Fast Open connects while it sends."""
    unsupported = fail(errno.EOPNOTSUPP)
    fast_open = when(2, [_TCP_FASTOPEN_CONNECT], unsupported, ALLOW)
    options = when(1, [_IPPROTO_TCP], fast_open, ALLOW)
    if not network:
        for level, joins in _JOINS.items():
            options = when(1, [level], when(2, joins, fail(errno.ENODEV), ALLOW), options)
    return {
        "sendto": if_set(3, _MSG_FASTOPEN, unsupported, ALLOW),
        "sendmsg": if_set(2, _MSG_FASTOPEN, unsupported, ALLOW),
        "sendmmsg": if_set(3, _MSG_FASTOPEN, unsupported, ALLOW),
        "setsockopt": options,
    }


def _process_rules(abi: int) -> dict[str, Rule]:
    rules = {
        "kill": when(0, [0], ALLOW, NOTIFY),
        # Should the supervisor die, a listener of the command's own could let calls through.
        "seccomp": if_set(1, _NEW_LISTENER, REFUSE, ALLOW),
        # The supervisor must read the caller's memory. The call seems to succeed.
        "prctl": when(0, [_PR_SET_DUMPABLE], fail(0), ALLOW),
    }
    if abi < 6:
        rules |= {"tkill": NOTIFY, "tgkill": NOTIFY, "pidfd_send_signal": ABSENT}
    return rules
