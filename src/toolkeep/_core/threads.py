"""Runs work that can't be interrupted, such as a lookup or a model, beside its caller."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T], name: str) -> Future[T]:
    """A daemon, since an executor's thread that hangs would keep the program from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    Thread(target=contextvars.copy_context().run, args=[run], name=name, daemon=True).start()
    return outcome
