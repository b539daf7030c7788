"""Middleware that makes the model's order a guarantee, for all tools."""

import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from .._core.tier import Tier
from .._runtime.waiting import AsyncWaiter, Waiter, drive
from ._siblings import Siblings, seat_for, seated, siblings_of
from ._tools import RegistryTool, placed

Outcome = ToolMessage | Command[Any]
_DEFERRED = "toolkeep_deferred"


def _latest(_: bool, new: bool) -> bool:
    return new


class _State(AgentState[Any]):
    toolkeep_deferred: NotRequired[Annotated[bool, PrivateStateAttr, _latest]]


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
        return {_DEFERRED: False} if state.get(_DEFERRED) else None

    @hook_config(can_jump_to=["tools"])
    def before_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return {_DEFERRED: False, "jump_to": "tools"} if state.get(_DEFERRED) else None

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Outcome]
    ) -> Outcome:
        async def call(request: ToolCallRequest) -> Outcome:
            return handler(request)

        return drive(self._in_its_place(request, call, Waiter()))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        return await self._in_its_place(request, handler, AsyncWaiter())

    async def _in_its_place(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[Outcome]],
        waiter: Waiter,
    ) -> Outcome:
        own, runtime = request.tool_call, request.runtime
        siblings = siblings_of(own["id"], request.state, runtime.tools)
        if siblings is None:
            return await handler(request)
        tools = {tool.name: tool for tool in runtime.tools}
        edits = request.state.get("hitl_edited_tool_calls") or {}

        def read_only(name: str) -> bool:
            tool = tools.get(name)
            if isinstance(tool, RegistryTool):
                return tool._read_only
            tier = (tool.metadata or {}).get("safety_tier") if tool else None
            return name in self._read_only or tier == Tier.READ_ONLY

        token = placed.set((id(runtime.config), runtime.tool_call_id))
        try:
            if _cannot_defer(siblings, tools):
                seat = seat_for(siblings, own, read_only, runtime)
                with seated(seat):
                    await seat.wait(waiter, math.inf, lambda: False)
                    return await handler(request)
            ids = [call["id"] for call in siblings.pending]
            names = [edits.get(call["id"], call)["name"] for call in siblings.pending]
            position = ids.index(own["id"]) if own["id"] in ids else 0
            if position and not all(map(read_only, names[: position + 1])):
                return Command(update={_DEFERRED: True})
            return await handler(request)
        finally:
            placed.reset(token)


def _cannot_defer(siblings: Siblings, tools: dict[str, Any]) -> bool:
    """A deferred call is lost if the turn ends the run, or if another has the same id."""
    calls = siblings.message.tool_calls
    known = [tools[call["name"]] for call in calls if call["name"] in tools]
    structured = any(
        answer.name not in tools and answer.status != "error" for answer in siblings.answers
    )
    direct = bool(known) and all(tool.return_direct for tool in known)
    return structured or direct or len({call["id"] for call in calls}) < len(calls)
