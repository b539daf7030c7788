"""What the two frameworks' retrievers and prompts take from a store."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from .._core.errors import ConfigError
from ._record import MAX_QUERY, Memory, checked_top_k, key_of
from ._store import Store, checked_store, request_to

_MAX_PARTS = 8


@dataclass(frozen=True)
class Retrieval:
    """One namespace's best memories for a query."""

    store: Store
    namespace: Hashable
    top_k: int

    def __post_init__(self) -> None:
        checked_store(self.store)
        try:
            key_of(self.namespace)
            checked_top_k(self.top_k)
        except ValueError as error:
            raise ConfigError(str(error)) from None

    def search(self, query: str, deadline: float = math.inf) -> list[Memory]:
        """A whole message may be too long for one search. Then its first and last parts each get
        one, since that is where people put their question."""
        parts = [query[start : start + MAX_QUERY] for start in range(0, len(query), MAX_QUERY)]
        parts[_MAX_PARTS // 2 : -_MAX_PARTS // 2] = []
        request = request_to(self.store, deadline)
        found = [
            memory
            for part in filter(str.strip, parts)
            for memory in request.search(part, self.top_k, (), self.namespace)
        ]
        if len(parts) > 1:
            found.sort(key=lambda memory: -(memory.score or 0))
        best: dict[str | None, Memory] = {}
        for memory in found:
            best.setdefault(memory.id, memory)
        return list(best.values())[: self.top_k]


def metadata_of(memory: Memory) -> dict[str, Any]:
    """Plain values, which a trace or a checkpoint can hold as JSON."""
    return {"tags": list(memory.tags), "source": memory.source, "time": memory.time.isoformat()}
