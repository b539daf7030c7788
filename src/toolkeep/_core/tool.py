"""A tool, and the decorator that makes one from a function's signature and docstring."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints, overload

import docstring_parser
from pydantic import BaseModel, Field, PydanticUserError, create_model

from .call import Call, CallContext, Tier
from .errors import ConfigError, ToolError
from .handle import Handle
from .parameters import FIELD_PREFIX, Parameters, as_mapping
from .schema import Schema

DEFAULT_TIMEOUT = 60.0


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


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model may call, with its arguments as keywords.

    `parameters` is a pydantic model or a JSON Schema. `timeout` is the deadline in seconds.
    """

    name: str
    description: str
    parameters: type[BaseModel] | Mapping[str, Any]
    function: Callable[..., Any]
    _: KW_ONLY
    tier: Tier = Tier.SIDE_EFFECTING
    timeout: float = DEFAULT_TIMEOUT
    _spec: "ToolSpec" = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ConfigError(f"a tool's name is 1 to 64 letters, digits, _ or -: {self.name!r}")
        if not callable(self.function):
            raise ConfigError(f"{self.name}: the function is not callable")
        source = source_of(self.function)
        if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
            raise ConfigError(f"{self.name}: a tool returns its result; to stream, use progress")
        if self.tier not in list(Tier):
            raise ConfigError(f"{self.name}: the tier is one of {', '.join(Tier)}")
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout < math.inf:
            raise ConfigError(f"{self.name}: the timeout is a number of seconds above 0")
        parameters = Parameters(self.parameters)
        if self.tier == Tier.READ_ONLY and any(kind._writes for kind in parameters.handle_types):
            raise ConfigError(f"{self.name} takes a WritePath, so it can't be read-only")
        object.__setattr__(self, "tier", Tier(self.tier))
        object.__setattr__(self, "_spec", ToolSpec(parameters, *injected_into(self.function)))

    @property
    def schema(self) -> Schema:
        """The JSON Schema of the arguments."""
        return deepcopy(self._spec.parameters.schema)


@dataclass(frozen=True)
class ToolSpec:
    """What the runtime knows of a tool, beyond its public fields."""

    parameters: Parameters
    context_names: tuple[str, ...]
    injected_names: tuple[str, ...]
    checks_own_deadline: bool = False
    counterparts: frozenset[str] = frozenset()  # the built-in tools whose rights it has
    twin: "Twin | None" = None
    implies: Callable[[Mapping[str, Any]], list[tuple[Tool, Call]]] | None = None
    async_function: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Twin:
    """How a tool of another style spells the plain ones."""

    plain: Mapping[str, Tool]
    calls: Callable[[Mapping[str, Any]], list[Call]]  # the plain ones that its arguments stand for
    # For a tool whose tier depends on its arguments, as they were sent: the one to run.
    variant: Callable[[Mapping[str, Any]], Tool] | None = None
    # Where the plain call's preview won't do: the patch that its arguments stand for.
    patch: Callable[[Mapping[str, Any]], Any] | None = None
    anthropic_type: str | None = None


def plain_calls(tool: Tool, call: Call) -> list[tuple[Tool, Call]]:
    """The calls of other built-in tools whose work this one does, and whose rules hold for it."""
    spec = spec_of(tool)
    if twin := spec.twin:
        return [(twin.plain[each.name], each) for each in twin.calls(call.args)]
    return spec.implies(call.args) if spec.implies else []


def rights_for(tool: Tool, call: Call) -> frozenset[str]:
    """The names under which the settings know a call."""
    spec, names = spec_of(tool), frozenset(each.name for each, _ in plain_calls(tool, call))
    return (names or spec.counterparts) if spec.counterparts else names | {tool.name}


def variant_for(tool: Tool, args: object) -> Tool:
    twin = spec_of(tool).twin
    if twin and twin.variant:
        with suppress(ToolError, RecursionError):  # the call will fail
            return twin.variant(as_mapping(args))
    return tool


def spec_of(tool: Tool) -> ToolSpec:
    return tool._spec


def _amended(tool: Tool, **changes: Any) -> Tool:
    object.__setattr__(tool, "_spec", replace(spec_of(tool), **changes))
    return tool


def checks_own_deadline(built_in: Tool) -> Tool:
    """Mark a tool that checks its own deadline, and is quicker than a hop to a thread."""
    return _amended(built_in, checks_own_deadline=True)


def stands_for(stand_in: Tool, *counterparts: str) -> Tool:
    """A tool that has the rights of these built-in ones, and no more."""
    return _amended(copy(stand_in), counterparts=frozenset(counterparts))


def implying(tool: Tool, calls: Callable[[Mapping[str, Any]], list[tuple[Tool, Call]]]) -> Tool:
    """Mark a tool that, with some arguments, also does the work of another."""
    return _amended(tool, implies=calls)


def as_twin(tool: Tool, twin: Twin) -> Tool:
    return _amended(tool, counterparts=frozenset(twin.plain), twin=twin)


def also_async(tool: Tool, function: Callable[..., Any]) -> Tool:
    """Give a tool a second function, with the same parameters, for calls from an event loop."""
    return _amended(tool, async_function=function)


def with_function(tool: Tool, function: Callable[..., Any]) -> Tool:
    """A tool with the same name, parameters and rights, that does its work another way."""
    twin = copy(tool)
    object.__setattr__(twin, "function", function)
    contexts, injected = injected_into(function)
    return _amended(twin, context_names=contexts, injected_names=injected, async_function=None)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    tier: Tier = Tier.SIDE_EFFECTING,
    timeout: float = DEFAULT_TIMEOUT,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    tier: Tier = Tier.SIDE_EFFECTING,
    timeout: float = DEFAULT_TIMEOUT,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a `Tool` from a typed function, plain or async, and its docstring."""

    nearby = dict(sys._getframe(1).f_locals)  # for annotations that name a local type

    def build(function: Callable[..., Any]) -> Tool:
        if not callable(function):
            raise ConfigError("@tool takes a function; give a name as @tool(name=...)")
        title = name or getattr(function, "__name__", "")
        summary, notes = docstring_of(function)
        text = description or summary
        if not text:
            raise ConfigError(f"{title} needs a docstring: the model chooses tools by it")
        names = getattr(source_of(function), "__globals__", {}) | nearby
        model = model_of(function, title, notes, names)
        return Tool(title, text, model, function, tier=tier, timeout=timeout)

    return build if function is None else build(function)
