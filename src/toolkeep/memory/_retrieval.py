"""What the two frameworks' `MemoryRetriever`s share."""

from collections.abc import Hashable
from typing import Any

from .._core.errors import ConfigError
from ._record import Memory, checked_top_k, key_of
from ._store import checked_store


def check_retriever(store: object, namespace: Hashable, top_k: int) -> None:
    checked_store(store)
    try:
        key_of(namespace)
        checked_top_k(top_k)
    except ValueError as error:
        raise ConfigError(str(error)) from None


def metadata_of(memory: Memory) -> dict[str, Any]:
    """Plain values, which a trace or a checkpoint can hold as JSON."""
    return {"tags": list(memory.tags), "source": memory.source, "time": memory.time.isoformat()}
