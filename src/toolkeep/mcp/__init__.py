"""toolkeep over the Model Context Protocol."""

from .._core.versions import require_extra

require_extra("mcp", "mcp_types", "mcp 2 or later")  # that module came with version 2

from ._remote import remote_tools  # noqa: E402
from ._server import to_mcp  # noqa: E402

__all__ = ["remote_tools", "to_mcp"]
