"""Wording that the notes on git and on hidden files share."""

from collections.abc import Iterable

MAX_LISTED = 20


def listed(names: Iterable[str]) -> str:
    """The first few names in order, each on one line whatever it holds."""
    ordered = sorted(set(names))
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in ordered[:MAX_LISTED])
    more = len(ordered) - MAX_LISTED
    return f"{shown} and {more} more" if more > 0 else shown
