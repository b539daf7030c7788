"""Tells one call's events, in order and masked, to plain and async listeners alike."""

import inspect
import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Protocol

from .._core.call import Call, CallContext, Result
from .._core.decision import Decision
from .._core.event import Kind, ToolEvent
from .._core.signals import Promise
from .._core.tier import Tier
from .._policy.masking import Masker
from .waiting import Job, Stop, Waiter

log = logging.getLogger("toolkeep")

Listener = Callable[[ToolEvent], Any]

PATIENCE = 1.0  # how long a call waits for a slow async listener, which then goes on alone


class Subject(Protocol):
    """The call, as far as it is known by now."""

    call: Call
    context: CallContext

    @property
    def id(self) -> str: ...
    @property
    def tier(self) -> Tier | None: ...
    def secrets(self) -> Sequence[str]: ...


class Events:
    """A listener's failure is logged, and never changes the call."""

    def __init__(self, subject: Subject, waiter: Waiter, listeners: Sequence[Listener]) -> None:
        self._subject = subject
        self._waiter = waiter
        self._listeners = listeners
        self._started: float | None = None
        self._last: Promise | None = None
        self._lock = threading.Lock()

    @cached_property
    def _masked(self) -> tuple[Masker, Call]:
        masker, call = Masker(self._subject.secrets()), self._subject.call
        return masker, Call(call.name, masker.arguments(call.args))

    def mask(self, text: str) -> str:
        return self._masked[0].text(text)

    def decision(self, decision: Decision) -> None:
        if self._listeners:
            self._emit("decision", verdict=decision.verdict, reason=self.mask(decision.reason))

    def start(self) -> None:
        self._started = time.monotonic()
        if self._listeners:
            self._emit("start")

    def progress(self, text: str, last: bool = False) -> None:
        if text := self._masked[0].piece(text, last):
            self._tell(self._subject.context.progress, text)
            self._emit("progress", text=text)

    def end(self, result: Result) -> None:
        if "_masked" in vars(self):
            self.progress("", last=True)
        if self._listeners:
            duration = None if self._started is None else time.monotonic() - self._started
            text = self.mask(result.text)
            # After its first line, the text of a failure may be a command's output.
            reason = text.removeprefix("error: ").partition("\n")[0] if result.is_error else ""
            self._emit(
                "end",
                text=text,
                result=Result(text, result.is_error),
                reason=reason,
                duration=duration,
                output_bytes=len(result.text.encode()),
            )

    async def heard(self, stop: Stop) -> None:
        if self._last:
            await self._waiter.until(self._last, time.monotonic() + PATIENCE, stop)

    def _emit(self, kind: Kind, **details: Any) -> None:
        subject = self._subject
        call = self._masked[1]
        event = ToolEvent(kind, subject.id, call, subject.tier, subject.context, **details)
        for listener in self._listeners:
            self._tell(listener, event)

    def _tell(self, listener: Callable[[Any], Any], news: object) -> None:
        try:
            value = listener(news)
        except KeyboardInterrupt:
            raise
        except BaseException:
            log.exception("a listener failed")
            return
        if value is None or not inspect.isawaitable(value):
            return
        done = Promise()

        def finish(job: Job) -> None:
            if job.error is not None:
                log.error("a listener failed", exc_info=job.error)
            done.keep()

        def begin() -> None:
            job = self._waiter.start(lambda: value)
            job.then(partial(finish, job))

        with self._lock:
            earlier, self._last = self._last, done
        if earlier:
            earlier.then(begin)
        else:
            begin()
