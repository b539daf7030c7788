"""`toolkeep serve`: the tools, for an MCP client on standard input and output."""

import argparse
import asyncio
import sys

from .._core.errors import ConfigError
from .._tools.presets import workspace_tools

SUMMARY = "Offer the tools to an MCP client on standard input and output."


def serve(options: argparse.Namespace) -> int:
    """Standard output belongs to the protocol, so this prints no report."""
    try:
        from ..mcp._far_side import serve_stdio

        registry = workspace_tools(
            options.root, preset=options.preset, config=options.config, agent=options.agent
        )
        with registry:
            asyncio.run(serve_stdio(registry))
    except (ConfigError, ImportError) as error:
        print(f"toolkeep: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
