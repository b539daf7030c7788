"""Keeps a conversation's images within what providers take in one request.

Each request repeats all the earlier images. Gemini takes 20 MB, and Anthropic 32 MB and 100 images.
So an image may have an eighth of the room that is left, and is scaled down to that.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from cachetools import TTLCache

from .._core.call import Image, Result
from .._core.deadline import NEVER
from .._core.errors import ToolError
from .._core.locks import fork_safe_lock

BUDGET = 11_000_000  # bytes; a third more in base64
MIN_BYTES = 40_000  # which an image gets however many came before
MAX_COUNT = 100
_SHARE = 8
_SHRINK_SECONDS = 20

_lock = fork_safe_lock()
_sent: TTLCache[Hashable, tuple[int, int]] = TTLCache(4096, 3600)  # a count and a size


@dataclass(frozen=True)
class ImageHistory:
    """What is sent under one `key` adds up, until nothing has been for an hour. `earlier` gives
    the sizes of the images before that, where the messages can be seen."""

    key: Hashable
    earlier: Callable[[], Sequence[int]] | None = None


def within_budget(result: Result, history: ImageHistory, conversation: Hashable) -> Result:
    earlier, key = history.earlier() if history.earlier else (), (conversation, history.key)
    images, notes = [], []
    for image in result.images:
        with _lock:
            count, size = _sent.get(key, (0, 0))
            room = max((BUDGET - size - sum(earlier)) // _SHARE, MIN_BYTES)
            _sent[key] = count + 1, size + min(len(image.data), room)
        try:
            if history.earlier and count + len(earlier) >= MAX_COUNT:
                raise ToolError(
                    f"the conversation has {MAX_COUNT}, which is all that a model takes"
                )
            if len(image.data) > room:
                image = _shrunk(image, room)
                notes.append("an image was made smaller, to leave room for others; crop for detail")
            images.append(image)
        except ToolError as error:
            notes.append(f"an image was left out: {error.message}")
    text = "".join([result.text, *(f"\n[{note}]" for note in dict.fromkeys(notes))])
    return replace(result, text=text, images=tuple(images))


def _shrunk(image: Image, max_bytes: int) -> Image:
    from .._documents.capped import run_capped
    from .._documents.images import fitted

    deadline = NEVER.within(_SHRINK_SECONDS)
    return run_capped(fitted, image.data, max_bytes, libraries=["PIL"], deadline=deadline).image
