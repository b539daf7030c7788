"""Finds the run that a backend is called from, and the call's place in its turn.

deepagents tells a backend neither, but each tool call is a LangGraph task that knows its position.
"""

import posixpath
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from .._core.call import Result
from .._runtime import order, turns
from ..langchain._in_order import _DEFERRED
from ..langchain._siblings import _suspend, seated, siblings_of

_READS = ("ls", "read_file", "glob", "grep")
_CHANGES = ("write_file", "edit_file", "delete")


@dataclass
class Task:
    """What a `context` function gets. The public fields are those of LangGraph's `ToolRuntime`."""

    config: RunnableConfig
    context: Any = None
    state: Any = None
    store: Any = None
    stream_writer: Any = None
    execution_info: Any = None
    tool_call_id: str | None = None
    _run_id: Hashable = None
    _has_in_order: bool = False
    _turn: list[turns.Planned] = field(default_factory=list)
    _own: turns.Planned | None = None

    @classmethod
    def current(cls) -> Self:
        config = ensure_config()
        settings, about = config.get("configurable", {}), config.get("metadata", {})
        runtime, read = settings.get("__pregel_runtime"), settings.get("__pregel_read")
        if runtime is None or read is None:
            return cls(config)
        channels = list(read.args[1])  # as ToolNode finds them
        state, info = read(channels, False), runtime.execution_info
        task = cls(config, runtime.context, state, runtime.store, runtime.stream_writer, info)
        task._has_in_order = _DEFERRED in channels
        kind, index, *_ = about.get("langgraph_path", (None, None))
        if about.get("langgraph_node") == "tools" and kind == "__pregel_push":
            task._find_call(index)
        return task

    def _find_call(self, index: int) -> None:
        written = (m for m in reversed(self.state.get("messages", ())) if isinstance(m, AIMessage))
        calls = next(written, AIMessage("")).tool_calls
        siblings = siblings_of(calls[0]["id"], self.state, ()) if calls else None
        if siblings and index < len(siblings.pending):
            edits = self.state.get("hitl_edited_tool_calls") or {}
            for call in siblings.pending:
                name = edits.get(call["id"], call)["name"]
                self._turn.append(turns.Planned(call["id"], name, call["args"], name in _READS))
            self._own, self._run_id = self._turn[index], siblings.opening
            self.tool_call_id = self._own.id

    @property
    def _tool(self) -> str | None:
        """The tool that the model called, if this task is such a call."""
        return self._own.name if self._own else None

    @contextmanager
    def _place(
        self, tool: str, read_only: bool, conversation: Hashable
    ) -> Iterator[tuple[order.Ticket, list[Result]]]:
        """Hold a place for a call of deepagents' `tool`. Its result goes in the list."""
        info = self.execution_info
        step = info and ("deepagents", info.thread_id, info.checkpoint_id)
        if self._own and self._own.name == tool and step and not self._has_in_order:
            seat = turns.take_seat(step, info.task_id, [*self._coming()], self._own, _suspend)
            if read_only:  # only a result's text is kept, and to read again does no harm
                seat.replay = None
            with seated(seat) as results:
                yield seat, results
            return
        ticket = order.arrive(step or conversation, read_only)
        try:
            yield ticket, []
        finally:
            ticket.leave()

    def _coming(self) -> Iterator[turns.Planned]:
        """The calls to wait for. deepagents itself refuses a second change to a file in a turn."""
        changed = set()
        for call in self._turn:
            if call.name in _CHANGES and isinstance(call.args, dict):
                path = posixpath.normpath(f"./{call.args.get('file_path')}")
                if path not in changed:
                    yield call
                changed.add(path)
            elif call.name in (*_READS, "execute"):
                yield call
