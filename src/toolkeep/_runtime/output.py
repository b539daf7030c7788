"""Makes a bounded result of whatever a tool returns or raises.

Images are bounded for a whole conversation too, since each request repeats all the earlier ones.
"""

import base64
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace

from cachetools import TTLCache
from pydantic import BaseModel
from pydantic_core import to_json

from .._core.call import Image, Result
from .._core.deadline import NEVER
from .._core.errors import ToolError
from .._core.limits import IMAGE_TYPES, MAX_IMAGE_BYTES, MAX_IMAGES, SMALL_CHARACTERS, excess
from .._core.locks import fork_safe_lock
from .._shell.results import CommandResult

_PREFIX = "error: "
_CUT_MARK = "\n... [output truncated]"

# For a conversation's images. Gemini takes 20 MB in a request, and Anthropic 32 MB and 100 images.
# So an image may have an eighth of the room that is left, and is scaled down to that.
BUDGET = 11_000_000  # bytes; a third more in base64
MIN_BYTES = 40_000  # which an image gets however many came before
MAX_COUNT = 100
_SHARE = 8
_SHRINK_SECONDS = 20

_lock = fork_safe_lock()
_sent: TTLCache[Hashable, tuple[int, int]] = TTLCache(4096, 3600)  # a count and a size


def is_small(value: object, max_bytes: int) -> bool:
    """Whether it can be made a result at once, with nothing to cut or save."""
    if isinstance(value, Result) and value.artifact is None and not value.images:
        value = value.text
    if isinstance(value, str):
        return len(value) <= min(SMALL_CHARACTERS, max_bytes // 4)
    return value is None or type(value) is int


def is_cut(result: Result, max_bytes: int) -> bool:
    return len(_encoded(result.text[: max_bytes + 1])) > max_bytes


def as_result(value: object) -> Result:
    if isinstance(value, Image):
        return Result(f"an image ({value.media_type}, {len(value.data)} bytes)", images=(value,))
    if not isinstance(value, Result):
        return Result(_as_text(value))
    if value.is_error and not value.text.startswith(_PREFIX):
        return replace(value, text=_PREFIX + value.text)
    return value


def failure(message: str) -> Result:
    return Result(_PREFIX + message, is_error=True)


def message_of(result: Result) -> str | None:
    return result.text.removeprefix(_PREFIX) if result.is_error else None


def bounded(result: Result, max_bytes: int) -> Result:
    if result.is_error:
        max_bytes = max(max_bytes, len(_PREFIX) + 1)
    text = _cut(result.text, max_bytes)
    if not result.images and result.artifact is None:
        return Result(text, result.is_error)
    images: list[Image] = []
    artifact = result.artifact
    for image in result.images:
        if flaw := _flaw_of(image, len(images)):
            text += f"\n[an image was left out: {flaw}]"
        else:
            images.append(image)
    if excess(artifact):
        text, artifact = f"{text}\n[the artifact was left out: it is too large]", None
    return Result(text, result.is_error, tuple(images), artifact)


def text_with_images_described(result: Result) -> str:
    """For a model that isn't sent the images."""
    lines = [
        f"[an image ({image.media_type}, {len(image.data)} bytes) that you can't be shown]"
        for image in result.images
    ]
    return "\n".join([result.text, *lines])


def as_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def _flaw_of(image: object, earlier: int) -> str | None:
    """A provider that refuses an image fails the whole run."""
    if not (isinstance(image, Image) and isinstance(image.data, bytes) and image.data):
        return "it is not an Image with bytes in it"
    if image.media_type not in IMAGE_TYPES:
        return f"its type is {image.media_type!s:.40}, not one of {', '.join(IMAGE_TYPES)}"
    if len(image.data) > MAX_IMAGE_BYTES:
        return f"it has {len(image.data)} bytes, and the limit is {MAX_IMAGE_BYTES}"
    if earlier >= MAX_IMAGES:
        return f"a result has at most {MAX_IMAGES}"
    return None


def _as_text(value: object) -> str:
    if type(value) in (str, int):
        return str(value)
    if value is None:
        return "ok"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_record = is_dataclass(value) and not isinstance(value, CommandResult)
    if is_record or isinstance(value, Mapping | list | tuple | BaseModel):
        try:
            return to_json(value, fallback=str).decode()
        except ValueError:  # the tool has done its work, so this must not read as a failure
            pass
    return str(value)


def _encoded(text: str) -> bytes:
    # Providers refuse lone surrogates, and PostgreSQL, where agents keep their messages, NULs.
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def _cut(text: str, max_bytes: int) -> str:
    data = _encoded(text[: max_bytes + 1])
    if len(data) <= max_bytes:
        return data.decode()
    end = data.rfind(b"\n", 0, max_bytes + 1)
    return data[: end if end > 0 else max_bytes].decode(errors="ignore") + _CUT_MARK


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
