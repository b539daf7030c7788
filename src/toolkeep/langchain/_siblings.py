"""Finds out which calls the model wrote in this turn."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from .._core.call import Result
from .._runtime import turns
from .._runtime.interrupts import is_pause


@dataclass(frozen=True)
class Siblings:
    message: AIMessage
    answers: list[ToolMessage]
    tools: Iterable[BaseTool]
    opening: str | None = None  # the id of the conversation's first message

    @property
    def pending(self) -> list[ToolCall]:
        answered = {answer.tool_call_id for answer in self.answers}
        return [call for call in self.message.tool_calls if call["id"] not in answered]


def siblings_of(call_id: str | None, state: Any, tools: Iterable[BaseTool]) -> Siblings | None:
    """A graph may keep its messages under any key."""
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {"": state})
    for messages in (fields.get("messages"), *fields.values()):
        if isinstance(messages, list | tuple):
            for index in reversed(range(len(messages))):
                if isinstance(message := messages[index], AIMessage):
                    if any(call["id"] == call_id for call in message.tool_calls):
                        later = messages[index + 1 :]
                        answers = [m for m in later if isinstance(m, ToolMessage)]
                        return Siblings(message, answers, tools, getattr(messages[0], "id", None))
                    break
    return None


def executor_siblings(name: str) -> tuple[str, Siblings] | None:
    """The id and the siblings of a call that an async `AgentExecutor` makes.

    It tells a tool neither, and any callback handler shuffles the order in which its calls
    arrive. Each call is a task, though, and the task's first frame holds the model's message.
    """
    with suppress(RuntimeError, AttributeError, KeyError, IndexError):
        task: Any = asyncio.current_task()
        frame = task.get_coro().cr_frame
        if frame.f_code.co_name == "_aperform_agent_action":
            action = frame.f_locals["agent_action"]
            offered = frame.f_locals["name_to_tool_map"]
            if action.tool == name:
                return action.tool_call_id, Siblings(action.message_log[0], [], offered.values())
    return None


def seat_for(
    siblings: Siblings, own: ToolCall, read_only: Callable[[str], bool | None], run: Any
) -> turns.Seat:
    """`read_only` gives None for a tool whose calls take no seat. `run` is a runtime or an id."""

    def planned(call: ToolCall) -> turns.Planned:
        return turns.Planned(call["id"], call["name"], call["args"], bool(read_only(call["name"])))

    info = getattr(run, "execution_info", None)
    step: Hashable = run if isinstance(run, UUID) else id(siblings.message)
    if info:
        step = info.thread_id, info.checkpoint_id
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
        seat.finish(None, error if is_pause(error) else None)
        raise
    except BaseException:
        seat.finish(None)
        raise
    else:
        seat.finish(results[0] if results else Result(""))


def _suspend(interrupt: BaseException, same_task: bool) -> BaseException:
    """What a later call raises, to wait for the resume without asking the person again."""
    from langgraph.errors import GraphInterrupt  # only a running graph gets here

    return interrupt if same_task else GraphInterrupt()
