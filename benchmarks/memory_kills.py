"""Four processes save to one file, and are killed at random."""

import math
import os
import random
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

from toolkeep.memory import SqliteMemory


class Noise:
    """Vectors that cost nothing, so that the writers spend their time in the store."""

    def embed_query(self, text):
        return [math.sin(zlib.crc32(text.encode()) * n) for n in range(1, 65)]

    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]


def kills(path, count):
    """How many saves were acknowledged, which of them are lost, and SQLite's verdict."""
    command = [
        sys.executable,
        "-m",
        __name__,
        path,
        str(count),
    ]  # forks want a process of one thread
    texts = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).splitlines()
    with SqliteMemory(path, Noise()) as store:
        store.reembed()
        kept = {memory.text for memory in store.export()}
        lost = [text for text in texts if text not in kept]
        for text in texts[:: len(texts) // 50 + 1]:
            lost += [] if text in [memory.text for memory in store.search(text)] else [text]
        with store._database.reading() as db:
            [(verdict,), *_] = db.run("PRAGMA integrity_check")
            counts = db.run(
                "SELECT passages, vectors, (SELECT count(*) FROM words) FROM namespaces"
            )
    return len(texts), lost, verdict if counts == [(len(kept),) * 3] else f"miscounted: {counts}"


def _start(path):
    """A writer, and a pipe that has a byte once the writer has saved."""
    hear, tell = os.pipe()
    if pid := os.fork():
        os.close(tell)
        return pid, hear
    store = SqliteMemory(path, Noise())
    for number in range(60_000):
        text = store.save(f"writer{os.getpid()}save{number}").text
        os.write(1, f"{text}\n".encode())
        os.write(tell, b".")
    os._exit(1)


def _run(path, count):
    chance, writers = random.Random(0), [_start(path) for _ in range(4)]
    sound = True
    for left in reversed(range(count)):
        pid, hear = writers.pop(chance.randrange(len(writers)))
        if left % 2:  # the others may die while they open the file
            os.read(hear, 1)
        time.sleep(chance.uniform(0, 0.1))
        os.kill(pid, signal.SIGKILL)
        sound &= os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        os.close(hear)
        writers += [_start(path)] if left >= 4 else []
    sys.exit(0 if sound else "a writer failed by itself")


if __name__ == "__main__":
    _run(sys.argv[1], int(sys.argv[2]))
