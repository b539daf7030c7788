"""JSON Schemas in the form that model providers take."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties")


def _rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Apply `change` to a schema and to each schema in it, never to data such as a default."""
    if not isinstance(schema, Mapping):
        return schema
    node = change(dict(schema))
    for key, value in node.items():
        if key in _NAMED:
            node[key] = {name: _rewrite(child, change) for name, child in value.items()}
        elif key in _LISTED:
            node[key] = [_rewrite(child, change) for child in value]
        elif key in _SINGLE:
            node[key] = _rewrite(value, change)
    return node


def closed(schema: Mapping[str, Any]) -> Schema:
    """A copy in which objects with named properties take no others, unless they say so."""

    def close(node: Schema) -> Schema:
        # Without a type of its own, an object is one part of a combination and can't be closed.
        if "properties" in node and "type" in node:
            node.setdefault("additionalProperties", False)
        return node

    result: Schema = _rewrite({"type": "object", "properties": {}, **deepcopy(schema)}, close)
    return result


def simplified(schema: Schema) -> Schema:
    """A pydantic schema without titles and, unless it is recursive, without references."""
    definitions = schema.get("$defs", {})

    def inline(node: Any, inside: tuple[str, ...]) -> Any:
        def change(part: Schema) -> Schema:
            if "$ref" in part:
                name = part.pop("$ref").rpartition("/")[2]
                if name in inside:
                    raise RecursionError
                part = inline(definitions[name], (*inside, name)) | part
            for key in ("title", "$defs", "discriminator"):
                part.pop(key, None)
            return part

        return _rewrite(node, change)

    try:
        result: Schema = inline(schema, ())
    except RecursionError:
        own = definitions.get(schema.get("$ref", "").rpartition("/")[2], {})
        return {key: value for key, value in (own | schema).items() if key != "$ref"}
    return result


def as_model(name: str, schema: Schema) -> type[BaseModel]:
    """A pydantic class that only carries a schema, for libraries that insist on a class."""

    class Carrier(BaseModel, extra="allow"):
        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> Schema:
            return deepcopy(schema)

    return type(name, (Carrier,), {"__module__": __name__})


def types_of(schema: Any) -> set[str]:
    """The JSON types that a schema names; empty if it names none."""
    if not isinstance(schema, Mapping):
        return set()
    own = schema.get("type", [])
    branches = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    return {own} if isinstance(own, str) else set(own).union(*map(types_of, branches))


def strict(schema: Schema) -> Schema:
    """The form for OpenAI's strict mode: all is required, and null stands for "left out"."""

    def require_all(node: Schema) -> Schema:
        node.pop("default", None)
        if "properties" in node:
            required = node.get("required", [])
            node["properties"] = {
                name: child if name in required else _nullable(child)
                for name, child in node["properties"].items()
            }
            node["required"] = list(node["properties"])
        return node

    result: Schema = _rewrite(schema, require_all)
    return result


def _nullable(schema: Any) -> Any:
    if not isinstance(schema, Mapping) or "null" in types_of(schema):
        return schema
    inner = dict(schema)
    outer = {"description": inner.pop("description")} if "description" in inner else {}
    return {"anyOf": [inner, {"type": "null"}], **outer}
