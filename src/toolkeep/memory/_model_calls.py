"""Waits for a model, which can't be interrupted, no longer than a call has."""

import math
import time
from collections.abc import Callable
from concurrent.futures import wait
from typing import TypeVar

from .._core.threads import in_thread

T = TypeVar("T")


class ModelError(RuntimeError):
    """Its text is fit for an agent to read. The model's own, which may hold a key, is not."""


def run_model(name: str, work: Callable[[], T], deadline: float) -> T:
    """`deadline` is a `time.monotonic()`, and may be infinite. Work that misses it runs on."""
    try:
        if deadline == math.inf:
            return work()
        if (seconds := deadline - time.monotonic()) > 0:
            future = in_thread(work, f"toolkeep-{name}")
            if wait([future], seconds).done:
                return future.result()
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"the {name} failed with {type(error).__name__}") from error
    raise ModelError(f"the {name} took too long")
