"""A small MCP server, which `existing_agent.py` starts and talks to over standard input."""

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:  # version 1 of the SDK
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("orders", log_level="CRITICAL")


@server.tool()
def find_order(number: int) -> str:
    """Look an order up."""
    if number != 7:
        raise ValueError(f"there is no order {number}")
    return "Order 7: one kettle, 30 euros"


if __name__ == "__main__":
    server.run()
