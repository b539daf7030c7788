"""The launcher's loop: an init for each set of descriptors that the host sends."""

from __future__ import annotations

import _signal as signal
import _socket
import posix
import select
import sys

from .channel import receive, send
from .init import Init

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .confiner import Confiner
    from .plans import Setup


def main(setup: Setup) -> None:
    # The host may block or ignore signals, and both would be inherited.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    requests = _socket.socket(fileno=posix.dup(0))
    posix.dup2(1, 0)  # /dev/null
    host = _watch(setup["host"])
    confiner = None
    while select.select([requests.fileno(), *host], [], [])[0] == [requests.fileno()]:
        request, fds = receive(requests)
        if request is None:
            break
        control, stdout, stderr = _socket.socket(fileno=fds[0]), fds[1], fds[2]
        launcher = posix.getpid()
        try:
            confiner = confiner or _confiner(setup)
            if not (pid := confiner.fork()):
                requests.close()
                Init(confiner, control, host).run(stdout, stderr)
                posix._exit(0)
            _tell(control, {"init": pid})
        except BaseException as error:  # also in the init, and in the command before its exec
            _tell(control, {"error": str(error), "errno": getattr(error, "errno", None)})
            if confiner is None or posix.getpid() != launcher:
                posix._exit(1)
        control.close()
        posix.close(stdout)
        posix.close(stderr)
    posix._exit(0)


def _confiner(setup: Setup) -> Confiner:
    confiner: Confiner = sys.modules[setup["confiner"]].Confiner(setup)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that inits leave no zombies
    return confiner


def _watch(pid: int) -> list[int]:
    """The end of the host's socket is not enough: a fork of the host may hold it open."""
    try:
        return [posix.pidfd_open(pid)]
    except (OSError, AttributeError):
        return []


def _tell(control: _socket.socket, message: dict[str, Any]) -> None:
    try:  # noqa: SIM105
        send(control, message)
    except OSError:  # the host has given up on this command
        pass
