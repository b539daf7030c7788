"""A running command, with all that it starts."""

import errno
import os
import select
import signal
import socket
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from .._fs.renames import RenameLock
from .backends import linux
from .backends.base import Backend
from .changes import Announcements, SupervisorFailed, Watcher
from .launcher.channel import receive, send
from .launcher.plans import Plan, Setup
from .launcher.relay import Relay
from .resident import ResidentLauncher, socket_pair
from .spec import Input, SandboxSpec

Relays = dict[tuple[int, int], Relay]  # to the host's ports, by port and family

STOP_TIMEOUT = 2.0  # how long a stopped command may take to be gone
TICK = 0.05
_BURST_SECONDS = 0.005  # for which questions are answered with no look at anything else
_READ_BYTES = 1 << 16


class LaunchError(Exception):
    """The sandbox could not be set up, or has broken down."""

    def __init__(self, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno


def _discard(data: bytes) -> None:
    """Output that nobody reads."""


def _as_in_a_shell(code: int) -> int:
    return 128 - code if code < 0 else code


class Process:
    """One thread at a time calls `poll`, `wait` and `close`. Any thread may call the rest.

    The `on_` callbacks are called within `poll`.
    """

    def __init__(self, spec: SandboxSpec, relays: Relays | None = None) -> None:
        """`relays` are the conversation's, if its commands share a network."""
        self.on_stdout: Callable[[bytes], None] = _discard
        self.on_stderr: Callable[[bytes], None] = _discard
        # Takes over the proxy's listener, once the command first connects to it.
        self.on_connection: Callable[[socket.socket], None] = socket.socket.close
        self.init: int | None = None  # the id of the process that all the others descend from
        self.exit_code: int | None = None  # stays None if the command is stopped
        self.last_code: int | None = None  # of the process that ended last
        self.has_started = False
        self.has_leftovers = False  # whether any process outlived the command
        self.has_ended = False  # no process is left
        self._spec = spec
        self._announcements: Announcements | None = None
        self._renames: RenameLock | None = None
        self._resources = ExitStack()
        self._poller = select.poll()
        self._pipes: dict[int, bool] = {}  # whether each is standard error
        self._group: int | None = None  # the command's, if that can outlive its init
        self._kill_at: float | None = None
        self._failed = False
        self._listener: socket.socket | None = None
        self._sending = threading.Lock()
        self._input: int | None = None
        self._relays = {} if relays is None else relays
        if relays is None:
            self._resources.callback(_close_relays, self._relays)

    def attach(self, launcher: ResidentLauncher, setup: Setup) -> None:
        """Get an init from the launcher."""
        with ExitStack() as passed:
            self._control, theirs = socket_pair()
            self._resources.enter_context(self._control)
            passed.enter_context(theirs)
            self._poller.register(self._control, select.POLLIN)
            stdout = self._pipe(passed, is_stderr=False)
            stderr = stdout if self._spec.merge_output else self._pipe(passed, is_stderr=True)
            launcher.acquire(setup, theirs.fileno(), stdout, stderr)
        self._launcher = launcher
        self._resources.callback(lambda: launcher.release(failed=self._failed))

    def _pipe(self, passed: ExitStack, *, is_stderr: bool) -> int:
        ours, theirs = os.pipe()
        self._resources.callback(os.close, ours)
        passed.callback(os.close, theirs)
        self._pipes[ours] = is_stderr
        self._poller.register(ours, select.POLLIN)
        return theirs

    def begin(self, plan: Plan, watcher: Watcher) -> None:
        with ExitStack() as passed:
            fds = self._supervise(watcher, passed) if "supervision" in plan else []
            with self._sending, suppress(ConnectionError):  # `poll` finds out why
                send(self._control, {"plan": plan}, *fds)

    def _supervise(self, watcher: Watcher, passed: ExitStack) -> list[int]:
        ours, theirs = socket_pair()
        self._resources.enter_context(ours)
        passed.enter_context(theirs)
        self._announcements = Announcements(watcher, self._spec.call, ours)
        self._resources.callback(self._announcements.close)
        self._poller.register(ours, select.POLLIN)
        self._questions = select.poll()
        self._questions.register(ours, select.POLLIN)
        self._renames = RenameLock.of(self._spec.workspace)  # lasts only while someone has it
        passed.callback(os.close, lock := self._renames.open())
        return [theirs.fileno(), self._announcements.log, lock]

    def poll(self, timeout: float = TICK) -> None:
        """Pass on what has come, waiting at most `timeout` seconds for something."""
        for fd, _ in self._poller.poll(timeout * 1000):
            if fd in self._pipes:
                self._read(fd)
            elif fd == self._control.fileno():
                self._hear()
            elif self._announcements and fd == self._announcements.channel.fileno():
                self._answer(self._announcements)
            elif (listener := self._listener) and fd == listener.fileno():
                self._poller.unregister(listener)
                self._listener = None
                self.on_connection(listener)
        if self._kill_at and not self.has_ended and time.monotonic() > self._kill_at:
            if self.init:
                with suppress(OSError):
                    os.kill(self.init, signal.SIGKILL)
            self._kill_rest()
            self._failed = self.has_ended = True
        if self._announcements:
            (self._announcements.finish if self.has_ended else self._announcements.read_log)()

    def wake_for(self, fd: int) -> None:
        """Have `poll` return when a descriptor of the caller's can be read."""
        self._poller.register(fd, select.POLLIN)

    def wait(self, should_stop: Callable[[], bool]) -> None:
        """Poll until no process is left."""
        while not self.has_ended:
            self.poll()
            if should_stop():
                self.stop()

    def stop(self, *, force: bool = False) -> None:
        """Ask every process to end. Those that don't are killed; with `force`, all at once."""
        if self._kill_at is None:
            self._kill_at = time.monotonic() + STOP_TIMEOUT - 2 * TICK
            if force and self._sending.acquire(blocking=False):
                with suppress(OSError):
                    send(self._control, {"kill": True})
                self._sending.release()
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)

    def update(self) -> None:
        """Have the spec's guards hold as they are now."""
        with self._sending, suppress(OSError):  # it is ending
            if self._kill_at is None and not self.has_ended:
                send(self._control, {"attention": linux.attention(self._spec)})

    def write(self, data: bytes) -> int:
        """As much as its input takes now. Raises `BrokenPipeError` if that is closed."""
        with self._sending:
            if self._input is None:
                raise BrokenPipeError
            with suppress(BlockingIOError):
                return os.write(self._input, data)
        return 0

    def close_input(self) -> None:
        with self._sending:
            fd, self._input = self._input, None
            if fd is not None:
                os.close(fd)

    def forward(self, listener: socket.socket, port: int) -> None:
        """Have what connects to a listener of the host's passed on to the command's port."""
        with self._sending, suppress(OSError):  # it is ending
            send(self._control, {"forward": port}, listener.fileno())

    def close(self) -> None:
        """For the init, this is the same as `stop`."""
        if self._listener:
            self._listener.close()
        self.close_input()
        with self._sending:
            self.has_ended = True
        self._resources.close()
        self._renames = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _kill_rest(self) -> None:
        """What the host can still do for an init that has died."""
        group, self._group = self._group, None
        if group:
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
            self._launcher.kill_orphans(self.init)

    def _read(self, fd: int) -> None:
        try:
            data = os.read(fd, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:  # as a terminal says that nobody has it open
            data = b""
        if self._spec.input is Input.TERMINAL:  # which puts a CR before each LF
            data = data.replace(b"\r\n", b"\n")
        if data:
            (self.on_stderr if self._pipes[fd] else self.on_stdout)(data)
        else:
            self._poller.unregister(fd)
            del self._pipes[fd]

    def _drain(self) -> None:
        """Read what is in the pipes now. Whatever still holds them is not ours to wait for."""
        for _ in range(32):  # more than the largest pipe holds
            ready = [fd for fd, _ in self._poller.poll(0) if fd in self._pipes]
            if not ready:
                break
            for fd in ready:
                self._read(fd)

    def _answer(self, announcements: Announcements) -> None:
        try:
            end = time.monotonic() + _BURST_SECONDS
            while is_there := announcements.answer():
                if time.monotonic() > end or not self._questions.poll(1):
                    break
            if not is_there:
                self._poller.unregister(announcements.channel)
        except SupervisorFailed as failure:
            self._failed = True
            raise LaunchError(f"its supervisor failed: {failure}") from None

    def _take_input(self, fd: int, *, is_terminal: bool) -> None:
        os.set_blocking(fd, False)
        self._input = fd
        if is_terminal:
            self._resources.callback(os.close, output := os.dup(fd))
            self._pipes[output] = False
            self._poller.register(output, select.POLLIN)

    def _hear(self) -> None:
        message, fds = receive(self._control)
        match message:
            case {"init": pid}:
                self.init = pid
            case {"listener": _} if fds:
                self._listener = socket.socket(fileno=fds[0])
                self._poller.register(self._listener, select.POLLIN)
            case {"host_port": port, "family": family} if fds:
                if stale := self._relays.get((port, family)):
                    stale.close()
                self._relays[port, family] = Relay(fds[0], port)
            case {"input": kind} if fds:
                self._take_input(fds[0], is_terminal=kind == Input.TERMINAL.value)
            case {"listener": _} | {"host_port": _} | {"input": _}:
                raise LaunchError("the host is out of descriptors", errno.EMFILE)
            case {"started": group}:
                self.has_started, self._group = True, group
            case {"code": code, "leftovers": leftovers}:
                self._drain()
                self.exit_code = self.last_code = _as_in_a_shell(code)
                self.has_leftovers, self.has_ended = leftovers, not leftovers
            case {"error": text, "errno": number}:
                self._failed = True
                raise LaunchError(text, number)
            case None if self.exit_code is None and self._kill_at is None:
                self._kill_rest()
                self._failed = True
                raise LaunchError("its supervisor was killed")
            case _:
                if message is None:
                    self._kill_rest()
                elif message["ended"] is not None:
                    self.last_code = _as_in_a_shell(message["ended"])
                self._drain()
                self.has_ended = True


class Sandbox:
    """Starts one conversation's commands."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._launcher = ResidentLauncher(backend.modules)
        self._relays: Relays = {}
        weakref.finalize(self, _close_relays, self._relays)

    def start(self, spec: SandboxSpec, watcher: Watcher) -> Process:
        """Raises `LaunchError` or `OSError`, as may any wait for the process."""
        process = Process(spec, self._relays if spec.background else None)
        try:
            process.attach(self._launcher, self._backend.setup(spec))
            process.begin(self._backend.plan(spec), watcher)  # made while the launcher forks
        except BaseException:
            process.close()
            raise
        return process

    def close(self) -> None:
        self._launcher.close()
        _close_relays(self._relays)


def _close_relays(relays: Relays) -> None:
    while relays:
        relays.popitem()[1].close()
