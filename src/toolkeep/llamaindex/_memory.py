"""A memory store as a LlamaIndex retriever, and blocks that put its contents into the prompt."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemoryBlock
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode
from pydantic import PrivateAttr

from .._runtime.adapter import AsyncDriver, ContextFunction
from ._caller import caller_of
from ._positions import step_context

if TYPE_CHECKING:
    from ..memory import PostgresMemory, SqliteMemory


class MemoryRetriever(BaseRetriever):
    """Retrieves one namespace's memories, best first. Async calls search in a thread.

    Args:
        store: A `SqliteMemory` or a `PostgresMemory`. It stays yours to close.
        namespace: The user whose memories are searched.
        top_k: The most nodes that a query gives.
    """

    def __init__(
        self,
        store: "SqliteMemory | PostgresMemory",
        *,
        namespace: Hashable = None,
        top_k: int = 5,
        **options: Any,
    ) -> None:
        from ..memory._retrieval import Retrieval

        self._retrieval = Retrieval(store, namespace, top_k)
        super().__init__(**options)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        from ..memory._retrieval import metadata_of

        return [
            NodeWithScore(
                node=TextNode(id_=each.id, text=each.text, metadata=metadata_of(each)),
                score=each.score,
            )
            for each in self._retrieval.search(query_bundle.query_str)
        ]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


class WorkingMemory(BaseMemoryBlock[list[ChatMessage]]):
    """Starts each prompt with the note that `update_working_memory` last wrote.

    Put it in the `memory_blocks` of the run's `Memory`, with the store that the tools have, and
    their `context` function if they have one.
    """

    _store: Any = PrivateAttr()
    _context: ContextFunction | None = PrivateAttr()

    def __init__(
        self, store: "SqliteMemory | PostgresMemory", *, context: ContextFunction | None = None
    ) -> None:
        from ..memory._store import checked_store

        super().__init__(name="working_memory", accept_short_term_memory=False)
        self._store, self._context = checked_store(store), context

    async def _aget(self, messages: list[ChatMessage] | None = None, **_: Any) -> list[ChatMessage]:
        from ..memory._retrieval import note_for_prompt

        run, driver = step_context(), AsyncDriver()
        caller = await caller_of(run, self._context, driver)
        note = await note_for_prompt(self._store, caller, driver)
        # Not a system message: ReActAgent drops the first of those.
        return [ChatMessage(note, role="user")] if note else []

    async def _aput(self, messages: list[ChatMessage]) -> None:
        """The note changes only by the tool."""


class RecallBlock(BaseMemoryBlock[list[ChatMessage]]):
    """Starts each prompt with those of the user's memories that bear on their latest message.

    Put it in the `memory_blocks` of the run's `Memory`.

    Args:
        store: A `SqliteMemory` or a `PostgresMemory`. It stays yours to close.
        context: The tools' `context` function, if they have one.
        top_k: The most memories that a prompt gets.
    """

    _retrieval: Any = PrivateAttr()
    _context: ContextFunction | None = PrivateAttr()

    def __init__(
        self,
        store: "SqliteMemory | PostgresMemory",
        *,
        context: ContextFunction | None = None,
        top_k: int = 5,
    ) -> None:
        from ..memory._retrieval import Retrieval

        super().__init__(name="recall", accept_short_term_memory=False)
        self._retrieval, self._context = Retrieval(store, None, top_k), context

    async def _aget(self, messages: list[ChatMessage] | None = None, **_: Any) -> list[ChatMessage]:
        from ..memory._retrieval import memories_for_prompt

        said = (each.content for each in reversed(messages or []) if each.role == "user")
        latest, driver = next(filter(None, said), ""), AsyncDriver()
        caller = await caller_of(step_context(), self._context, driver)
        memories = await memories_for_prompt(self._retrieval, latest, caller, driver)
        return [ChatMessage(memories, role="user")] if memories else []

    async def _aput(self, messages: list[ChatMessage]) -> None:
        """Only the tools and the program save memories."""
