"""The contenders. Each takes memories, and gives a function from a question to what it finds."""

import os
import tempfile
from contextlib import closing

import apsw

from toolkeep.memory import PostgresMemory, SqliteMemory


def new_file(stack):
    return os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "memory.db")


def sqlite(embedder, stack, memories, k=10, **options):
    store = SqliteMemory(new_file(stack), embedder, **options)
    return _filled(stack.enter_context(store), memories, k)


def postgres(server, embedder, stack, memories, k=10):
    store = PostgresMemory(server.new_database(), embedder)
    return _filled(stack.enter_context(store), memories, k)


def _filled(store, memories, k):
    store.save_many(memories)
    return lambda question: [memory.text for memory in store.search(question, top_k=k)]


class Loadable(apsw.Connection):
    """For LangGraph's store, which needs extensions that many a Python's sqlite3 can't load."""

    def executescript(self, sql):
        self.execute(sql).fetchall()

    def create_function(self, name, count, function, **options):
        self.create_scalar_function(name, function, count, **options)


def langgraph(embedder, stack, memories, k=10):
    from langgraph.store.base import PutOp
    from langgraph.store.sqlite import SqliteStore

    connection = stack.enter_context(closing(Loadable(new_file(stack))))
    index = {"dims": len(embedder.embed_query("?")), "embed": embedder.embed_documents}
    store = SqliteStore(connection, index=index)
    store.setup()
    for at in range(0, len(memories), 1000):
        page = memories[at : at + 1000]
        store.batch([PutOp(("m",), each.id, {"text": each.text}, ["text"]) for each in page])
    return lambda question: [i.value["text"] for i in store.search(("m",), query=question, limit=k)]


def memory_store(embedder, stack, memories, k=10):
    """Ours, through LangGraph's interface."""
    from langgraph.store.base import PutOp

    from toolkeep.langchain import MemoryStore

    store = MemoryStore(stack.enter_context(SqliteMemory(new_file(stack), embedder)))
    store.batch([PutOp(("m",), each.id, {"text": each.text}) for each in memories])
    return lambda question: [i.value["text"] for i in store.search(("m",), query=question, limit=k)]


def llamaindex(embedder, stack, memories, k=10):
    from llama_index.core.schema import TextNode
    from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQuery

    store = SimpleVectorStore()
    store.add([TextNode(id_=m.text, embedding=embedder.embed_query(m.text)) for m in memories])
    return lambda question: (
        store.query(VectorStoreQuery(embedder.embed_query(question), similarity_top_k=k)).ids
    )


def chroma(embedder, stack, memories, k=10):
    import chromadb

    settings = chromadb.Settings(anonymized_telemetry=False)
    client = chromadb.PersistentClient(new_file(stack), settings)
    store = client.create_collection("memories", embedding_function=None)
    for at in range(0, len(memories), 5000):
        page = memories[at : at + 5000]
        texts = [memory.text for memory in page]
        store.add([memory.id for memory in page], embedder.embed_documents(texts), documents=texts)
    return lambda question: store.query([embedder.embed_query(question)], n_results=k)["documents"]
