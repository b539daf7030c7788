"""A memory store as a LangChain retriever."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

if TYPE_CHECKING:
    from ..memory import PostgresMemory, SqliteMemory


class MemoryRetriever(BaseRetriever):
    """Retrieves one namespace's memories, best first. Async calls search in a thread.

    Args:
        store: A `SqliteMemory` or a `PostgresMemory`. It stays yours to close.
        namespace: The user whose memories are searched.
        top_k: The most documents that a query gives. LangChain's usual name, `k`, does too.
    """

    store: Any
    namespace: Any = None
    top_k: int = 5

    def __init__(
        self,
        store: "SqliteMemory | PostgresMemory",
        *,
        namespace: Hashable = None,
        top_k: int = 5,
        k: int | None = None,
        **fields: Any,
    ) -> None:
        from ..memory._retrieval import Retrieval

        top_k = Retrieval(store, namespace, top_k if k is None else k).top_k
        fields |= {"store": store, "namespace": namespace, "top_k": top_k}
        super().__init__(**fields)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, k: int | None = None
    ) -> list[Document]:
        from ..memory._retrieval import Retrieval, metadata_of

        found = Retrieval(self.store, self.namespace, k or self.top_k).search(query)
        return [
            Document(each.text, id=each.id, metadata=metadata_of(each) | {"score": each.score})
            for each in found
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, k: int | None = None
    ) -> list[Document]:
        search = self._get_relevant_documents
        return await asyncio.to_thread(search, query, run_manager=run_manager.get_sync(), k=k)
