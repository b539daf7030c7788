"""Reads a function's signature and docstring, to make a tool of it."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, Field, PydanticUserError, create_model

from .call import CallContext
from .errors import ConfigError
from .handle import Handle
from .parameters import FIELD_PREFIX


class Injected:
    """A parameter of a subclass gets its value from the runtime, and the model never sees it."""


def source_of(function: Any) -> Any:
    """The plain function behind a partial, a wrapper or a callable object."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__


def docstring_of(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """What it says of the function, and of each parameter."""
    source = source_of(function)
    text = (source.__doc__ and inspect.getdoc(source)) or inspect.getdoc(function) or ""
    doc = docstring_parser.parse(text)
    sections = [
        f"{part.args[0].title()}: {part.description}"
        for part in doc.meta
        if part.args and part.description and part not in (*doc.params, *doc.raises)
    ]
    summary = "\n".join([(doc.description or "").strip(), *sections]).strip()
    notes = {each.arg_name: " ".join((each.description or "").split()) for each in doc.params}
    return summary, notes


def model_of(
    function: Callable[..., Any], title: str, notes: Mapping[str, str], names: Mapping[str, Any]
) -> type[BaseModel]:
    """The parameters that a model sets. `names` are those that annotations may use."""
    fields: dict[str, Any] = {}
    bound = function.keywords if isinstance(function, partial) else ()  # not the model's to set
    contexts, injected = injected_into(function)
    skipped = {*contexts, *injected, *bound}
    for name, parameter in _signature(function).parameters.items():
        if name in skipped:
            continue
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ConfigError(f"{title}: {parameter} can't be passed by name")
        if parameter.annotation is parameter.empty:
            raise ConfigError(f"{title}: the parameter {name} needs a type annotation")
        try:  # one by one, since the others may name types that exist only for a type checker
            holder = SimpleNamespace(__annotations__={name: parameter.annotation})
            hint = get_type_hints(holder, dict(names), include_extras=True)[name]
        except NameError as error:
            raise ConfigError(f"{title}: can't resolve the type of {name}: {error}") from error
        bare, *extras = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        note = next((extra for extra in extras if isinstance(extra, str)), notes.get(name))
        default = ... if parameter.default is parameter.empty else parameter.default
        if isinstance(default, Handle):
            default = str(default)
        # Names such as `schema` and `_id` are pydantic's own, so each field goes by an alias.
        named = Field(alias=name, description=note) if note else Field(alias=name)
        fields[f"{FIELD_PREFIX}{name}"] = (Annotated[bare, named, *extras], default)
    try:
        return create_model(title, **fields)
    except PydanticUserError as error:
        raise ConfigError(f"{title}: {error}") from error


def injected_into(function: Callable[..., Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the parameters that take the `CallContext`, and of those that are `Injected`."""
    try:
        parameters = _signature(function).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return (), ()
    contexts = tuple(p.name for p in parameters if _is_context(p.annotation))
    classes = [p for p in parameters if type(p.annotation) is type]
    return contexts, tuple(p.name for p in classes if issubclass(p.annotation, Injected))


def _is_context(annotation: object) -> bool:
    unresolved = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(unresolved, str):
        return bool(re.search(r"\bCallContext\b", unresolved))
    return CallContext in (annotation, *get_args(annotation))


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # it evaluates annotations, whose names may not exist here
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)
