"""The child of `run_capped`.

Its arguments are limits in seconds and in bytes, and the folders of its libraries. The job comes
on the standard input, since it may hold a URL with a key that `ps` must not show.
"""

import gc
import io
import os
import pickle
import resource
import sys
from contextlib import suppress
from types import ModuleType
from typing import BinaryIO


def _set_limits(seconds: int, max_memory: int) -> None:
    limits = {
        resource.RLIMIT_AS: max_memory,
        resource.RLIMIT_CPU: seconds,  # in case the host dies first
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # it is lower already, or this is macOS
            resource.setrlimit(kind, (limit, limit))


def _skip_package_init() -> None:
    """Make toolkeep's modules importable without its `__init__`, which takes ten times as long."""
    package = sys.modules["toolkeep"] = ModuleType("toolkeep")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]


def _opened(source: bytes | int) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    raw = io.FileIO(source)
    raw.name = "source"  # libraries take it for a path
    raw.seek(0)
    return io.BufferedReader(raw)


def _run_job() -> tuple[str, object]:
    from toolkeep._core.errors import ToolError

    try:
        function, source, args = pickle.load(sys.stdin.buffer)
        return "returned", function(_opened(source), *args)
    except ToolError as error:
        return "refused", error.message
    except MemoryError:
        return "out of memory", None


def main(seconds: str, max_memory: str, *folders: str) -> None:
    _set_limits(int(seconds), int(max_memory))
    gc.set_threshold(100_000)  # parsers build large trees, and leave little garbage
    _skip_package_init()
    sys.path += folders
    with open(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # so that a library that prints can't spoil the answer
        pickle.dump(_run_job(), answer)
    os._exit(0)  # freeing a large document can take as long as parsing it


if __name__ == "__main__":
    main(*sys.argv[1:])
