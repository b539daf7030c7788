"""Tells when a program that takes input has had its say."""

import time

from .command import RunningCommand
from .usage import is_busy

AFTER_OUTPUT_SECONDS = 0.3
SILENT_SECONDS = 1.5  # if it has printed nothing yet


class Pause:
    """It has paused once it has neither printed nor worked for a moment."""

    def __init__(self, command: RunningCommand, echoed: int = 0) -> None:
        """`echoed` bytes of what follows are only a terminal's echo."""
        self._command = command
        self._size = command.output.size
        self._answer_start = self._size + echoed
        self._since = time.monotonic()

    def has_come(self) -> bool:
        process, size, now = self._command.process, self._command.output.size, time.monotonic()
        if size != self._size or not process.has_started:
            self._size, self._since = size, now
            return False
        if now > self._since + AFTER_OUTPUT_SECONDS / 3 and process.init and is_busy(process.init):
            self._since = now
        has_answered = size > self._answer_start
        return now - self._since > (AFTER_OUTPUT_SECONDS if has_answered else SILENT_SECONDS)
