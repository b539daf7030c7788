"""Middleware that makes the model's order a guarantee, for all tools."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Annotated, Any, NotRequired
from weakref import WeakSet

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send

from .._core.call import CallContext
from .._core.tier import Tier
from .._runtime.drivers import AsyncDriver, Driver, never, run_sync
from .._runtime.ordering.turns import Turn
from . import _internals
from ._siblings import Siblings, last_turn, position_among, siblings_of, step_and_task, suspend
from ._tools import RegistryTool, already_ordered, is_read_only

ToolAnswer = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Awaitable[ToolAnswer]]
DEFERRED = "toolkeep_deferred"
_SENT = "toolkeep_sent"

# Each step is sent all the calls that are left, so a step to each group takes quadratic time.
# When more than these are left, they share a step and wait for one another.
_MAX_CALLS_TO_DEFER = 8

_cut_short: WeakSet[Turn] = WeakSet()  # shared steps whose other calls are left to the next step


class _Deferred(Exception):
    """An earlier call of a shared step has paused."""


def _latest(_: bool, new: bool) -> bool:
    return new


class _State(AgentState[Any]):
    toolkeep_deferred: NotRequired[Annotated[bool, PrivateStateAttr, _latest]]
    toolkeep_sent: NotRequired[Annotated[bool, PrivateStateAttr, _latest]]


class InOrder(AgentMiddleware[Any, Any]):
    """Runs a turn's calls one group to a graph step, in the order the model wrote them.

    Put it first in the list. Neighbouring read-only calls are a group; any other call is a group
    of its own. `read_only` names further tools that change nothing.
    """

    state_schema = _State

    def __init__(self, read_only: Iterable[str] = ()) -> None:
        super().__init__()
        names = [read_only] if isinstance(read_only, str) else read_only
        self._read_only = {getattr(name, "name", name) for name in names}

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        # New input while an approval is pending must not run the calls that were waiting.
        return {key: False for key in (DEFERRED, _SENT) if state.get(key)} or None

    @hook_config(can_jump_to=["tools"])
    def before_model(self, state: Any, runtime: Any) -> Any:
        if not state.get(DEFERRED):
            return None
        jump = {DEFERRED: False, "jump_to": "tools"}
        if not _internals.JUMP_RUNS_WHOLE_TURN:
            return jump
        # The jump keeps the model waiting, and its own task does nothing.
        return Command(update=jump | {_SENT: True}, goto=_tasks_for_pending_calls(state))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolAnswer]
    ) -> ToolAnswer:
        async def call(request: ToolCallRequest) -> ToolAnswer:
            return handler(request)

        return run_sync(self._run_in_order(request, call, Driver()))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> ToolAnswer:
        return await self._run_in_order(request, handler, AsyncDriver())

    async def _run_in_order(
        self, request: ToolCallRequest, handler: Handler, driver: Driver
    ) -> ToolAnswer:
        runtime = request.runtime
        if _is_in_task_of_jump(request):
            return Command(update={_SENT: False})
        siblings = siblings_of(request.tool_call["id"], request.state, _internals.tools_of(runtime))
        if siblings is None:
            return await handler(request)
        tools = {tool.name: tool for tool in siblings.tools}
        read_only = partial(self._is_read_only, tools)
        can_defer = _can_defer(siblings, tools)
        token = already_ordered.set((id(runtime.config), runtime.tool_call_id))
        try:
            if not can_defer or len(siblings.pending) > _MAX_CALLS_TO_DEFER:
                return await _in_shared_step(
                    request, handler, driver, siblings, read_only, can_defer
                )
            if _is_in_first_group(request, siblings, read_only):
                return await handler(request)
            return Command(update={DEFERRED: True})
        finally:
            already_ordered.reset(token)

    def _is_read_only(self, tools: dict[str, BaseTool], name: str) -> bool:
        tool = tools.get(name)
        if isinstance(tool, RegistryTool):
            return is_read_only(tool)
        tier = (tool.metadata or {}).get("safety_tier") if tool else None
        return name in self._read_only or tier == Tier.READ_ONLY


def _tasks_for_pending_calls(state: dict[str, Any]) -> list[Send]:
    siblings = last_turn(state["messages"])
    calls = siblings.pending.values() if siblings else ()
    return [Send("tools", _internals.task_input(call, state)) for call in calls]


def _is_in_task_of_jump(request: ToolCallRequest) -> bool:
    were_sent = _internals.JUMP_RUNS_WHOLE_TURN and request.state.get(_SENT)
    return bool(were_sent) and _internals.index_of_send(request.runtime.config) is None


def _is_in_first_group(
    request: ToolCallRequest, siblings: Siblings, read_only: Callable[[str], bool]
) -> bool:
    calls = _internals.as_edited(siblings.pending.values(), request.state)
    ids = [call["id"] for call in calls]
    own = ids.index(request.tool_call["id"]) if request.tool_call["id"] in ids else 0
    return own == 0 or all(read_only(call["name"]) for call in calls[: own + 1])


async def _in_shared_step(
    request: ToolCallRequest,
    handler: Handler,
    driver: Driver,
    siblings: Siblings,
    read_only: Callable[[str], bool],
    can_defer: bool,
) -> ToolAnswer:
    """If it can, the step ends at a call that pauses, raises, or updates the graph's state."""
    step, task = step_and_task(request.runtime, siblings)
    position = position_among(
        siblings,
        request.tool_call,
        request.runtime.config,
        step=step,
        task=task,
        read_only=read_only,
        on_pause=(lambda *_: _Deferred()) if can_defer else suspend,
        advice=None,  # only a call that finished before a restart fails to come
    )
    answer = None
    with position:
        try:
            await position.wait(driver, CallContext(), never)
            if position.turn in _cut_short:
                raise _Deferred
            answer = await handler(request)
            return answer
        except _Deferred:
            return Command(update={DEFERRED: True})
        finally:
            if can_defer and not isinstance(answer, ToolMessage):
                _cut_short.add(position.turn)


def _can_defer(siblings: Siblings, tools: dict[str, BaseTool]) -> bool:
    """A deferred call is lost if the turn ends the run, or if another has the same id."""
    names = {call["name"] for call in siblings.message.tool_calls}
    known = [tools[name] for name in names if name in tools]
    structured = any(
        answer.name not in tools and answer.status != "error" for answer in siblings.answers
    )
    direct = bool(known) and all(tool.return_direct for tool in known)
    return not (structured or direct or siblings.ids_repeat)
