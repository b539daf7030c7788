"""A registry's tools as LlamaIndex tools."""

from collections.abc import Callable, Coroutine
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from llama_index_instrumentation import get_dispatcher
from workflows import Context
from workflows.events import Event

from .._runtime.adapter import (
    AsyncDriver,
    Call,
    ContextFunction,
    Driver,
    Executor,
    ImageHistory,
    Registry,
    Schema,
    Tool,
    ToolEvent,
    as_model,
    by_name,
    describe,
    executor_for_adapter,
    portable_schema,
    returns_direct,
    run_sync,
    strict_schema,
)
from ._caller import caller_of
from ._outputs import as_output
from ._positions import position_in_run, step_context


class Metadata(ToolMetadata):
    def __init__(self, tool: Tool, strict: bool) -> None:
        self.safety_tier = tool.tier
        self._schema = strict_schema(tool.schema) if strict else portable_schema(tool.schema)
        self._strict_schema = partial(strict_schema, tool.schema)
        # Some clients read `fn_schema` instead of calling `get_parameters_dict`.
        model = as_model(tool.name, self.get_parameters_dict)
        # Gemini's client drops the first of several lines, which it takes for a signature.
        super().__init__(" ".join(tool.description.split()), tool.name, model, returns_direct(tool))

    def get_parameters_dict(self) -> Schema:
        return deepcopy(self._schema)

    def to_openai_tool(self, skip_length_check: bool = False) -> dict[str, Any]:
        spec = super().to_openai_tool(skip_length_check)
        parameters = _Parameters(spec["function"]["parameters"], self._strict_schema)
        return spec | {"function": _Function(spec["function"] | {"parameters": parameters})}


class _Function(dict[str, Any]):
    """The client of OpenAI's chat API sets `strict` here, but leaves the schema unfit for it."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "strict":
            parameters = self["parameters"]
            self["parameters"] = parameters.strict() if value else dict(parameters)


class _Parameters(dict[str, Any]):
    """The client of the Responses API closes a schema in strict mode, and does no more."""

    def __init__(self, schema: Schema, strict: Callable[[], Schema]) -> None:
        super().__init__(schema)
        self.strict = strict

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "additionalProperties" and value is False:
            self.clear()
            self.update(self.strict())

    def __reduce__(self) -> tuple[type, tuple[Schema]]:
        return dict, (dict(self),)


class ToolActivity(Event):
    """A call's decision, start, progress or end, with the fields of `ToolEvent.to_dict()`."""

    kind: str
    id: str
    tool: str


class CallFailed(Exception):
    """Raised through LlamaIndex's span, so that a trace shows an error, and then returned."""

    def __init__(self, output: ToolOutput) -> None:
        super().__init__(output.content)
        self.output = output


class _TracedTool(FunctionTool):
    """LlamaIndex puts a span around `call` and `acall` in every class of tool."""

    def __init__(
        self,
        executor: Executor,
        tool: Tool,
        context: ContextFunction | None,
        strict: bool,
        images: bool,
        events: bool,
    ) -> None:
        def text(*args: Any, **kwargs: Any) -> str:
            return self.call(*args, **kwargs).content

        async def atext(*args: Any, **kwargs: Any) -> str:
            return (await self.acall(*args, **kwargs)).content

        self._executor, self._context = executor, context
        self._images, self._events = images, events
        self._name, self._schema = tool.name, tool.schema
        for function in (text, atext):  # `CodeActAgent` shows them to its model
            describe(function, tool.name, tool.description, self._schema)
        super().__init__(text, Metadata(tool, strict), atext)

    def call(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return run_sync(self.execute(Driver(), args, kwargs))

    async def acall(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return await self.execute(AsyncDriver(), args, kwargs)

    async def execute(
        self, driver: Driver, positional: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> ToolOutput:
        executor, run = self._executor, step_context()
        call = Call(self._name, by_name(self._schema, positional) | kwargs)
        read_only = executor.is_read_only(self._name, call.args)
        with await position_in_run(run, self._name, read_only, driver) as position:
            caller = await caller_of(run, self._context, driver)
            if self._events and run and driver.loop:  # a sync step has no stream
                caller = replace(caller, stream=partial(_publish, driver, run))
            if self._images:
                caller = replace(caller, images=ImageHistory(None))
            outcome = await executor.execute(call, position, caller, driver)
        raw_input = {"args": positional, "kwargs": kwargs}
        output = as_output(outcome, self._name, raw_input, images=self._images)
        if output.is_error:
            raise CallFailed(output)
        return output


class _ReturnsFailures:
    """No class of tool, so its methods lie outside the span."""

    execute: Callable[..., Coroutine[Any, Any, ToolOutput]]

    def __call__(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.call(*args, **kwargs)

    def call(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        try:
            if not _is_traced():
                return run_sync(self.execute(Driver(), args, kwargs))
            output: ToolOutput = super().call(*args, **kwargs)  # type: ignore[misc]
        except CallFailed as failure:
            return failure.output
        return output

    async def acall(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        try:
            if not _is_traced():
                return await self.execute(AsyncDriver(), args, kwargs)
            output: ToolOutput = await super().acall(*args, **kwargs)  # type: ignore[misc]
        except CallFailed as failure:
            return failure.output
        return output


class _RegistryTool(_ReturnsFailures, _TracedTool):
    pass


def _is_traced() -> bool:
    """A span that nobody records would cost as much as all the rest of a trivial call."""
    handlers = (*get_dispatcher().span_handlers, *get_dispatcher(__name__).span_handlers)
    return not all(isinstance(handler, NullSpanHandler) for handler in handlers)


def _publish(driver: Driver, run: Context, event: ToolEvent) -> None:
    driver.soon(partial(run.write_event_to_stream, ToolActivity(**event.to_dict())))


def to_llamaindex(
    registry: Registry,
    *,
    context: ContextFunction | None = None,
    strict: bool = False,
    images: bool = False,
    events: bool = False,
) -> list[FunctionTool]:
    """The registry's tools, each with its tier in `metadata.safety_tier`.

    Args:
        registry: What `workspace_tools` returns, or a `Registry` of your own.
        context: Makes a call's `CallContext` from the workflow's `Context` (None outside a run).
            It may be async, to read `ctx.store`. Without it, the user is the `user_id` there.
        strict: For a model in strict mode: every argument is required, and may be null.
        images: Send a result's images to the model. Otherwise a line describes each.
        events: Put each call's events on the run's stream, as `ToolActivity`.
    """
    executor = executor_for_adapter(registry, context)
    return [_RegistryTool(executor, tool, context, strict, images, events) for tool in registry]
