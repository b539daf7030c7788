"""Long-term memory for agents: two stores, and an embedder that runs on this machine."""

from ._local import LocalEmbedder
from ._postgres import PostgresMemory
from ._record import Memory
from ._sqlite import SqliteMemory

__all__ = ["LocalEmbedder", "Memory", "PostgresMemory", "SqliteMemory"]
