"""The release before format 2 writes stores, and their migration is killed at random."""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing

import apsw

from toolkeep.memory import PostgresMemory, SqliteMemory
from toolkeep.memory._database import FORMAT

from . import memory_postgres
from .measure import row, table

COUNT = 5000
KILLS = 5
KEPT = [
    "SELECT id, space, name, digest, time, source, tags, text FROM memories ORDER BY id",
    "SELECT id, memory, position, start, stop, vector FROM passages ORDER BY id",
    "SELECT * FROM tags ORDER BY tag, memory",
    "SELECT * FROM notes ORDER BY namespace, session",
    "SELECT * FROM embedder",
]
_WRITE = """
import math, sys, zlib, toolkeep.memory

class Noise:
    def embed_query(self, text):
        return [math.sin(zlib.crc32(text.encode()) * n) for n in range(1, 65)]

    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]

with getattr(toolkeep.memory, sys.argv[1])(sys.argv[2], Noise()) as store:
    for user in ("ann", "bo"):
        texts = (f"{user} set retryPolicy{n} on day {n % 90}" for n in range(int(sys.argv[3]) // 2))
        store.save_many(texts, tags=[user], namespace=user)
        store.set_note("the plan", namespace=user)
"""
_OPEN = """
import sys, toolkeep.memory
print(flush=True)
getattr(toolkeep.memory, sys.argv[1])(sys.argv[2]).close()
"""


def contents(kind, place):
    """The format, and all that a migration must leave as it is. No code of ours reads it."""
    if kind is SqliteMemory:
        with closing(apsw.Connection(str(place))) as db:
            return db.pragma("user_version"), [db.execute(sql).fetchall() for sql in KEPT]
    import psycopg

    with psycopg.connect(place, options="-c search_path=toolkeep_memory") as db:
        [(version,)] = db.execute("SELECT version FROM toolkeep_format")
        return version, [db.execute(sql).fetchall() for sql in KEPT]


def trial(python, kind, place):
    subprocess.run([python, "-I", "-c", _WRITE, kind.__name__, place, str(COUNT)], check=True)
    _, before = contents(kind, place)
    command, chance = [sys.executable, "-c", _OPEN, kind.__name__, place], random.Random(0)
    interrupted = 0
    for _ in range(KILLS):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as opener:
            opener.stdout.readline()
            time.sleep(chance.uniform(0.1, 0.3))
            opener.kill()
        interrupted += contents(kind, place)[0] == 1
    start = time.perf_counter()
    with kind(place) as store:
        seconds = time.perf_counter() - start
        found = store.search("retry policy 7", namespace="bo")
    whole = contents(kind, place) == (FORMAT, before) and bool(found)
    row(kind.__name__, f"{COUNT:,}", interrupted, "yes" if whole else "NO", seconds)


def main():
    if not (python := os.environ.get("TOOLKEEP_RELEASED")):
        print("\nMigration is skipped: set TOOLKEEP_RELEASED to a Python that writes format 1.")
        return
    table("From format 1", "Memories", "Kills before it was done", "All kept", "Migration, s")
    with ExitStack() as stack:
        trial(python, SqliteMemory, f"{stack.enter_context(tempfile.TemporaryDirectory())}/m.db")
        if memory_postgres.programs():
            server = stack.enter_context(memory_postgres.Server())
            trial(python, PostgresMemory, server.new_database())
