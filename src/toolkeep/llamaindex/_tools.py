"""A registry's tools as LlamaIndex tools."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from workflows import Context
from workflows.errors import WorkflowRuntimeError
from workflows.events import Event

from .._core import schema
from .._core.call import Call
from .._core.event import ToolEvent
from .._core.tier import Tier
from .._core.tool import Tool
from .._runtime.drivers import AsyncDriver, Driver, run_sync
from .._runtime.executor import Executor
from .._runtime.identity import Caller, ContextFunction
from .._runtime.registry import Registry, executor_for_adapter
from ._positions import position_in_run


class ToolActivity(Event):
    """A call's decision, start, progress or end, with the fields of `ToolEvent.to_dict()`."""

    kind: str
    id: str
    tool: str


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
        self, executor: Executor, tool: Tool, context: ContextFunction | None, strict: bool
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
        self._executor, self._name, self._context = executor, tool.name, context

    def __call__(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.call(*args, **kwargs)

    def call(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return run_sync(self._execute(Driver(), args, kwargs))

    async def acall(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return await self._execute(AsyncDriver(), args, kwargs)

    async def _execute(
        self, driver: Driver, positional: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> ToolOutput:
        executor, run = self._executor, None
        with suppress(WorkflowRuntimeError):
            run = Context.get_step_context()
        run_id = run and id(run.store)  # every step of a run has the same store
        call = Call(self._name, self._named(positional) | kwargs)
        # A sync step has no stream.
        stream = partial(_publish, driver, run) if run and driver.loop else None
        caller = Caller(run, self._context, run_id=run_id, stream=stream)
        with await position_in_run(run_id, executor.is_read_only(self._name), driver) as position:
            result = (await executor.execute(call, position, caller, driver)).result
        raw_input = {"args": positional, "kwargs": kwargs}
        return ToolOutput(self._name, result.text, None, raw_input, result.text, result.is_error)

    def _named(self, positional: tuple[Any, ...]) -> dict[str, Any]:
        names = [*self.metadata.get_parameters_dict()["properties"]] if positional else []
        extra = (f"#{number}" for number in range(len(names) + 1, len(positional) + 1))
        return dict(zip([*names, *extra], positional, strict=False))


def _publish(driver: Driver, run: Context, event: ToolEvent) -> None:
    driver.soon(partial(run.write_event_to_stream, ToolActivity(**event.to_dict())))


def to_llamaindex(
    registry: Registry, *, context: ContextFunction | None = None, strict: bool = False
) -> list[FunctionTool]:
    """The registry's tools, each with its tier in `metadata.safety_tier`.

    Args:
        registry: What `workspace_tools` returns, or a `Registry` of your own.
        context: Makes a call's `CallContext` from the workflow's `Context` (None outside a run).
            It may be async, to read `ctx.store`.
        strict: Make every argument required, and the optional ones nullable.
    """
    executor = executor_for_adapter(registry, context)
    return [_RegistryTool(executor, tool, context, strict) for tool in registry]
