"""A registry's tools as LangChain tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import PrivateAttr

from .._core import schema
from .._core.call import Call
from .._core.tool import Tool
from .._runtime.drivers import AsyncDriver, Driver, run_sync
from .._runtime.executor import Executor
from .._runtime.identity import Caller, ContextFunction
from .._runtime.positions import Arrival, Position, direct_call
from .._runtime.registry import Registry, executor_for_adapter
from .._runtime.turns import TurnPosition
from . import _internals
from ._caller import RunContext, caller_of
from ._siblings import Siblings, position_among, siblings_of, step_and_task

try:
    from langgraph.prebuilt import ToolRuntime
except ImportError:  # with langchain-core alone, nothing injects a runtime

    class ToolRuntime:  # type: ignore[no-redef]
        pass


# The call that `InOrder` has put in its place, so that the tool needn't wait for siblings too.
placed: ContextVar[Any] = ContextVar("toolkeep_placed", default=None)
_request: ContextVar["_Request"] = ContextVar("toolkeep_request")
_INJECTED = "toolkeep_runtime"


@dataclass(frozen=True)
class _Request:
    call: Call
    position: Position
    caller: Caller
    driver: Driver


def _wants_runtime(toolkeep_runtime: ToolRuntime) -> None:
    """LangGraph reads this signature, and passes the runtime among the arguments."""


class RegistryTool(StructuredTool):
    """The arguments go round LangChain's own parsing, which drops some names and checks nothing."""

    _executor: Executor = PrivateAttr()
    _tool_name: str = PrivateAttr()
    _context: ContextFunction | None = PrivateAttr()

    def __init__(
        self,
        executor: Executor,
        tool: Tool,
        context: ContextFunction | None = None,
        strict: bool = False,
        **fields: Any,
    ) -> None:
        metadata = {**(fields.pop("metadata", None) or {}), "safety_tier": tool.tier.value}
        own: dict[str, Any] = {
            "name": tool.name,
            "description": tool.description,
            "args_schema": schema.strict(tool.schema) if strict else tool.schema,
            "func": _wants_runtime,
            "handle_tool_error": True,
            "metadata": metadata,
        }
        super().__init__(**own | fields)
        self._executor, self._tool_name, self._context = executor, tool.name, context

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with self._arrive(tool_input, kwargs, Driver()):
            return super().run(tool_input, *args, **kwargs)

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        # Before the first await, while order is known.
        with self._arrive(tool_input, kwargs, AsyncDriver()):
            return await super().arun(tool_input, *args, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await BaseTool.ainvoke(self, input, config, **kwargs)  # not by way of a thread

    def _to_args_and_kwargs(self, *_: Any, **__: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
        return (), {}

    def _run(self) -> str:  # type: ignore[override]
        return run_sync(self._arun())

    async def _arun(self) -> str:  # type: ignore[override]
        request = _request.get()
        outcome = await self._executor.execute(
            request.call, request.position, request.caller, request.driver
        )
        if outcome.result.is_error:
            raise ToolException(outcome.result.text)
        return outcome.result.text

    @contextmanager
    def _arrive(self, tool_input: Any, options: dict[str, Any], driver: Driver) -> Iterator[None]:
        args, runtime = tool_input, None
        if isinstance(tool_input, dict) and isinstance(tool_input.get(_INJECTED), ToolRuntime):
            args = dict(tool_input)
            runtime = args.pop(_INJECTED)
        elif isinstance(tool_input, str):
            args = self._executor.arguments_from_text(self._tool_name, tool_input)
        parent = getattr(options.get("callbacks"), "parent_run_id", None)
        siblings, position = self._position(runtime, args, parent, driver)
        with position:
            run = runtime or RunContext(options.get("config") or ensure_config())
            run_id = (siblings and siblings.opening) or parent
            index = None
            if isinstance(position, TurnPosition) and siblings and siblings.ids_repeat:
                index = position.call.index
            caller = caller_of(run, self._context, run_id, index)
            token = _request.set(_Request(Call(self._tool_name, args), position, caller, driver))
            try:
                yield
            finally:
                _request.reset(token)

    def _position(
        self, runtime: Any, args: Any, parent: Any, driver: Driver
    ) -> tuple[Siblings | None, Position]:
        if runtime:
            call_id, config = runtime.tool_call_id, runtime.config
            siblings = siblings_of(call_id, runtime.state, runtime.tools)
            if placed.get() == (id(config), call_id):
                return siblings, Position()
        elif action := _internals.executor_action(self.name):
            call_id, config = action.call_id, {}
            siblings = Siblings(action.message, [], action.tools)
        else:
            siblings = None
        if siblings is None and parent is None:
            return None, direct_call(driver, is_read_only(self))
        if siblings is None:
            name = "langchain", parent
            return None, Arrival(name, read_only=is_read_only(self), loop=driver.loop)
        tools = (*siblings.tools, self)
        ours = {each.name: is_read_only(each) for each in tools if isinstance(each, RegistryTool)}
        own: Any = {"id": call_id, "name": self.name, "args": args}
        step, task = step_and_task(runtime, siblings) if runtime else (parent, None)
        return siblings, position_among(
            siblings, own, config, step=step or id(siblings.message), task=task, read_only=ours.get
        )


def is_read_only(tool: RegistryTool) -> bool:
    """As it is now: the registry's tool may have been replaced."""
    return tool._executor.is_read_only(tool._tool_name)


def to_langchain(
    registry: Registry, *, context: ContextFunction | None = None, strict: bool = False
) -> list[BaseTool]:
    """The registry's tools, each with its tier in `metadata["safety_tier"]`.

    Args:
        registry: What `workspace_tools` returns, or a `Registry` of your own.
        context: Makes a call's `CallContext` from LangGraph's `ToolRuntime`. Outside a graph it
            gets an object whose `config` is the run's. The session defaults to the `thread_id`.
        strict: Make every argument required, and the optional ones nullable.
    """
    executor = executor_for_adapter(registry, context)
    return [RegistryTool(executor, tool, context, strict) for tool in registry]
