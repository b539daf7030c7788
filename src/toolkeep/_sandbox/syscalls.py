"""System call numbers, and the seccomp filter that closes what Landlock and namespaces can't."""

import errno
import struct
from collections.abc import Iterable

# name: (x86_64, aarch64); None where the architecture has no such call
_TABLE: dict[str, tuple[int | None, int | None]] = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "capset": (126, 91),
    "clone": (56, 220),
    "clone3": (435, 435),
    "fcntl": (72, 25),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "ioprio_set": (251, 30),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "move_mount": (429, 429),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "open_tree": (428, 428),
    "openat": (257, 56),
    "openat2": (437, 437),
    "perf_event_open": (298, 241),
    "pidfd_send_signal": (424, 424),
    "pivot_root": (155, 41),
    "prctl": (157, 167),
    "prlimit64": (302, 261),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "setns": (308, 268),
    "setpriority": (141, 140),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "statx": (332, 291),
    "syslog": (103, 116),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "umount2": (166, 39),
    "unshare": (272, 97),
}
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _KILL, _FAIL = 0x7FFF0000, 0x80000000, 0x00050000
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16

Instruction = tuple[int, int, int, int]  # operation, jump if true, jump if false, operand


def numbers(machine: str) -> dict[str, int]:
    if machine not in ARCHITECTURES:
        return {}
    column = list(ARCHITECTURES).index(machine)
    return {name: number for name, row in _TABLE.items() if (number := row[column]) is not None}


def seccomp(machine: str, *, namespaces: bool, abi: int, network: bool) -> list[int]:
    """The filter, one 64-bit instruction an item."""
    refuse = [(_RETURN, 0, 0, _FAIL | errno.EPERM)]
    # Callers fall back to older calls when these are "not implemented". Their arguments lie in
    # memory, where a filter can't look.
    absent = [(_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    rules = dict.fromkeys(["clone3", "io_uring_setup"], absent)
    # The host's keyrings and log, and large parts of the kernel that no build needs.
    rules |= dict.fromkeys(["add_key", "keyctl", "request_key", "syslog"], refuse)
    rules |= dict.fromkeys(["bpf", "perf_event_open", "setns"], refuse)
    rules |= dict.fromkeys(
        ["clone", "unshare"], _only(0, [0], mask=0x10000000)
    )  # no user namespace
    ioctls = [0x5412, 0x541C]  # typing into a terminal
    families = [_UNIX, _INET, _INET6, _NETLINK]
    if not namespaces:
        shared = ("mq_", "msg", "sem", "shm")
        rules |= {name: refuse for name in _TABLE if name.startswith(shared)}
        rules["prlimit64"] = _only(0, [0])
        rules["setpriority"] = [*_only(0, [0])[:-1], *_only(1, [0])]  # both arguments: itself
        rules["ioprio_set"] = refuse
        families = [_INET, _INET6, _NETLINK] if network else []
        if abi >= 9:  # from here on, Landlock keeps the host's Unix sockets out of reach
            families.append(_UNIX)
        else:
            rules["socketpair"] = _only(1, [1, 5], mask=0xF)  # a datagram pair can send anywhere
        if abi < 6:  # Landlock can't yet scope signals, so only the caller's own group gets any
            others = [
                "tkill",
                "tgkill",
                "rt_sigqueueinfo",
                "rt_tgsigqueueinfo",
                "pidfd_send_signal",
            ]
            rules |= dict.fromkeys(others, refuse)
            rules["kill"] = _only(0, [0])
            rules["fcntl"] = _never(1, [8, 15])  # naming the process that gets SIGIO
            ioctls += [0x8901, 0x8902]
        if abi < 3:  # nor guard truncation, which even a read-only open can do
            rules |= {"truncate": refuse, "openat2": absent}
            rules["open"] = _never(1, [0x200, 0x203], mask=0x203)
            rules["openat"] = _never(2, [0x200, 0x203], mask=0x203)
    rules["socket"] = _only(0, families)
    rules["ioctl"] = _never(1, ioctls)

    program = [
        *[(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, ARCHITECTURES[machine]), (_RETURN, 0, 0, _KILL)],
        *[(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 0x40000000), *absent],  # x32's numbers
    ]
    for name, number in numbers(machine).items():
        if name in rules:
            program += [(_IF_EQUAL, 0, len(rules[name]), number), *rules[name]]
    program.append((_RETURN, 0, 0, _ALLOW))
    return [struct.unpack("<q", struct.pack("<HBBI", *step))[0] for step in program]


def _only(argument: int, values: Iterable[int], mask: int = 0xFFFFFFFF) -> list[Instruction]:
    return _choose(argument, list(values), mask, _ALLOW, _FAIL | errno.EPERM)


def _never(argument: int, values: Iterable[int], mask: int = 0xFFFFFFFF) -> list[Instruction]:
    return _choose(argument, list(values), mask, _FAIL | errno.EPERM, _ALLOW)


def _choose(argument: int, values: list[int], mask: int, hit: int, miss: int) -> list[Instruction]:
    tests = [(_IF_EQUAL, len(values) - i, 0, value) for i, value in enumerate(values)]
    load = [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask)]
    return [*load, *tests, (_RETURN, 0, 0, miss), (_RETURN, 0, 0, hit)]
