"""Finds the run that a backend is called from, and the call's position in its turn.

deepagents tells a backend neither, but each tool call is a LangGraph task that knows its position.
"""

import posixpath
from collections.abc import Hashable, Iterator
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import ensure_config

from .._runtime.drivers import Driver
from .._runtime.positions import Arrival, CallRecord, Position
from .._runtime.turns import PlannedCall, TurnPlan, position_in_turn
from ..langchain._caller import RunContext
from ..langchain._in_order import DEFERRED
from ..langchain._internals import as_edited, index_of_send
from ..langchain._siblings import IN_ORDER_ADVICE, last_turn, suspend
from ._internals import task_state

_READS = ("ls", "read_file", "glob", "grep")
_CHANGES = ("write_file", "edit_file", "delete")


class Task:
    """The LangGraph task, if any, in which the backend has been called."""

    def __init__(self) -> None:
        config = ensure_config()
        self.runtime = RunContext(config)
        self.run_id: Hashable = None
        self.tool: str | None = None  # the one that the model called, if this task is such a call
        self._turn: list[ToolCall] = []
        self._index = 0
        self._has_in_order = False
        if task := task_state(config):
            run = task.runtime
            self.runtime = RunContext(
                config, run.context, task.state, run.store, run.stream_writer, run.execution_info
            )
            self._has_in_order = DEFERRED in task.channels
            index = index_of_send(config)
            if config["metadata"].get("langgraph_node") == "tools" and index is not None:
                self._find_call(task.state, index)

    def position(
        self, tool: str, read_only: bool, conversation: Hashable, driver: Driver
    ) -> Position:
        """For a call of deepagents' `tool`."""
        info = self.runtime.execution_info
        step = info and ("deepagents", info.thread_id, info.checkpoint_id)
        if self.tool != tool or not step or self._has_in_order:
            return Arrival(step or conversation, read_only=read_only, loop=driver.loop)
        plan = TurnPlan(step, self._expected(), suspend, IN_ORDER_ADVICE)
        own = PlannedCall(self._index, tool, tool in _READS)
        position = position_in_turn(plan, [own], info.task_id)
        if read_only:  # only a result's text is kept, and to read again does no harm
            position.record = CallRecord(position.record.question)
        return position

    def _find_call(self, state: dict[str, Any], index: int) -> None:
        siblings = last_turn(state.get("messages", ()))
        if siblings and index < len(siblings.pending):
            self._turn = as_edited(siblings.pending.values(), state)
            self._index = index
            self.run_id = siblings.first_message_id
            self.tool = self._turn[index]["name"]
            self.runtime.tool_call_id = self._turn[index]["id"]

    def _expected(self) -> Iterator[PlannedCall]:
        """The calls to wait for. deepagents itself refuses a second change to a file in a turn."""
        changed = set()
        for index, call in enumerate(self._turn):
            name = call["name"]
            if name in _CHANGES and isinstance(call["args"], dict):
                path = posixpath.normpath(f"./{call['args'].get('file_path')}")
                if path not in changed:
                    yield PlannedCall(index, name, read_only=False)
                changed.add(path)
            elif name in (*_READS, "execute"):
                yield PlannedCall(index, name, name in _READS)
