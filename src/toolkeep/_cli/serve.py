"""`toolkeep serve`: the tools, for an MCP client on standard input and output."""

import argparse
import sys
from functools import partial

from .._core.errors import ConfigError
from .._tools.workspace_tools import workspace_tools

SUMMARY = "Offer the tools to an MCP client on standard input and output."


def serve(options: argparse.Namespace) -> int:
    """Standard output belongs to the protocol, so this prints no report."""
    try:
        from ..mcp._remote_server import serve_stdio

        chosen = {"preset": options.preset, "config": options.config, "agent": options.agent}
        serve_stdio(partial(workspace_tools, options.root, **chosen))
    except (ConfigError, ImportError) as error:
        print(f"toolkeep: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
