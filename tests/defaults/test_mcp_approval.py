"""Over MCP, only an explicit yes approves a call."""

import pytest

from toolkeep import workspace_tools

pytest.importorskip("mcp_types")

from mcp import Client, types

from toolkeep.mcp import to_mcp


@pytest.fixture(params=["legacy", "auto"])
def write(request, ws, preset):
    """Sends a write that needs approval. `fill` gives the content for the form's schema."""

    async def write(fill, action="accept"):
        async def answer(context, params):
            return types.ElicitResult(action=action, content=fill(params.requested_schema))

        with workspace_tools(ws, preset=preset, config={"tools": {"ask": ["write_file"]}}) as tools:
            client = Client(to_mcp(tools), mode=request.param, elicitation_callback=answer)
            async with client:
                result = await client.call_tool("write_file", {"path": "a", "content": "x"})
        assert result.is_error != (ws / "a").exists()
        return result.content[0].text

    return write


def answering(value):
    return lambda form: dict.fromkeys(form["required"], value)


async def test_the_form_has_a_required_boolean_and_true_approves(write, ws):
    def fill(form):
        [name] = form["required"]
        assert form["properties"][name]["type"] == "boolean"
        return {name: True}

    await write(fill)
    assert (ws / "a").read_text() == "x"


async def test_nothing_else_approves(write):
    def defaults(form):
        return {name: field["default"] for name, field in form["properties"].items()}

    empty = [lambda form: None, lambda form: {}]
    for fill in (*empty, defaults, *map(answering, [False, "true", 1])):
        assert "did not approve" in await write(fill)
    for action in ("decline", "cancel"):
        assert "did not approve" in await write(answering(True), action)
