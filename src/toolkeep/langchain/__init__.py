"""toolkeep for LangChain and LangGraph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._core.versions import missing_extra, require_extra

require_extra("langchain", "langchain_core", "langchain-core")

from ._approval import ask_by_interrupt  # noqa: E402
from ._community import FileManagementToolkit, ShellTool  # noqa: E402
from ._foreign import from_langchain  # noqa: E402
from ._retriever import MemoryRetriever  # noqa: E402
from ._tools import to_langchain  # noqa: E402

if TYPE_CHECKING:
    from ._in_order import InOrder
    from ._working_memory import WorkingMemory

__all__ = [
    "FileManagementToolkit",
    "InOrder",
    "MemoryRetriever",
    "ShellTool",
    "WorkingMemory",
    "ask_by_interrupt",
    "from_langchain",
    "to_langchain",
]
_MIDDLEWARE = {"InOrder": "._in_order", "WorkingMemory": "._working_memory"}


def __getattr__(name: str) -> Any:
    """Only middleware needs more than langchain-core."""
    if name not in _MIDDLEWARE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(_MIDDLEWARE[name], __name__), name)
    except ImportError as error:
        raise missing_extra("langchain", f"{name} needs the langchain package") from error
