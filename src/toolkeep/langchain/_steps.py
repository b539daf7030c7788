"""The steps that LangChain's runners are making, and each tool call's position in its step.

`create_agent` and `Send` routers give each call a task of its own. The call holds its position
until that task ends, so whatever middleware does with it, before or after, is in order too. A
bare `ToolNode` and an async `AgentExecutor` run a whole turn in one task, where only the end of a
tool can be seen.
"""

import math
import time
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cachetools import FIFOCache
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from .._runtime.adapter import (
    Access,
    CallRecord,
    TurnCall,
    TurnPosition,
    fork_safe_lock,
    is_pause,
    not_run,
    passes_through,
)
from . import _internals

# A run that is replayed from a checkpoint starts its finished tasks again, and at once.
_TIME_TO_START_AGAIN = 0.1
_MAX_PAUSED_TASKS = 1024

IN_ORDER = "toolkeep_in_order"

CallKey = tuple[str | None, int]  # the id, and how many earlier calls of the turn have it too

_lock = fork_safe_lock()
_claim_lock = fork_safe_lock()

# What a resumed task must not do again.
_paused: FIFOCache[str, dict[CallKey, CallRecord]] = FIFOCache(_MAX_PAUSED_TASKS)


@dataclass(frozen=True)
class Siblings:
    message: AIMessage
    answers: list[ToolMessage]
    tools: Sequence[BaseTool] | None = None  # if the runner tells them
    history: Sequence[Any] = ()  # all the messages

    @cached_property
    def pending(self) -> dict[int, ToolCall]:
        """The calls that have no answer yet, by their index in the message."""
        answered = {answer.tool_call_id for answer in self.answers}
        calls = enumerate(self.message.tool_calls)
        return {index: call for index, call in calls if call["id"] not in answered}

    @cached_property
    def keys(self) -> dict[int, CallKey]:
        keys, seen = {}, Counter[str | None]()
        for index, each in self.pending.items():
            keys[index] = each["id"], seen[each["id"]]
            seen[each["id"]] += 1
        return keys

    @cached_property
    def ids_repeat(self) -> bool:
        calls = self.message.tool_calls
        return len({call["id"] for call in calls}) < len(calls)

    def indexes_of(self, own: ToolCall) -> list[int]:
        """Where the call stands. The id may not tell: some servers give all calls the same."""
        same_id = [index for index, call in self.pending.items() if call["id"] == own["id"]]
        if len(same_id) < 2:
            return same_id
        if itself := [index for index in same_id if self.pending[index] is own]:
            return itself
        wanted = own["name"], own["args"]
        alike = [i for i in same_id if (self.pending[i]["name"], self.pending[i]["args"]) == wanted]
        # A `ToolNode` copies a call but not its values, and each call's are parsed separately.
        values = own["args"].items() if alike else ()
        same = [i for i in alike if all(self.pending[i]["args"][k] is v for k, v in values)]
        return same or alike or same_id


def siblings_of(call_id: str | None, state: Any, runtime: Any = None) -> Siblings | None:
    """A graph may keep its messages under any key."""
    tools = getattr(runtime, "tools", None)  # which LangGraph 1.0 lacks
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {"": state})
    for messages in (fields.get("messages"), *fields.values()):
        turn = last_turn(messages, tools) if isinstance(messages, list | tuple) else None
        if turn and any(call["id"] == call_id for call in turn.message.tool_calls):
            return turn
    return None


def last_turn(messages: Sequence[Any], tools: Sequence[BaseTool] | None = None) -> Siblings | None:
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], AIMessage):
            answers = [each for each in messages[index + 1 :] if isinstance(each, ToolMessage)]
            return Siblings(messages[index], answers, tools, messages)
    return None


class Step:
    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.changed_state = False  # whether a call has, as far as `InOrder` has seen
        self.is_cut_short = False  # whether `InOrder` leaves the other calls to the next step
        self._calls: dict[int | CallKey, TurnCall] = {}  # by the number of a `Send`, or by key
        self._sends: dict[int, TurnCall] | None = None

    def call(self, key: int | CallKey, name: str) -> TurnCall:
        with _lock:
            if key not in self._calls:
                self._calls[key] = TurnCall(name)
            return self._calls[key]

    def started_before(self, number: int) -> list[TurnCall]:
        return [self._calls[each] for each in range(number) if each in self._calls]

    def sent_before(self, number: int, config: RunnableConfig) -> list[TurnCall]:
        if self._sends is None:
            answered = _internals.answered_before_resume(config)
            sends = {}
            for each, sent in _internals.calls_sent(config).items():
                sends[each] = self.call(each, sent["name"])
                if sent["id"] in answered:
                    sends[each].absent_after = time.monotonic() + _TIME_TO_START_AGAIN
            self._sends = sends
        return [call for each, call in self._sends.items() if each < number]


@dataclass
class Task:
    """A graph's task, or all that an `AgentExecutor` does for one turn."""

    step: Step
    input: Any = None
    is_async: bool = True
    number: int = -1  # of the `Send` that has started it
    sent: ToolCall | None = None  # if the task is that one call
    made: dict[CallKey, TurnCall] = field(default_factory=dict)  # otherwise, its calls so far
    before_pause: dict[CallKey, CallRecord] = field(default_factory=dict)

    @property
    def orders_all(self) -> bool:
        """Whether `route_in_order` has sent it, so that every tool keeps the order."""
        return isinstance(self.input, Mapping) and IN_ORDER in self.input

    @property
    def own_call(self) -> TurnCall:
        assert self.sent is not None
        return self.step.call(self.number, self.sent["name"])


_steps: dict[Hashable, Step] = {}  # the current one of each run
_tasks: dict[str, Task] = {}  # by namespace, which a task's config tells
_task_runs: dict[Hashable, tuple[str, Task]] = {}

# The step whose running call has its position, so that nothing further in takes a second one.
_placed: ContextVar[Step | None] = ContextVar("toolkeep_placed", default=None)


@contextmanager
def placed(task: Task | None) -> Iterator[None]:
    token = _placed.set(task.step if task else _placed.get())
    try:
        yield
    finally:
        _placed.reset(token)


def is_placed(task: Task) -> bool:
    return _placed.get() is task.step


def _step_of(run_id: Hashable, key: Hashable) -> Step:
    with _lock:
        if run_id not in _steps or _steps[run_id].key != key:
            _steps[run_id] = Step(key)
        return _steps[run_id]


def task_in(config: RunnableConfig) -> Task | None:
    return _tasks.get(_internals.namespace_of(config))


@dataclass(frozen=True)
class ExecutorAction:
    """The call that an `AgentExecutor` is about to make."""

    run_id: Hashable
    call_id: str
    message: AIMessage

    @property
    def task(self) -> Task:
        return Task(_step_of(self.run_id, id(self.message)))


# An async executor makes each call in a task of its own, and announces it there.
_action: ContextVar[ExecutorAction | None] = ContextVar("toolkeep_action", default=None)


def note_action(run_id: Hashable, action: Any) -> None:
    call_id = getattr(action, "tool_call_id", None)
    message = next(iter(getattr(action, "message_log", ())), None)
    if call_id and isinstance(message, AIMessage):
        _action.set(ExecutorAction(run_id, call_id, message))
    else:
        _action.set(None)


def action_of(run_id: Hashable) -> ExecutorAction | None:
    """For a tool whose parent is this run."""
    return action if (action := _action.get()) and action.run_id == run_id else None


def start_task(
    run_id: Hashable, graph_run_id: Hashable, config: RunnableConfig, given: Any, is_async: bool
) -> Task:
    namespace, number = _internals.namespace_of(config), _internals.index_of_send(config)
    step = _step_of(graph_run_id, config["metadata"]["langgraph_step"])
    with _lock:
        before_pause = _paused.pop(namespace, {})
    task = Task(step, given, is_async, before_pause=before_pause)
    if number is not None and (sent := _internals.call_in(given)):
        task.number, task.sent = number, sent
        task.own_call.start()
    _tasks[namespace] = task
    _task_runs[run_id] = namespace, task
    return task


def end_run(run_id: Hashable, error: BaseException | None) -> None:
    """Any run may be a graph's, an executor's or a task's."""
    _steps.pop(run_id, None)
    if run_id not in _task_runs:
        return
    namespace, task = _task_runs.pop(run_id)
    if _tasks.get(namespace) is task:
        del _tasks[namespace]
    if task.sent:
        task.own_call.end(None if error is None or _hands_over(error) else error)
    elif error and task.made:
        task.step.key = None  # a retry of the task starts the turn afresh
        if is_pause(error):
            _keep_for_resume(namespace, task)


def _hands_over(error: BaseException) -> bool:
    """Whether it is a command to a parent graph, with which a call has ended well."""
    return isinstance(error, Exception) and passes_through(error) and not is_pause(error)


def _keep_for_resume(namespace: str, task: Task) -> None:
    records = dict(task.before_pause)
    for key, call in task.made.items():
        record = call.record
        if record.paused_itself or (key in records and records[key].paused_itself):
            records[key] = CallRecord(paused_itself=True)  # it must use up its answers again
        elif record.result:
            records[key] = CallRecord(record.question, result=record.result)
    with _lock:
        _paused[namespace] = records


def position_of_task(
    task: Task, config: RunnableConfig, access: Access, waits_for: Container[str] | None = None
) -> TurnPosition:
    """For a call that has its task to itself. `waits_for` names tools; by default, all."""
    earlier = task.step.sent_before(task.number, config)
    if waits_for is not None:
        earlier = [call for call in earlier if call.name in waits_for]
    return TurnPosition(task.step, task.own_call, earlier, access, _follow_task)


def _follow_task(earlier: TurnCall, error: BaseException) -> BaseException:
    from langgraph.errors import GraphInterrupt  # only a running graph gets here

    # With no question of its own, the task waits for the resume without troubling anybody.
    return GraphInterrupt() if is_pause(error) else not_run("was cut off", earlier)


def calls_of(task: Task, siblings: Siblings) -> dict[int, TurnCall]:
    """The pending ones, by their index in the message."""
    pending = siblings.pending.items()
    return {index: task.step.call(siblings.keys[index], call["name"]) for index, call in pending}


class SharedPosition(TurnPosition):
    """For a call that shares its task with the rest of its turn."""

    def __init__(
        self,
        task: Task,
        siblings: Siblings | None,
        own: ToolCall,
        access: Access,
        waits_for: Container[str],
        absent_after: float = math.inf,
    ) -> None:
        keys, calls = (siblings.keys, calls_of(task, siblings)) if siblings else ({}, {})
        alike = siblings.indexes_of(own) if siblings else []
        with _claim_lock:  # of calls that can't be told apart, each takes the first that is free
            free = (index for index in alike if not calls[index].is_started)
            self.index = next(free, alike[0] if alike else -1)
            key = keys.get(self.index, (own["id"], 0))
            call = task.made[key] = task.step.call(key, own["name"])
            earlier = [c for i, c in calls.items() if i < self.index and c.name in waits_for]
            super().__init__(task.step, call, earlier, access, self._follow_call, absent_after)
        self._task = task
        if (before := task.before_pause.get(key)) and before.result:
            self.record = before
        call.record = self.record

    @property
    def can_pause(self) -> bool:
        """A resume runs its whole task again, and another process wouldn't know what has run.

        And the answer to a task's first question, if it is sent twice, is taken for its second.
        """
        for call in self.earlier:
            wrote = call.record.started and call.access is not Access.READ
            if call in self._task.made.values() and (wrote or call.record.question is not None):
                return False
        return True

    def release(self, error: BaseException | None) -> None:
        super().release(error)
        end_call(self.call, error)

    def _follow_call(self, earlier: TurnCall, error: BaseException) -> BaseException:
        # The task has one outcome, whichever of its calls raises first.
        if is_pause(error) and earlier in self._task.made.values():
            return error
        return _follow_task(earlier, error)


def end_call(call: TurnCall, error: BaseException | None) -> None:
    """For one that shares its task. Its runner may turn an ordinary exception into a result."""
    is_handled = isinstance(error, Exception) and not is_pause(error)
    call.end(None if is_handled else error)
