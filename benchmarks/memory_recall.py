"""Recall on LoCoMo: the mean share of a question's evidence that the top memories stand for."""

import os
import statistics
import time
from contextlib import ExitStack
from functools import partial

from toolkeep.memory import LocalReranker, Memory

from . import memory_postgres
from .measure import row, table
from .memory_data import Conversation
from .memory_stores import langgraph, llamaindex, memory_store, postgres, sqlite


def shares(build, conversation, part="turns", dated=True):
    """The recall of each question."""
    evidence = {}
    for text, ids in getattr(conversation, part):
        evidence.setdefault(text, set()).update(ids)
    times = conversation.times if dated else {}
    memories = [Memory(t, time=times[t]) if t in times else Memory(t) for t in evidence]
    with ExitStack() as stack:
        search = build(stack, memories)
        for question, wanted in conversation.questions:
            found = set().union(*(evidence[text] for text in search(question)))
            yield len(wanted & found) / len(wanted)


def mean_recall(build, conversations, part="turns", dated=True):
    each = (share for c in conversations for share in shares(build, c, part, dated))
    return f"{statistics.fmean(each):.3f}"


def recall(conversations, embedder):
    contenders = {
        "SqliteMemory, no embedder": partial(sqlite, None),
        "SqliteMemory, LocalEmbedder()": partial(sqlite, embedder),
    }
    trials = [(part, dated) for dated in (True, False) for part in ("turns", "observations")]
    heads = [part.title() + ("" if dated else ", no dates") for part, dated in trials]
    table(f"Recall@10, {sum(len(c.questions) for c in conversations):,} questions", *heads)
    for name, build in contenders.items():
        row(name, *(mean_recall(build, conversations, *trial) for trial in trials))
    peer = [mean_recall(partial(llamaindex, embedder), conversations, *t) for t in trials[:2]]
    row("SimpleVectorStore, same model", *peer, *peer)  # it has no use for dates


def through_langgraph(conversations, embedder):
    """An item's time is that of its `put`, so none of these has the conversations' dates."""
    contenders = {
        "SqliteMemory.search, no embedder": partial(sqlite, None),
        "MemoryStore, no embedder": partial(memory_store, None),
        "SqliteMemory.search, LocalEmbedder()": partial(sqlite, embedder),
        "MemoryStore, LocalEmbedder()": partial(memory_store, embedder),
        "LangGraph's SqliteStore, same model": partial(langgraph, embedder),
    }
    parts = ("turns", "observations")
    table("Recall@10 through BaseStore", *map(str.title, parts))
    for name, build in contenders.items():
        row(name, *(mean_recall(build, conversations, part, dated=False) for part in parts))


def in_one_store(conversations, embedder):
    """So many that the vector index chooses the candidates."""
    whole = Conversation([], [], [], {})
    for number, each in enumerate(conversations):
        for part in ("turns", "questions"):
            numbered = [(text, {(number, id_) for id_ in ids}) for text, ids in getattr(each, part)]
            getattr(whole, part).extend(numbered)
        whole.times.update(each.times)
    table(f"All {len(whole.turns):,} turns in one store", "Recall@10")
    row("SqliteMemory", mean_recall(partial(sqlite, embedder), [whole]))
    if not memory_postgres.programs():
        print(f"\nPostgresMemory is skipped: {memory_postgres.MISSING}.")
        return
    with memory_postgres.Server() as server:
        row("PostgresMemory", mean_recall(partial(postgres, server, embedder), [whole]))


class Timed:
    def __init__(self, reranker):
        self.reranker, self.milliseconds = reranker, []

    def score(self, pairs):
        start = time.perf_counter()
        scores = self.reranker.score(pairs)
        self.milliseconds.append((time.perf_counter() - start) * 1000)
        return scores


def reranking(conversations, embedder):
    """Takes minutes: on a part of the questions, chance is as large as the gain."""
    if not (model := os.environ.get("TOOLKEEP_RERANKER")):
        print("\nReranking is skipped: set TOOLKEEP_RERANKER to a cross-encoder in ONNX.")
        return
    timed = Timed(LocalReranker(model))
    plain = mean_recall(partial(sqlite, embedder, k=5), conversations)
    reranked = mean_recall(partial(sqlite, embedder, k=5, reranker=timed), conversations)
    table(f"Recall@5, {len(timed.milliseconds)} questions", "Plain", "Reranked", "Added ms, median")
    row("Turns", plain, reranked, statistics.median(timed.milliseconds))
