"""Searching and loading, beside the frameworks' stores and the release before format 2."""

import os
import pickle
import random
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import cycle

from toolkeep.memory import Memory

from .measure import medians, row, table
from .memory_data import blends
from .memory_stores import chroma, langgraph, new_file, sqlite

COUNT = 10_000
_LOAD_IN_RELEASE = """
import pickle, sys, time
from toolkeep.memory import SqliteMemory

texts, vectors = pickle.load(sys.stdin.buffer)

class Known:
    def embed_query(self, text):
        return vectors.get(text, vectors[texts[0]]).tolist()

    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]

start = time.perf_counter()
SqliteMemory(sys.argv[1], Known()).save_many(texts)
print(time.perf_counter() - start)
"""


def speed(conversations, embedder):
    texts = blends(conversations, embedder, 10 * COUNT)
    questions = [text for conversation in conversations for text, _ in conversation.questions]
    questions = random.Random(0).sample(questions, min(100, len(questions)))
    embedder.embed_documents(questions)
    builders = {
        ("SqliteMemory", COUNT): partial(sqlite, embedder),
        ("SqliteMemory", 10 * COUNT): partial(sqlite, embedder),
        ("SqliteMemory, no embedder", COUNT): partial(sqlite, None),
        ("LangGraph's SqliteStore", COUNT): partial(langgraph, embedder),
    }
    if find_spec("chromadb"):
        builders["Chroma (vectors alone)", COUNT] = partial(chroma, embedder)
    searches, loads = {}, {}
    with ExitStack() as stack:
        released = _released_load(texts[:COUNT], embedder, stack)
        for (name, count), build in builders.items():
            label, start = f"{name} | {count:,}", time.perf_counter()
            search = build(stack, [*map(Memory, texts[:count])])
            loads[label] = time.perf_counter() - start
            searches[label] = partial(_ask_next, search, cycle(questions))
        times = medians(len(questions), **searches)
    first = next(iter(times.values()))
    table("Store", "Memories", "Search, ms, without embedding", "Times the first row", "Loading, s")
    for label, taken in times.items():
        row(label, taken, taken / first, loads[label])
    if released:
        row("SqliteMemory of format 1", f"{COUNT:,}", "", "", released)


def _ask_next(search, questions):
    search(next(questions))


def _released_load(texts, embedder, stack):
    if not (python := os.environ.get("TOOLKEEP_RELEASED")):
        return None
    given = pickle.dumps((texts, {text: embedder.vectors[text] for text in texts}))
    command = [python, "-I", "-c", _LOAD_IN_RELEASE, new_file(stack)]
    return float(subprocess.check_output(command, input=given))
