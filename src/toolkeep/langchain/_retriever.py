"""A memory store as a LangChain retriever."""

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
        top_k: The most documents that a query gives.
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
        **fields: Any,
    ) -> None:
        from ..memory._retrieval import check_retriever

        check_retriever(store, namespace, top_k)
        fields |= {"store": store, "namespace": namespace, "top_k": top_k}
        super().__init__(**fields)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        from ..memory._retrieval import metadata_of

        return [
            Document(
                memory.text, id=memory.id, metadata=metadata_of(memory) | {"score": memory.score}
            )
            for memory in self.store.search(query, top_k=self.top_k, namespace=self.namespace)
        ]
