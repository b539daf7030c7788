"""Converts between results and what LlamaIndex's tools return."""

from typing import Any

from llama_index.core.llms import ImageBlock, TextBlock
from llama_index.core.tools import ToolOutput

from .._runtime.adapter import ForeignResult, Image, Outcome, as_base64, text_with_images_described


class _FromLlamaIndex(ForeignResult):
    """Its `original` is a `ToolOutput`."""


def as_result(output: ToolOutput) -> ForeignResult:
    raw = output.raw_output
    # The MCP client leaves a server's error flag on what it returns. Its name depends on the SDK.
    flag = raw.is_error if hasattr(raw, "is_error") else getattr(raw, "isError", None)
    is_error = output.is_error or flag is True
    images = tuple(_image_in(block) for block in output.blocks if _holds_image(block))
    artifact = None if isinstance(raw, str) and raw == output.content else raw
    return _FromLlamaIndex(output.content, is_error, images, artifact, output)


def as_output(
    outcome: Outcome, name: str, raw_input: dict[str, Any], *, images: bool
) -> ToolOutput:
    result, value = outcome.result, outcome.value
    text = result.text if images else text_with_images_described(result)
    blocks: list[Any] = [TextBlock(text=text)] if text else []
    for image in result.images if images else ():
        blocks.append(ImageBlock(image=as_base64(image).encode(), image_mimetype=image.media_type))
    raw_output = text if result.artifact is None else result.artifact
    exception = outcome.error if isinstance(outcome.error, Exception) else None
    if isinstance(value, _FromLlamaIndex):
        original = value.original
        if result.text == value.text and not value.images:
            blocks = original.blocks
        else:
            blocks += filter(_is_another_kind, original.blocks)
        raw_input, exception = original.raw_input, getattr(original, "exception", None)
        raw_output = None if original.raw_output is None else raw_output
    return ToolOutput(name, None, blocks, raw_input, raw_output, result.is_error, exception)


def _holds_image(block: Any) -> bool:
    """One that is only a URL is for the provider to fetch."""
    return isinstance(block, ImageBlock) and bool(block.image or block.path)


def _image_in(block: Any) -> Image:
    return Image(block.resolve_image().read(), block.image_mimetype or "")


def _is_another_kind(block: Any) -> bool:
    return not (isinstance(block, TextBlock) or _holds_image(block))
