"""Runs a parser in a child process that is capped in time and memory.

Parsers are mostly native code that can't be interrupted, and a small file can keep one busy for
minutes or make it take gigabytes.
"""

import logging
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar, cast

from .._core.deadline import Deadline
from .._core.errors import ToolError

T = TypeVar("T")
log = logging.getLogger("toolkeep")

MAX_MEMORY = 1 << 30
MAX_CHILDREN = min(2 * (os.cpu_count() or 1), 8)
_POLL_INTERVAL = 0.05
_PROGRAM = os.path.join(os.path.dirname(__file__), "capped_main.py")
_OUT_OF_MEMORY = b"memory allocation of"  # what Rust prints before it aborts


class LimitExceeded(ToolError):
    """The child ran out of time or memory, or crashed."""


def _reset_queue() -> None:
    global _free_children
    _free_children = threading.Semaphore(MAX_CHILDREN)


_free_children = threading.Semaphore(MAX_CHILDREN)
os.register_at_fork(after_in_child=_reset_queue)


def run_capped(
    function: Callable[..., T],
    source: bytes | int,
    *args: object,
    libraries: Sequence[str] = (),
    deadline: Deadline,
    max_seconds: float = math.inf,
    max_memory: int = MAX_MEMORY,
) -> T:
    """What `function(file, *args)` returns, or the `ToolError` that it raises.

    `source` is the file's content, or a descriptor, whose offset will move. `function` lies in a
    module that is quick to import, and imports `libraries` itself. Time in the queue counts
    towards `deadline`, but not towards `max_seconds`.
    """
    job = pickle.dumps((function, source, args))
    with _free_slot(deadline):
        seconds = min(max_seconds, deadline.remaining)
        limits = [str(math.ceil(seconds) + 1), str(max_memory)]
        try:
            child = subprocess.Popen(
                [sys.executable, "-I", _PROGRAM, *limits, *_folders_of(libraries)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[source] if isinstance(source, int) else [],
                env=child_environment(),
            )
        except OSError as error:
            raise LimitExceeded(f"the parser could not start: {error.strerror}") from None
        answer, stderr = _communicate(child, job, seconds, deadline)
    if child.returncode:
        log.info("%r ended with %s: %r", function, child.returncode, stderr[-500:])
    outcome, value = _outcome(child.returncode, answer, stderr)
    if outcome == "returned":
        return cast(T, value)
    if outcome == "refused":
        raise ToolError(str(value))
    if outcome == "out of memory":
        raise LimitExceeded(f"reading it takes over {max_memory >> 20} MB of memory")
    raise LimitExceeded("the parser crashed on it, so it is damaged or far too large")


@contextmanager
def _free_slot(deadline: Deadline) -> Iterator[None]:
    """With a child for every caller, all of them would run out of time together."""
    free = _free_children
    while not free.acquire(timeout=_POLL_INTERVAL):
        if deadline.remaining < 0:
            raise LimitExceeded("too many other files are being read; try again")
        deadline.raise_if_cancelled()
    try:
        yield
    finally:
        free.release()


def _communicate(
    child: "subprocess.Popen[bytes]", job: bytes, seconds: float, deadline: Deadline
) -> tuple[bytes, bytes]:
    """Send the job and wait for the child's output. The child is gone afterwards."""
    end = time.monotonic() + seconds
    output: list[tuple[bytes, bytes]] = []
    # In a thread, since `communicate` stops sending its input once it has timed out.
    thread = threading.Thread(target=lambda: output.append(child.communicate(job)), daemon=True)
    try:
        thread.start()
        while thread.is_alive():
            if time.monotonic() > end:
                raise LimitExceeded(f"reading it takes over {max(seconds, 1):.0f} s")
            deadline.raise_if_cancelled()
            thread.join(_POLL_INTERVAL)
    finally:
        child.kill()
        child.wait()
    return output[0]


def _outcome(status: int, answer: bytes, stderr: bytes) -> tuple[str, object]:
    if status == 0:
        return cast(tuple[str, object], pickle.loads(answer))
    return "out of memory" if _OUT_OF_MEMORY in stderr else "crashed", None


def _folders_of(libraries: Sequence[str]) -> list[str]:
    """Not all of sys.path, which may hold a folder that the agent writes to."""
    specs = filter(None, map(find_spec, libraries))
    return [os.path.dirname(os.path.dirname(spec.origin)) for spec in specs if spec.origin]


def child_environment() -> dict[str, str]:
    """No keys of the host's, and no pool of threads whose stacks would use up the memory."""
    needed = {name: value for name, value in os.environ.items() if name.endswith("LIBRARY_PATH")}
    return {**needed, "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
