"""Finds out which calls the model wrote in this turn, and which of them has arrived."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from . import _internals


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

    def indexes_of(self, own: ToolCall) -> list[int]:
        """Where the call stands. The id may not tell: some servers give all calls the same."""
        same_id = [index for index, call in self.pending.items() if call["id"] == own["id"]]
        if len(same_id) < 2:
            return same_id
        running = _internals.index_of_running_call(self.message.tool_calls)
        if running is not None:
            return [running]
        wanted = own["name"], own["args"]
        alike = [i for i in same_id if (self.pending[i]["name"], self.pending[i]["args"]) == wanted]
        return alike or same_id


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
