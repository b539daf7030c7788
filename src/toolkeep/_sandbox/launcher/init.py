"""The process that runs one command, and stays until all that the command started has ended.

The host sends a plan, then `{"attention": names}`, `{"forward": port}` with a listener, or
`{"kill": True}`. Closing its side means "stop". The init answers with the descriptors that the plan
asks for (`listener`, `host_port`, `input`), then `{"started": group}`, `{"code": ...}` when the
command exits, and last `{"ended": ...}` or an error.
"""

from __future__ import annotations

import _signal as signal
import _socket
import errno
import fcntl
import posix
import select
import sys
import time

from . import relay
from .channel import receive, send
from .kernel import write_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .confiner import Confiner
    from .plans import Plan

TERM_TIMEOUT = 0.5  # between SIGTERM and SIGKILL
LINGER_TIMEOUT = 0.1  # for helpers that end by themselves just after the command
PROXY_PORT = "\0port"  # stands for the port in a variable or an argument, which can hold no NUL
_FOREVER = 1e8
_TIOCSCTTY, _TIOCSWINSZ = (0x540E, 0x5414) if sys.platform == "linux" else (0x20007461, 0x80087467)
_WINDOW = b"".join([size.to_bytes(2, sys.byteorder) for size in (50, 200, 0, 0)])  # rows, columns


class Init:
    def __init__(self, confiner: Confiner, control: _socket.socket, host: list[int]) -> None:
        """A descriptor in `host` can be read once the host has died."""
        self._confiner = confiner
        self._control = control
        self._handlers: dict[int, Callable[[], None]] = dict.fromkeys(host, self._stop)
        self._handlers[control.fileno()] = self._obey
        self._stopped = False
        self._command = 0
        self._code: int | None = None
        self._last_code: int | None = None  # of the process that ended last
        self._is_empty = False
        self._first_signal = signal.SIGTERM

    def run(self, stdout: int, stderr: int) -> None:
        message, fds = receive(self._control)
        if message is None:
            return
        plan: Plan = message["plan"]
        self._start(plan, fds, stdout, stderr)
        try:
            # In a PID namespace the id means nothing to the host, and all ends with the init.
            send(self._control, {"started": None if posix.getpid() == 1 else self._command})
            self._wait(_FOREVER, lambda: self._stopped or self._code is not None)
            self._wait(LINGER_TIMEOUT, lambda: self._stopped)
            if self._code is not None:
                self._confiner.report_closed()
                send(self._control, {"code": self._code, "leftovers": not self._is_empty})
            if plan["background"]:
                self._wait(_FOREVER, lambda: self._stopped)
        finally:
            self._end_all()
            self._confiner.finish()
        self._confiner.report_closed()
        send(self._control, {"ended": self._last_code})

    def _start(self, plan: Plan, fds: list[int], stdout: int, stderr: int) -> None:
        if plan["proxy"]:
            self._listen(plan)
        self._listen_for_host(plan["host_ports"])
        if plan["expendable"]:
            _be_first_to_go()
        woken, waker = posix.pipe()  # while descriptors are low enough for `select`
        self._confiner.prepare(plan)
        posix.set_blocking(waker, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        streams, hosts_end = _streams(plan["input"], stdout, stderr)
        if hosts_end is not None:
            send(self._control, {"input": plan["input"]}, hosts_end)
        self._command = posix.fork()
        if not self._command:
            _become_command(self._confiner, plan, streams)
        for fd in {*streams, stdout, stderr}:
            posix.close(fd)

        def drain() -> None:
            posix.read(woken, 4096)

        self._handlers[woken] = drain
        self._confiner.attend(plan, fds, hosts_end if plan["input"] == "terminal" else None)
        if hosts_end is not None:
            posix.close(hosts_end)

    def _listen_for_host(self, ports: list[int]) -> None:
        for port in ports:
            for family, address in relay.LOOPBACK:
                try:
                    listener = relay.listen(family, address, port)
                except OSError:  # the host has it from an earlier command, or there is no IPv6
                    continue
                send(self._control, {"host_port": port, "family": family}, listener.fileno())
                listener.close()

    def _listen(self, plan: Plan) -> None:
        """Make the proxy's listener in the command's own network, for the host to serve."""
        listener = _socket.socket()
        listener.bind(("127.0.0.1", 0))
        listener.listen(1024)
        port = plan["proxy_port"] = listener.getsockname()[1]
        send(self._control, {"listener": port}, listener.fileno())
        listener.close()
        for name, value in plan["environment"].items():
            plan["environment"][name] = value.replace(PROXY_PORT, str(port))
        plan["argv"] = [word.replace(PROXY_PORT, str(port)) for word in plan["argv"]]

    def _obey(self) -> None:
        message, fds = receive(self._control)
        if message is None:
            self._stop()
        elif "forward" in message:
            for listener in fds:
                relay.Relay(listener, message["forward"])
        elif "kill" in message:
            self._first_signal = signal.SIGKILL
            self._stop()
        else:
            self._confiner.attend_to(message["attention"])

    def _stop(self) -> None:
        self._stopped = True
        for fd, handler in list(self._handlers.items()):
            if handler in (self._stop, self._obey):
                del self._handlers[fd]

    def _wait(self, seconds: float, until: Callable[[], bool] = bool) -> None:
        """Serve and reap, at most until no process is left."""
        end = time.monotonic() + seconds
        # Without a subreaper, nothing tells of an orphan's end.
        longest = _FOREVER if self._confiner.inherits_orphans else 0.05
        while True:
            self._reap()
            left = end - time.monotonic()
            if self._is_empty or left <= 0 or until():
                return
            for fd in select.select(list(self._handlers), [], [], min(left, longest))[0]:
                if handler := self._handlers.get(fd):
                    handler()

    def _reap(self) -> None:
        try:
            while (ended := posix.waitpid(-1, posix.WNOHANG))[0]:
                if posix.WIFSTOPPED(ended[1]):  # for the supervisor, which traces it for a moment
                    continue
                self._last_code = posix.waitstatus_to_exitcode(ended[1])
                if ended[0] == self._command and not self._stopped:
                    self._code = self._last_code
        except ChildProcessError:
            self._is_empty = self._confiner.inherits_orphans or not _exists(-self._command)

    def _end_all(self) -> None:
        self._stop()
        number = self._first_signal
        while not self._is_empty:
            self._confiner.signal_all(self._command, number)
            self._wait(TERM_TIMEOUT if number == signal.SIGTERM else 0.01)
            number = signal.SIGKILL


def _exists(pid: int) -> bool:
    try:
        posix.kill(pid, 0)
    except OSError:
        return False
    return True


def _be_first_to_go() -> None:
    """Should memory run out between two of the host's looks, the kernel picks a command."""
    try:  # noqa: SIM105
        write_file("/proc/self/oom_score_adj", b"500")
    except OSError:
        pass


def _streams(kind: str, stdout: int, stderr: int) -> tuple[tuple[int, int, int], int | None]:
    """The command's three, and the other end of its input."""
    if kind == "terminal":
        master, terminal = posix.openpty()
        fcntl.ioctl(master, _TIOCSWINSZ, _WINDOW)
        return (terminal, terminal, terminal), master
    stdin, writer = posix.pipe() if kind == "pipe" else (posix.open("/dev/null", 0), None)
    return (stdin, stdout, stderr), writer


def _become_command(confiner: Confiner, plan: Plan, streams: tuple[int, int, int]) -> None:
    posix.setsid()
    posix.chdir(plan["folder"])
    for number, fd in enumerate(streams):
        posix.dup2(fd, number)
    if plan["input"] == "terminal":
        fcntl.ioctl(0, _TIOCSCTTY, 0)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    confiner.confine(plan)
    _execute(plan["argv"], plan["environment"])


def _execute(argv: list[str], environment: dict[str, str]) -> None:
    """Find and run the program as a shell does, with a shell's exit codes if that fails."""
    folders = [""] if "/" in argv[0] else [f"{path}/" for path in environment["PATH"].split(":")]
    code, reason = 127, "command not found"
    for folder in folders:
        try:
            posix.execve(folder + argv[0], argv, environment)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # a script without a #! line
                posix.execve("/bin/sh", ["sh", folder + argv[0], *argv[1:]], environment)
            if posix.access(folder + argv[0], posix.F_OK):
                code, reason = 126, str(error.strerror)
    posix.write(2, f"{argv[0]}: {reason}\n".encode(errors="replace"))
    posix._exit(code)
