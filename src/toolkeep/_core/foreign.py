"""What the adapters share: other frameworks' tools, and signatures for those that need one."""

import base64
import inspect
import keyword
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field, create_model

from .call import Image, Result, Tier
from .parameters import FIELD_PREFIX, Effects, ForeignSchema
from .schema import Schema, resolved, types_of
from .tool import Tool, also_async

T = TypeVar("T")
_PYTHON_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": None,
}


@dataclass(frozen=True)
class ForeignResult(Result):
    """A result, with the framework's own form of it for the adapter of that framework."""

    original: Any = field(default=None, repr=False)


class ForeignFunction(ABC, Generic[T]):
    """Calls another framework's tool. It is the `function` of the `Tool` that stands for that."""

    def __init__(self, original: T, *, return_direct: bool, is_async: bool) -> None:
        self.original = original
        self.return_direct = return_direct
        self.is_async = is_async  # whether it has async code of its own, which can be cancelled

    @abstractmethod
    def __call__(self, /, *args: Any, **arguments: Any) -> Any: ...

    @abstractmethod
    async def acall(self, /, *args: Any, **arguments: Any) -> ForeignResult: ...

    def as_tool(
        self,
        name: str,
        description: str | None,
        schema: Mapping[str, Any],
        tier: Tier,
        timeout: float,
        effects: Effects | None,
    ) -> Tool:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)  # no provider takes all of a space, . and /
        parameters = ForeignSchema(schema, effects or {})
        tool = Tool(name, description or name, parameters, self, tier=tier, timeout=timeout)
        return also_async(tool, self.acall) if self.is_async else tool


def returns_direct(tool: Tool) -> bool:
    return isinstance(tool.function, ForeignFunction) and tool.function.return_direct


def image_from_base64(data: str, media_type: str) -> Image:
    return Image(base64.b64decode(data), media_type)


def describe(function: Callable[..., Any], name: str, description: str, schema: Schema) -> None:
    """Give a function that takes `*args, **kwargs` the name, signature and docstring of a tool."""
    notes = [
        f"    {argument}: {child['description']}"
        for argument, child in _arguments(schema).items()
        if "description" in child
    ]
    function.__name__ = function.__qualname__ = name.replace("-", "_")
    function.__doc__ = "\n".join([description, "", "Args:", *notes]) if notes else description
    vars(function)["__signature__"] = _signature(schema)


def by_name(schema: Schema, positional: tuple[Any, ...]) -> dict[str, Any]:
    """Positional arguments by name. Those that are too many get names that no tool takes."""
    names = list(_arguments(schema)) if positional else []
    surplus = (f"#{number + 1}" for number in range(len(names), len(positional)))
    return dict(zip([*names, *surplus], positional, strict=False))


def as_model(name: str, shown: Callable[[], Schema]) -> type[BaseModel]:
    """A class with a field for each argument, whose JSON Schema is whatever `shown` returns.

    It checks next to nothing, since the registry checks each call.
    """

    class Arguments(BaseModel, extra="allow", defer_build=True):
        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> Schema:
            return shown()

    schema = shown()
    fields: dict[str, Any] = {}
    for argument, child in _arguments(schema).items():
        default = ... if argument in schema.get("required", ()) else child.get("default")
        # FastMCP reads text as JSON for any field that is not a plain `str`.
        kind = str if types_of(child) - {"null"} == {"string"} else Any
        field = Field(default, alias=argument, description=child.get("description"))
        fields[_field_name(argument)] = (kind, field)
    return create_model(name, __base__=Arguments, **fields)


def _field_name(argument: str) -> str:
    is_taken = argument.startswith(("_", "model_")) or hasattr(BaseModel, argument)
    return FIELD_PREFIX + argument if is_taken else argument


def _arguments(schema: Schema) -> dict[str, Schema]:
    """The required ones first, as in a signature."""
    required = schema.get("required", ())
    names = sorted(schema["properties"], key=lambda name: name not in required)
    children = (schema["properties"][name] for name in names)
    return {
        name: resolved(child, schema) | child if isinstance(child, dict) else {}
        for name, child in zip(names, children, strict=True)
    }


def _signature(schema: Schema) -> inspect.Signature:
    arguments, parameters = _arguments(schema), []
    for name, child in arguments.items():
        if name.isidentifier() and not keyword.iskeyword(name):
            is_required = name in schema.get("required", ())
            parameter = inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if is_required else child.get("default"),
                annotation=_annotation(child),
            )
            parameters.append(parameter)
    if len(parameters) < len(arguments):  # a name such as `from`
        named = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
        parameters = [*named, inspect.Parameter("_others", inspect.Parameter.VAR_KEYWORD)]
    return inspect.Signature(parameters, return_annotation=str)


def _annotation(schema: Schema) -> Any:
    kinds = [kind for name, kind in _PYTHON_TYPES.items() if name in types_of(schema)]
    return reduce(operator.or_, kinds) if kinds else Any
