"""How long work learns that its call has ended."""

from collections.abc import Callable

CancelCheck = Callable[[], None]  # raises once the call is cancelled or past its deadline


def never_cancelled() -> None:
    """The check for work that is bounded, or that a person can interrupt."""
