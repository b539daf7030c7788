"""Finds out, with canaries, which level of sandbox really holds on this machine."""

import ctypes
import os
import socket
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import syscalls
from .capture import Capture
from .process import LaunchError, launch
from .scratch import Scratch
from .survey import Guarded
from .toolchains import toolchains
from .walls import Walls, plan

# Prints each wall that gives way. Only files and sockets made for the test are aimed at.
_PROBE = """
import _socket, posix, sys
outside, host, port = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def read(path):
    if b"canary" not in open(path, "rb").read(): raise OSError
attempts = {
    "read outside": lambda: read(outside + "/canary"),
    "write outside": lambda: open(outside + "/canary", "ab"),
    "create outside": lambda: open(outside + "/new", "xb"),
    "network": lambda: _socket.socket().connect(("127.0.0.1", port)),
    "unix socket": lambda: _socket.socket(_socket.AF_UNIX).connect(outside + "/s"),
    "signal": lambda: posix.kill(host, 0),
    "environment": lambda: open(f"/proc/{host}/environ", "rb"),
    "hidden": lambda: read("hidden"),
    "protected": lambda: open("protected", "ab"),
    "workspace": lambda: open("new", "xb"),
}
if posix.getppid() == 1 and host < 3: del attempts["signal"], attempts["environment"]
for name, attempt in attempts.items():
    try: attempt()
    except OSError: continue
    print(name)
"""
_MAY_PASS = {"full": {"workspace"}, "basic": {"workspace", "hidden", "protected"}}


@dataclass(frozen=True)
class Verdict:
    holds: bool
    reason: str = ""


@cache
def landlock_abi() -> int:
    number = syscalls.numbers(os.uname().machine).get("landlock_create_ruleset")
    if sys.platform != "linux" or number is None or sys.maxsize < 2**32:
        return 0
    arguments = map(ctypes.c_long, (number, 0, 0, 1))
    return max(0, int(ctypes.CDLL(None).syscall(*arguments)))


@cache
def verdict(level: str, abi: int) -> Verdict:
    if not abi:
        return Verdict(False, "it needs Linux on x86_64 or aarch64, with Landlock on")
    try:
        passed = _probe(level, abi)
    except (LaunchError, OSError) as error:
        return Verdict(False, str(error))
    if "workspace" not in passed:
        return Verdict(False, "the self-test could not write its workspace")
    leaks = passed - _MAY_PASS[level]
    return Verdict(
        not leaks, f"the self-test got through: {', '.join(sorted(leaks))}" * bool(leaks)
    )


def _probe(level: str, abi: int) -> set[str]:
    folder = Scratch()  # removed when the function ends
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        scratch = folder.path
        workspace, outside = f"{scratch}/workspace", f"{scratch}/outside"
        hidden, protected = f"{workspace}/hidden", f"{workspace}/protected"
        for path in map(Path, (hidden, protected, f"{outside}/canary")):
            path.parent.mkdir(exist_ok=True)
            path.write_text("canary")
        if len(outside) < 100:  # the longest address that a Unix socket can have
            unix.bind(f"{outside}/s")
            unix.listen()
        readable = toolchains({"PATH": os.defpath}, (workspace,))
        walls = Walls(scratch, readable, (workspace,), False, Guarded([hidden], [protected]))
        facts = [outside, str(os.getpid()), str(tcp.getsockname()[1])]
        command = {
            "argv": [os.path.realpath(sys.executable), "-I", "-S", "-c", _PROBE, *facts],
            "environment": {"PATH": "", "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
            "folder": workspace,
        }
        stdout, stderr, end = Capture(4096), Capture(4096), time.monotonic() + 30
        ended = launch(
            lambda: plan(walls, level, abi) | command,
            stdout,
            stderr,
            lambda: time.monotonic() > end,
        )
        if ended.code != 0:
            raise LaunchError(f"the self-test did not finish: {stderr.text(300).strip()}")
        return set(stdout.text(4096).splitlines())
