"""A registry's tools as LlamaIndex tools."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.tools import FunctionTool, ToolOutput
from llama_index_instrumentation import get_dispatcher
from workflows import Context
from workflows.events import Event

from .._core.call import Call
from .._core.event import ToolEvent
from .._core.signature import by_name, describe
from .._core.tool import Tool
from .._runtime.caller import Caller, ContextFunction
from .._runtime.drivers import AsyncDriver, Driver, run_sync
from .._runtime.executor import Executor
from .._runtime.registry import Registry, executor_for_adapter
from ._caller import user_ids_of
from ._internals import step_context
from ._metadata import Metadata
from ._outputs import as_output
from ._positions import id_of, position_in_run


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
