"""toolkeep over the Model Context Protocol."""

from importlib import import_module

try:
    import_module("mcp_types")  # it came with version 2 of the SDK
except ImportError as error:
    raise ImportError(
        "toolkeep.mcp needs mcp 2 or later; install the extra with: pip install 'toolkeep[mcp]'"
    ) from error

from ._remote import remote_tools
from ._server import to_mcp

__all__ = ["remote_tools", "to_mcp"]
