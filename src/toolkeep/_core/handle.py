"""What makes a parameter a declared effect."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, get_args

from pydantic import BaseModel
from pydantic_core import core_schema

from .limits import SCALARS


class Handle:
    """A string from the model that names something on the machine.

    The policy judges it before the tool runs, and the tool reaches the thing only through it.
    """

    _writes: ClassVar[bool] = False

    def __init__(self, value: str) -> None:
        self._value = value

    def __str__(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._value!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            cls,
            core_schema.str_schema(),
            serialization=core_schema.to_string_ser_schema(when_used="always"),
        )


def handles_in(value: object) -> Iterator[Handle]:
    """Every handle in validated arguments, however deep."""
    if isinstance(value, Handle):
        yield value
    elif isinstance(value, (list, tuple, set, frozenset)):
        for item in value:
            if not isinstance(item, SCALARS):
                yield from handles_in(item)
    elif isinstance(value, Mapping):
        yield from handles_in([*value.keys(), *value.values()])
    elif isinstance(value, BaseModel):
        yield from handles_in(dict(value))
    elif is_dataclass(value):
        yield from handles_in([getattr(value, field.name) for field in fields(value)])


def handle_types(part: object) -> Iterator[type[Handle]]:
    """The handle classes in an annotation, or anywhere in a pydantic core schema."""
    if isinstance(part, type) and issubclass(part, Handle):
        yield part
    if isinstance(part, dict):
        part = list(part.values())
    for item in part if isinstance(part, list) else get_args(part):
        yield from handle_types(item)
