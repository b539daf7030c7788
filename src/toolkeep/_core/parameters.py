"""Turns what a model sent into a tool's arguments, or into an error it can act on."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, PydanticUserError, ValidationError

from .call import Call
from .errors import ConfigError, ToolError
from .handle import Handle, handle_types, handles_in
from .limits import TOO_DEEP, excess
from .schema import Schema, closed, resolved, simplified, types_of

FIELD_PREFIX = "toolkeep__"
_PLAIN_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool}


@dataclass(frozen=True, eq=False, repr=False)
class ValidCall(Call):
    """A call whose `args` are plain, valid values, with the objects that the function gets."""

    kwargs: Any = None
    handles: tuple[Handle, ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and (self.name, self.args) == (other.name, other.args)

    def __repr__(self) -> str:
        return repr(Call(self.name, self.args))


class Parameters:
    """A pydantic model or a JSON Schema, behind one `parse`."""

    def __init__(self, source: type[BaseModel] | Mapping[str, Any]) -> None:
        self.handle_types: set[type[Handle]] = set()
        self._model: type[BaseModel] | None = None
        self._defaults: dict[str, Any] = {}
        if isinstance(source, type) and issubclass(source, BaseModel):
            self._from_model(source)
        elif isinstance(source, Mapping):
            self._from_schema(source)
        else:
            raise ConfigError("a tool's parameters are a pydantic model or a JSON Schema")
        if self.schema["type"] != "object":
            raise ConfigError("a tool's JSON Schema must have the type 'object'")
        self._as_is = {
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
        # Nested models refuse unknown keys too, as the schema says, unless one of them allows any.
        is_open = "'extra_fields_behavior': 'allow'" in str(model.__pydantic_core_schema__)
        self._extra: Literal["forbid"] | None = None if is_open else "forbid"
        for name, field in model.model_fields.items():
            if any(handle_types(field.annotation)) and not field.is_required():
                # pydantic doesn't validate defaults, and a default path must become a handle too.
                key = field.validation_alias if isinstance(field.validation_alias, str) else name
                self._defaults[key] = field.get_default(call_default_factory=True)

    def _from_schema(self, schema: Mapping[str, Any]) -> None:
        import jsonschema  # slow to import, and typed functions never need it
        import referencing

        checker = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            checker.check_schema(dict(schema))
        except jsonschema.SchemaError as error:
            raise ConfigError(f"not a valid JSON Schema: {error.message}") from error
        self.schema = closed(schema)
        # An empty registry, so that a remote $ref is never fetched.
        self._validator = checker(self.schema, registry=referencing.Registry())
        for name, child in self.schema["properties"].items():
            if isinstance(child, Mapping) and child.get("default") is not None:
                self._defaults[name] = child["default"]

    def parse(self, call: Call) -> ValidCall:
        problems: list[str] = []
        try:
            args = dict(_as_mapping(call.args))
            if not self._as_is.issuperset(zip(args, map(type, args.values()), strict=True)):
                args = _tidy(args, self.schema, self.schema)
                problems += self._unknown(args)
            if self._defaults:
                args = _tidy(self._defaults, self.schema, self.schema) | args
            if self._model is None:
                problems += self._schema_problems(args)
                valid = ValidCall(call.name, args, args)
            else:
                parsed = self._model.model_validate(args, extra=self._extra, strict=False)
                kwargs = {
                    name.removeprefix(FIELD_PREFIX): value for name, value in vars(parsed).items()
                } | (parsed.model_extra or {})
                plain = parsed.model_dump(by_alias=True, warnings=False)
                valid = ValidCall(call.name, plain, kwargs, tuple(handles_in([*kwargs.values()])))
        except ValidationError as error:
            problems += [_describe(e) for e in error.errors() if not _is_unknown(e)]
        except ToolError as error:
            problems = [error.message]
        except RecursionError:  # in JSON text
            problems = [TOO_DEEP]
        if problems:
            raise ToolError(
                f"invalid arguments for {call.name}: {'; '.join(problems[:10])}. "
                f"It accepts: {self._accepted()}"
            )
        return valid

    def _unknown(self, args: Mapping[str, Any]) -> Iterable[str]:
        if (
            self.schema.get("additionalProperties") is False
            and "patternProperties" not in self.schema
        ):
            for name in args:
                if name not in self.schema["properties"]:
                    yield f"unknown argument {name!r:.100}"

    def _schema_problems(self, args: Any) -> Iterable[str]:
        for error in self._validator.iter_errors(args):
            place = ".".join(map(str, error.path))
            if place or error.validator != "additionalProperties" or not any(self._unknown(args)):
                yield f"{place}: {error.message:.300}" if place else f"{error.message:.300}"

    def _accepted(self) -> str:
        required = self.schema.get("required", [])
        parts = []
        for name, child in self.schema["properties"].items():
            kinds = " or ".join(sorted(types_of(resolved(child, self.schema)) - {"null"})) or "any"
            parts.append(f"{name} ({kinds}{', required' if name in required else ''})")
        is_closed = self.schema.get("additionalProperties") is False
        return ", ".join(parts) or ("no arguments" if is_closed else "what its schema says")


def _as_mapping(args: object) -> Mapping[str, Any]:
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


def _tidy(value: Any, schema: Any, root: Schema) -> Any:
    """Read the slips that have one meaning: "2", "true", a list sent as JSON text, a null."""
    if isinstance(value, Handle):
        return str(value)
    schema = resolved(schema, root)
    if not isinstance(schema, dict):
        return value
    branches = [resolved(b, root) for b in (*schema.get("anyOf", ()), *schema.get("oneOf", ()))]
    kinds = types_of(schema).union(*map(types_of, branches))
    if isinstance(value, str):
        if not kinds or "string" in kinds:
            return value
        try:
            word = value.strip().lower()
            value = json.loads(word if word in ("true", "false", "null") else value)
        except ValueError:
            return value
    elif type(value) is int and kinds - {"null"} == {"string"}:
        return str(value)
    if isinstance(value, list):
        schema = next((branch for branch in branches if "items" in branch), schema)
        return [_tidy(item, schema.get("items"), root) for item in value]
    if isinstance(value, Mapping):
        return _tidy_object(value, next((b for b in branches if _fits(value, b)), schema), root)
    return value


def _fits(value: Mapping[str, Any], branch: Any) -> bool:
    """Whether an object has this branch's keys, and its tag if it has one."""
    known = branch.get("properties", {}) if isinstance(branch, dict) else {}
    return all(
        name in known
        and (not isinstance(known[name], dict) or known[name].get("const", item) == item)
        for name, item in value.items()
    )


def _tidy_object(value: Mapping[str, Any], schema: Schema, root: Schema) -> Any:
    known, required = schema.get("properties", {}), schema.get("required", [])
    return {
        name: _tidy(item, known.get(name), root)
        for name, item in value.items()
        if item is not None
        or name in required
        or name not in known
        or "null" in types_of(known[name])
    }


def _is_unknown(error: Mapping[str, Any]) -> bool:
    return error["type"] == "extra_forbidden" and len(error["loc"]) == 1


def _describe(error: Mapping[str, Any]) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"missing argument {place!r}"
    if error["type"] == "string_type":
        return f"{place}: send a string, not a {type(error['input']).__name__}"
    if error["type"] == "string_unicode":
        return f"{place}: it holds a lone surrogate; send whole characters"
    return f"{place}: {error['msg']}" if place else str(error["msg"])
