"""Callbacks that LangChain adds to every run, by which other people's tools join the order.

They tell when a graph's task or a foreign tool starts and ends, and they hold a foreign call while
an earlier call of ours is in progress. Foreign calls don't wait for one another.
"""

import logging
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tracers.context import register_configure_hook

from .._runtime.adapter import (
    Access,
    AsyncDriver,
    CallContext,
    Driver,
    Tier,
    ToolError,
    TurnCall,
    TurnPosition,
    never,
    run_sync,
    running_loop,
)
from . import _internals, _steps
from ._steps import Siblings, siblings_of

# A callback is told a tool's name, and not the tool. A foreign tool that has one of these names
# is merely waited for until it has started.
our_names: set[str] = set()
backend_tools: dict[str, Access] = {}  # a framework's own tools that go on to call ours

# A node of the user's own may never make an earlier call. One that comes after this is refused.
_TIME_TO_ARRIVE_IN_ANY_NODE = 1.0
# In an async run a sync tool waits in one of the loop's threads, which earlier calls need too.
_spare_threads = threading.Semaphore(min(32, (os.cpu_count() or 1) + 4) - 1)

_Wait = Callable[[Driver], Awaitable[None]]
# What the watcher leaves for the waiter, which takes it out of the list.
_waits_on_loop: ContextVar[list[_Wait] | None] = ContextVar("toolkeep_waits", default=None)
_running: dict[UUID, TurnCall] = {}  # foreign calls that end with their tool, by its run


class _Callbacks(BaseCallbackHandler):
    run_inline = True
    raise_error = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_retry = ignore_custom_event = True


class _OrderWatcher(_Callbacks):
    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        config = RunnableConfig(metadata=run.get("metadata") or {}, tags=run.get("tags") or [])
        if not _internals.is_task(config):
            return
        is_async = running_loop() is not None
        task = _steps.start_task(run["run_id"], run["parent_run_id"], config, inputs, is_async)
        if is_async and task.sent and task.sent["name"] not in our_names:
            started = task.step.started_before(task.number)
            if earlier := [call for call in started if task.orders_all or call.name in our_names]:
                _waits_on_loop.set([partial(_let_changes_end, earlier)])

    def on_agent_action(self, action: Any, *, run_id: UUID, **_: Any) -> None:
        if running_loop():  # a sync executor makes its calls one by one
            _steps.note_action(run_id, action)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        _steps.end_run(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        _steps.end_run(run_id, error)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **run: Any) -> None:
        if not our_names or run["parent_run_id"] in _running:
            return
        found = _position(serialized["name"], run)
        if found is None:
            return
        task, position = found
        wait = partial(_hold, position, None if task.sent else run["run_id"])
        if running_loop():
            _waits_on_loop.set([wait])
        else:
            run_sync(wait(_LoopThreadDriver() if task.is_async else Driver()))

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if call := _running.pop(run_id, None):
            _steps.end_call(call, None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if call := _running.pop(run_id, None):
            _steps.end_call(call, error)


class _OrderWaiter(_Callbacks):
    """Comes after the watcher, and does the waiting that would block an event loop there."""

    @property
    def ignore_chain(self) -> bool:
        """Otherwise a sync run would start a loop for each of its events."""
        return not _waits_on_loop.get()

    ignore_agent = ignore_chain  # which covers tools

    async def on_tool_start(self, *_: Any, **__: Any) -> None:
        if waits := _waits_on_loop.get():
            await waits.pop()(AsyncDriver())

    on_chain_start = on_tool_start


async def _let_changes_end(earlier: list[TurnCall], driver: Driver) -> None:
    """Waiting here, on the loop, spares a sync tool from waiting in a thread later."""
    with suppress(ToolError):  # it is told so when it reaches its tool
        for call in reversed(earlier):
            await call.let_pass(Access.READ, driver, partial(_is_foreign, call))


def _is_foreign(call: TurnCall) -> bool:
    return call.access is Access.FOREIGN


def _position(name: str, run: Mapping[str, Any]) -> tuple[_steps.Task, TurnPosition] | None:
    """None for a tool that no model has called, or whose call has its position already."""
    config, metadata = ensure_config(), run.get("metadata") or {}
    own: Any = {"id": run.get("tool_call_id"), "name": name, "args": run.get("inputs")}
    is_read = metadata.get("safety_tier") == Tier.READ_ONLY
    access = Access.READ if is_read else Access.FOREIGN
    if action := _steps.action_of(run["parent_run_id"]):
        if _steps.is_placed(turn := action.task):
            return None
        own["id"] = action.call_id
        return turn, _steps.SharedPosition(
            turn, Siblings(action.message, []), own, access, our_names
        )
    task = _steps.task_in(config)
    if task is None or own["id"] is None or _steps.is_placed(task):
        return None
    if task.sent is None:
        return task, _position_in_shared_task(task, own, access, metadata)
    if own["id"] != task.sent["id"]:
        return None
    if name in backend_tools:
        return task, _steps.position_of_task(task, config, backend_tools[name])
    if task.orders_all:
        return task, _steps.position_of_task(task, config, Access.of(is_read))
    return task, _steps.position_of_task(task, config, access, our_names)


def _position_in_shared_task(
    task: _steps.Task, own: ToolCall, access: Access, metadata: Mapping[str, Any]
) -> TurnPosition:
    absent_after = math.inf
    if not _internals.is_from_tool_node(metadata):
        absent_after = time.monotonic() + _TIME_TO_ARRIVE_IN_ANY_NODE
    siblings = siblings_of(own["id"], task.input)
    return _steps.SharedPosition(task, siblings, own, access, our_names, absent_after)


async def _hold(position: TurnPosition, ends_with: UUID | None, driver: Driver) -> None:
    """Returns when the foreign tool may run. LangChain reports no end for one that this stops."""
    try:
        await position.wait(driver, CallContext(), never)
    except BaseException as error:
        position.release(error)
        if isinstance(error, ToolError):
            raise _internals.error_for_model(f"error: {error}") from None
        raise
    position.record.started = True
    position.call.leave()
    if ends_with:
        _running[ends_with] = position.call


class _LoopThreadDriver(Driver):
    """Waits in a thread of an event loop's pool, but never in the last one."""

    async def wait(self, *args: Any, **kwargs: Any) -> bool:
        if not _spare_threads.acquire(blocking=False):
            raise ToolError(
                "not run: it must follow an earlier call of this turn, and too many calls are "
                "waiting already. Send it again"
            )
        try:
            return await super().wait(*args, **kwargs)
        finally:
            _spare_threads.release()


def _is_about_another_handler(record: logging.LogRecord) -> bool:
    """LangChain logs what a callback raises as a fault, and ours raise to pause or stop a call."""
    names = (_OrderWatcher.__name__, _OrderWaiter.__name__)
    return not (isinstance(record.args, tuple) and record.args and record.args[0] in names)


logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_about_another_handler)
for _handler in (_OrderWatcher(), _OrderWaiter()):
    # As the variable's default, it reaches every thread and task.
    _variable: ContextVar[Any] = ContextVar("toolkeep_callbacks", default=_handler)
    register_configure_hook(_variable, inheritable=True, handle_class=type(_handler))
