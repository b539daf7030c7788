"""A search gives the same result whatever its worker processes do."""

import os
import select
import signal
import threading

import pytest

from toolkeep._files import prefilter_pool
from toolkeep._files.prefilter import Prefilter

CONTENTS = [b"a word\n", b"other\n", "a word\n".encode("utf-16"), b"\xef\xbb\xbfa word\r\n", b""]


@pytest.fixture
def expected(ws):
    paths = [f"{folder:02}/{file}" for folder in range(60) for file in range(folder % 9)]
    for number, path in enumerate(paths):
        (ws / path).parent.mkdir(exist_ok=True)
        (ws / path).write_bytes(CONTENTS[number % 5])
    return "\n".join(path for number, path in enumerate(paths) if number % 5 in (0, 2, 3))


@pytest.fixture
def workers(monkeypatch):
    """Workers start at once, and the search waits for their answers while they run."""
    started, collect = [], prefilter_pool._Worker.collect

    def patiently(worker):
        if worker not in started:
            started.append(worker)
        if not hasattr(worker, "halted") and (worker._sent or not worker._is_ready):
            select.select([worker._channel], [], [])
        collect(worker)

    monkeypatch.setattr(prefilter_pool, "START_AFTER_FILES", 1)
    monkeypatch.setattr(prefilter_pool, "_free_workers", threading.Semaphore(2))
    monkeypatch.setattr(prefilter_pool._Worker, "collect", patiently)
    return started


@pytest.mark.parametrize("pattern", ["a word", r"^a w\w+$"])
def test_workers_do_the_filtering_and_leave_nothing(call, expected, workers, monkeypatch, pattern):
    checked, check = [], Prefilter.check
    monkeypatch.setattr(Prefilter, "check", lambda *args: checked.append(1) or check(*args))
    call("list_files")  # from its first call, a registry watches its workspace
    descriptors = len(os.listdir("/dev/fd"))
    assert call("search_files", pattern=pattern, output="files").split("\n[")[0] == expected
    assert not checked and len(os.listdir("/dev/fd")) <= descriptors
    assert [worker._process.returncode is not None for worker in workers] == [True, True]


@pytest.mark.parametrize("halt", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_dies_or_hangs_costs_no_result(call, expected, workers, monkeypatch, halt):
    take = prefilter_pool._Worker.take

    def halted(worker, batch):
        worker.halted = True
        worker._process.send_signal(halt)
        return take(worker, batch)

    monkeypatch.setattr(prefilter_pool._Worker, "take", halted)
    assert call("search_files", pattern="a word", output="files") == expected
