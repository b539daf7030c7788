"""Waits for a model, which can't be interrupted, no longer than a call has."""

import contextvars
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


class ModelError(RuntimeError):
    """Its text is fit for an agent to read. The model's own, which may hold a key, is not."""


def run_model(name: str, work: Callable[[], T], deadline: float) -> T:
    """`deadline` is a `time.monotonic()`, and may be infinite. Work that misses it runs on."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    if deadline == math.inf:
        run()
    elif (seconds := deadline - time.monotonic()) > 0:
        # A daemon, since an executor's thread that hangs would keep the program from ending.
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
        wait([future], seconds)
    if not future.done():
        raise ModelError(f"the {name} took too long")
    try:
        return future.result()
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"the {name} failed with {type(error).__name__}") from error
