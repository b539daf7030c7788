"""Starts the launcher and reads a command's output, in bounded memory."""

import marshal
import os
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any

from . import syscalls
from .capture import Capture

WIND_DOWN = 2.0  # how long a stopped command may take to be gone
_TICK = 0.05

# Both are settled at import, so that nothing a command writes can change what confines the next.
_PYTHON = os.path.realpath(sys.executable)
_SOURCE = resources.files(__package__).joinpath("launcher.py").read_text("utf-8")
_LAUNCHER = compile(_SOURCE, "launcher.py", "exec", optimize=2)
_BOOT = (
    "import marshal;f=open(0,'rb',closefd=False);"
    "code,plan=marshal.loads(f.read(int(f.readline())));exec(code);main(plan)"
)


class LaunchError(Exception):
    """The walls could not be built, so the command was not started."""


@dataclass(frozen=True)
class Ended:
    code: int | None  # None if it was stopped
    stragglers: bool


def launch(
    make_plan: Callable[[], dict[str, Any]],
    stdout: Capture,
    stderr: Capture,
    should_stop: Callable[[], bool],
    progress: Callable[[str], None] | None = None,
) -> Ended:
    """Run a plan, which is made while the launcher starts. On return, no process is left."""
    machine = os.uname().machine if sys.platform == "linux" else ""
    facts = {"numbers": syscalls.numbers(machine), "host": os.getpid()}
    control, theirs = socket.socketpair()
    with control:
        with theirs:
            process = subprocess.Popen(
                [_PYTHON, "-I", "-S", "-X", "utf8", "-c", _BOOT],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if stderr is stdout else subprocess.PIPE,
                cwd="/",
                env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        with process:
            try:
                message = marshal.dumps((_LAUNCHER, make_plan() | facts))
                with suppress(BrokenPipeError, ConnectionResetError):
                    control.sendall(b"%d\n%b" % (len(message), message))
                answer = _pump(process, control, stdout, stderr, should_stop, progress)
            finally:
                control.close()  # for the launcher, the same as being told to stop
    if answer is None:
        return Ended(None, False)
    if not answer:
        raise LaunchError(stderr.text(500) or "the launcher was killed")
    facts = marshal.loads(answer)
    if "error" in facts:
        raise LaunchError(facts["error"])
    code = facts["code"]
    return Ended(128 - code if code is not None and code < 0 else code, facts["stragglers"])


def _pump(
    process: "subprocess.Popen[bytes]",
    control: socket.socket,
    stdout: Capture,
    stderr: Capture,
    should_stop: Callable[[], bool],
    progress: Callable[[str], None] | None,
) -> bytes | None:
    """Read until the launcher is gone. Returns its report, or None if it had to be killed."""
    answer, give_up, reported = b"", None, 0.0

    def report_progress() -> None:
        for capture in dict.fromkeys([stdout, stderr]):
            if progress and (text := capture.fresh()):
                progress(text)

    with selectors.PollSelector() as selector:
        selector.register(control, selectors.EVENT_READ)
        for pipe, capture in ((process.stdout, stdout), (process.stderr, stderr)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, capture)
        while selector.get_map():
            alive = control in selector.get_map()
            ready = selector.select(_TICK if alive else 0)
            if not (alive or ready):
                break  # whatever still holds the pipes is not ours to wait for
            for key, _ in ready:
                try:
                    data = os.read(key.fd, 1 << 16)
                except ConnectionResetError:
                    data = b""
                if not data:
                    selector.unregister(key.fileobj)
                elif key.data:
                    key.data.add(data)
                else:
                    answer += data
            now = time.monotonic()
            if give_up is None and should_stop():
                give_up = now + WIND_DOWN - 2 * _TICK
                with suppress(OSError):
                    control.shutdown(socket.SHUT_WR)
            if give_up is not None and now > give_up:
                process.kill()
                return None
            if now - reported > _TICK:
                report_progress()
                reported = now
    report_progress()
    return answer
