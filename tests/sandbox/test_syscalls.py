"""The filter is checked for both architectures, whichever this machine has."""

import errno
import operator
import os
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.sandbox.fixtures import landlock
from toolkeep._sandbox.backends import seccomp, syscalls
from toolkeep._sandbox.backends.linux import KernelFeatures

HEADERS = {
    "x86_64": "/usr/include/x86_64-linux-gnu/asm/unistd_64.h",
    "aarch64": "/usr/include/asm-generic/unistd.h",
}
ALLOW, KILL, NOTIFY, ERRNO = 0x7FFF0000, 0x80000000, 0x7FC00000, 0x50000
CHANGES = """
    creat mkdir mkdirat mknod mknodat symlink symlinkat link linkat unlink unlinkat rmdir rename
    renameat renameat2 truncate chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime
    utimes futimesat utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
    bind
"""


@pytest.fixture(params=HEADERS)
def machine(request, monkeypatch):
    uname = SimpleNamespace(machine=request.param)
    monkeypatch.setattr(seccomp, "os", SimpleNamespace(uname=lambda: uname))
    return request.param


def test_the_numbers_are_the_kernels(machine):
    if not Path(HEADERS[machine]).exists():
        pytest.skip("needs the kernel's headers")
    found = re.findall(r"#define __NR(?:3264)?_(\w+) (\d+)", Path(HEADERS[machine]).read_text())
    known = {"fchmodat2": 452} | {name: int(number) for name, number in found}  # Linux 6.6
    known.setdefault("newfstatat", known.get("fstatat"))  # as the generic table names it
    assert syscalls.numbers(machine).items() <= known.items()


def interpret(program, architecture, number, *arguments):
    data = struct.pack("<II8x6Q", number, architecture, *(*arguments, 0, 0, 0, 0, 0, 0)[:6])
    at = value = 0
    while True:
        code, yes, no, operand = struct.unpack("<HBBI", struct.pack("<q", program[at]))
        at += 1
        if code == 0x06:
            return operand
        if code == 0x20:
            (value,) = struct.unpack_from("<I", data, operand)
        elif code == 0x54:
            value &= operand
        else:
            tests = {0x15: operator.eq, 0x25: operator.gt, 0x35: operator.ge, 0x45: operator.and_}
            at += yes if tests[code](value, operand) else no


def test_an_allocation_is_compared_with_its_limit_in_all_64_bits(machine):
    limit = (5 << 32) + 100
    program = seccomp.allocation_limit(limit) + seccomp.assemble(machine, {})
    own, numbers = syscalls.ARCHITECTURES[machine], syscalls.numbers(machine)

    def verdict(size, mode=0, name="fallocate"):
        return interpret(program, own, numbers[name], 3, mode, 0, size)

    assert {verdict(size) for size in (1, (4 << 32) + 101, limit)} == {ALLOW}
    assert {verdict(limit + 1), verdict(6 << 32, mode=1)} == {ERRNO | errno.ENOSPC}
    assert verdict(6 << 32, mode=3) == verdict(6 << 32, name="fcntl") == ALLOW


def test_the_filter_refuses_what_it_should_and_other_calling_conventions(machine):
    program = seccomp.assemble(
        machine, seccomp.rules_without_namespaces(KernelFeatures(*landlock(2)))
    )
    own, numbers = syscalls.ARCHITECTURES[machine], syscalls.numbers(machine)

    def allows(name, *arguments):
        return interpret(program, own, numbers[name], *arguments) == ALLOW

    assert allows("socket", 2) and not allows("socket", 40)
    assert allows("socketpair", 1, 1) and not allows("socketpair", 30, 1)  # TIPC makes pairs too
    assert allows("clone", 0x11) and not allows("clone", 0x10000011)
    assert (
        allows("setpriority", 0, 0)
        and not allows("setpriority", 0, 7)
        and not allows("setpriority", 2, 0)
    )
    assert not allows("ioctl", 0, 1 << 32 | 0x5412) and not allows("io_uring_setup")
    assert interpret(program, 0x40000003, 1) == KILL
    assert interpret(program, own, 0x40000000 + numbers["socket"], 2) != ALLOW


@pytest.mark.parametrize("abi", [0, 2, 6])
def test_level_guarded_hands_over_or_refuses_every_way_to_a_file_or_an_address(machine, abi):
    program = seccomp.for_guarded.__wrapped__(KernelFeatures(*landlock(abi)), network=False)
    own, numbers = syscalls.ARCHITECTURES[machine], syscalls.numbers(machine)

    def verdict(name, *arguments):
        return interpret(program, own, numbers.get(name, name), *arguments)

    assert {verdict(name) for name in CHANGES.split() if name in numbers} == {NOTIFY}
    assert verdict("openat", 0, 0, 0) == verdict("statx", 0, 1) == verdict("chdir") == NOTIFY
    assert verdict("fstat", 3) == verdict("newfstatat", 3, 1, 1, 0x1000) == ALLOW
    assert verdict("kill", 7) == NOTIFY and verdict("kill", 0) == ALLOW
    assert verdict("tgkill") == (NOTIFY if abi < 6 else ALLOW)
    assert (verdict("ptrace") == ALLOW) == (abi > 0)
    setxattrat, file_setattr = 463, 469
    for absent in ("openat2", "io_uring_setup", setxattrat, file_setattr, 0x40000002):
        assert verdict(absent) == ERRNO | errno.ENOSYS
    assert verdict("seccomp", 1, 8) == ERRNO | errno.EPERM and verdict("seccomp", 1, 1) == ALLOW
    assert verdict("sendto", 0, 0, 0, 0x20004000) != ALLOW == verdict("sendto", 0, 0, 0, 0x4000)
    assert verdict("setsockopt", 0, 6, 30) != ALLOW == verdict("setsockopt", 0, 1, 30)
    assert verdict("setsockopt", 0, 41, 20) != ALLOW == verdict("setsockopt", 0, 41, 26)
    set_flags, clone, terminal_size, type_in = 0x40086602, 0x40049409, 0x5413, 0x5412
    allowed = [verdict("ioctl", 0, n) == ALLOW for n in (set_flags, clone, terminal_size, type_in)]
    assert allowed == [False, True, True, False]


def test_level_full_hands_over_every_change_and_open(machine):
    program = seccomp.for_full.__wrapped__(is_supervised=True)
    own, numbers = syscalls.ARCHITECTURES[machine], syscalls.numbers(machine)

    def verdict(name, *arguments):
        return interpret(program, own, numbers[name], *arguments)

    assert {verdict(name) for name in CHANGES.split() if name in numbers} == {NOTIFY}
    assert verdict("utimensat", 3, 1, 1) == NOTIFY
    assert verdict("utimensat", 3, 0, 1) == ALLOW  # given times, through a descriptor
    for flags in (os.O_RDONLY, os.O_WRONLY, os.O_RDWR):
        assert verdict("openat", 0, 0, flags) == NOTIFY
    assert verdict("openat2") == ERRNO | errno.ENOSYS
