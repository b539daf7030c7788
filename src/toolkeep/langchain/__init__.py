"""toolkeep for LangChain and LangGraph."""

from typing import TYPE_CHECKING, Any

_INSTALL = "install the extra with: pip install 'toolkeep[langchain]'"

try:
    import langchain_core  # noqa: F401
except ImportError as error:
    raise ImportError(f"toolkeep.langchain needs langchain-core; {_INSTALL}") from error

from ._approval import ask_by_interrupt  # noqa: E402
from ._community import FileManagementToolkit, ShellTool  # noqa: E402
from ._tools import to_langchain  # noqa: E402

if TYPE_CHECKING:
    from ._in_order import InOrder

__all__ = ["FileManagementToolkit", "InOrder", "ShellTool", "ask_by_interrupt", "to_langchain"]


def __getattr__(name: str) -> Any:
    """`InOrder` is the only name that needs more than langchain-core."""
    if name != "InOrder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from ._in_order import InOrder
    except ImportError as error:
        raise ImportError(f"InOrder needs the langchain package; {_INSTALL}") from error
    return InOrder
