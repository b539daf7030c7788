"""Finds out, with canaries, which level of sandbox really holds on this machine."""

import errno
import os
import socket
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .backends.all import BACKENDS
from .backends.landlock import abi_version
from .capture import Capture
from .process import LaunchError
from .scratch import Scratch
from .spec import Guards, SandboxSpec
from .toolchains import toolchains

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


# The machine is short of something for the moment, which says nothing of what it can do.
_PASSING = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ETIMEDOUT, errno.EDQUOT}
_verdicts: dict[tuple[str, int], Verdict] = {}


def landlock_abi() -> int:
    return abi_version()


def verdict(level: str, abi: int) -> Verdict:
    """Tested once, unless a passing error spoils the test."""
    if (level, abi) not in _verdicts:
        try:
            _verdicts[level, abi] = _test(level, abi)
        except (LaunchError, OSError) as error:
            # From the kernel, ENOSPC also means that namespaces are turned off.
            is_disk_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
            if error.errno in _PASSING or is_disk_full:
                return Verdict(False, str(error))
            _verdicts[level, abi] = Verdict(False, str(error))
    return _verdicts[level, abi]


def _test(level: str, abi: int) -> Verdict:
    if not abi:
        return Verdict(False, "it needs Linux on x86_64 or aarch64, with Landlock on")
    passed = _probe(level, abi)
    if "workspace" not in passed:
        return Verdict(False, "the self-test could not write its workspace")
    leaks = passed - _MAY_PASS[level]
    return Verdict(
        not leaks, f"the self-test got through: {', '.join(sorted(leaks))}" * bool(leaks)
    )


def _probe(level: str, abi: int) -> set[str]:
    with (
        closing(Scratch()) as folder,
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
        facts = [outside, str(os.getpid()), str(tcp.getsockname()[1])]
        spec = SandboxSpec(
            argv=[os.path.realpath(sys.executable), "-I", "-S", "-c", _PROBE, *facts],
            environment={"PATH": "", "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
            folder=workspace,
            scratch=scratch,
            readable=readable,
            writable=(workspace,),
            guards=Guards([hidden], [protected]),
        )
        stdout, stderr, end = Capture(4096), Capture(4096), time.monotonic() + 30
        with closing(BACKENDS[level](abi)) as sandbox, sandbox.start(spec) as process:
            process.on_stdout, process.on_stderr = stdout.add, stderr.add
            process.wait(should_stop=lambda: time.monotonic() > end)
        if process.exit_code is None:
            raise LaunchError("the self-test ran out of time", errno.ETIMEDOUT)
        if process.exit_code != 0:
            raise LaunchError(f"the self-test did not finish: {stderr.text(300).strip()}")
        return set(stdout.text(4096).splitlines())
