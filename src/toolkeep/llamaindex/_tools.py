"""A registry's tools as LlamaIndex tools."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from llama_index_instrumentation import get_dispatcher
from workflows import Context
from workflows.events import Event

from .._core import dialects
from .._core.call import Call
from .._core.event import ToolEvent
from .._core.foreign import returns_direct
from .._core.schema import Schema
from .._core.signature import as_model, by_name, describe
from .._core.tool import Tool
from .._runtime.caller import Caller, ContextFunction, user_ids_in
from .._runtime.drivers import AsyncDriver, Driver, run_sync
from .._runtime.executor import Executor
from .._runtime.registry import Registry, executor_for_adapter
from ._internals import asking_client, step_context
from ._outputs import as_output
from ._positions import id_of, position_in_run


async def user_ids_of(run: Context | None, driver: Driver) -> list[object]:
    """The `user_id` in the run's store, or else in the `state` that an agent keeps there."""
    if run is None:
        return []
    # Not `store.get`, which in older releases waits for a step that is editing the state.
    reading = run.store.get_state()
    stored = await (reading if driver.loop else driver.settle(reading))
    return user_ids_in(stored) or user_ids_in(getattr(stored, "state", None))


class Metadata(ToolMetadata):
    def __init__(self, tool: Tool, strict: bool) -> None:
        self.safety_tier = tool.tier
        self._schema, self._strict = tool.schema, strict
        # Some clients read `fn_schema` instead of calling `get_parameters_dict`.
        model = as_model(tool.name, self.get_parameters_dict)
        super().__init__(tool.description, tool.name, model, returns_direct(tool))

    @property
    def description(self) -> str:
        # Gemini's client drops the first of several lines, which it takes for a signature.
        if "\n" in self._description and asking_client() == "gemini":
            return f"{self.name}\n{self._description}"
        return self._description

    @description.setter
    def description(self, text: str) -> None:
        self._description = text

    def get_parameters_dict(self) -> Schema:
        client = asking_client()
        if client == "gemini":
            return dialects.gemini(self._schema)
        if client == "ollama":
            return dialects.ollama(self._schema)
        return dialects.strict(self._schema) if self._strict else dialects.general(self._schema)

    def to_openai_tool(self, skip_length_check: bool = False) -> dict[str, Any]:
        spec = super().to_openai_tool(skip_length_check)
        parameters = _Parameters(spec["function"]["parameters"])
        return spec | {"function": _Function(spec["function"], parameters=parameters)}


class _Function(dict[str, Any]):
    """The client of OpenAI's chat API sets `strict` here, but leaves the schema unfit for it."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "strict":
            parameters = dict(self["parameters"])
            self["parameters"] = dialects.strict(parameters) if value else parameters


class _Parameters(dict[str, Any]):
    """The client of the Responses API closes a schema in strict mode, and does no more."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "additionalProperties" and value is False:
            fit = dialects.strict(dict(self))
            self.clear()
            self.update(fit)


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
    ) -> None:
        def text(*args: Any, **kwargs: Any) -> str:
            return self.call(*args, **kwargs).content

        async def atext(*args: Any, **kwargs: Any) -> str:
            return (await self.acall(*args, **kwargs)).content

        self._executor, self._context, self._images = executor, context, images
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
        run_id = id_of(run) if run else None
        call = Call(self._name, by_name(self._schema, positional) | kwargs)
        # A sync step has no stream.
        stream = partial(_publish, driver, run) if run and driver.loop else None
        read_only = executor.is_read_only(self._name)
        with await position_in_run(run, self._name, read_only, driver) as position:
            user_ids = [] if self._context else await user_ids_of(run, driver)
            caller = Caller(run, self._context, run_id=run_id, stream=stream, user_ids=user_ids)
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
) -> list[FunctionTool]:
    """The registry's tools, each with its tier in `metadata.safety_tier`.

    Args:
        registry: What `workspace_tools` returns, or a `Registry` of your own.
        context: Makes a call's `CallContext` from the workflow's `Context` (None outside a run).
            It may be async, to read `ctx.store`. Without it, the user is the `user_id` there.
        strict: Make every argument required, and the optional ones nullable.
        images: Send a result's images to the model. Otherwise a line describes each.
    """
    executor = executor_for_adapter(registry, context)
    return [_RegistryTool(executor, tool, context, strict, images) for tool in registry]
