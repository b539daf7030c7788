"""Seccomp filters, which close what Landlock and namespaces can't."""

import errno
import struct
from collections.abc import Sequence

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


def allocation_limit(machine: str, size: int | None) -> list[int]:
    """To put before a filter. One `fallocate` can fill a disk sooner than the host can look."""
    if size is None:
        return []
    high, low = divmod(size, 1 << 32)
    return _packed(
        [
            (_LOAD, 0, 0, 0),
            (_IF_EQUAL, 0, 8, numbers(machine)["fallocate"]),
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


def rules_without_namespaces(abi: int) -> dict[str, Rule]:
    """The common rules, and those that keep a command from the host's processes and their IPC."""
    rules = common_rules() | dict.fromkeys([*_SHARED_IPC, "ioprio_set"], REFUSE)
    rules["prlimit64"] = when(0, [0], ALLOW, REFUSE)
    rules["setpriority"] = when(0, [0], when(1, [0], ALLOW, REFUSE), REFUSE)  # only its own
    if abi < 9:  # Landlock can't yet guard Unix sockets, and a datagram pair can send anywhere
        rules["socketpair"] = when(1, [_STREAM, _SEQPACKET], rules["socketpair"], REFUSE, mask=0xF)
    if abi < 6:  # nor scope signals, so only the caller's own group gets any
        senders = ["tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"]
        rules |= dict.fromkeys(senders, REFUSE)
        rules["kill"] = when(0, [0], ALLOW, REFUSE)
        # These name the process that gets SIGIO.
        rules["fcntl"] = when(1, [_F_SETOWN, _F_SETOWN_EX], REFUSE, ALLOW)
        rules["ioctl"] = when(1, [_FIOSETOWN, _SIOCSPGRP], REFUSE, rules["ioctl"])
    return rules
