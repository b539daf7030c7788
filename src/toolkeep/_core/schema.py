"""Reading and rewriting JSON Schemas."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

Schema = dict[str, Any]

_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties")
_MAX_TOP_REFERENCES = 8


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Apply `change` to a schema and to each schema in it, never to data such as a default."""
    if not isinstance(schema, Mapping):
        return schema
    node = change(dict(schema))
    for key, value in node.items():
        if key in _NAMED:
            node[key] = {name: rewrite(child, change) for name, child in value.items()}
        elif key in _LISTED:
            node[key] = [rewrite(child, change) for child in value]
        elif key in _SINGLE:
            node[key] = rewrite(value, change)
    return node


def closed(schema: Mapping[str, Any], *, nested: bool = True) -> Schema:
    """A copy in which objects with named properties take no others, unless they say so."""
    top = {"type": "object", "properties": {}} | _without_top_reference(deepcopy(dict(schema)))
    # The parts of an allOf each name only some of the properties.
    parts = {id(resolved(part, top)) for node in _nodes(top) for part in node.get("allOf", ())}
    for node in _nodes(top) if nested else [top]:
        if id(node) not in parts and _names_all_properties(node, top):
            node.setdefault("additionalProperties", False)
    return top


def _without_top_reference(top: Schema) -> Schema:
    for _ in range(_MAX_TOP_REFERENCES):
        target = resolved(top, top)
        if target is top:
            break
        own = {key: value for key, value in top.items() if key != "$ref"}
        properties = target.get("properties", {}) | own.get("properties", {})
        top = target | own | {"properties": properties}
    return top


def _names_all_properties(node: Schema, root: Schema) -> bool:
    if "properties" not in node or "type" not in node:
        return False
    if node.keys() & {"allOf", "if", "dependentSchemas", "unevaluatedProperties"}:
        return False
    if any("properties" in branch for branch in branches_of(node, root)):
        return False
    return set(node.get("required", ())) <= set(node["properties"])


def _nodes(schema: Any) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        named = (child for key in _NAMED for child in schema.get(key, {}).values())
        listed = (child for key in _LISTED for child in schema.get(key, ()))
        for child in (*named, *listed, *map(schema.get, _SINGLE)):
            yield from _nodes(child)


def resolved(schema: Any, root: Schema) -> Any:
    """What a local `$ref` points to; any other schema as it is."""
    reference = schema.get("$ref", "") if isinstance(schema, dict) else ""
    if not reference.startswith("#"):
        return schema
    target: Any = root
    for key in reference.split("/")[1:]:
        target = target.get(key, {}) if isinstance(target, dict) else {}
    return target


def branches_of(schema: Schema, root: Schema) -> list[Schema]:
    """The alternatives of a union; none for any other schema."""
    listed = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    return [branch for each in listed if isinstance(branch := resolved(each, root), dict)]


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

        return rewrite(node, change)

    try:
        result: Schema = inline(schema, ())
    except RecursionError:
        return schema
    return result


def types_of(schema: Any) -> set[str]:
    """The JSON types that a schema names; empty if it names none."""
    if not isinstance(schema, Mapping):
        return set()
    own = schema.get("type", [])
    branches = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    return {own} if isinstance(own, str) else set(own).union(*map(types_of, branches))
