"""Which processes are the conversation's, and the signals that commands send them."""

from __future__ import annotations

import errno
import os

from ..launcher.kernel import Kernel
from .calls import Call, Fields, as_int, error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_PARENT, _GROUP, _TERMINAL = 1, 2, 4  # in /proc/PID/stat, counted from after the name
_SHELLS = (b"/sh", b"/dash", b"/ash", b"/busybox", b"/mksh", b"/zsh")
_SA_RESTART = 0x10000000
_C_LIBRARY_SIGNALS = (32, 33)


class Processes:
    """The launcher's children are inits, one for each command. All below them is ours."""

    def __init__(self, launcher: int) -> None:
        self._launcher = launcher

    def owns(self, pid: int) -> bool:
        if (init := os.getpid()) == 1:  # in a PID namespace, all but the init's own threads
            try:
                return Fields(b"/proc/%d/status" % pid).number(b"Tgid") != init
            except OSError:
                return False
        launcher = self._launcher if os.getppid() == self._launcher else None  # unless it died
        try:
            ancestor = _field(pid, _PARENT)
            while ancestor > 1:
                above = _field(ancestor, _PARENT)
                if ancestor == init or above == launcher:
                    return True
                ancestor = above
        except (OSError, IndexError):
            pass
        return False

    def own(self) -> Iterator[int]:
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return filter(self.owns, pids)

    def owns_group(self, group: int) -> bool:
        """A group lies within one session, and each command starts a session."""
        if group == os.getpgrp():  # the inits', which a new command is in for a moment
            return False
        return self.owns(group) or any(_is_in_group(pid, group) for pid in self.own())

    def open_sockets(self) -> set[int]:
        """The inodes of the sockets that this command's processes have open."""
        found = set()
        for pid in self.own():
            for link in _descriptors(pid):
                if link.startswith("socket:["):
                    found.add(int(link[8:-1]))
        return found


def terminal_of(call: Call) -> int:
    """The device number of the caller's controlling terminal, or 0."""
    device = _field(call.thread, _TERMINAL)
    call.confirm()
    return device


def _field(pid: int, index: int) -> int:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return int(file.read(4096).rpartition(b")")[2].split()[index])


def _is_in_group(pid: int, group: int) -> bool:
    try:
        return _field(pid, _GROUP) == group
    except OSError:
        return False


def _descriptors(pid: int) -> Iterator[str]:
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return
    for name in names:
        try:
            yield os.readlink(f"/proc/{pid}/fd/{name}")
        except OSError:
            continue


class HandlerCalls:
    """A signal can take a call away before we get it, and unless its handler asks for a restart,
    the call fails. In dash, `[ -f x ]` would then be false whenever a job ends at that moment."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def rt_sigaction(self, call: Call, number: int, action: int) -> None:
        """For SIGCHLD. Programs other than shells may count on it to end a wait."""
        if call.program().endswith(_SHELLS):
            flags = int.from_bytes(call.read(action + 8, 8), "little") | _SA_RESTART
            call.confirm()
            self._kernel.write_memory(call.thread, action + 8, flags.to_bytes(8, "little"))
        call.let_continue()


class SignalCalls:
    """Other processes seem not to exist, as in a PID namespace."""

    def __init__(self, kernel: Kernel, processes: Processes) -> None:
        self._kernel = kernel
        self._processes = processes

    def kill(self, call: Call, pid: int, number: int) -> None:
        pid, number = as_int(pid), as_int(number)
        if pid < 0:
            if pid == -1 or not self._processes.owns_group(-pid):
                raise error(errno.ESRCH)
            os.killpg(-pid, number)
            return
        process = call.hold(self._kernel("pidfd_open", pid))  # its id can't pass to another now
        if not self._processes.owns(pid):
            raise error(errno.ESRCH)
        call.confirm()
        self._kernel("pidfd_send_signal", process, number)

    def tgkill(self, call: Call, process: int, thread: int, number: int) -> None:
        """Handed over only where Landlock can't scope signals."""
        if not self._processes.owns(as_int(process)):
            raise error(errno.ESRCH)
        if as_int(number) in _C_LIBRARY_SIGNALS:
            raise error(errno.EPERM)  # coming from us they would be ignored, and the caller hang
        self._kernel("tgkill", process, thread, number)

    def tkill(self, call: Call, thread: int, number: int) -> None:
        self.tgkill(call, call.status().number(b"Tgid"), thread, number)
