"""On PostgreSQL, a namespace's results before and after other users save closer memories."""

import random
from array import array

from toolkeep.memory import PostgresMemory

from . import memory_postgres
from .measure import medians, row, table

OTHERS = 100_000
QUERIES = 50


class Topics:
    """The text `7 x` lies near topic 7's vector, and `7 close x` very near it. So does `007 …`."""

    def embed_query(self, text):
        topic, own = random.Random(text.split()[0].lstrip("0")), random.Random(text)
        noise = 0.05 if " close " in text else 0.6
        pairs = zip(array("b", topic.randbytes(64)), array("b", own.randbytes(64)), strict=True)
        return [shared + noise * apart for shared, apart in pairs]

    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]


def results(store, queries):
    return [[(m.id, m.score) for m in store.search(q, top_k=10, namespace="me")] for q in queries]


def compare(store, own, others, topics):
    """The results before, and after. No query shares a word with our memories."""
    store.save_many((f"{n % topics + 1} m{n}x" for n in range(own)), namespace="me")
    queries = [f"00{n + 1} close query" for n in range(topics)]
    before = results(store, queries)
    store.save_many((f"{n % topics + 1} close t{n}x" for n in range(others)), namespace=1)
    return before, results(store, queries)


def main():
    if not memory_postgres.programs():
        print(f"\nIsolation is skipped: {memory_postgres.MISSING}.")
        return
    with (
        memory_postgres.Server() as server,
        PostgresMemory(server.new_database(), Topics()) as store,
    ):
        before, after = compare(store, 2100, OTHERS, QUERIES)
        times = medians(
            20,
            small=lambda: store.search("001 query", namespace="me"),
            large=lambda: store.search("001 query", namespace=1),
        )
    same = sum(old == new != [] for old, new in zip(before, after, strict=True))
    table("PostgreSQL: own memories", "Others'", "Same ids and scores", "Search, ms", "Theirs, ms")
    row("2,100", f"{OTHERS:,}", f"{same} of {QUERIES}", times["small"], times["large"])
