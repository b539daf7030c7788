"""The tools of each framework's MCP client, with a real server, and the example that uses one."""

import ast
import difflib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.adapters.conftest import registry_of
from toolkeep.langchain import from_langchain, to_langchain
from toolkeep.llamaindex import from_llamaindex, to_llamaindex

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "existing_agent.py"
SERVER = {"command": sys.executable, "args": [str(EXAMPLE.with_name("orders_server.py"))]}


async def check_in_both_frameworks(tool):
    registry = registry_of([tool])
    for number, text in ((7, "one kettle"), (8, "find_order")):
        call = {"type": "tool_call", "id": "1", "name": tool.name, "args": {"number": number}}
        message = await to_langchain(registry)[0].ainvoke(call)
        output = await to_llamaindex(registry)[0].acall(number=number)
        assert text in message.text and text in output.content
        assert (message.status == "error") == output.is_error == (number == 8)


async def test_a_tool_of_langchains_client():
    if find_spec("langchain_mcp_adapters"):
        from langchain_mcp_adapters.client import MultiServerMCPClient
        from langchain_mcp_adapters.tools import load_mcp_tools

        client = MultiServerMCPClient({"orders": SERVER | {"transport": "stdio"}})
        async with client.session("orders") as session:
            await check_in_both_frameworks(from_langchain(*await load_mcp_tools(session)))
    else:
        adapter = pytest.importorskip("langchain.mcp").MCPAdapter
        async with adapter({"mcpServers": {"orders": SERVER}}) as client:
            await check_in_both_frameworks(from_langchain(*await client.list_tools()))


async def test_a_tool_of_llamaindexs_client():
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    spec = pytest.importorskip("llama_index.tools.mcp").McpToolSpec
    async with stdio_client(StdioServerParameters(**SERVER)) as pipes, ClientSession(*pipes) as own:
        await own.initialize()
        await check_in_both_frameworks(from_llamaindex(*await spec(own).to_tool_list_async()))


def test_an_existing_agent_gains_order_a_policy_and_an_audit_log_in_under_ten_lines():
    pytest.importorskip("langchain.mcp")
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    before, after = printed.split("== after")
    assert "wrote ../elsewhere.txt" in before and "refunded order 7" in before
    for part in ("one kettle", "The kettle leaks.", "leads outside", "no approver", "audit log"):
        assert part in after
    source = EXAMPLE.read_text()
    parts = {getattr(node, "name", None): node for node in ast.parse(source).body}
    old, new = (ast.get_source_segment(source, parts[n]).split("\n") for n in ("before", "after"))
    changed = [line for line in difflib.ndiff(old[1:], new[1:]) if line.startswith("+")]
    assert len(changed) + source.count("\nfrom toolkeep") < 10
