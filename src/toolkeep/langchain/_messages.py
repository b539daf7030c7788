"""Converts between results and what LangChain's tools return."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin

from .._runtime.adapter import (
    ForeignResult,
    Image,
    ImageHistory,
    Outcome,
    Result,
    as_base64,
    image_from_base64,
    text_with_images_described,
)

Block = dict[str, Any]


class _FromLangChain(ForeignResult):
    """Its `original` is a `ToolMessage`, a `Command`, or a list of those."""


def as_result(returned: Any, call_id: str | None) -> ForeignResult:
    message = answer_in(returned, call_id)
    if message is None:  # a `Command` that leaves the graph
        return _FromLangChain("ok", artifact=returned, original=returned)
    blocks = _blocks(message)
    text = "\n".join(filter(None, map(_text_in, blocks)))
    images = tuple(filter(None, map(_image_in, blocks)))
    artifact = message.artifact if message is returned else returned
    return _FromLangChain(text, message.status == "error", images, artifact, returned)


def as_output(outcome: Outcome, name: str, call_id: str | None, *, images: bool) -> Any:
    """What a tool returns: for a call with an id a message, and for any other only its content."""
    result, value = outcome.result, outcome.value
    if isinstance(value, _FromLangChain) and call_id is not None:
        return _original_output(value, result, call_id, images)
    if _is_command(result.artifact):  # also of a call that ran before its task was paused
        return result.artifact
    content = _content(result, images)
    if call_id is None:
        return content
    artifact = result.artifact
    if isinstance(value, ForeignResult) and not _can_be_saved(artifact):
        artifact = None
    status = "error" if result.is_error else "success"
    return ToolMessage(content, artifact=artifact, tool_call_id=call_id, name=name, status=status)


def _original_output(value: ForeignResult, result: Result, call_id: str, images: bool) -> Any:
    """What the tool returned, but for what the registry has cut, masked or added."""
    message = answer_in(value.original, call_id)
    if message is None:
        return value.original
    if result.text != value.text or value.images:
        others = [block for block in _blocks(message) if not (_text_in(block) or _image_in(block))]
        others = [block for block in others if block.get("type") != "text"]
        content = _content(result, images)
        message.content = [*_as_blocks(content), *others] if others else content
    if message is value.original:
        message.artifact = result.artifact
    return value.original


def _content(result: Result, images: bool) -> str | list[Any]:
    if not (images and result.images):
        return text_with_images_described(result)
    pictures = [
        {"type": "image", "base64": as_base64(image), "mime_type": image.media_type}
        for image in result.images
    ]
    return [*_as_blocks(result.text), *pictures]


def answer_in(returned: Any, call_id: str | None) -> ToolMessage | None:
    if isinstance(returned, ToolMessage):
        return returned
    messages = (each for each in _values_in(returned) if isinstance(each, ToolMessage))
    return next((message for message in messages if message.tool_call_id == call_id), None)


def _values_in(returned: Any) -> Iterator[Any]:
    """A `Command` may update messages under any key."""
    for part in returned if isinstance(returned, list) else [returned]:
        update = getattr(part, "update", None)
        for value in update.values() if isinstance(update, Mapping) else [update or part]:
            yield from value if isinstance(value, list) else [value]


def _is_command(value: Any) -> bool:
    return isinstance(value, ToolOutputMixin) and not isinstance(value, ToolMessage)


def _blocks(message: ToolMessage) -> list[Block]:
    return _as_blocks(message.content)


def _as_blocks(content: str | list[Any]) -> list[Block]:
    parts = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts if p]


def _text_in(block: Block) -> str | None:
    if block.get("type") == "json":
        return json.dumps(block.get("json"), ensure_ascii=False, default=str)
    return block.get("text") if block.get("type") == "text" else None


def _image_in(block: Block) -> Image | None:
    data, media_type = _base64_in(block)
    return image_from_base64(data, media_type) if data else None


def _base64_in(block: Block) -> tuple[str, str]:
    """The data and type of an image in LangChain's, Anthropic's or OpenAI's form."""
    if block.get("type") == "image":
        source = block.get("source", block)
        data = source.get("base64") or source.get("data")
        media_type = source.get("mime_type") or source.get("media_type")
    elif block.get("type") == "image_url":
        url = block["image_url"]
        url = url if isinstance(url, str) else url.get("url", "")
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
    else:
        return "", ""
    return data or "", media_type


def _can_be_saved(artifact: Any) -> bool:
    """A LlamaIndex tool's artifact is whatever it returned, and a checkpointer would fail on it."""
    try:
        from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

        JsonPlusSerializer().dumps_typed(artifact)
    except ImportError:  # with langchain-core alone, nothing saves it
        return True
    except (TypeError, ValueError):
        return False
    return True


def images_in(history: Sequence[Any]) -> ImageHistory:
    """The calls of one turn see the same messages, so theirs add up under that turn's name."""

    def sizes() -> list[int]:
        contents = (getattr(message, "content", "") for message in history)
        blocks = (
            block for each in contents if isinstance(each, list) for block in _as_blocks(each)
        )
        return [len(data) * 3 // 4 for data, _ in map(_base64_in, blocks) if data]

    if not history:
        return ImageHistory(None)
    return ImageHistory((len(history), getattr(history[-1], "id", None)), sizes)
