"""Middleware that keeps the files in step with LangGraph's time travel."""

import logging
import warnings
from collections.abc import Awaitable, Callable, Container, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from .._runtime.adapter import (
    AsyncDriver,
    CallContext,
    ContextFunction,
    Driver,
    Registry,
    ToolError,
    executor_for_adapter,
    rewind,
    run_sync,
    thread_of,
)
from . import _internals
from ._caller import caller_in_middleware
from ._messages import answer_in
from ._steps import last_turn

log = logging.getLogger("toolkeep")

_POINT = "toolkeep_files"  # in the state: a checkpoint, and the id of the last message by then
_CHECKPOINT = "toolkeep_checkpoint"  # in a tool's message: that from after its call


class _State(AgentState[Any]):
    toolkeep_files: NotRequired[Annotated[tuple[str, str | None], PrivateStateAttr]]


class Rewind(AgentMiddleware[Any, Any]):
    """When a thread runs from another point than its last, brings back the files of that point.

    That covers an edited message, a regenerated answer and another branch. Only the thread's own
    changes go back. Give it the tools' `context` function, if they have one.
    """

    state_schema = _State

    def __init__(self, tools: Registry, *, context: ContextFunction | None = None) -> None:
        super().__init__()
        self._executor = executor_for_adapter(tools, context)
        self._registry, self._context = tools, context

    def before_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return run_sync(self._mark(state, runtime, Driver()))

    async def abefore_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return await self._mark(state, runtime, AsyncDriver())

    after_agent, aafter_agent = before_model, abefore_model

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        run_sync(self._follow(request.state, request.runtime, Driver()))
        return handler(request)

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        await self._follow(request.state, request.runtime, AsyncDriver())
        return await handler(request)

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        async def call(request: Any) -> Any:
            return handler(request)

        return run_sync(self._around_call(request, call, Driver()))

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await self._around_call(request, handler, AsyncDriver())

    async def _around_call(
        self, request: Any, handler: Callable[[Any], Awaitable[Any]], driver: Driver
    ) -> Any:
        context = await self._follow(request.state, request.runtime, driver)
        if context and (turn := last_turn(request.state["messages"])):
            await driver.off_loop(partial(self._begin, context, turn.message.id or ""))
        answer = await handler(request)
        if context and (message := answer_in(answer, request.tool_call["id"])):
            take = partial(self._registry.checkpoint, context=context)
            message.response_metadata[_CHECKPOINT] = await driver.off_loop(take)
        return answer

    def _begin(self, context: CallContext, turn: str) -> None:
        with thread_of(self._executor, context) as thread:
            thread.turn = turn

    async def _mark(self, state: Any, runtime: Any, driver: Driver) -> dict[str, Any] | None:
        if not (context := await self._follow(state, runtime, driver)):
            return None
        task = _internals.task_of(ensure_config())

        last = state["messages"][-1].id if state["messages"] else None

        def mark() -> str:
            with thread_of(self._executor, context) as thread:
                checkpoint = self._registry.checkpoint(context=context)
                thread.current, thread.turn = _name_of((checkpoint, last)), ""
                if not thread.first:
                    thread.first, thread.origin = checkpoint, task.checkpoint if task else ""
                return checkpoint

        return {_POINT: (await driver.off_loop(mark), last)}

    async def _follow(self, state: Any, runtime: Any, driver: Driver) -> CallContext | None:
        """Bring the files to the state's point. None for a run that has no past to go back to."""
        config = ensure_config()
        if not _internals.checkpointer_of(config):
            return None
        if _internals.outer_nodes(config):
            warnings.warn("toolkeep: Rewind works only in the outermost graph", stacklevel=1)
            return None
        try:
            context = await caller_in_middleware(state, runtime, self._context).identify(driver)
        except ToolError:  # so no tool will work either
            return None
        if point := state.get(_POINT):
            target = _checkpoint_after(state["messages"], point[1]) or point[0]
            ids = {message.id for message in state["messages"]}
            is_trimmed = point[1] is not None and point[1] not in ids
            go = partial(self._go_to, context, _name_of(point), target, None if is_trimmed else ids)
            await driver.off_loop(go)
        else:
            await self._go_to_start(config, context, driver)
        return context

    async def _go_to_start(
        self, config: RunnableConfig, context: CallContext, driver: Driver
    ) -> None:
        """A thread's id may have been used before, by a checkpointer that has forgotten it."""

        def start(*, is_new: bool = False) -> tuple[str, str]:
            with thread_of(self._executor, context) as thread:
                if is_new:
                    thread.first = thread.origin = thread.current = ""
                return thread.first, thread.origin

        first, origin = await driver.off_loop(start)
        if not first:
            return
        saver = _internals.checkpointer_of(config)
        place = {"thread_id": config["configurable"]["thread_id"], "checkpoint_ns": ""}
        asked = {"configurable": place | {"checkpoint_id": origin}}
        if await saver.aget_tuple(asked) if driver.loop else saver.get_tuple(asked):
            await driver.off_loop(partial(self._go_to, context, "", first, None))
        else:
            await driver.off_loop(partial(start, is_new=True))

    def _go_to(
        self, context: CallContext, point: str, target: str, messages: Container[str] | None
    ) -> None:
        """`messages` are the ids in the state, unless something may have dropped the latest."""
        with thread_of(self._executor, context) as thread:
            has_left_turn = thread.turn and messages is not None and thread.turn not in messages
            if not thread.first or (thread.current == point and not has_left_turn):
                return
            thread.current, thread.turn = point, ""
            result = rewind(self._registry, target, context)
        if result.is_error:
            raise RuntimeError(
                "Rewind could not bring back the files of this point. The next run from here goes "
                f"on with them as they are.\n{result.text}"
            )
        log.info("rewound thread %s: %s", context.session, result.text)


def _name_of(point: Sequence[str | None]) -> str:
    """Two points have one checkpoint if nothing has changed between them, but a job still may."""
    return " ".join(map(str, point))


def _checkpoint_after(messages: Sequence[Any], message_id: str | None) -> str | None:
    """That of the last call since a message."""
    ids = [message.id for message in messages]
    later = messages[ids.index(message_id) :] if message_id in ids else ()
    answers = (message for message in later[1:] if isinstance(message, ToolMessage))
    found = [each.response_metadata.get(_CHECKPOINT) for each in answers]
    return next(filter(None, reversed(found)), None)
