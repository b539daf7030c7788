"""What memory finds on LoCoMo, and how fast, beside the frameworks' own stores.

python -m benchmarks.memory [PATH]    PATH is locomo10.json, or a folder of its conversations
"""

import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle
from pathlib import Path

import apsw

from toolkeep.memory import LocalEmbedder, PostgresMemory, SqliteMemory

from . import memory_postgres
from .measure import medians, row, table
from .memory_data import Cached, blends, load
from .memory_kills import kills

K = 10
KILLS = 200


def main(path=None):
    with ExitStack() as stack:
        acknowledged, lost, verdict = kills(new_file(stack), KILLS)
    table("Kills, of four writers at a time", "Saves acknowledged", "Lost", "Integrity check")
    row(KILLS, f"{acknowledged:,}", len(lost), verdict)
    default = Path(__file__).parents[2] / "shared" / "data"
    path = Path(path or Path(os.environ.get("TOOLKEEP_DATA", default), "locomo"))
    conversations = load(path) if path.exists() else []
    if not conversations:
        print("\nThe rest is skipped: give LoCoMo's path, or put locomo/ in TOOLKEEP_DATA.")
        return
    embedder = Cached(LocalEmbedder())
    with ExitStack() as stack:
        recall(conversations, embedder, stack)
    with ExitStack() as stack:
        speed(conversations, embedder, stack)


# Each contender takes texts, and gives a function from a question to the texts that it finds.


def ours(kind, place, embedder, stack, texts):
    store = stack.enter_context(kind(place(), embedder))
    store.save_many(texts)
    return lambda question: [memory.text for memory in store.search(question, top_k=K)]


class Loadable(apsw.Connection):
    """For LangGraph's store, which needs extensions that many a Python's sqlite3 can't load."""

    def executescript(self, sql):
        self.execute(sql).fetchall()

    def create_function(self, name, count, function, **options):
        self.create_scalar_function(name, function, count, **options)


def langgraph(embedder, stack, texts):
    from langgraph.store.base import PutOp
    from langgraph.store.sqlite import SqliteStore

    connection = stack.enter_context(closing(Loadable(new_file(stack))))
    index = {"dims": len(embedder.embed_query("?")), "embed": embedder.embed_documents}
    store = SqliteStore(connection, index=index)
    store.setup()
    for at in range(0, len(texts), 1000):
        page = enumerate(texts[at : at + 1000], at)
        store.batch([PutOp(("m",), str(number), {"text": text}, ["text"]) for number, text in page])
    return lambda question: [i.value["text"] for i in store.search(("m",), query=question, limit=K)]


def llamaindex(embedder, texts):
    from llama_index.core.schema import TextNode
    from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQuery

    store = SimpleVectorStore()
    store.add([TextNode(id_=text, embedding=embedder.embed_query(text)) for text in texts])
    return lambda question: (
        store.query(VectorStoreQuery(embedder.embed_query(question), similarity_top_k=K)).ids
    )


def chroma(embedder, stack, texts):
    import chromadb

    settings = chromadb.Settings(anonymized_telemetry=False)
    client = chromadb.PersistentClient(new_file(stack), settings)
    store = client.create_collection("memories", embedding_function=None)
    for at in range(0, len(texts), 5000):
        page = texts[at : at + 5000]
        ids = [str(at + number) for number in range(len(page))]
        store.add(ids, embedder.embed_documents(page), documents=page)
    return lambda question: store.query([embedder.embed_query(question)], n_results=K)["documents"]


def new_file(stack):
    return os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "memory.db")


def recall(conversations, embedder, stack):
    stores = {"SqliteMemory": (SqliteMemory, partial(new_file, stack))}
    if memory_postgres.programs():
        server = stack.enter_context(memory_postgres.Server())
        stores["PostgresMemory"] = (PostgresMemory, server.new_database)
    else:
        print(f"PostgresMemory is skipped: {memory_postgres.MISSING}.")
    contenders = {
        f"{name}, {label}": partial(ours, kind, place, given)
        for name, (kind, place) in stores.items()
        for label, given in (("no embedder", None), ("LocalEmbedder()", embedder))
    }
    contenders["SimpleVectorStore, same model"] = lambda _, texts: llamaindex(embedder, texts)
    shuffled = lambda items: random.Random(0).sample(items, len(items))  # noqa: E731
    # All in one store, the ids of each conversation's turns need its number.
    apart = lambda items, n: [(text, {(n, id_) for id_ in ids}) for text, ids in items]  # noqa: E731
    turns, questions = (
        [pair for n, c in enumerate(conversations) for pair in apart(getattr(c, part), n)]
        for part in ("turns", "questions")
    )
    trials = {
        "Turns": [(c.turns, c.questions) for c in conversations],
        "Observations": [(c.observations, c.questions) for c in conversations],
        "Observations, shuffled": [(shuffled(c.observations), c.questions) for c in conversations],
        f"All {len(turns):,} turns in one store": [(turns, questions)],
    }
    table(f"Recall@{K}, {len(questions):,} questions", *trials)
    for name, build in contenders.items():
        means = (
            statistics.fmean(share for pair in pairs for share in shares(build, *pair))
            for pairs in trials.values()
        )
        row(name, *(f"{mean:.3f}" for mean in means))


def shares(build, memories, questions):
    """For each question, how much of its evidence the top memories stand for."""
    evidence = {}
    for text, ids in memories:
        evidence.setdefault(text, set()).update(ids)
    with ExitStack() as stack:
        search = build(stack, [*evidence])
        for question, wanted in questions:
            found = set().union(*(evidence[text] for text in search(question)))
            yield len(wanted & found) / len(wanted)


def speed(conversations, embedder, stack):
    texts = blends(conversations, embedder, 100_000)
    questions = [text for conversation in conversations for text, _ in conversation.questions]
    questions = random.Random(0).sample(questions, min(100, len(questions)))
    embedder.embed_documents(questions)
    sqlite = partial(ours, SqliteMemory, partial(new_file, stack))
    builders = {
        ("SqliteMemory", 10_000): partial(sqlite, embedder, stack),
        ("SqliteMemory", 100_000): partial(sqlite, embedder, stack),
        ("SqliteMemory, no embedder", 10_000): partial(sqlite, None, stack),
        ("LangGraph's SqliteStore", 10_000): partial(langgraph, embedder, stack),
        ("LlamaIndex's SimpleVectorStore", 10_000): partial(llamaindex, embedder),
        ("Chroma (vectors alone)", 10_000): partial(chroma, embedder, stack),
        ("Chroma (vectors alone)", 100_000): partial(chroma, embedder, stack),
    }
    searches, loads = {}, {}
    for (name, count), build in builders.items():
        label, start = f"{name} | {count:,}", time.perf_counter()
        search = build(texts[:count])
        loads[label] = time.perf_counter() - start
        searches[label] = partial(lambda find, asked: find(next(asked)), search, cycle(questions))
    times = medians(len(questions), **searches)
    first = next(iter(times.values()))
    table("Store", "Memories", "Search, ms, without embedding", "Times the first row", "Loading, s")
    for label, taken in times.items():
        row(label, taken, taken / first, loads[label])


if __name__ == "__main__":
    main(*sys.argv[1:2])
