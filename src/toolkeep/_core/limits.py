"""Bounds on what any call may bring, checked before anything else looks at it."""

from collections.abc import Mapping

MAX_CHARACTERS = 32 << 20
MAX_VALUES = 100_000
DEEPEST = 32
MAX_CALLS = 10_000  # in a batch

TOO_DEEP = f"they nest more than {DEEPEST} deep; send flatter values"


def excess(args: object) -> str | None:
    """Why the arguments are too much, if they are. It ends early, even on a cycle."""
    level, characters, values = [args], 0, 0
    for _ in range(DEEPEST + 1):
        below: list[object] = []
        for value in level:
            if isinstance(value, (str, bytes)):
                characters += len(value)
            elif not isinstance(value, int) and isinstance(
                value, (dict, list, tuple, set, Mapping)
            ):
                if (values := values + len(value)) > MAX_VALUES:
                    return f"they hold over {MAX_VALUES} values; send them in several calls"
                below += value
                below += value.values() if isinstance(value, (dict, Mapping)) else ()
        if characters > MAX_CHARACTERS:
            return f"they have over {MAX_CHARACTERS} characters; send them in several calls"
        if not (level := below):
            return None
    return TOO_DEEP
