"""Tools and results, to and from MCP's forms."""

import base64

from mcp import types

from .._runtime.adapter import Image, Result, Tier, Tool, ToolError, as_base64

_REACH_OUT = ("web_fetch", "web_search")


def sendable(text: str) -> str:
    """A lone surrogate, as in a file name that isn't UTF-8, would end the SDK's writer for good."""
    return text.encode(errors="backslashreplace").decode()


def described(tool: Tool) -> types.Tool:
    """MCP has no word for a privileged tool, so that is one whose reach isn't known."""
    read_only = tool.tier is Tier.READ_ONLY
    annotations = types.ToolAnnotations(
        read_only_hint=read_only,
        destructive_hint=not read_only,
        open_world_hint=tool.tier is Tier.PRIVILEGED or tool.name in _REACH_OUT,
    )
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        annotations=annotations,
    )


def to_tool_result(result: Result) -> types.CallToolResult:
    text = sendable(result.text)
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text)]
    for image in result.images:
        data = as_base64(image)
        content.append(types.ImageContent(type="image", data=data, mime_type=image.media_type))
    return types.CallToolResult(content=content, is_error=result.is_error)


def from_tool_result(result: types.CallToolResult) -> Result:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    images = tuple(
        _image(block) for block in result.content if isinstance(block, types.ImageContent)
    )
    return Result("\n".join(texts), result.is_error, images)


def _image(block: types.ImageContent) -> Image:
    try:
        return Image(base64.b64decode(block.data), block.mime_type)
    except ValueError:
        raise ToolError("the call has run, but an image in its result arrived damaged") from None
