"""Bounds on what any call may bring, checked before anything else looks at it."""

from collections.abc import Mapping

MAX_CHARACTERS = 32 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_CALLS = 10_000  # in a batch
SMALL_CHARACTERS = 16 << 10  # up to this, arguments and results are handled on the event loop

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the least that a provider takes
MAX_IMAGES = 20  # in a result

SCALARS = (str, int, float, type(None))  # far quicker to test for than `Mapping`

TOO_DEEP = f"they nest more than {MAX_DEPTH} deep; send flatter values"


def is_small(args: object) -> bool:
    return excess(args, max_values=256, max_characters=SMALL_CHARACTERS) is None


def excess(
    args: object, max_values: int = MAX_VALUES, max_characters: int = MAX_CHARACTERS
) -> str | None:
    """Why the arguments are too much, if they are. It ends early, even on a cycle."""
    level, characters, values = [args], 0, 0
    for _ in range(MAX_DEPTH + 1):
        below: list[object] = []
        for value in level:
            if isinstance(value, (str, bytes)):
                characters += len(value)
            elif isinstance(value, SCALARS):
                continue
            elif isinstance(value, (dict, list, tuple, set, Mapping)):
                values += len(value)
                if values > max_values:
                    return f"they hold over {max_values} values; send them in several calls"
                below += value
                below += value.values() if isinstance(value, (dict, Mapping)) else ()
        if characters > max_characters:
            return f"they have over {max_characters} characters; send them in several calls"
        if not (level := below):
            return None
    return TOO_DEEP
