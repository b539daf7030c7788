"""Tells one call's events, in order and masked, to plain and async listeners alike."""

import inspect
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from .._core.call import Call, CallContext, Result, Tier
from .._core.decision import Decision
from .._core.event import Kind, ToolEvent
from .._policy.masking import Masker
from .._policy.secrets.filter import Filter, KnownSecrets, Stream
from .drivers import Driver, Pending, Stop

if TYPE_CHECKING:
    from .._web.proxy.upstream import Connection

log = logging.getLogger("toolkeep")

Listener = Callable[[ToolEvent], Any]

LISTENER_TIMEOUT = 1.0  # how long a call waits for a slow listener, which then goes on alone


class Subject(Protocol):
    """The call, as far as it is known by now."""

    call: Call
    context: CallContext

    @property
    def id(self) -> str: ...
    @property
    def tier(self) -> Tier | None: ...
    @property
    def known_secrets(self) -> KnownSecrets: ...
    def passed_values(self) -> Sequence[str]: ...


class Events:
    """A listener's failure is logged, and never changes the call.

    A listener may return an awaitable, or a `Future` of work that it has started itself.
    """

    def __init__(
        self,
        subject: Subject,
        driver: Driver,
        listeners: Sequence[Listener],
        progress: Callable[[str], object] | None = None,
    ) -> None:
        self._frameworks_progress = progress
        self._subject = subject
        self._driver = driver
        self._listeners = listeners
        self._started: float | None = None
        self._has_progress = False
        self._last: Future[None] | None = None  # done when all so far has been delivered
        self._lock = threading.Lock()

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self._subject.known_secrets, for_model=False)

    @cached_property
    def _progress(self) -> Stream:
        return Stream(self._filter)

    @cached_property
    def _masked(self) -> tuple[Masker, Call]:
        masker, call = Masker(self._subject.passed_values(), self._filter.text), self._subject.call
        return masker, Call(call.name, masker.arguments(call.args))

    def prepare(self) -> None:
        """Mask the arguments now, on this thread, and not when the first event needs them."""
        if self._listeners:
            self.mask("")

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
        self._has_progress = True
        data = self._progress.feed(text.encode(errors="replace"))
        data += self._progress.finish() if last else b""
        if text := self._masked[0].piece(data.decode(errors="replace"), last):
            self._deliver(self._subject.context.progress, text)
            if self._frameworks_progress:
                self._deliver(self._frameworks_progress, text)
            self._emit("progress", text=text)

    def connection(self, connection: "Connection") -> None:
        """A command has asked the proxy for a host. A job may do so after its call's end."""
        if self._listeners:
            host = f"[{connection.host}]" if ":" in connection.host else connection.host
            self._emit(
                "connection",
                text=f"{host}:{connection.port}",
                verdict="deny" if connection.outcome == "refused" else "allow",
                reason=self.mask(connection.reason),
            )

    def end(self, result: Result, files: Sequence[str] = ()) -> None:
        if self._has_progress:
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
                files=tuple(files),
            )

    async def wait_for_listeners(self, stop: Stop) -> None:
        if self._last:
            await self._driver.wait(self._last, time.monotonic() + LISTENER_TIMEOUT, stop)

    def _emit(self, kind: Kind, **details: Any) -> None:
        subject = self._subject
        call = self._masked[1]
        event = ToolEvent(kind, subject.id, call, subject.tier, subject.context, **details)
        for listener in self._listeners:
            self._deliver(listener, event)

    def _deliver(self, listener: Callable[[Any], Any], message: object) -> None:
        try:
            value = listener(message)
        except KeyboardInterrupt:
            raise
        except BaseException:
            log.exception("a listener failed")
            return
        if isinstance(value, Future):
            self._in_order(lambda: value)
        elif value is not None and inspect.isawaitable(value):
            self._in_order(lambda: self._driver.start(lambda: value))

    def _in_order(self, start: Callable[[], Pending]) -> None:
        """Start a listener's work when that for the earlier events has ended."""
        delivered: Future[None] = Future()

        def finish(work: Pending) -> None:
            if (error := work.exception()) is not None:
                log.error("a listener failed", exc_info=error)
            delivered.set_result(None)

        def begin(_: object = None) -> None:
            start().add_done_callback(finish)

        with self._lock:
            earlier, self._last = self._last, delivered
        if earlier:
            earlier.add_done_callback(begin)
        else:
            begin()
