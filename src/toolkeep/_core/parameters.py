"""Turns what a model sent, slips and all, into a tool's arguments or an error it can act on."""

import json
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError

from .call import Call
from .errors import ConfigError, ToolError
from .handle import Handle, handle_types, handles_in
from .limits import TOO_DEEP, excess
from .schema import Schema, branches_of, closed, resolved, simplified, types_of

KeyPath = tuple[str | int, ...]

Effects = Mapping[str, type[Handle]]

FIELD_PREFIX = "toolkeep__"
_MAX_PROBLEMS = 10
_PLAIN_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool}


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


@dataclass(frozen=True, eq=False, repr=False)
class ValidCall(Call):
    """A call whose `args` are plain, valid values, with the objects that the function gets."""

    kwargs: Any = None
    handles: tuple[Handle, ...] = ()
    effects: Effects = field(default_factory=dict)  # of a foreign tool, which takes no handles

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and (self.name, self.args) == (other.name, other.args)

    def __repr__(self) -> str:
        return repr(Call(self.name, self.args))


class ForeignSchema(dict[str, Any]):
    """The JSON Schema of another library's tool, and which of its arguments the policy judges.

    Such a tool gets plain values. It has its own defaults, so only a path's is filled in.
    """

    def __init__(self, schema: Mapping[str, Any], effects: Effects) -> None:
        super().__init__(schema)
        self.effects = dict(effects)


class Parameters:
    """A pydantic model or a JSON Schema, behind one `parse`."""

    def __init__(self, source: type[BaseModel] | Mapping[str, Any]) -> None:
        self.handle_types: set[type[Handle]] = set()
        self._model: type[BaseModel] | None = None
        self._effects: Effects | None = None
        self._defaults: dict[str, Any] = {}
        if isinstance(source, type) and issubclass(source, BaseModel):
            self._from_model(source)
        elif isinstance(source, Mapping):
            self._from_schema(source)
        else:
            raise ConfigError("a tool's parameters are a pydantic model or a JSON Schema")
        if self.schema["type"] != "object":
            raise ConfigError("a tool's JSON Schema must have the type 'object'")
        if isinstance(source, ForeignSchema):
            self._declare(source.effects)
        self._defaults = coerced(self._defaults, self.schema, self.schema)
        # Arguments that all have one of these names and types need no coercion.
        self._plain = {
            (name, _PLAIN_TYPES[kind])
            for name, child in self.schema["properties"].items()
            for kind in types_of(child) & _PLAIN_TYPES.keys()
        }

    def _from_model(self, model: type[BaseModel]) -> None:
        try:
            self.schema: Schema = closed(simplified(model.model_json_schema()))
        except PydanticUserError as error:
            raise ConfigError(f"the parameters have no JSON Schema: {error}") from error
        self._model = model
        self.handle_types = set(handle_types(model.__pydantic_core_schema__))
        for name, info in model.model_fields.items():
            if any(handle_types(info.annotation)) and not info.is_required():
                # pydantic doesn't validate defaults, and a default path must become a handle too.
                key = info.validation_alias if isinstance(info.validation_alias, str) else name
                self._defaults[key] = info.get_default(call_default_factory=True)

    def _from_schema(self, schema: Mapping[str, Any]) -> None:
        import jsonschema  # slow to import, and typed functions never need it
        import referencing

        checker = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            checker.check_schema(dict(schema))
        except jsonschema.SchemaError as error:
            raise ConfigError(f"not a valid JSON Schema: {error.message}") from error
        self.schema = closed(schema, nested=not isinstance(schema, ForeignSchema))
        # An empty registry, so that a remote $ref is never fetched.
        self._validator = checker(self.schema, registry=referencing.Registry())
        for name, child in self.schema["properties"].items():
            if isinstance(child, Mapping) and child.get("default") is not None:
                self._defaults[name] = child["default"]

    def _declare(self, effects: Effects) -> None:
        properties = self.schema["properties"]
        for name, kind in effects.items():
            if name not in properties:
                known = ", ".join(properties) or "none"
                raise ConfigError(f"effects names {name!r}, but the tool's arguments are: {known}")
            if not (isinstance(kind, type) and issubclass(kind, Handle)):
                raise ConfigError(
                    f"the effect of {name} is ReadPath, WritePath, ShellCommand or Url"
                )
        self._effects = effects
        self.handle_types = set(effects.values())

    def parse(self, call: Call) -> ValidCall:
        problems: list[str] = []
        try:
            sent = dict(as_mapping(call.args))
            if not self._plain.issuperset(zip(sent, map(type, sent.values()), strict=True)):
                sent = coerced(sent, self.schema, self.schema)
                problems += self._unknown(sent)
            if self._model is None:
                valid = self._plain_call(call.name, sent)
                problems += self._schema_problems(valid.kwargs)
            else:
                valid = self._typed_call(call.name, self._model, sent)
        except ValidationError as error:
            problems += [_describe(e) for e in error.errors() if e["type"] != "extra_forbidden"]
            problems = problems or [_describe(e) for e in error.errors()]
        except ToolError as error:
            problems.append(error.message)
        except RecursionError:  # in JSON text
            problems = [TOO_DEEP]
        if problems:
            raise ToolError(
                f"invalid arguments for {call.name}: {'; '.join(problems[:_MAX_PROBLEMS])}. "
                f"It accepts: {self._accepted()}"
            )
        return valid

    def _typed_call(self, name: str, model: type[BaseModel], sent: dict[str, Any]) -> ValidCall:
        parsed = model.model_validate(self._with_defaults(sent), strict=False)
        kwargs = {key.removeprefix(FIELD_PREFIX): value for key, value in vars(parsed).items()}
        kwargs |= parsed.model_extra or {}
        args = parsed.model_dump(by_alias=True, warnings=False)
        return ValidCall(name, args, kwargs, tuple(handles_in([*kwargs.values()])))

    def _plain_call(self, name: str, sent: dict[str, Any]) -> ValidCall:
        args = self._with_defaults(sent)
        if self._effects is None:
            return ValidCall(name, args, args)
        return ValidCall(name, args, sent, tuple(_handles_for(args, self._effects)), self._effects)

    def _with_defaults(self, sent: dict[str, Any]) -> dict[str, Any]:
        # A copy, since a tool may change a list that it is given.
        return deepcopy(self._defaults) | sent if self._defaults else sent

    def _unknown(self, args: Mapping[str, Any]) -> Iterable[str]:
        for path in unknown_keys(args, self.schema, self.schema):
            yield f"unknown argument {'.'.join(map(str, path))!r:.100}"

    def _schema_problems(self, args: Any) -> Iterable[str]:
        for error in self._validator.iter_errors(args):
            if error.validator == "additionalProperties" and any(self._unknown(args)):
                continue  # said already
            place = ".".join(map(str, error.path))
            yield f"{place}: {error.message:.300}" if place else f"{error.message:.300}"

    def _accepted(self) -> str:
        required = self.schema.get("required", [])
        parts = []
        for name, child in self.schema["properties"].items():
            kinds = " or ".join(sorted(types_of(resolved(child, self.schema)) - {"null"})) or "any"
            parts.append(f"{name} ({kinds}{', required' if name in required else ''})")
        is_closed = self.schema.get("additionalProperties") is False
        return ", ".join(parts) or ("no arguments" if is_closed else "what its schema says")


def _handles_for(args: Mapping[str, Any], effects: Effects) -> Iterator[Handle]:
    for name, kind in effects.items():
        value = args.get(name)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str):
                yield kind(item)
            elif item is not None:  # which the policy could not judge
                raise ToolError(f"{name}: send a string, not a {type(item).__name__}")


def _describe(error: Mapping[str, Any]) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"missing argument {place!r}"
    if error["type"] == "string_type":
        return f"{place}: send a string, not a {type(error['input']).__name__}"
    if error["type"] == "string_unicode":
        return f"{place}: it holds a lone surrogate; send whole characters"
    return f"{place}: {error['msg']}" if place else str(error["msg"])
