"""The host's side of the launcher, which stays for a while so that the next command starts fast."""

import atexit
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import resources
from types import CodeType
from typing import Any

from .._core.locks import fork_safe_lock
from .backends import syscalls
from .launcher.channel import send
from .launcher.confiner import children_by_parent
from .launcher.plans import Setup

IDLE_TIMEOUT = 600.0  # a model can think for minutes, and starting one takes several commands' time
MAX_IDLE = 8  # launchers in the whole process
_ORPHANS_TIMEOUT = _EXIT_TIMEOUT = 1.0

_PYTHON = os.path.realpath(sys.executable)
_BOOT = """
import marshal, posix, sys
def read(size):
    data = b""
    while len(data) < size: data += posix.read(0, size - len(data)) or posix._exit(0)
    return data
modules, setup = marshal.loads(read(int(read(10))))
for name, code in modules.items():
    module = sys.modules[name] = type(sys)(name)
    package, _, last = name.rpartition(".")
    module.__package__ = package
    setattr(sys.modules.setdefault(package, type(sys)(package)), last, module)
    exec(code, vars(module))
module.main(setup)
"""


def load(*names: str) -> dict[str, CodeType]:
    """Compile modules of this package for the launcher, each after those that it imports.

    Call it on import, so that nothing a command writes can change what confines the next.
    """
    modules = {}
    for name in names:
        path = f"{name[1:].replace('.', '/')}.py"
        source = resources.files(__package__).joinpath(path).read_text("utf-8")
        modules[f"{__package__}{name}"] = compile(source, path, "exec", optimize=2)
    return modules


_FIRST = load(".launcher.kernel", ".launcher.channel", ".launcher.confiner")
_LAST = load(".launcher.relay", ".launcher.init", ".launcher.main")


class ResidentLauncher:
    """Started on demand, and ended once it has had no command for `IDLE_TIMEOUT`."""

    def __init__(self, modules: dict[str, CodeType]) -> None:
        self._modules = modules
        self._lock = fork_safe_lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._setup: Setup = {}
        self._commands = 0

    def acquire(self, setup: Setup, *fds: int) -> None:
        """Have an init started with these descriptors. Call `release` when it has ended."""
        setup = {**setup, "host": os.getpid()}
        with self._lock:
            _idle.remove(self)
            if self._setup.get("host") != setup["host"]:  # the launcher of a fork's parent
                self._running, self._commands = None, 0
            if setup != self._setup and not self._commands:
                self.close()
            try:
                self._request(setup, fds)
            except ConnectionError:  # somebody has killed it
                self.close()
                self._request(setup, fds)
            self._commands += 1

    def release(self, *, failed: bool) -> None:
        with self._lock:
            self._commands -= 1
            if self._commands:
                return
            if failed:
                self.close()
            elif self._running:
                _idle.add(self)

    def kill_orphans(self, init: int | None) -> None:
        """Those of an init that was killed. They pass to the launcher, and unlike its inits they
        are in other sessions."""
        if not (running := self._running):
            return
        launcher, end = running[0].pid, time.monotonic() + _ORPHANS_TIMEOUT
        is_done = False
        while not is_done and time.monotonic() < end:
            is_done = not os.path.exists(f"/proc/{init}")
            for child in children_by_parent().get(launcher, ()):
                with suppress(OSError):
                    if os.getsid(child) != launcher:
                        is_done = False
                        os.kill(child, signal.SIGKILL)

    def close_if_idle(self) -> None:
        with self._lock:
            if not self._commands:
                self.close()

    def close(self) -> None:
        """Commands that are running go on: each has its init."""
        with self._lock:
            _idle.remove(self)
            running, self._running = self._running, None
            if running and self._setup["host"] == os.getpid():
                process, requests = running
                requests.close()
                process.kill()
                # In a busy kernel, making or ending a namespace can hold it for a minute.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_EXIT_TIMEOUT)

    def _request(self, setup: Setup, fds: tuple[int, ...]) -> None:
        try:
            requests = self._running[1] if self._running else self._start(setup)
            send(requests, {}, *fds)
        except BaseException:
            self.close()
            raise

    def _start(self, setup: Setup) -> socket.socket:
        requests, theirs = socket_pair()
        try:
            process = subprocess.Popen(
                [_PYTHON, "-I", "-S", "-X", "utf8", "-c", _BOOT],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        except BaseException:
            requests.close()
            raise
        finally:
            theirs.close()
        self._running, self._setup = (process, requests), setup
        numbers = syscalls.numbers(os.uname().machine) if sys.platform == "linux" else {}
        facts: Setup = {"numbers": numbers, "confiner": list(self._modules)[-1]}
        message = marshal.dumps((_FIRST | self._modules | _LAST, dict[str, Any](setup | facts)))
        requests.sendall(b"%10d%b" % (len(message), message))
        return requests


def socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # whatever default timeout the program has set
    return pair


class _IdleLaunchers:
    """Ends launchers that stay idle, in a thread that lasts only while there are any."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)
        atexit.register(self._close_all)

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._deadlines: dict[ResidentLauncher, float] = {}
        self._is_watched = False

    def add(self, launcher: ResidentLauncher) -> None:
        with self._changed:
            self._deadlines[launcher] = time.monotonic() + IDLE_TIMEOUT
            if len(self._deadlines) > MAX_IDLE:
                self._changed.notify()
            if not self._is_watched:
                with suppress(RuntimeError):  # no thread to be had; the next command tries again
                    threading.Thread(target=self._watch, name="toolkeep", daemon=True).start()
                    self._is_watched = True

    def remove(self, launcher: ResidentLauncher) -> None:
        with self._changed:
            self._deadlines.pop(launcher, None)

    def _close_all(self) -> None:
        for launcher in list(self._deadlines):
            launcher.close_if_idle()

    def _watch(self) -> None:
        while launcher := self._next_due():
            launcher.close_if_idle()

    def _next_due(self) -> ResidentLauncher | None:
        with self._changed:
            while self._deadlines:
                launcher, deadline = min(self._deadlines.items(), key=lambda each: each[1])
                left = deadline - time.monotonic()
                if left <= 0 or len(self._deadlines) > MAX_IDLE:
                    del self._deadlines[launcher]
                    return launcher
                self._changed.wait(min(left, 0.25))  # so that the thread ends soon after `close`
            self._is_watched = False
            return None


_idle = _IdleLaunchers()
