"""Middleware that makes the model's order a guarantee, for all tools."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send

from .._runtime.adapter import (
    Access,
    AsyncDriver,
    CallContext,
    Driver,
    Tier,
    ToolError,
    TurnPosition,
    never,
    run_sync,
)
from . import _internals, _steps
from ._steps import Siblings, last_turn, siblings_of
from ._tools import RegistryTool, is_read_only, reads_state

ToolAnswer = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Awaitable[ToolAnswer]]
_DEFERRED = "toolkeep_deferred"
_SENT = "toolkeep_sent"
_STALE_STATE = (
    "not run: an earlier call of this turn changed the agent's state, which this one can see only "
    "in a new turn. Send it again"
)


def _latest(_: bool, new: bool) -> bool:
    return new


class _State(AgentState[Any]):
    toolkeep_deferred: NotRequired[Annotated[bool, PrivateStateAttr, _latest]]
    toolkeep_sent: NotRequired[Annotated[bool, PrivateStateAttr, _latest]]


class InOrder(AgentMiddleware[Any, Any]):
    """Runs a turn's calls in the order the model wrote them, whoever's tools they are.

    It may stand anywhere in the list. Neighbouring read-only calls run together, and any other
    call runs alone. `read_only` names further tools that change nothing.
    """

    state_schema = _State

    def __init__(self, read_only: Iterable[str] = ()) -> None:
        super().__init__()
        names = [read_only] if isinstance(read_only, str) else read_only
        self._read_only = {getattr(name, "name", name) for name in names}
        self._tools_seen: dict[str, BaseTool] = {}  # for a LangGraph that tells of no others

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        # New input while an approval is pending must not run the calls that were waiting.
        return {key: False for key in (_DEFERRED, _SENT) if state.get(key)} or None

    @hook_config(can_jump_to=["tools"])
    def before_model(self, state: Any, runtime: Any) -> Any:
        if not state.get(_DEFERRED):
            return None
        jump = {_DEFERRED: False, "jump_to": "tools"}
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
        task = _steps.task_in(runtime.config)
        siblings = siblings_of(request.tool_call["id"], request.state, runtime)
        if task is None or siblings is None:
            return await handler(request)
        written = _internals.channels_written(runtime.config)
        if _DEFERRED in written:  # before a pause, by an earlier call
            return Command(update={_DEFERRED: True})
        if request.tool and siblings.tools is None:
            self._tools_seen = {**self._tools_seen, request.tool.name: request.tool}
        tools = {tool.name: tool for tool in siblings.tools or self._tools_seen.values()}
        [call] = _internals.as_edited([request.tool_call], request.state)
        tool = tools.get(call["name"], request.tool)
        access = Access.of(self._is_read_only(call, tool))
        with _position(task, request, siblings, access) as position, _steps.placed(task):
            try:
                await position.wait(driver, CallContext(), never)
            except ToolError as error:
                return _refusal(request, str(error))
            step = task.step
            is_stale = step.changed_state or bool(written - {"messages"})
            needs_new_step = step.is_cut_short or (is_stale and tool and reads_state(tool))
            if needs_new_step and _can_defer(siblings, tools):
                return self._defer(request, step)
            answer = await handler(request)
            if isinstance(answer, Command) or _internals.channels_written(runtime.config) - written:
                step.changed_state = True
            return answer

    def _defer(self, request: ToolCallRequest, step: _steps.Step) -> ToolAnswer:
        """A task sees the state as it was when its step began, so the call needs another step."""
        first = _internals.first_node_before_model(request.runtime.config)
        if first != f"{self.name}.before_model":  # that hook might end the run, and lose the call
            return _refusal(request, _STALE_STATE)
        step.is_cut_short = True
        return Command(update={_DEFERRED: True})

    def _is_read_only(self, call: ToolCall, tool: BaseTool | None) -> bool:
        if isinstance(tool, RegistryTool):
            return is_read_only(tool, call["args"])
        tier = (tool.metadata or {}).get("safety_tier") if tool else None
        return call["name"] in self._read_only or tier == Tier.READ_ONLY


def _position(
    task: _steps.Task, request: ToolCallRequest, siblings: Siblings, access: Access
) -> TurnPosition:
    if task.sent:
        return _steps.position_of_task(task, request.runtime.config, access)
    names = {call["name"] for call in siblings.pending.values()}
    return _steps.SharedPosition(task, siblings, request.tool_call, access, names)


def _refusal(request: ToolCallRequest, text: str) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(f"error: {text}", tool_call_id=call["id"], name=call["name"], status="error")


def _tasks_for_pending_calls(state: dict[str, Any]) -> list[Send]:
    siblings = last_turn(state["messages"])
    calls = siblings.pending.values() if siblings else ()
    return [Send("tools", _internals.task_input(call, state)) for call in calls]


def _is_in_task_of_jump(request: ToolCallRequest) -> bool:
    were_sent = _internals.JUMP_RUNS_WHOLE_TURN and request.state.get(_SENT)
    return bool(were_sent) and _internals.index_of_send(request.runtime.config) is None


def _can_defer(siblings: Siblings, tools: dict[str, BaseTool]) -> bool:
    """A deferred call is lost if the turn ends the run, or if another has the same id."""
    names = {call["name"] for call in siblings.message.tool_calls}
    known = [tools[name] for name in names if name in tools]
    structured = any(
        answer.name not in tools and answer.status != "error" for answer in siblings.answers
    )
    direct = bool(known) and all(tool.return_direct for tool in known)
    return not (structured or direct or siblings.ids_repeat)
