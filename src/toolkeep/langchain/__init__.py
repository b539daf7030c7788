"""toolkeep for LangChain and LangGraph."""

from importlib import import_module
from typing import TYPE_CHECKING

from .._core.versions import missing_extra, require_extra

require_extra("langchain", "langchain_core", "langchain-core")

from ._approval import ask_by_interrupt  # noqa: E402
from ._community import FileManagementToolkit, ShellTool  # noqa: E402
from ._foreign import from_langchain  # noqa: E402
from ._retriever import MemoryRetriever  # noqa: E402
from ._tools import to_langchain  # noqa: E402

if TYPE_CHECKING:
    from ._in_order import InOrder
    from ._rewind import Rewind
    from ._router import route_in_order
    from ._sandbox_policy import SandboxPolicy
    from ._store import MemoryStore
    from ._working_memory import WorkingMemory

__all__ = [
    "FileManagementToolkit",
    "InOrder",
    "MemoryRetriever",
    "MemoryStore",
    "Rewind",
    "SandboxPolicy",
    "ShellTool",
    "WorkingMemory",
    "ask_by_interrupt",
    "from_langchain",
    "route_in_order",
    "to_langchain",
]

if not TYPE_CHECKING:  # or a type checker would accept any name
    _MODULES = {
        "InOrder": "._in_order",
        "MemoryStore": "._store",
        "Rewind": "._rewind",
        "SandboxPolicy": "._sandbox_policy",
        "WorkingMemory": "._working_memory",
        "route_in_order": "._router",
    }

    def __getattr__(name: str) -> object:
        """Only these need more than langchain-core."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(_MODULES[name], __name__), name)
        except ImportError as error:
            raise missing_extra("langchain", f"{name} needs the langchain package") from error
