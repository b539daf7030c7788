"""The call stack, for adapters whose framework tells them too little."""

import sys
from collections.abc import Iterator
from types import FrameType


def frames() -> Iterator[FrameType]:
    """From the innermost outwards."""
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back
