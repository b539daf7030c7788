"""Finds out which calls the model wrote in this turn, and which of them has arrived."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from .._runtime.ordering.turns import PlannedCall, Suspend, TurnPlan, TurnPosition, position_in_turn
from . import _internals

IN_ORDER_ADVICE = "put toolkeep.langchain.InOrder() first in the agent's middleware"


@dataclass(frozen=True)
class Siblings:
    message: AIMessage
    answers: list[ToolMessage]
    tools: Iterable[BaseTool]
    first_message_id: str | None = None  # which tells the conversation apart

    @cached_property
    def pending(self) -> dict[int, ToolCall]:
        """The calls that have no answer yet, by their index in the message."""
        answered = {answer.tool_call_id for answer in self.answers}
        calls = enumerate(self.message.tool_calls)
        return {index: call for index, call in calls if call["id"] not in answered}

    @cached_property
    def ids_repeat(self) -> bool:
        calls = self.message.tool_calls
        return len({call["id"] for call in calls}) < len(calls)

    def key(self, step: Hashable) -> Hashable:
        """Names the turn, for each call that is made in this step."""
        return step, tuple(call["id"] for call in self.message.tool_calls)

    def indexes_of(self, own: ToolCall, config: RunnableConfig) -> list[int]:
        """Where the call stands. The id may not tell: some servers give all calls the same."""
        same_id = [index for index, call in self.pending.items() if call["id"] == own["id"]]
        if len(same_id) < 2:
            return same_id
        running = _internals.index_of_running_call(self.message.tool_calls)
        if running is not None:
            return [running]
        wanted = own["name"], own["args"]
        alike = [i for i in same_id if (self.pending[i]["name"], self.pending[i]["args"]) == wanted]
        candidates, number = alike or same_id, _internals.index_of_send(config)
        sent = [] if number is None else [*self.pending][number : number + 1]
        return sent if sent and sent[0] in candidates else candidates


def siblings_of(call_id: str | None, state: Any, tools: Iterable[BaseTool]) -> Siblings | None:
    """A graph may keep its messages under any key."""
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {"": state})
    for messages in (fields.get("messages"), *fields.values()):
        turn = last_turn(messages, tools) if isinstance(messages, list | tuple) else None
        if turn and any(call["id"] == call_id for call in turn.message.tool_calls):
            return turn
    return None


def last_turn(messages: Sequence[Any], tools: Iterable[BaseTool] = ()) -> Siblings | None:
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], AIMessage):
            answers = [each for each in messages[index + 1 :] if isinstance(each, ToolMessage)]
            return Siblings(messages[index], answers, tools, getattr(messages[0], "id", None))
    return None


def suspend(interrupt: BaseException, same_task: bool) -> BaseException:
    from langgraph.errors import GraphInterrupt  # only a running graph gets here

    return interrupt if same_task else GraphInterrupt()


def position_among(
    siblings: Siblings,
    own: ToolCall,
    config: RunnableConfig,
    *,
    step: Hashable,
    task: Hashable,
    read_only: Callable[[str], bool | None],
    on_pause: Suspend = suspend,
    advice: str | None = IN_ORDER_ADVICE,
) -> TurnPosition:
    """`read_only` gives None for a tool whose calls are not waited for."""
    named = ((index, call["name"]) for index, call in siblings.pending.items())
    expected = (
        PlannedCall(index, name, is_read)
        for index, name in named
        if (is_read := read_only(name)) is not None
    )
    indexes = siblings.indexes_of(own, config) or [-1]
    candidates = [PlannedCall(i, own["name"], bool(read_only(own["name"]))) for i in indexes]
    return position_in_turn(
        TurnPlan(siblings.key(step), expected, on_pause, advice), candidates, task
    )


def step_and_task(runtime: Any, siblings: Siblings) -> tuple[Hashable, Hashable]:
    """The graph's step, which is the same after a resume, and the task within it."""
    if task := _internals.task_of(runtime.config):
        return task.step, task.id
    return id(siblings.message), None
