"""A tool's JSON Schema in a form that every model provider takes.

What a provider can't take as a keyword is said in the description. Arguments are still checked
against the tool's own schema, so nothing that is left out here goes unenforced.
"""

import json
from collections.abc import Collection
from copy import deepcopy
from typing import Any

from .schema import Schema, branches_of, resolved, rewrite, types_of

_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_SHAPE = {"type", "description", "properties", "required", "items", "anyOf", "enum"}
_NOT_DESCRIBED = {
    *("title", "$schema", "$id", "$comment", "$defs", "definitions"),
    *("additionalProperties", "discriminator", "prefixItems"),
}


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


def strict(schema: Schema) -> Schema:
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


def portable(schema: Schema) -> Schema:
    """For any client, in any mode: LangChain turns strict mode on by itself for structured output,
    and then only makes the arguments at the top required."""

    def narrow(node: Schema) -> Schema:
        """For Gemini, whose enums hold only strings."""
        return _only(node, _SHAPE if node.get("type") == "string" else _SHAPE - {"enum"})

    top: Schema = rewrite(strict(schema), narrow)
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
