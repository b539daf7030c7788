"""Reads the arguments that a model sent, slips and all."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .errors import ToolError
from .handle import Handle
from .limits import excess
from .schema import Schema, branches_of, resolved, types_of

KeyPath = tuple[str | int, ...]


def as_mapping(args: object) -> Mapping[str, Any]:
    if type(args) is dict:
        return args
    for _ in range(2):  # some models encode their arguments twice
        if isinstance(args, str):
            try:
                args = json.loads(args, strict=False) if args.strip() else None
            except ValueError as error:
                raise ToolError(f"they are not valid JSON ({error})") from error
            if problem := excess(args):
                raise ToolError(problem)
    if args is None:
        return {}
    if not isinstance(args, Mapping):
        raise ToolError("they must be one JSON object")
    return args


def coerced(value: Any, schema: Any, root: Schema) -> Any:
    """Read the slips that have one meaning: "2", "true", a list sent as JSON text, a null."""
    if isinstance(value, Handle):
        return str(value)
    schema = resolved(schema, root)
    if not isinstance(schema, dict):
        return value
    kinds = _kinds(schema, root)
    if isinstance(value, str) and kinds and "string" not in kinds:
        value = _from_text(value)
    elif type(value) is int and kinds - {"null"} == {"string"}:
        return str(value)
    if isinstance(value, list):
        items = _array_schema(schema, root).get("items")
        return [coerced(item, items, root) for item in value]
    if isinstance(value, Mapping):
        return _coerced_object(value, _object_schema(value, schema, root), root)
    return value


def unknown_keys(value: Any, schema: Any, root: Schema, path: KeyPath = ()) -> Iterator[KeyPath]:
    """The keys, however deep, of objects whose schema takes no others than it names."""
    if not isinstance(value, list | Mapping):
        return
    schema = resolved(schema, root)
    if not isinstance(schema, dict):
        return
    if isinstance(value, list):
        array = _array_schema(schema, root)
        first = array.get("prefixItems", [])
        for index, item in enumerate(value):
            child = first[index] if index < len(first) else array.get("items")
            yield from unknown_keys(item, child, root, (*path, index))
        return
    schema = _object_schema(value, schema, root)
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    for key, item in value.items():
        if key not in known and others is False and "patternProperties" not in schema:
            yield (*path, key)
        else:
            yield from unknown_keys(item, known.get(key, others), root, (*path, key))


def _kinds(schema: Schema, root: Schema) -> set[str]:
    return types_of(schema).union(*map(types_of, branches_of(schema, root)))


def _from_text(text: str) -> Any:
    word = text.strip().lower()
    try:
        return json.loads(word if word in ("true", "false", "null") else text)
    except ValueError:
        return text


def _array_schema(schema: Schema, root: Schema) -> Schema:
    """Of a union, its array; nothing if it has several, since we can't tell which is meant."""
    arrays = [branch for branch in branches_of(schema, root) if "array" in types_of(branch)]
    if not arrays:
        return schema
    return arrays[0] if len(arrays) == 1 else {}


def _object_schema(value: Mapping[str, Any], schema: Schema, root: Schema) -> Schema:
    """Of a union, the branch that an object is meant for."""
    objects = [branch for branch in branches_of(schema, root) if "object" in types_of(branch)]
    if not objects or schema.get("properties"):
        return schema
    return max(objects, key=lambda branch: _fit(value, branch))


def _fit(value: Mapping[str, Any], branch: Schema) -> tuple[bool, bool, int]:
    """Whether an object has this branch's tag, and only keys that it takes; and how many."""
    known = branch.get("properties", {})
    shared = value.keys() & known.keys()
    tags = [key for key in shared if isinstance(known[key], dict) and "const" in known[key]]
    has_tags = all(known[key]["const"] == value[key] for key in tags)
    takes_all = len(shared) == len(value) or branch.get("additionalProperties") is not False
    return has_tags, takes_all, len(shared)


def _coerced_object(value: Mapping[str, Any], schema: Schema, root: Schema) -> dict[str, Any]:
    known, required = schema.get("properties", {}), schema.get("required", [])

    def is_left_out(name: str) -> bool:
        """In strict mode, a null stands for an argument that is left out."""
        is_optional = name in known and name not in required
        return value[name] is None and is_optional and "null" not in types_of(known[name])

    return {
        name: coerced(item, known.get(name), root)
        for name, item in value.items()
        if not is_left_out(name)
    }
