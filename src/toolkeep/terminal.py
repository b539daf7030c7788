"""Approving and watching calls in a terminal."""

import json
import select
import shutil
import sys
import termios
import threading
from contextlib import suppress
from typing import TextIO

from ._core.call import ApprovalRequest
from ._core.display import Colour, coloured, encodable, one_line, printable
from ._core.event import ToolEvent
from ._core.locks import fork_safe_lock
from ._runtime.approval import rejected

__all__ = ["LiveView", "ask_in_terminal"]

_asking = threading.Lock()  # one question at a time, and no line printed over it
_MAX_LANES = 12


def ask_in_terminal(request: ApprovalRequest) -> bool:
    """An approver that asks on standard input. Any text but yes or no is the reason for a no."""
    cancelled = request.context.cancellation.is_set
    while not _asking.acquire(timeout=0.05):
        if cancelled():
            return False
    try:
        answer = _answer(request).strip()
    finally:
        _asking.release()
    if answer.lower() in ("", "n", "no", "y", "yes"):
        return answer.lower().startswith("y")
    raise rejected(answer)


def _answer(request: ApprovalRequest) -> str:
    out, user = sys.stderr, request.context.user
    lines = printable(request.preview).split("\n")
    colours = {"+": Colour.GREEN, "-": Colour.RED, "@": Colour.DIM}
    shown = (f"  | {coloured(line, colours.get(line[:1]), out)}" for line in lines)
    why = one_line(request.reason if user is None else f"{request.reason}, for {user}")
    is_typed = sys.stdin is not None and sys.stdin.isatty()
    if is_typed:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # a key pressed earlier answers nothing
    question = f"{coloured(why, Colour.YELLOW, out)}\nRun it? [y/N, or say why not] "
    _write(out, "\n".join(["", *shown, question]))
    while is_typed and not select.select([sys.stdin], [], [], 0.05)[0]:
        if request.context.cancellation.is_set():
            _write(out, "(cancelled)\n")
            return ""
    answer = ""
    with suppress(EOFError):
        answer = input()
    _write(out, "" if is_typed else f"{one_line(answer)}\n")
    return answer


class LiveView:
    """A listener that draws each call as a lane, so calls that overlap stand side by side."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream
        self._lanes: list[str | None] = []  # the id of the call in each
        self._last_progress: dict[str, float] = {}  # when each running call last showed progress
        self._held_back: list[str] = []  # lines, while a question is open
        self._started_at: float | None = None
        self._lock = fork_safe_lock()

    def __call__(self, event: ToolEvent) -> None:
        out = self._stream or sys.stderr
        with self._lock:
            self._started_at = self._started_at or event.time
            if drawn := self._drawn(event):
                lanes, text, colour = drawn
                head = f"{event.time - self._started_at:7.2f}s {lanes} "
                room = max(30, shutil.get_terminal_size((120, 0)).columns - len(head))
                text = one_line(text[: room + 1])
                text = text if len(text) <= room else f"{text[: room - 3]}..."
                self._held_back.append(f"{head}{coloured(text, colour, out)}\n")
            if self._held_back and not _asking.locked():
                lines, self._held_back = self._held_back, []
                _write(out, "".join(lines))

    def _drawn(self, event: ToolEvent) -> tuple[str, str, Colour | None] | None:
        user, name = event.context.user, event.call.name
        name = name if user is None else f"[{user}] {name}"
        if event.kind == "start":
            if None not in self._lanes:
                self._lanes.append(None)
            self._lanes[self._lanes.index(None)] = event.id
            self._last_progress[event.id] = event.time
            return self._row(event, "┬"), f"{name} {_summary(event.call.args)}", None
        quiet_for = event.time - self._last_progress.get(event.id, event.time)
        if event.kind == "progress" and quiet_for >= 1:
            self._last_progress[event.id] = event.time
            return self._row(event, "├"), event.text.strip().rpartition("\n")[2], Colour.DIM
        if event.verdict == "ask":
            return self._row(event, "?"), f"{name} waits: {event.reason}", Colour.YELLOW
        if event.result is None:
            return None
        if event.duration is None:
            return self._row(event, "x"), f"{name} did not run: {event.reason}", Colour.RED
        row, took = self._row(event, "┴"), f"{event.duration * 1000:,.0f} ms"
        self._last_progress.pop(event.id, None)
        self._lanes = [None if lane == event.id else lane for lane in self._lanes]
        while self._lanes and self._lanes[-1] is None:
            self._lanes.pop()
        if event.result.is_error:
            return row, f"{name} failed after {took}: {event.reason}", Colour.RED
        return row, f"{name} done in {took}, {event.output_bytes:,} bytes", Colour.GREEN

    def _row(self, event: ToolEvent, mark: str) -> str:
        cells = [mark if lane == event.id else "│" if lane else " " for lane in self._lanes]
        cells = cells[:_MAX_LANES]
        return " ".join(cells if mark in cells else [*cells, mark]).ljust(5)


def _summary(args: object) -> str:
    """The first text among the arguments: the path, the command, the URL or the query."""
    values = args.values() if isinstance(args, dict) else ()
    texts = (value for value in values if isinstance(value, str))
    return next(texts, None) or (json.dumps(args, default=str) if args else "")


def _write(out: TextIO, text: str) -> None:
    encoding = getattr(out, "encoding", None) or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(str.maketrans("┬┴├│", "+++|"))
    out.write(encodable(text, out))
    out.flush()
