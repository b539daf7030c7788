import threading

import pytest
from langchain_core.runnables import RunnableLambda
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine

from toolkeep import ConfigError
from toolkeep.langchain import MemoryRetriever as LangChainRetriever
from toolkeep.llamaindex import MemoryRetriever as LlamaIndexRetriever
from toolkeep.memory import SqliteMemory

USER = ("team", 7)


@pytest.fixture
def store(tmp_path, words):
    with SqliteMemory(tmp_path / "m.db", words) as store:
        store.save_many(["red car", "a car that is blue", "green tea"], tags=["t"], namespace=USER)
        store.save("another user's car")
        yield store


def metadata(memory):
    return {"tags": ["t"], "source": "api", "time": memory.time.isoformat()}


async def test_langchain(store):
    best, second = store.search("vehicle", namespace=USER)
    retriever = LangChainRetriever(store, namespace=USER, top_k=1)
    [document] = retriever.invoke("vehicle")
    assert (document.id, document.page_content) == (best.id, best.text)
    assert document.metadata == metadata(best) | {"score": best.score}
    assert await retriever.ainvoke("vehicle") == [document]
    chain = LangChainRetriever(store, namespace=USER) | RunnableLambda(lambda found: found[-1].id)
    assert chain.invoke("vehicle") == second.id


async def test_llamaindex(store):
    best, second = store.search("vehicle", namespace=USER)
    retriever = LlamaIndexRetriever(store, namespace=USER, top_k=1)
    [node] = retriever.retrieve("vehicle")
    assert (node.node_id, node.text, node.score) == (best.id, best.text, best.score)
    assert node.metadata == metadata(best)
    assert await retriever.aretrieve("vehicle") == [node]
    engine = RetrieverQueryEngine.from_args(LlamaIndexRetriever(store, namespace=USER), MockLLM())
    answer = await engine.aquery("vehicle")
    assert [each.node_id for each in answer.source_nodes] == [best.id, second.id]


async def test_an_async_search_leaves_the_event_loop_free(store, words):
    threads = set()
    words.fault = lambda text: threads.add(threading.current_thread())
    await LangChainRetriever(store).ainvoke("car")
    await LlamaIndexRetriever(store).aretrieve("car")
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize("retriever", [LangChainRetriever, LlamaIndexRetriever])
def test_a_mistake_shows_when_the_retriever_is_made(store, retriever):
    for given, options in [("m.db", {}), (store, {"top_k": 0}), (store, {"namespace": object()})]:
        with pytest.raises(ConfigError):
            retriever(given, **options)
