"""A registry's tools as LangChain tools."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import PrivateAttr

from .._runtime.adapter import (
    Access,
    Arrival,
    AsyncDriver,
    Call,
    Caller,
    ContextFunction,
    Driver,
    Executor,
    Position,
    Registry,
    Tool,
    by_name,
    describe,
    direct_call,
    executor_for_adapter,
    portable_schema,
    returns_direct,
    run_sync,
    spec_of,
    strict_schema,
)
from . import _internals, _steps
from ._caller import RunContext, caller_of
from ._foreign import Injection, LangChainFunction, injection
from ._messages import as_output, images_in
from ._steps import Siblings, siblings_of
from ._watcher import our_names

try:
    from langgraph.prebuilt import ToolRuntime
except ImportError:  # with langchain-core alone, nothing injects a runtime

    class ToolRuntime:  # type: ignore[no-redef]
        pass


_request: ContextVar["_Request"] = ContextVar("toolkeep_request")
_RUNTIME = "toolkeep_runtime"
# Without the tools of its node, a call can't tell a foreign one that is slow from an unknown one.
_TIME_TO_ARRIVE = 1.0


@dataclass(frozen=True)
class _Request:
    call: Call
    position: Position
    caller: Caller
    driver: Driver
    injection: Injection


@dataclass(frozen=True, eq=False)
class _Binding:
    """What a `RegistryTool` stands for."""

    executor: Executor
    tool: Tool
    context: ContextFunction | None
    images: bool
    events: bool
    foreign: LangChainFunction | None  # if the tool came from LangChain

    def __deepcopy__(self, memo: object) -> "_Binding":
        return self


class CallFailed(Exception):
    """Raised through LangChain's callbacks, so that a trace shows an error, and then returned."""

    def __init__(self, text: str, output: Any) -> None:
        super().__init__(text)
        self.output = output


class RegistryTool(StructuredTool):
    """The arguments go round LangChain's own parsing, which drops some names and checks nothing."""

    _binding: _Binding = PrivateAttr()

    def __init__(
        self,
        executor: Executor,
        tool: Tool,
        context: ContextFunction | None = None,
        strict: bool = False,
        images: bool = False,
        events: bool = False,
        **fields: Any,
    ) -> None:
        foreign = tool.function if isinstance(tool.function, LangChainFunction) else None
        fields = (foreign.fields if foreign else {}) | fields
        metadata = {**(fields.pop("metadata", None) or {}), "safety_tier": tool.tier.value}
        schema = tool.schema
        own: dict[str, Any] = {
            "name": tool.name,
            "description": tool.description,
            "args_schema": strict_schema(schema) if strict else portable_schema(schema),
            "return_direct": returns_direct(tool),
            "handle_tool_error": True,
            "metadata": metadata,
        }
        if (twin := spec_of(tool).twin) and twin.anthropic_type:
            definition = {"type": twin.anthropic_type, "name": tool.name}
            own["extras"] = {"provider_tool_definition": definition}
        super().__init__(**own | fields)
        self._binding = _Binding(executor, tool, context, images, events, foreign)
        our_names.add(self.name)
        self.func = _as_function(self, tool, foreign.injected if foreign else {})

    @property
    def tool_call_schema(self) -> Any:
        schema = self.args_schema
        if isinstance(schema, dict):
            return {**schema, "description": self.description}
        return schema

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        """LangGraph reads here, too, what to inject."""
        foreign = self._binding.foreign
        if foreign and foreign.injected:
            return foreign.original.get_input_schema(config)
        return super().get_input_schema(config)

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with self._arrive(tool_input, kwargs, Driver()) as sent:
            try:
                return super().run(sent, *args, **kwargs)
            except CallFailed as failure:
                return failure.output

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        # Before the first await, while order is known.
        with self._arrive(tool_input, kwargs, AsyncDriver()) as sent:
            try:
                return await super().arun(sent, *args, **kwargs)
            except CallFailed as failure:
                return failure.output

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await BaseTool.ainvoke(self, input, config, **kwargs)  # not by way of a thread

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        return tool_input  # they have been taken out

    def _to_args_and_kwargs(self, *_: Any, **__: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
        return (), {}

    def _run(self) -> Any:  # type: ignore[override]
        return run_sync(self._arun())

    async def _arun(self) -> Any:  # type: ignore[override]
        request, binding = _request.get(), self._binding
        injection.set(request.injection)  # LangChain runs this in a context of its own
        outcome = await binding.executor.execute(
            request.call, request.position, request.caller, request.driver
        )
        output = as_output(outcome, self.name, request.injection.call_id, images=binding.images)
        if not outcome.result.is_error:
            return output
        if self.handle_tool_error is True:
            raise CallFailed(outcome.result.text, output)
        raise ToolException(outcome.result.text)

    @contextmanager
    def _arrive(self, tool_input: Any, options: dict[str, Any], driver: Driver) -> Iterator[Any]:
        """Takes the call's position, and gives its input as the model sent it."""
        binding = self._binding
        sent, injected = _split(tool_input, binding.foreign)
        runtime = next((each for each in injected.values() if isinstance(each, ToolRuntime)), None)
        injected.pop(_RUNTIME, None)
        name = binding.tool.name
        args = binding.executor.arguments_from_text(name, sent) if isinstance(sent, str) else sent
        parent = getattr(options.get("callbacks"), "parent_run_id", None)
        call_id, siblings, task = self._find_turn(runtime, parent)
        own: Any = {"id": call_id, "name": self.name, "args": args}
        if task:
            position = self._position_in(task, runtime, siblings, own)
        elif parent:
            position = Arrival(
                ("langchain", parent), read_only=is_read_only(self, args), loop=driver.loop
            )
        else:
            position = direct_call(driver, is_read_only(self, args))
        with position, _steps.placed(task):
            run = runtime or RunContext(options.get("config") or ensure_config())
            index = None
            if isinstance(position, _steps.SharedPosition) and siblings and siblings.ids_repeat:
                index = position.index
            history = siblings.history if siblings else ()
            caller = caller_of(run, binding.context, history, parent, index, events=binding.events)
            if binding.images:
                caller = replace(caller, images=images_in(history))
            extras = Injection(binding.foreign, options.get("tool_call_id"), injected)
            token = _request.set(_Request(Call(name, args), position, caller, driver, extras))
            try:
                yield sent
            finally:
                _request.reset(token)

    def _find_turn(
        self, runtime: Any, parent: Any
    ) -> tuple[str | None, Siblings | None, _steps.Task | None]:
        """The call's id, its turn and its task, as far as a runner tells them."""
        if runtime:
            call_id, task = runtime.tool_call_id, _steps.task_in(runtime.config)
            siblings = siblings_of(call_id, runtime.state, runtime)
            return call_id, siblings, task if siblings or (task and task.sent) else None
        if action := _steps.action_of(parent):
            return action.call_id, Siblings(action.message, []), action.task
        return None, None, None

    def _position_in(
        self, task: _steps.Task, runtime: Any, siblings: Siblings | None, own: ToolCall
    ) -> Position:
        if _steps.is_placed(task):
            return Position()
        access = Access.of(is_read_only(self, own["args"]))
        if task.sent:
            return _steps.position_of_task(task, runtime.config, access)
        if siblings and siblings.tools is None:
            names = {call["name"] for call in siblings.pending.values()}
            for call in _steps.calls_of(task, siblings).values() if runtime else ():
                if call.name not in our_names:
                    call.absent_after = min(call.absent_after, time.monotonic() + _TIME_TO_ARRIVE)
        else:
            names = {tool.name for tool in siblings.tools or ()} if siblings else set()
        return _steps.SharedPosition(task, siblings, own, access, names)


def is_read_only(tool: RegistryTool, args: object) -> bool:
    """As it is now: the registry's tool may have been replaced."""
    binding = tool._binding
    return binding.executor.is_read_only(binding.tool.name, args)


def reads_state(tool: BaseTool) -> bool:
    """Whether a call of any tool may depend on the graph's state."""
    if not isinstance(tool, RegistryTool):
        return bool(_internals.injected_parameters(tool))
    foreign = tool._binding.foreign
    return tool._binding.context is not None or bool(foreign and foreign.injected)


def _split(tool_input: Any, foreign: LangChainFunction | None) -> tuple[Any, dict[str, Any]]:
    """What the model sent, and what was injected."""
    if not isinstance(tool_input, dict):
        return tool_input, {}
    sent, names = dict(tool_input), [*foreign.injected] if foreign else []
    if isinstance(sent.get(_RUNTIME), ToolRuntime):
        names.append(_RUNTIME)
    return sent, {name: sent.pop(name) for name in names if name in sent}


def _as_function(adapted: RegistryTool, tool: Tool, injected: dict[str, Any]) -> Callable[..., Any]:
    schema = tool.schema

    def function(*args: Any, **kwargs: Any) -> Any:
        return adapted.invoke(by_name(schema, args) | kwargs)

    describe(function, tool.name, tool.description, schema)
    # LangGraph passes among the arguments what these ask for. Of two runtimes, it passes the last.
    function.__annotations__ = {_RUNTIME: ToolRuntime, **injected}
    return function


def to_langchain(
    registry: Registry,
    *,
    context: ContextFunction | None = None,
    strict: bool = False,
    images: bool = False,
    events: bool = False,
) -> list[BaseTool]:
    """The registry's tools, each with its tier in `metadata["safety_tier"]`.

    Args:
        registry: What `workspace_tools` returns, or a `Registry` of your own.
        context: Makes a call's `CallContext` from LangGraph's `ToolRuntime`. Outside a graph it
            gets an object whose `config` is the run's. The session defaults to the `thread_id`.
            Without this function, the user is the run's `user_id`.
        strict: For a model in strict mode: every argument is required, and may be null.
        images: Send a result's images to the model. Otherwise a line describes each.
        events: Put each call's events on LangGraph's stream `custom`.
    """
    executor = executor_for_adapter(registry, context)
    return [RegistryTool(executor, tool, context, strict, images, events) for tool in registry]
