"""Finds the run that a backend is called from, and the call's position in its turn.

deepagents tells a backend neither, but each tool call is a LangGraph task that knows its position.
"""

from collections.abc import Hashable

from langchain_core.runnables import ensure_config

from .._runtime.drivers import Driver
from .._runtime.ordering.positions import Arrival, Position
from .._runtime.ordering.turns import Access
from ..langchain import _steps, _watcher
from ..langchain._caller import RunContext
from ..langchain._internals import as_edited, task_of
from ..langchain._siblings import last_turn
from ._internals import task_state

_READS = ("ls", "read_file", "glob", "grep")
_CHANGES = ("write_file", "edit_file", "delete", "execute")


def order_tools() -> None:
    """Have deepagents' tools wait for their turn before they start, as `glob` times itself."""
    _watcher.our_names.update(_READS, _CHANGES)
    _watcher.backend_tools.update({name: Access.of(name in _READS) for name in _READS + _CHANGES})


class Task:
    """The LangGraph task, if any, in which the backend has been called."""

    def __init__(self) -> None:
        config = ensure_config()
        self.runtime = RunContext(config)
        self.run_id: Hashable = None
        self.tool: str | None = None  # the one that the model called, if this task is such a call
        self._task = _steps.task_in(config)
        if task := task_state(config):
            run = task.runtime
            self.runtime = RunContext(
                config, run.context, task.state, run.store, run.stream_writer, run.execution_info
            )
            if self._task and self._task.sent:
                [call] = as_edited([self._task.sent], task.state)
                siblings = last_turn(task.state.get("messages", ()))
                self.run_id = siblings.first_message_id if siblings else None
                self.tool = call["name"]
                self.runtime.tool_call_id = call["id"]

    def position(
        self, tool: str, read_only: bool, conversation: Hashable, driver: Driver
    ) -> Position:
        """For a call of deepagents' `tool`. It shares its turn with the agent's other tools."""
        task = task_of(self.runtime.config)
        if task is None:
            return Arrival(conversation, read_only=read_only, loop=driver.loop)
        if self._task is None or self.tool != tool or _steps.is_placed(self._task):
            return Arrival(("deepagents", task.step), read_only=read_only, loop=driver.loop)
        return _steps.position_of_task(self._task, self.runtime.config, Access.of(read_only))
