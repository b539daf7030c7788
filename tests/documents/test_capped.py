"""The child process in which parsers run. Its jobs here are functions of the standard library."""

import functools
import hashlib
import operator
import os
import threading
import time

import pytest

from toolkeep import ToolError
from toolkeep._core.deadline import Deadline
from toolkeep._documents import capped
from toolkeep._documents.capped import LimitExceeded, run_capped

read = operator.methodcaller("read")


def run(function, source=b"", *args, seconds=60, is_cancelled=bool, **options):
    deadline = Deadline(time.monotonic() + seconds, is_cancelled)
    return run_capped(function, source, *args, deadline=deadline, **options)


def run_code(code, **options):
    """`min(file, key=exec)` runs the file's one line."""
    return run(functools.partial(min, key=exec), code.encode(), **options)


def test_the_source_is_bytes_or_a_descriptor(tmp_path):
    data = hashlib.shake_128().digest(3_000_000)
    (tmp_path / "data").write_bytes(data)
    with open(tmp_path / "data", "rb") as file:
        file.read(10)
        assert run(read, file.fileno()) == run(read, data) == data


def test_a_tool_error_comes_through_and_printing_does_no_harm():
    code = "print('x'); from toolkeep._core.errors import ToolError; raise ToolError('damaged')"
    with pytest.raises(ToolError, match=r"^damaged$"):
        run_code(code)


@pytest.mark.parametrize(
    ("code", "limits", "cause"),
    [
        ("bytearray(1 << 30)", {"max_memory": 200 << 20}, "over 200 MB of memory"),
        ("import time; time.sleep(100)", {"max_seconds": 0.1}, "takes over 1 s"),
        ("import os; os.abort()", {}, "crashed"),
    ],
)
def test_a_limit_is_named(code, limits, cause):
    with pytest.raises(LimitExceeded, match=cause):
        run_code(code, **limits)


def test_a_cancelled_call_leaves_no_child(tmp_path):
    marker = tmp_path / "pid"

    def has_started():
        return marker.exists() and marker.read_text()

    code = f"import os, time; open({str(marker)!r}, 'w').write(str(os.getpid())); time.sleep(100)"
    with pytest.raises(ToolError, match="cancelled"):
        run_code(code, is_cancelled=has_started)
    with pytest.raises(ProcessLookupError):
        os.kill(int(marker.read_text()), 0)


def test_the_child_gets_none_of_the_hosts_variables(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    assert run_code("import os; assert 'SOME_API_KEY' not in os.environ")


def test_callers_queue_for_a_child(monkeypatch):
    free = threading.Semaphore(0)
    monkeypatch.setattr(capped, "_free_children", free)
    with pytest.raises(LimitExceeded, match="too many other files"):
        run(read, seconds=0)
    assert run(read, b"in turn", is_cancelled=functools.cache(free.release)) == b"in turn"
