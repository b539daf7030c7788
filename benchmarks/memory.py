"""What memory finds on LoCoMo, and how fast, beside the frameworks' own stores.

python -m benchmarks.memory [PATH]    PATH is locomo10.json, or a folder of its conversations

Some parts need a variable, and say so: TOOLKEEP_POSTGRES, TOOLKEEP_RERANKER (a cross-encoder in
ONNX) and TOOLKEEP_RELEASED (a Python that has the release whose stores have format 1).
"""

import os
import sys
import tempfile
from pathlib import Path

from toolkeep.memory import LocalEmbedder

from . import memory_isolation, memory_migration, memory_recall, memory_speed
from .measure import row, table
from .memory_data import Cached, load
from .memory_kills import kills

KILLS = 200


def main(path=None):
    with tempfile.TemporaryDirectory() as folder:
        acknowledged, lost, verdict = kills(f"{folder}/memory.db", KILLS)
    table("Kills, of four writers at a time", "Saves acknowledged", "Lost", "Integrity check")
    row(KILLS, f"{acknowledged:,}", len(lost), verdict)
    memory_migration.main()
    memory_isolation.main()
    default = Path(__file__).parents[2] / "shared" / "data"
    path = Path(path or Path(os.environ.get("TOOLKEEP_DATA", default), "locomo"))
    conversations = load(path) if path.exists() else []
    if not conversations:
        print("\nThe rest is skipped: give LoCoMo's path, or put locomo/ in TOOLKEEP_DATA.")
        return
    embedder = Cached(LocalEmbedder())
    memory_speed.speed(conversations, embedder)
    memory_recall.recall(conversations, embedder)
    memory_recall.through_langgraph(conversations, embedder)
    memory_recall.in_one_store(conversations, embedder)
    memory_recall.reranking(conversations, embedder)


if __name__ == "__main__":
    main(*sys.argv[1:2])
