"""Finds the run that a backend is called from, and the call's position in its turn.

deepagents tells a backend neither, but each tool call is a LangGraph task that knows its position.
"""

import posixpath
from collections.abc import Hashable, Iterator
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import ensure_config

from .._runtime.drivers import Driver
from .._runtime.executor import Executor
from .._runtime.ordering.positions import Arrival, CallRecord, Position
from .._runtime.ordering.turns import PlannedCall, TurnPlan, position_in_turn
from ..langchain._caller import RunContext
from ..langchain._in_order import DEFERRED
from ..langchain._internals import as_edited, index_of_send, task_of
from ..langchain._siblings import IN_ORDER_ADVICE, Siblings, last_turn, suspend
from ._internals import task_state

_READS = ("ls", "read_file", "glob", "grep")
_CHANGES = ("write_file", "edit_file", "delete")
IS_READ_ONLY = {name: name in _READS for name in (*_READS, *_CHANGES, "execute")}


class Task:
    """The LangGraph task, if any, in which the backend has been called."""

    def __init__(self, executor: Executor) -> None:
        config = ensure_config()
        self.runtime = RunContext(config)
        self.run_id: Hashable = None
        self.tool: str | None = None  # the one that the model called, if this task is such a call
        self._executor = executor
        self._siblings: Siblings | None = None
        self._calls: dict[int, ToolCall] = {}  # the pending ones, by their index in the message
        self._index = 0
        self._has_in_order = False
        if task := task_state(config):
            run = task.runtime
            self.runtime = RunContext(
                config, run.context, task.state, run.store, run.stream_writer, run.execution_info
            )
            self._has_in_order = DEFERRED in task.channels
            number = index_of_send(config)
            if config["metadata"].get("langgraph_node") == "tools" and number is not None:
                self._find_call(task.state, number)

    def position(
        self, tool: str, read_only: bool, conversation: Hashable, driver: Driver
    ) -> Position:
        """For a call of deepagents' `tool`. It shares its turn with tools from `to_langchain`."""
        task = task_of(self.runtime.config)
        if task is None:
            return Arrival(conversation, read_only=read_only, loop=driver.loop)
        if self._siblings is None or self.tool != tool or self._has_in_order:
            return Arrival(("deepagents", task.step), read_only=read_only, loop=driver.loop)
        plan = TurnPlan(self._siblings.key(task.step), self._expected(), suspend, IN_ORDER_ADVICE)
        own = PlannedCall(self._index, tool, IS_READ_ONLY[tool])
        position = position_in_turn(plan, [own], task.id)
        if read_only:  # only a result's text is kept, and to read again does no harm
            position.record = CallRecord(position.record.question)
        return position

    def _find_call(self, state: dict[str, Any], number: int) -> None:
        siblings = last_turn(state.get("messages", ()))
        if siblings and number < len(siblings.pending):
            edited = as_edited(siblings.pending.values(), state)
            self._siblings = siblings
            self._calls = dict(zip(siblings.pending, edited, strict=True))
            self._index = list(self._calls)[number]
            self.run_id = siblings.first_message_id
            self.tool = edited[number]["name"]
            self.runtime.tool_call_id = edited[number]["id"]

    def _expected(self) -> Iterator[PlannedCall]:
        """The calls to wait for. deepagents itself refuses a second change to a file in a turn."""
        changed = set()
        for index, call in self._calls.items():
            name = call["name"]
            if path := _changed_path(call):
                if path in changed:
                    continue
                changed.add(path)
            if name in IS_READ_ONLY:
                yield PlannedCall(index, name, IS_READ_ONLY[name])
            elif name in self._executor.tools:
                yield PlannedCall(index, name, self._executor.is_read_only(name))


def _changed_path(call: ToolCall) -> str | None:
    if call["name"] not in _CHANGES or not isinstance(call["args"], dict):
        return None
    path = call["args"].get("file_path")
    return posixpath.normpath(f"./{path}") if isinstance(path, str) else None
