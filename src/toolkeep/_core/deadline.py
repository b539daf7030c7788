"""How long work learns that its call has ended."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from .errors import ToolError


def _never() -> bool:
    return False


def _ended() -> ToolError:
    return ToolError("the call was cancelled or timed out; try a smaller piece of work")


@dataclass(frozen=True, slots=True)
class Deadline:
    """When work must end: at a time of `time.monotonic`, or as soon as its call is cancelled."""

    at: float = math.inf
    is_cancelled: Callable[[], bool] = _never
    error: Callable[[], ToolError] = _ended  # what `check` raises

    @property
    def remaining(self) -> float:
        """In seconds. It is negative once the time has passed."""
        return self.at - time.monotonic()

    def check(self) -> None:
        if self.is_cancelled() or time.monotonic() > self.at:
            raise self.error()

    def raise_if_cancelled(self) -> None:
        """For work that has an error of its own for running out of time."""
        if self.is_cancelled():
            raise self.error()

    def within(self, seconds: float) -> "Deadline":
        """The deadline of a step that may take no longer than this."""
        return replace(self, at=min(self.at, time.monotonic() + seconds))


NEVER = Deadline()  # for work that is bounded, or that a person can interrupt
