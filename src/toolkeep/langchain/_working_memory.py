"""Middleware that shows the model its working note."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

from .._runtime.adapter import AsyncDriver, ContextFunction, Driver, run_sync
from ..memory import PostgresMemory, SqliteMemory
from ..memory._retrieval import note_for_prompt
from ..memory._store import checked_store
from ._caller import caller_in_middleware

# Quoted, since older releases of these classes take no type parameter.
_Request: TypeAlias = "ModelRequest[Any]"
_Response: TypeAlias = "ModelResponse[Any]"


class WorkingMemory(AgentMiddleware[Any, Any]):
    """Ends each system prompt with the note that `update_working_memory` last wrote.

    Give it the store that the tools have, and their `context` function if they have one.
    """

    def __init__(
        self, store: SqliteMemory | PostgresMemory, *, context: ContextFunction | None = None
    ) -> None:
        super().__init__()
        self._store, self._context = checked_store(store), context

    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], _Response]
    ) -> _Response:
        return handler(run_sync(self._with_note(request, Driver())))

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> _Response:
        return await handler(await self._with_note(request, AsyncDriver()))

    async def _with_note(self, request: _Request, driver: Driver) -> _Request:
        caller = caller_in_middleware(request.state, request.runtime, self._context)
        note = await note_for_prompt(self._store, caller, driver)
        if not note:
            return request
        system = request.system_message or SystemMessage("")
        if isinstance(system.content, str):
            content: Any = f"{system.content}\n\n{note}".lstrip()
        else:  # blocks, which may carry a provider's cache marks
            content = [*system.content, {"type": "text", "text": note}]
        return request.override(system_message=system.model_copy(update={"content": content}))
