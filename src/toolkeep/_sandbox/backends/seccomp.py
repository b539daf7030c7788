"""Seccomp filters, which close what Landlock and namespaces can't."""

import errno
import os
import struct
from collections.abc import Sequence
from functools import cache

from ..launcher.kernel import O_PATH
from ..launcher.lockdown import COPIED_FD, NEW_LISTENER
from .linux import CONNECT_UNIX, SCOPE_SIGNALS, KernelFeatures
from .syscalls import ARCHITECTURES, numbers

Instruction = tuple[int, int, int, int]  # operation, jump if true, jump if false, operand
Rule = list[Instruction]  # every way through it ends in a verdict

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_IF_ABOVE, _IF_ANY_SET = 0x25, 0x45
_FREES_SPACE = 0x02 | 0x08  # FALLOC_FL_PUNCH_HOLE, FALLOC_FL_COLLAPSE_RANGE
_X32_NUMBERS = 0x40000000
_CLONE_NEWUSER = 0x10000000
_TIOCSTI, _TIOCLINUX, _FIOSETOWN, _SIOCSPGRP = 0x5412, 0x541C, 0x8901, 0x8902
_F_SETOWN, _F_SETOWN_EX = 8, 15
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET = 1, 5
_SHARED_IPC = (
    *("mq_open", "mq_unlink", "msgctl", "msgget", "msgrcv", "msgsnd"),
    *("semctl", "semget", "semop", "semtimedop", "shmat", "shmctl", "shmget"),
)


_TRACING = (
    *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "process_madvise"),
    *("kcmp", "get_robust_list", "move_pages", "migrate_pages"),
)
_SUPERVISED = (
    *("creat", "mkdir", "mkdirat", "mknod", "mknodat", "symlink", "symlinkat", "link", "linkat"),
    *("unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2", "truncate"),
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "lchown", "fchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
    *("bind", "execve", "execveat"),
)
_LOOKUPS = (
    *("stat", "lstat", "statfs", "access", "faccessat", "faccessat2", "readlink", "readlinkat"),
    *("getxattr", "lgetxattr", "listxattr", "llistxattr"),
    *("chdir", "getcwd", "inotify_add_watch"),
)
_AT_EMPTY_PATH = 0x1000
# Later calls, such as setxattrat and file_setattr, are ways to a file that nobody judges.
_FIRST_ABSENT = 457
_MSG_FASTOPEN, _IPPROTO_TCP, _TCP_FASTOPEN_CONNECT = 0x20000000, 6, 30
# Joining a multicast group makes the kernel send its address, on any interface. The options, by
# level: IP_ADD_MEMBERSHIP, IPV6_JOIN_GROUP, MCAST_JOIN_GROUP and their variants.
_JOINS = {0: [35, 39, 42, 46], 41: [20, 27, 42, 46]}
_PR_SET_DUMPABLE = 4
_SIGCHLD = 17
# File systems take ioctls that change flags or make snapshots through a read-only descriptor.
_FILE_SYSTEM_IOCTLS = [kind << 8 for kind in (*b"frvX", 0x94, 0xBC, 0xF5)]
_GETFLAGS, _FIEMAP, _FSGETXATTR = 0x80086601, 0xC020660B, 0x801C581F
_FICLONE, _FICLONERANGE = 0x40049409, 0x4020940D  # these need a descriptor that can write


def fail(code: int) -> Rule:
    return [(_RETURN, 0, 0, 0x00050000 | code)]


ALLOW: Rule = [(_RETURN, 0, 0, 0x7FFF0000)]
NOTIFY: Rule = [(_RETURN, 0, 0, 0x7FC00000)]
REFUSE = fail(errno.EPERM)
ABSENT = fail(errno.ENOSYS)  # callers then fall back to an older call
_KILL: Rule = [(_RETURN, 0, 0, 0x80000000)]


def when(
    argument: int, values: Sequence[int], then: Rule, otherwise: Rule, mask: int = 0xFFFFFFFF
) -> Rule:
    """Choose by the low 32 bits of an argument, which is all that the kernel takes of an `int`."""
    load = [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask)]
    tests = [
        (_IF_EQUAL, len(values) - 1 - index + len(otherwise), 0, value)
        for index, value in enumerate(values)
    ]
    return [*load, *tests, *otherwise, *then]


def if_set(argument: int, flag: int, then: Rule, otherwise: Rule) -> Rule:
    return when(argument, [flag], then, otherwise, mask=flag)


def if_null(argument: int, then: Rule, otherwise: Rule) -> Rule:
    upper_half = [(_LOAD, 0, 0, 20 + 8 * argument), (_IF_EQUAL, len(otherwise), 0, 0)]
    return when(argument, [0], [*upper_half, *otherwise, *then], otherwise)


def assemble(machine: str, rules: dict[str, Rule], first_absent: int = _X32_NUMBERS) -> list[int]:
    """The filter, one 64-bit instruction an item. A call without a rule is allowed if its number
    is below `first_absent`."""
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, ARCHITECTURES[machine]), *_KILL]
    program.append((_LOAD, 0, 0, 0))
    for name, number in numbers(machine).items():
        if name in rules:
            program += [(_IF_EQUAL, 0, len(rules[name]), number), *rules[name]]
    program += [(_IF_AT_LEAST, 0, 1, first_absent), *ABSENT, *ALLOW]
    return _packed(program)


def _packed(program: list[Instruction]) -> list[int]:
    return [struct.unpack("<q", struct.pack("<HBBI", *step))[0] for step in program]


def allocation_limit(size: int | None) -> list[int]:
    """To put before a filter. One `fallocate` can fill a disk sooner than the host can look."""
    if size is None:
        return []
    high, low = divmod(size, 1 << 32)
    return _packed(
        [
            (_LOAD, 0, 0, 0),
            (_IF_EQUAL, 0, 8, numbers(os.uname().machine)["fallocate"]),
            (_LOAD, 0, 0, 24),  # the mode
            (_IF_ANY_SET, 6, 0, _FREES_SPACE),
            (_LOAD, 0, 0, 44),  # the upper half of the length
            (_IF_ABOVE, 3, 0, high),
            (_IF_EQUAL, 0, 3, high),
            (_LOAD, 0, 0, 40),
            (_IF_ABOVE, 0, 1, low),
            *fail(errno.ENOSPC),
        ]
    )


def common_rules() -> dict[str, Rule]:
    """What no command may do, at any level."""
    return {
        # Their arguments lie in memory, where a filter can't look.
        **dict.fromkeys(["clone3", "io_uring_setup"], ABSENT),
        # The host's keyrings and log, and large parts of the kernel that no build needs.
        **dict.fromkeys(["add_key", "keyctl", "request_key", "syslog"], REFUSE),
        **dict.fromkeys(["bpf", "perf_event_open", "setns"], REFUSE),
        **dict.fromkeys(["clone", "unshare"], if_set(0, _CLONE_NEWUSER, REFUSE, ALLOW)),
        "ioctl": when(1, [_TIOCSTI, _TIOCLINUX], REFUSE, ALLOW),  # typing into a terminal
        "socket": when(0, [_UNIX, _INET, _INET6, _NETLINK], ALLOW, REFUSE),
        "socketpair": when(0, [_UNIX], ALLOW, REFUSE),
    }


def rules_without_namespaces(features: KernelFeatures) -> dict[str, Rule]:
    """The common rules, and those that keep a command from the host's processes and their IPC."""
    rules = common_rules() | dict.fromkeys([*_SHARED_IPC, "ioprio_set"], REFUSE)
    rules["prlimit64"] = when(0, [0], ALLOW, REFUSE)
    rules["setpriority"] = when(0, [0], when(1, [0], ALLOW, REFUSE), REFUSE)  # only its own
    if not features.rights & CONNECT_UNIX:  # a datagram pair can send anywhere
        rules["socketpair"] = when(1, [_STREAM, _SEQPACKET], rules["socketpair"], REFUSE, mask=0xF)
    if not features.scopes & SCOPE_SIGNALS:
        rules |= dict.fromkeys(["rt_sigqueueinfo", "rt_tgsigqueueinfo"], REFUSE)
        rules |= {"tkill": NOTIFY, "tgkill": NOTIFY, "pidfd_send_signal": ABSENT}
        # These name the process that gets SIGIO.
        rules["fcntl"] = when(1, [_F_SETOWN, _F_SETOWN_EX], REFUSE, ALLOW)
        rules["ioctl"] = when(1, [_FIOSETOWN, _SIOCSPGRP], REFUSE, rules["ioctl"])
    if not features.rights:  # which would keep a command from tracing other processes
        rules |= dict.fromkeys(_TRACING, REFUSE)
    rules["kill"] = when(0, [0], ALLOW, NOTIFY)
    return rules


@cache
def for_full(is_supervised: bool) -> list[int]:
    rules, machine = common_rules(), os.uname().machine
    if not is_supervised:
        return assemble(machine, rules)
    rules = supervised(rules)
    # Archivers set the times of each file through its descriptor. That can lose nothing, and the
    # mounts keep it within the workspace. `touch` gives no times, and must work on a device too.
    rules["utimensat"] = if_null(1, if_null(2, NOTIFY, ALLOW), NOTIFY)
    return assemble(machine, rules, _FIRST_ABSENT)


@cache
def for_guarded(features: KernelFeatures, network: bool) -> list[int]:
    rules = supervised(rules_without_namespaces(features))
    rules |= _socket_rules(network) | _private_folder_rules(rules)
    rules |= dict.fromkeys(["shmget", "shmat", "shmctl"], NOTIFY)
    return assemble(os.uname().machine, rules, _FIRST_ABSENT)


def _private_folder_rules(rules: dict[str, Rule]) -> dict[str, Rule]:
    """No filter can tell whether a path leads into one."""
    return {
        **dict.fromkeys(["open", "openat", *_LOOKUPS], NOTIFY),
        "newfstatat": if_set(3, _AT_EMPTY_PATH, rules["newfstatat"], NOTIFY),
        "statx": if_set(2, _AT_EMPTY_PATH, ALLOW, if_null(1, ALLOW, NOTIFY)),
    }


def supervised(rules: dict[str, Rule]) -> dict[str, Rule]:
    """The rules, with each way of opening or changing a file either handed over or closed."""
    harmless = [_GETFLAGS, _FIEMAP, _FSGETXATTR, _FICLONE, _FICLONERANGE]
    ioctls = when(1, _FILE_SYSTEM_IOCTLS, fail(errno.ENOTTY), rules["ioctl"], mask=0xFF00)
    return {
        **rules,
        **dict.fromkeys(_SUPERVISED, NOTIFY),
        **dict.fromkeys(["fstat", "newfstatat"], when(0, [COPIED_FD], NOTIFY, ALLOW)),
        "rt_sigaction": when(0, [_SIGCHLD], if_null(1, ALLOW, NOTIFY), ALLOW),
        # Reads too: no mount can cover a secret's file before the user has saved it. An O_PATH
        # descriptor reads nothing, and whatever is done with it is judged then.
        "open": if_set(1, O_PATH, ALLOW, NOTIFY),
        "openat": if_set(2, O_PATH, ALLOW, NOTIFY),
        "ioctl": when(1, harmless, ALLOW, ioctls),
        **dict.fromkeys(["openat2", "uselib", "fanotify_init"], ABSENT),
        # The supervisor would open files past a program's own rules, so it is told there are none.
        "landlock_create_ruleset": ABSENT,
        # Should the supervisor die, a listener of the command's own could let calls through.
        "seccomp": if_set(1, NEW_LISTENER, REFUSE, ALLOW),
        # The supervisor must read the caller's memory. The call seems to succeed.
        "prctl": when(0, [_PR_SET_DUMPABLE], fail(0), ALLOW),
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
        **dict.fromkeys(["socket", "listen", "connect"], NOTIFY),
    }
