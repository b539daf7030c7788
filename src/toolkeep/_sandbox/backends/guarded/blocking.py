"""Calls that can wait for long, such as opening a FIFO, which must not hold up the others."""

from __future__ import annotations

import _signal as signal
import _thread
import errno

from .calls import Call, error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Value = TypeVar("Value")

INTERRUPT = signal.SIGUSR1  # the keeper gives it a handler that does nothing
_CHECK_INTERVAL = 0.05
_ERESTARTSYS = 512  # the kernel turns it into EINTR or a restart, as the caller's handler asks


def interruptibly(call: Call, action: Callable[[], Value]) -> Value:
    """Make one raw system call, and give it up if the caller is killed or gets a signal.

    Nothing tells a supervisor of either, so another thread looks.
    """
    worker = _thread.get_ident()
    finished, unwatched = _thread.allocate_lock(), _thread.allocate_lock()
    finished.acquire()
    unwatched.acquire()

    def watch() -> None:
        while not finished.acquire(timeout=_CHECK_INTERVAL):
            if _should_return(call):
                signal.pthread_kill(worker, INTERRUPT)
        unwatched.release()

    _thread.start_new_thread(watch, ())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [INTERRUPT])
    try:
        return action()
    except InterruptedError:
        raise error(_ERESTARTSYS if _should_return(call) else errno.EINTR) from None
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, [INTERRUPT])
        finished.release()
        unwatched.acquire()


def _should_return(call: Call) -> bool:
    try:
        pending = int(call.status(b"SigPnd"), 16)
        if int(call.status(b"Tgid")) == call.thread:  # a process's signals go to its first thread
            pending |= int(call.status(b"ShdPnd"), 16)
        return bool(pending & ~int(call.status(b"SigBlk"), 16))
    except (FileNotFoundError, ProcessLookupError):
        return True
    except OSError:  # out of descriptors, for now
        return False
