"""A memory store as a LlamaIndex retriever."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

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
        from ..memory._retrieval import check_retriever

        check_retriever(store, namespace, top_k)
        super().__init__(**options)
        self._store = store
        self._namespace = namespace
        self._top_k = top_k

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        from ..memory._retrieval import metadata_of

        query = query_bundle.query_str
        return [
            NodeWithScore(
                node=TextNode(id_=memory.id, text=memory.text, metadata=metadata_of(memory)),
                score=memory.score,
            )
            for memory in self._store.search(query, top_k=self._top_k, namespace=self._namespace)
        ]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)
