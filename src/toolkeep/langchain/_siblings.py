"""Reads, from LangGraph's runtime, which calls the model wrote in this turn."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from .._runtime import turns
from .._runtime.interrupts import passes_through
from .._values.call import Result


@dataclass(frozen=True)
class Siblings:
    message: AIMessage
    answers: list[ToolMessage] = field(default_factory=list)

    @property
    def pending(self) -> list[ToolCall]:
        answered = {answer.tool_call_id for answer in self.answers}
        return [call for call in self.message.tool_calls if call["id"] not in answered]


def siblings_of(call_id: str | None, state: Any) -> Siblings | None:
    """A graph may keep its messages under any key."""
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {"": state})
    for messages in (fields.get("messages"), *fields.values()):
        if isinstance(messages, list | tuple):
            for index in reversed(range(len(messages))):
                if isinstance(message := messages[index], AIMessage):
                    if any(call["id"] == call_id for call in message.tool_calls):
                        later = messages[index + 1 :]
                        return Siblings(message, [m for m in later if isinstance(m, ToolMessage)])
                    break
    return None


def seat_for(
    runtime: Any, siblings: Siblings, own: ToolCall, read_only: Callable[[str], bool | None]
) -> turns.Seat:
    """`read_only` gives None for a tool whose calls won't take a seat."""

    def planned(call: ToolCall) -> turns.Planned:
        return turns.Planned(call["id"], call["name"], call["args"], bool(read_only(call["name"])))

    info = getattr(runtime, "execution_info", None)
    step: Hashable = (info.thread_id, info.checkpoint_id) if info else id(siblings.message)
    calls = [planned(call) for call in siblings.pending if read_only(call["name"]) is not None]
    key = step, tuple(call["id"] for call in siblings.message.tool_calls)
    return turns.take_seat(key, info and info.task_id, calls, planned(own), _suspend)


@contextmanager
def seated(seat: turns.Seat) -> Iterator[list[Result]]:
    """Hold the seat while the call runs. Its result goes in the list."""
    results: list[Result] = []
    try:
        yield results
    except Exception as error:
        seat.finish(None, error if _is_interrupt(error) else None)
        raise
    except BaseException:
        seat.finish(None)
        raise
    else:
        seat.finish(results[0] if results else Result(""))


def _is_interrupt(error: Exception) -> bool:
    return passes_through(error) and type(error).__name__ != "ParentCommand"


def _suspend(interrupt: BaseException, same_task: bool) -> BaseException:
    """What a later call raises, to wait for the resume without asking the person again."""
    from langgraph.errors import GraphInterrupt  # only a running graph gets here

    return interrupt if same_task else GraphInterrupt()
