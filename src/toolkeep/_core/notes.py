"""The notes at the end of a result."""

from collections.abc import Iterable, Sequence

MAX_NAME_CHARACTERS = 200


def with_notes(text: str, notes: Sequence[str]) -> str:
    gap = "\n" if notes and text and not text.endswith("\n") else ""
    return text + gap + "\n".join(f"[{note}]" for note in notes)


def listed(names: Iterable[str], most: int = 20) -> str:
    """The first few names in order, and how many more there are."""
    ordered = sorted(set(names))
    shown = ", ".join(map(_on_one_line, ordered[:most]))
    more = len(ordered) - most
    return f"{shown} and {more} more" if more > 0 else shown


def _on_one_line(name: str) -> str:
    """A command chooses these names, and must not forge a line of the result with one."""
    if len(name) > MAX_NAME_CHARACTERS:
        name = f"...{name[-MAX_NAME_CHARACTERS:]}"
    return name if name.isprintable() else repr(name)
