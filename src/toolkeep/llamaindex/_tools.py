"""A registry's tools as LlamaIndex tools."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from workflows import Context
from workflows.errors import WorkflowRuntimeError
from workflows.events import Event

from .._runtime import order
from .._runtime.registry import Registry
from .._runtime.waiting import AsyncWaiter, Waiter, drive
from .._values import schema
from .._values.call import Call, CallContext
from .._values.tier import Tier
from .._values.tool import Tool

_ContextFunction = Callable[[Any], Any]


class ToolProgress(Event):
    """Output of a running tool, in the agent's stream of events."""

    tool_name: str
    text: str


class _Function(dict[str, Any]):
    """LlamaIndex's OpenAI client sets `strict` here, but leaves the schema unfit for it."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "strict" and value:
            self["parameters"] = schema.strict(self["parameters"])


@dataclass
class _Metadata(ToolMetadata):
    safety_tier: Tier = Tier.SIDE_EFFECTING
    parameters: dict[str, Any] = field(default_factory=dict)

    def get_parameters_dict(self) -> dict[str, Any]:
        return deepcopy(self.parameters)

    def to_openai_tool(self, skip_length_check: bool = False) -> dict[str, Any]:
        spec = super().to_openai_tool(skip_length_check)
        return spec | {"function": _Function(spec["function"])}


class _RegistryTool(FunctionTool):
    def __init__(
        self, registry: Registry, tool: Tool, context: _ContextFunction | None, strict: bool
    ) -> None:
        def text(*args: Any, **kwargs: Any) -> str:
            return self.call(*args, **kwargs).content

        async def atext(*args: Any, **kwargs: Any) -> str:
            return (await self.acall(*args, **kwargs)).content

        parameters = schema.strict(tool.schema) if strict else tool.schema
        # Some clients read `fn_schema` instead of calling `get_parameters_dict`.
        model = schema.as_model(tool.name, parameters)
        metadata = _Metadata(tool.description, tool.name, model, False, tool.tier, parameters)
        super().__init__(text, metadata, atext)
        self._registry, self._name, self._context = registry, tool.name, context

    def __call__(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.call(*args, **kwargs)

    def call(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return drive(self._through(Waiter(), args, kwargs))

    async def acall(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return await self._through(AsyncWaiter(), args, kwargs)

    async def _through(
        self, waiter: Waiter, positional: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> ToolOutput:
        registry, run = self._registry, None
        with suppress(WorkflowRuntimeError):
            run = Context.get_step_context()
        # A run's calls start in the model's order, so the place is taken before any await.
        store = run.store if run else None  # every step of a run has the same
        line = id(store) if run else waiter.loop or object()
        ticket = order.arrive(("llamaindex", line), registry._is_read_only(self._name))
        try:
            args: Any = self._named(positional) | kwargs
            context = await self._call_context(waiter, run)
            passage = registry._passage(Call(self._name, args), context, run and id(store))
            result = await passage.run(waiter, ticket)
        finally:
            ticket.leave()
        raw_input = {"args": positional, "kwargs": kwargs}
        return ToolOutput(self._name, result.text, None, raw_input, result.text, result.is_error)

    def _named(self, positional: tuple[Any, ...]) -> dict[str, Any]:
        names = [*self.metadata.get_parameters_dict()["properties"]] if positional else []
        extra = (f"#{number}" for number in range(len(names) + 1, len(positional) + 1))
        return dict(zip([*names, *extra], positional, strict=False))

    async def _call_context(self, waiter: Waiter, run: Any) -> Any:
        context = await waiter.settle(self._context(run)) if self._context else CallContext()
        if run is None or not isinstance(context, CallContext):
            return context
        listener = context.progress

        def progress(text: str) -> Any:
            event = ToolProgress(tool_name=self._name, text=text)
            waiter.soon(lambda: run.write_event_to_stream(event))
            return listener(text)

        return replace(context, progress=progress)


def to_llamaindex(
    registry: Registry, *, context: _ContextFunction | None = None, strict: bool = False
) -> list[FunctionTool]:
    """The registry's tools, each with its tier in `metadata.safety_tier`.

    Args:
        registry: What `workspace_tools` returns, or a `Registry` of your own.
        context: Makes a call's `CallContext` from the workflow's `Context` (None outside a run).
            It may be async, to read `ctx.store`.
        strict: Make every argument required, and the optional ones nullable.
    """
    return [_RegistryTool(registry, tool, context, strict) for tool in registry]
