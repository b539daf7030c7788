"""The filter is checked for both architectures, whichever this machine has."""

import re
import struct
from pathlib import Path

import pytest

from toolkeep._sandbox import syscalls

HEADERS = {
    "x86_64": "/usr/include/x86_64-linux-gnu/asm/unistd_64.h",
    "aarch64": "/usr/include/asm-generic/unistd.h",
}
ALLOW, KILL = 0x7FFF0000, 0x80000000


@pytest.mark.parametrize("machine", HEADERS)
def test_the_numbers_are_the_kernels(machine):
    if not Path(HEADERS[machine]).exists():
        pytest.skip("needs the kernel's headers")
    found = re.findall(r"#define __NR(?:3264)?_(\w+) (\d+)", Path(HEADERS[machine]).read_text())
    assert syscalls.numbers(machine).items() <= {(name, int(number)) for name, number in found}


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
            at += yes if {0x15: value == operand, 0x35: value >= operand}[code] else no


@pytest.mark.parametrize("machine", HEADERS)
def test_the_filter_refuses_what_it_should_and_other_calling_conventions(machine):
    program = syscalls.seccomp(machine, namespaces=False, abi=2, network=True)
    own, numbers = syscalls.ARCHITECTURES[machine], syscalls.numbers(machine)

    def allows(name, *arguments):
        return interpret(program, own, numbers[name], *arguments) == ALLOW

    assert allows("socket", 2) and not allows("socket", 1) and not allows("socket", 40)
    assert allows("clone", 0x11) and not allows("clone", 0x10000011)
    assert allows("openat", 0, 0, 0x241) and not allows("openat", 0, 0, 0x200)
    assert (
        allows("setpriority", 0, 0)
        and not allows("setpriority", 0, 7)
        and not allows("setpriority", 2, 0)
    )
    assert not allows("ioctl", 0, 1 << 32 | 0x5412) and not allows("io_uring_setup")
    assert interpret(program, 0x40000003, 1) == KILL
    assert interpret(program, own, 0x40000000 + numbers["socket"], 2) != ALLOW
