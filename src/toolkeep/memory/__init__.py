"""Long-term memory for agents: two stores, and models that run on this machine."""

from ._local import LocalEmbedder, LocalReranker
from ._postgres import PostgresMemory
from ._record import Memory
from ._sqlite import SqliteMemory

__all__ = ["LocalEmbedder", "LocalReranker", "Memory", "PostgresMemory", "SqliteMemory"]
