"""Reads JSON Schemas, and rewrites a tool's in a form that every model provider takes.

What a provider can't take as a keyword is said in the description. Arguments are still checked
against the tool's own schema, so nothing that is left out here goes unenforced.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from typing import Any

Schema = dict[str, Any]

_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties")
_MAX_TOP_REFERENCES = 8
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_SHAPE = {"type", "description", "properties", "required", "items", "anyOf", "enum"}
_NOT_DESCRIBED = {
    *("title", "$schema", "$id", "$comment", "$defs", "definitions"),
    *("additionalProperties", "discriminator", "prefixItems"),
}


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


def _general(schema: Schema) -> Schema:
    """One object at the top, and `items` in each array."""

    def with_items(node: Schema) -> Schema:
        if node.get("type") == "array":
            node.setdefault("items", {})
        return node

    top = deepcopy(schema)
    if top.keys() & {"allOf", "anyOf", "oneOf"}:
        top = _one_object(top, top)
    result: Schema = rewrite(top, with_items)
    return result


def strict_schema(schema: Schema) -> Schema:
    """For the strict modes of OpenAI, Anthropic and Bedrock.

    Every argument is required, and null stands for "left out". One that has a default is not made
    nullable: Claude takes only 16 nullable arguments in a request.
    """

    def close(node: Schema) -> Schema:
        if "properties" in node:
            for name, child in node["properties"].items():
                sent_anyway = child.get("default") is not None
                if name not in node.get("required", ()) and not sent_anyway:
                    node["properties"][name] = _nullable(child)
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        return _only(node, {*_SHAPE, "additionalProperties"})

    result: Schema = rewrite(_plain(schema), close)
    return result


def portable_schema(schema: Schema) -> Schema:
    """For any client, in any mode: LangChain turns strict mode on by itself for structured output,
    and then only makes the arguments at the top required."""

    def narrow(node: Schema) -> Schema:
        """For Gemini, whose enums hold only strings."""
        return _only(node, _SHAPE if node.get("type") == "string" else _SHAPE - {"enum"})

    top: Schema = rewrite(strict_schema(schema), narrow)
    for child in top["properties"].values():
        if "anyOf" in child and (kinds := types_of(child) - {"null"}) != {"string"}:
            # Ollama's client drops `anyOf`.
            said = f"{child.get('description', '')} ({' or '.join(sorted(kinds))})"
            child["description"] = said.lstrip()
    return top | {"required": _plain(schema)["required"]}


def _plain(schema: Schema) -> Schema:
    """Without references, `allOf` and `oneOf`; each part has one type or is an `anyOf`."""
    top = _general(schema)
    properties = {name: _plain_part(child, top, ()) for name, child in top["properties"].items()}
    required = [name for name in top.get("required", ()) if name in properties]
    return {"type": "object", "properties": properties, "required": required}


def _plain_part(part: Any, root: Schema, inside: tuple[str, ...]) -> Schema:
    node = dict(part) if isinstance(part, dict) else {}
    if reference := node.pop("$ref", None):
        if reference in inside:
            return _as_json_text(node, "the same fields as the object around it")
        target = resolved({"$ref": reference}, root) if reference.startswith("#") else {}
        merged = (target if isinstance(target, dict) else {}) | node
        return _plain_part(merged, root, (*inside, reference))
    if "allOf" in node or ("properties" in node and branches_of(node, root)):
        node = _one_object(node, root)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if not (alternatives := _alternatives(node)):
        return _plain_value(node, root, inside)
    flat: list[Schema] = []
    for branch in (_plain_part(each, root, inside) for each in alternatives):
        flat += branch.get("anyOf", [branch])
    notes = {key: node[key] for key in ("description", "default") if key in node}
    return flat[0] | notes if len(flat) == 1 else {"anyOf": flat} | notes


def _alternatives(node: Schema) -> list[Any]:
    """The schemas of one type each that a union, a list of types or an untyped part stands for."""
    own = ("anyOf", "oneOf", "description", "default")
    shared = {key: value for key, value in node.items() if key not in own}
    if listed := [*node.get("anyOf", ()), *node.get("oneOf", ())]:
        return [each if each == {"type": "null"} else shared | _schema(each) for each in listed]
    kinds = node.get("type") or _implied_types(node)
    if isinstance(kinds, str):
        return []
    return [_of_type(shared, kind) for kind in kinds]


def _schema(part: Any) -> Schema:
    return part if isinstance(part, dict) else {}


def _implied_types(node: Schema) -> list[str]:
    if "properties" in node or "items" in node:
        return ["object" if "properties" in node else "array"]
    values = node.get("enum") or ["", 0.0, True]
    return list(dict.fromkeys(_JSON_TYPES.get(type(value), "object") for value in values))


def _of_type(node: Schema, kind: str) -> Schema:
    if kind == "null":
        return {"type": "null"}
    if "enum" not in node:
        return node | {"type": kind}
    names = {kind, "integer"} if kind == "number" else {kind}
    values = [value for value in node["enum"] if _JSON_TYPES.get(type(value), "object") in names]
    return node | {"type": kind, "enum": values}


def _plain_value(node: Schema, root: Schema, inside: tuple[str, ...]) -> Schema:
    if node["type"] == "object":
        if not node.get("properties"):
            return _as_json_text(node, "any keys")
        children = node["properties"].items()
        node["properties"] = {name: _plain_part(child, root, inside) for name, child in children}
    elif node["type"] == "array":
        items = node.get("items")
        in_order = items if isinstance(items, list) else node.get("prefixItems", [])
        distinct = [each for index, each in enumerate(in_order) if each not in in_order[:index]]
        node["items"] = _plain_part({"anyOf": distinct} if distinct else items, root, inside)
    return node


def _one_object(node: Schema, root: Schema) -> Schema:
    """A schema made of parts as one, which takes whatever any of them does."""
    merged = {key: value for key, value in node.items() if key not in ("allOf", "anyOf", "oneOf")}
    parts = [_schema(resolved(part, root)) for part in node.get("allOf", ())]
    properties = dict(node.get("properties", {}))
    required = list(node.get("required", ()))
    for part in parts:
        merged = part | merged
        required += part.get("required", ())
    for part in (*parts, *branches_of(node, root)):
        for name, child in part.get("properties", {}).items():
            known = properties.setdefault(name, child)
            if known != child and part not in parts:
                properties[name] = {"anyOf": [known, child]}
    if properties:
        merged |= {"properties": properties, "required": list(dict.fromkeys(required))}
    return merged


def _as_json_text(node: Schema, keys: str) -> Schema:
    """An object whose keys can't be listed travels as a string, which `coerced` reads back."""
    description = f"{node.get('description', '')} (a JSON object as a string, with {keys})"
    return {"type": "string", "description": description.lstrip()}


def _nullable(node: Schema) -> Schema:
    if "null" in types_of(node):
        return node
    inner = dict(node)
    notes: Schema = {key: inner.pop(key) for key in ("description", "default") if key in inner}
    return {"anyOf": [*inner.get("anyOf", [inner]), {"type": "null"}], **notes}


def _only(node: Schema, keywords: Collection[str]) -> Schema:
    """A schema with only these keywords, whose description says the rest."""
    kept = {key: value for key, value in node.items() if key in keywords}
    notes = [
        f"{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in node.items()
        if key not in kept and key not in _NOT_DESCRIBED and value is not None
    ]
    if notes:
        kept["description"] = f"{node.get('description', '')} ({', '.join(notes)})".lstrip()
    return kept
