"""A memory, and the limits on what a store takes."""

import json
import re
import secrets
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

MAX_TEXT = 100_000
MAX_QUERY = 2000
MAX_NOTE = 4000
MAX_TAGS = 32
MAX_LABEL = 100
MAX_NAME = 1000
MAX_TOP_K = 100
ITEMS = "/"  # starts the key of each namespace of items. No JSON does, so no user's key does
NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def new_id() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Memory:
    """A saved text. A search also sets `score`, from 0 to 1, and the `passage` that matched."""

    text: str
    _: KW_ONLY
    tags: tuple[str, ...] = ()
    source: str = "api"
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    namespace: Hashable = None
    id: str = field(default_factory=new_id)
    score: float | None = field(default=None, compare=False)
    passage: str | None = field(default=None, compare=False, repr=False)


def checked(memory: Memory) -> Memory:
    if not checked_text(memory.text, "the text", MAX_TEXT).strip():
        raise ValueError("the text is empty; send what should be remembered")
    if not isinstance(memory.time, datetime):
        raise ValueError(f"the time must be a datetime, not {type(memory.time).__name__}")
    checked_text(memory.source, "the source", MAX_LABEL)
    if not re.fullmatch(r"\S(.*\S)?", checked_text(memory.id, "the id", MAX_LABEL)):
        raise ValueError("the id must be one line with no space at its ends, for a model to send")
    key_of(memory.namespace)
    try:
        time = memory.time.astimezone(UTC)
    except OverflowError as error:
        raise ValueError("the time is out of range in UTC") from error
    return replace(memory, tags=checked_tags(memory.tags), time=time, score=None, passage=None)


def checked_text(text: object, what: str, limit: int) -> str:
    if not isinstance(text, str):
        raise ValueError(f"{what} must be a string, not {type(text).__name__}")
    if len(text) > limit:
        raise ValueError(f"{what} has {len(text):,} characters; shorten it to {limit:,} or fewer")
    if odd := NOT_TEXT.search(text):
        raise ValueError(f"{what} holds {odd[0]!a}, which is not text; leave that out")
    return text


def checked_tags(tags: Iterable[str] | None) -> tuple[str, ...]:
    """Without blanks, and without those that differ from an earlier one only in case."""
    if not isinstance(tags, Iterable | None):
        raise ValueError(f"the tags must be a list of strings, not {type(tags).__name__}")
    distinct: dict[str, str] = {}
    for tag in [tags] if isinstance(tags, str) else tags or ():
        if tag := " ".join(checked_text(tag, "a tag", MAX_LABEL).split()):
            distinct.setdefault(tag.casefold(), tag)
    if len(distinct) > MAX_TAGS:
        raise ValueError(f"a memory has at most {MAX_TAGS} tags, earlier ones included; send fewer")
    return tuple(distinct.values())


def checked_top_k(top_k: object) -> int:
    if not isinstance(top_k, int) or not 1 <= top_k <= MAX_TOP_K:
        raise ValueError(f"top_k must be a whole number from 1 to {MAX_TOP_K}")
    return top_k


def key_of(name: Hashable) -> str:
    """A user or a session as stored. None, "null", 1 and "1" all differ."""
    key = json.dumps(_plain(name))
    if len(key) > MAX_NAME:
        raise ValueError(f"a user or session must be named in at most {MAX_NAME:,} characters")
    return key


def _plain(name: object) -> object:
    if name is None or isinstance(name, str | int):
        return name
    if isinstance(name, tuple):
        return [*map(_plain, name)]
    if isinstance(name, UUID):
        return {"uuid": name.hex}
    # What `str` makes of any other object may be the same for two users, or differ between runs.
    raise ValueError(
        "a user or session must be named by a str, an int, a UUID or a tuple of those, not by a "
        f"{type(name).__name__}; the application must pass its id"
    )


def key_of_labels(labels: Sequence[str]) -> str:
    """A namespace of items as stored. The keys of those below it start with its own."""
    if not isinstance(labels, tuple | list) or not all(isinstance(each, str) for each in labels):
        raise ValueError('a namespace must be a tuple of strings, such as ("memories", "u1")')
    key = ITEMS + "".join(f"{json.dumps(label)}," for label in labels)
    if len(key) > MAX_NAME:
        raise ValueError(f"a namespace must be named in at most {MAX_NAME:,} characters")
    return key


def labels_of(key: str) -> tuple[str, ...]:
    return tuple(json.loads(f"[{key.removeprefix(ITEMS).removesuffix(',')}]"))


def name_of(key: str) -> Hashable:
    if key.startswith(ITEMS):
        return labels_of(key)

    def restored(name: Any) -> Any:
        if isinstance(name, list):
            return tuple(map(restored, name))
        return UUID(name["uuid"]) if isinstance(name, dict) else name

    name: Hashable = restored(json.loads(key))
    return name
