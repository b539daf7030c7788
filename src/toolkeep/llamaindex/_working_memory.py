"""A memory block that shows the model its working note."""

from typing import TYPE_CHECKING, Any

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemoryBlock
from pydantic import PrivateAttr

from .._runtime.caller import Caller, ContextFunction
from .._runtime.drivers import AsyncDriver
from ._caller import user_ids_of
from ._internals import step_context

if TYPE_CHECKING:
    from ..memory import PostgresMemory, SqliteMemory


class WorkingMemory(BaseMemoryBlock[list[ChatMessage]]):
    """Starts each prompt with the note that `update_working_memory` last wrote.

    Put it in the `memory_blocks` of the run's `Memory`, with the store that the tools have, and
    their `context` function if they have one.
    """

    _store: Any = PrivateAttr()
    _context: ContextFunction | None = PrivateAttr()

    def __init__(
        self, store: "SqliteMemory | PostgresMemory", *, context: ContextFunction | None = None
    ) -> None:
        from ..memory._store import checked_store

        super().__init__(name="working_memory", accept_short_term_memory=False)
        self._store, self._context = checked_store(store), context

    async def _aget(self, messages: list[ChatMessage] | None = None, **_: Any) -> list[ChatMessage]:
        from ..memory._prompt import note_for_prompt

        run, driver = step_context(), AsyncDriver()
        user_ids = [] if self._context else await user_ids_of(run, driver)
        caller = Caller(run, self._context, user_ids=user_ids)
        note = await note_for_prompt(self._store, caller, driver)
        # Not a system message: ReActAgent drops the first of those.
        return [ChatMessage(note, role="user")] if note else []

    async def _aput(self, messages: list[ChatMessage]) -> None:
        """The note changes only by the tool."""
