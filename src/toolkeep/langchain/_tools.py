"""A registry's tools as LangChain tools."""

import hashlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import PrivateAttr

from .._core import schema
from .._core.call import Call, Result
from .._core.event import ToolEvent
from .._core.tool import Tool
from .._runtime import order
from .._runtime.identity import ContextFunction, Run
from .._runtime.registry import Registry, check_adaptable
from .._runtime.waiting import AsyncWaiter, Waiter, drive
from ._approval import open_question
from ._siblings import executor_siblings, seat_for, seated, siblings_of

try:
    from langgraph.prebuilt import ToolRuntime
except ImportError:  # with langchain-core alone, nothing injects a runtime

    class ToolRuntime:  # type: ignore[no-redef]
        pass


@dataclass(frozen=True)
class RunContext:
    """Stands in for LangGraph's `ToolRuntime` outside a graph."""

    config: RunnableConfig
    context: Any = None
    state: Any = None
    store: Any = None


# The call that `InOrder` has put in its place, so that the tool needn't wait for siblings too.
placed: ContextVar[Any] = ContextVar("toolkeep_placed", default=None)
_arrival: ContextVar["_Arrival"] = ContextVar("toolkeep_arrival")
_INJECTED = "toolkeep_runtime"


@dataclass
class _Arrival:
    call: Call
    runtime: Any
    run_id: Hashable
    ticket: order.Ticket
    results: list[Result]


def _wants_runtime(toolkeep_runtime: ToolRuntime) -> None:
    """LangGraph reads this signature, and passes the runtime among the arguments."""


class RegistryTool(StructuredTool):
    """The arguments go round LangChain's own parsing, which drops some names and checks nothing."""

    _registry: Registry = PrivateAttr()
    _tool_name: str = PrivateAttr()
    _context: ContextFunction | None = PrivateAttr()

    def __init__(
        self,
        registry: Registry,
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
        self._registry, self._tool_name, self._context = registry, tool.name, context

    @property
    def _read_only(self) -> bool:
        return self._registry._is_read_only(self._tool_name)

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with self._arrive(tool_input, kwargs, on_loop=False):
            return super().run(tool_input, *args, **kwargs)

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        # Before the first await, while order is known.
        with self._arrive(tool_input, kwargs, on_loop=True):
            return await super().arun(tool_input, *args, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await BaseTool.ainvoke(self, input, config, **kwargs)  # not by way of a thread

    def _to_args_and_kwargs(self, *_: Any, **__: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
        return (), {}

    def _run(self) -> str:  # type: ignore[override]
        return drive(self._through(Waiter()))

    async def _arun(self) -> str:  # type: ignore[override]
        return await self._through(AsyncWaiter())

    async def _through(self, waiter: Waiter) -> str:
        arrival = _arrival.get()
        passage = self._registry._passage(arrival.call, None, arrival.run_id)
        result = await passage.run(waiter, arrival.ticket, run_of(arrival.runtime, self._context))
        arrival.results.append(result)
        if result.is_error:
            raise ToolException(result.text)
        return result.text

    @contextmanager
    def _arrive(self, tool_input: Any, options: dict[str, Any], on_loop: bool) -> Iterator[None]:
        args, runtime = tool_input, None
        if isinstance(tool_input, dict) and isinstance(tool_input.get(_INJECTED), ToolRuntime):
            args = dict(tool_input)
            runtime = args.pop(_INJECTED)
        elif isinstance(tool_input, str):
            args = self._registry._from_text(self._tool_name, tool_input)
        with self._place(runtime, args, options, on_loop) as place:
            runtime = runtime or RunContext(options.get("config") or ensure_config())
            token = _arrival.set(_Arrival(Call(self._tool_name, args), runtime, *place))
            try:
                yield
            finally:
                _arrival.reset(token)

    @contextmanager
    def _place(
        self, runtime: Any, args: Any, options: dict[str, Any], on_loop: bool
    ) -> Iterator[tuple[Hashable, order.Ticket, list[Result]]]:
        parent = getattr(options.get("callbacks"), "parent_run_id", None)
        if runtime:
            call_id = runtime.tool_call_id
            siblings = siblings_of(call_id, runtime.state, runtime.tools)
        else:
            call_id, siblings = executor_siblings(self.name) or (None, None)
        run_id = (siblings and siblings.opening) or parent
        if runtime and placed.get() == (id(runtime.config), call_id):
            ticket = order.Ticket([], self._read_only)
        elif siblings:
            ours = {
                t.name: t._read_only for t in (*siblings.tools, self) if isinstance(t, RegistryTool)
            }
            own: Any = {"id": call_id, "name": self.name, "args": args}
            seat = seat_for(siblings, own, ours.get, runtime or parent)
            with seated(seat) as results:
                yield run_id, seat, results
            return
        elif parent:  # order of arrival
            ticket = order.arrive(("langchain", parent), self._read_only)
        else:
            ticket = order.Unclaimed(self._read_only, on_loop)
        try:
            yield run_id, ticket, []
        finally:
            ticket.leave()


def run_of(runtime: Any, context: ContextFunction | None) -> Run:
    """The run's thread is its session, and events go to its stream."""
    thread = runtime.config.get("configurable", {}).get("thread_id")
    writer, info = getattr(runtime, "stream_writer", None), getattr(runtime, "execution_info", None)
    if writer is None:
        return Run(context, runtime, thread)
    call_id, run_in = runtime.tool_call_id, copy_context()

    def stream(event: ToolEvent) -> None:
        record = {"type": "toolkeep", "tool_call_id": call_id, **event.to_dict()}
        run_in.copy().run(writer, record)

    lasting = info and hashlib.sha256(ascii((info.task_id, call_id)).encode()).hexdigest()[:16]
    shown = open_question(runtime.config)
    asked = {shown["tool"]: shown["reason"]} if shown and shown["id"] == lasting else None
    return Run(context, runtime, thread, stream, lasting, asked)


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
    check_adaptable(registry, context)
    return [RegistryTool(registry, tool, context, strict) for tool in registry]
