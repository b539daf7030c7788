"""Each provider's wire format: how a request is checked and read, and how a turn is answered.

A turn is a list of (id, tool name, arguments), or the final answer.
"""

import json
from dataclasses import dataclass, field
from uuid import uuid4

from pydantic.alias_generators import to_camel

from tests.adapters.providers import rules


@dataclass
class Request:
    """What a model would see."""

    turns: int
    schemas: dict
    descriptions: dict
    strict: bool = False
    built_in: list = field(default_factory=list)  # the types of the provider's own tools
    results: list = field(default_factory=list)  # the tools' texts
    images: list = field(default_factory=list)  # in base64

    @classmethod
    def offering(cls, turns, tools, schema_of):
        for tool in tools:
            rules.check_name(tool["name"])
        schemas = {tool["name"]: schema_of(tool) for tool in tools}
        descriptions = {tool["name"]: tool.get("description") for tool in tools}
        return cls(turns, schemas, descriptions, any(tool.get("strict") for tool in tools))


def count(messages, role):
    return sum(message.get("role") == role for message in messages)


def blocks(content, kind="text"):
    return [{"type": kind, "text": content}] if isinstance(content, str) else content


class OpenAIChat:
    def read(self, body):
        tools = [tool["function"] for tool in body.get("tools", [])]
        turns = count(body["messages"], "assistant")
        request = Request.offering(turns, tools, lambda tool: tool["parameters"])
        for schema in request.schemas.values():
            rules.check_openai(schema, request.strict)
        for message in body["messages"]:
            if message["role"] == "tool":
                parts = blocks(message["content"])
                assert all(part["type"] == "text" for part in parts), "a tool message is text"
                request.results += [part["text"] for part in parts]
        return request

    def answer(self, turn):
        message = {"role": "assistant", "content": turn}
        if not isinstance(turn, str):
            functions = {id_: {"name": name, "arguments": json.dumps(a)} for id_, name, a in turn}
            calls = [{"id": id_, "type": "function", "function": f} for id_, f in functions.items()]
            message |= {"content": None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {"id": "1", "created": 0, "model": "m", "choices": [choice]}


class OpenAIResponses:
    def read(self, body):
        items = [] if isinstance(body["input"], str) else body["input"]
        calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
        turns = len({id_.split("_")[1] for id_ in calls})
        request = Request.offering(turns, body["tools"], lambda tool: tool["parameters"])
        for schema in request.schemas.values():
            rules.check_openai(schema, request.strict)
        for item in items:
            if item.get("type") == "function_call_output":
                for part in blocks(item["output"], "input_text"):
                    if part["type"] == "input_text":
                        request.results.append(part["text"])
                    else:
                        assert part["type"] == "input_image", part["type"]
                        request.images.append(part["image_url"].partition(";base64,")[2])
        return request

    def answer(self, turn):
        if isinstance(turn, str):
            text = {"type": "output_text", "text": turn, "annotations": []}
            output = [{"type": "message", "id": "m", "role": "assistant", "content": [text]}]
        else:
            output = [
                {"type": "function_call", "id": id_, "call_id": id_, "name": name}
                | {"arguments": json.dumps(args)}
                for id_, name, args in turn
            ]
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        usage["input_tokens_details"] = {"cached_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        head = {"id": f"resp_{uuid4()}", "object": "response", "created_at": 0, "model": "m"}
        return head | {"status": "completed", "output": output, "usage": usage}


class Anthropic:
    def read(self, body):
        turns = count(body["messages"], "assistant")
        own = [tool for tool in body["tools"] if tool.get("type", "custom") == "custom"]
        request = Request.offering(turns, own, lambda tool: tool["input_schema"])
        request.built_in = [rules.anthropic_type(tool) for tool in body["tools"] if tool not in own]
        rules.check_claude(request.schemas.values(), request.strict)
        sent = [block for message in body["messages"] for block in blocks(message["content"])]
        for result in (block for block in sent if block["type"] == "tool_result"):
            for part in blocks(result["content"]):
                if part["type"] == "text":
                    request.results.append(part["text"])
                else:
                    assert part["type"] == "image" and part["source"]["type"] == "base64"
                    assert part["source"]["media_type"].startswith("image/")
                    request.images.append(part["source"]["data"])
        return request

    def answer(self, turn):
        content = blocks(turn)
        if not isinstance(turn, str):
            content = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in turn]
        head = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return head | {"content": content, "stop_reason": "end_turn", "usage": usage}


class Bedrock:
    def read(self, body):
        tools = [tool["toolSpec"] for tool in body["toolConfig"]["tools"]]
        turns = count(body["messages"], "assistant")
        request = Request.offering(turns, tools, lambda tool: tool["inputSchema"]["json"])
        rules.check_claude(request.schemas.values(), request.strict)
        sent = [block for message in body["messages"] for block in message["content"]]
        for result in (block["toolResult"] for block in sent if "toolResult" in block):
            for part in result["content"]:
                if "image" in part:
                    assert part["image"]["format"] in ("png", "jpeg", "gif", "webp")
                    request.images.append(part["image"]["source"]["bytes"])
                else:
                    request.results.append(part["text"])
        return request

    def answer(self, turn):
        content = [{"text": turn}]
        if not isinstance(turn, str):
            content = [{"toolUse": {"toolUseId": i, "name": n, "input": a}} for i, n, a in turn]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "end_turn",
            "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
            "metrics": {"latencyMs": 1},
        }


def camel(value, is_names=False):
    """Google's APIs take each field in two spellings."""
    if isinstance(value, list):
        return [camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key if is_names or "_" not in key else to_camel(key): camel(item, key == "properties")
        for key, item in value.items()
    }


class Gemini:
    def read(self, body):
        body = camel(body)
        tools = [tool for group in body["tools"] for tool in group["functionDeclarations"]]
        turns = count(body["contents"], "model")
        request = Request.offering(turns, tools, lambda tool: tool.get("parameters"))
        for schema in filter(None, request.schemas.values()):
            rules.check_gemini(schema)
        for part in (part for content in body["contents"] for part in content["parts"]):
            response = part.get("functionResponse", {})
            for value in response.get("response", {}).values():
                texts = value if isinstance(value, list) else [value]
                request.results += [t["text"] if isinstance(t, dict) else str(t) for t in texts]
            for media in (part, *response.get("parts", [])):
                if "inlineData" in media:
                    assert media["inlineData"]["mimeType"].startswith("image/")
                    url_safe = media["inlineData"]["data"]
                    request.images.append(url_safe.replace("-", "+").replace("_", "/"))
        return request

    def answer(self, turn):
        parts = [{"text": turn}]
        if not isinstance(turn, str):
            parts = [{"functionCall": {"id": i, "name": n, "args": a}} for i, n, a in turn]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return {"candidates": [candidate]}


class Ollama:
    def read(self, body):
        tools = [tool["function"] for tool in body["tools"]]
        turns = count(body["messages"], "assistant")
        request = Request.offering(turns, tools, lambda tool: tool["parameters"])
        for schema in request.schemas.values():
            rules.check_ollama(schema)
        for message in body["messages"]:
            if message["role"] == "tool":
                request.results.append(message["content"])
                request.images += message.get("images", [])
        return request

    def answer(self, turn):
        message = {"role": "assistant", "content": turn}
        if not isinstance(turn, str):
            calls = [{"function": {"name": name, "arguments": args}} for _, name, args in turn]
            message |= {"content": "", "tool_calls": calls}
        return {"model": "m", "message": message, "done": True, "done_reason": "stop"}


BY_PATH = {
    "/chat/completions": OpenAIChat(),
    "/responses": OpenAIResponses(),
    "/messages": Anthropic(),
    "/converse": Bedrock(),
    ":generateContent": Gemini(),
    "/api/chat": Ollama(),
}
