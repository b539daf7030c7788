"""Spreads the prefilter over the machine's cores.

Threads would take turns at the interpreter's lock, so the work goes to processes that last as
long as one search. They get open folders, never paths, and nobody waits for them: what one has
not answered in time, the search does itself.
"""

import os
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import compress

import re2

from .._documents.capped import child_environment
from . import prefilter as program
from .prefilter import MAX_FOLDERS, Prefilter, message

START_AFTER_FILES = 200  # a smaller search is over before a process is ready
_BATCH_FILES = 64
_BATCHES_AHEAD = 3  # for each worker


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


# For all searches together. One process can't walk folders fast enough to keep more busy.
_free_workers = threading.Semaphore(min(_usable_cores() - 1, 4))

File = tuple[int, str, str]  # its open folder, its name, and its path


class _Batch:
    """Files from a few folders, which it keeps open."""

    def __init__(self) -> None:
        self.folders: list[int] = []
        self.names: list[list[str]] = []
        self.files: list[File] = []
        self.verdicts: bytes | None = None

    def check(self, prefilter: Prefilter) -> None:
        self.verdicts = b"".join(map(prefilter.check, self.folders, self.names))

    def close(self) -> None:
        while self.folders:
            os.close(self.folders.pop())


class _Worker:
    def __init__(self, prefilter: Prefilter) -> None:
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(self._channel)
            theirs.setblocking(True)
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", program.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=child_environment(),
            )
            on_failure.pop_all()
        self._is_ready = self._has_failed = False
        self._sent: deque[_Batch] = deque()
        self._answers = b""
        library = os.path.dirname(os.path.dirname(re2.__file__))
        self._send((library, prefilter.arguments), [])

    def take(self, batch: _Batch) -> bool:
        """Start on this batch, unless there is enough to do."""
        if self._has_failed or not self._is_ready or len(self._sent) >= _BATCHES_AHEAD:
            return False
        self._sent.append(batch)
        return self._send(batch.names, batch.folders)

    def collect(self) -> None:
        """Give the batches the verdicts that have come."""
        with suppress(OSError):
            self._answers += self._channel.recv(4096)
        if self._answers and not self._is_ready:
            self._is_ready, self._answers = True, self._answers[1:]
        while self._sent and len(self._answers) >= (size := len(self._sent[0].files)):
            self._sent.popleft().verdicts = self._answers[:size]
            self._answers = self._answers[size:]

    def close(self) -> None:
        self._channel.close()
        self._process.kill()
        self._process.wait()

    def _send(self, value: object, folders: list[int]) -> bool:
        data, sent = message(value), 0
        with suppress(OSError):
            channel = self._channel
            sent = socket.send_fds(channel, [data], folders) if folders else channel.send(data)
        self._has_failed = sent < len(data)
        return not self._has_failed


def candidates(files: Iterable[File], prefilter: Prefilter) -> Generator[File]:
    """The files that may match, in their order. Each one's folder is open until the next comes."""
    waiting: deque[_Batch] = deque()
    workers: list[_Worker] = []
    count = 0
    with ExitStack() as stack:
        stack.callback(_close_all, waiting)
        for batch in stack.enter_context(closing(_batches(files))):
            waiting.append(batch)
            if count < START_AFTER_FILES <= count + len(batch.files):
                workers = _start_workers(prefilter, stack)
            count += len(batch.files)
            for worker in workers:
                worker.collect()
            if not any(worker.take(batch) for worker in workers):
                batch.check(prefilter)
            max_waiting = 2 * _BATCHES_AHEAD * (len(workers) + 1)
            while waiting and (waiting[0].verdicts is not None or len(waiting) > max_waiting):
                yield from _finish(waiting.popleft(), prefilter)
        while waiting:
            for worker in workers:
                worker.collect()
            yield from _finish(waiting.popleft(), prefilter)


def _close_all(batches: Iterable[_Batch]) -> None:
    for batch in batches:
        batch.close()


def _finish(batch: _Batch, prefilter: Prefilter) -> Iterator[File]:
    with closing(batch):
        if batch.verdicts is None:
            batch.check(prefilter)
        yield from compress(batch.files, batch.verdicts or b"")


def _start_workers(prefilter: Prefilter, stack: ExitStack) -> list[_Worker]:
    workers = []
    with suppress(OSError):
        while sys.executable and _free_workers.acquire(blocking=False):
            stack.callback(_free_workers.release)
            workers.append(stack.enter_context(closing(_Worker(prefilter))))
    return workers


def _batches(files: Iterable[File]) -> Generator[_Batch]:
    batch, current = _Batch(), None
    try:
        for folder, name, path in files:
            # By path, since the number of a closed descriptor is used again.
            above = path[: -len(name)]
            if len(batch.files) == _BATCH_FILES or (
                above != current and len(batch.folders) == MAX_FOLDERS
            ):
                full, batch, current = batch, _Batch(), None
                yield full
            if above != current:
                current = above
                batch.folders.append(os.dup(folder))
                batch.names.append([])
            batch.names[-1].append(name)
            batch.files.append((batch.folders[-1], name, path))
        if batch.files:
            full, batch = batch, _Batch()
            yield full
    finally:
        batch.close()
