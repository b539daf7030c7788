"""`memory_save`, `memory_search`, `memory_forget` and `update_working_memory`."""

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from .._config.settings import MemorySettings, Settings
from .._core.call import Call, CallContext, Tier
from .._core.errors import ConfigError, ToolError
from .._core.notes import with_notes
from .._core.tool import Tool, implying, tool
from ..memory import LocalEmbedder, Memory, SqliteMemory
from ..memory._record import MAX_NOTE, MAX_TOP_K, checked_tags
from ..memory._request import EMBEDDER_TIMEOUT, Request
from ..memory._search import MAX_NAMED
from ..memory._store import Store, checked_store, request_to
from ..memory._terms import checked_language
from .rows import room_in

TIMEOUT = 15
MAX_QUOTED = 160  # characters of another memory's text, in a result that names it
Tags = Annotated[
    list[str] | None,
    BeforeValidator(lambda tags: tags.split(",") if isinstance(tags, str) else tags),
]


def memory_tools(memory: object, settings: Settings, owned: ExitStack) -> list[Tool]:
    """A store that is opened here is closed with `owned`; one that is given stays the user's."""
    configured = settings.tools.memory
    store = _opened(configured, owned) if memory is None and configured else checked_store(memory)
    return [] if store is None else _tools_for(store, settings)


def _tools_for(store: Store, settings: Settings) -> list[Tool]:
    room = room_in(settings.tools.max_output_bytes)

    @tool(timeout=TIMEOUT)
    def memory_save(
        context: CallContext, content: str, tags: Tags = None, replaces: str = ""
    ) -> str:
        """Save something to long-term memory, to find in later conversations.

        Args:
            content: One fact or decision, worded so that it makes sense by itself.
            tags: Short labels to filter searches by.
            replaces: The id of a memory that this corrects. Its text is overwritten.
        """
        with _request(store, context) as request:
            labels = checked_tags(tags)
            if id := replaces.strip():
                old, saved = request.update(id, content, labels or None, context.user)
                lines = [f"Corrected memory {id}, which said: {_quoted(old)}"]
            else:
                new = Memory(content, tags=labels, source="user_saved", namespace=context.user)
                [saved] = request.save([new])
                lines = [f"Saved to memory (id: {saved.id})"]
        with suppress(OSError):  # it is saved, and must be said to be
            if similar := request.similar_to(saved):
                lines.append(
                    "Similar older memories; use memory_forget on any that is out of date:"
                )
                lines += map(_on_one_line, similar)
        reason = request.fallbacks.embedder
        notes = [f"for now it can be found by keyword only, since {reason}"] if reason else []
        if request.fallbacks.scrub:
            notes.append(request.fallbacks.scrub)
        return with_notes("\n".join(lines), notes)

    @tool(tier=Tier.READ_ONLY, timeout=TIMEOUT)
    def memory_search(
        context: CallContext,
        query: str,
        top_k: Annotated[int, Field(ge=1, le=MAX_TOP_K)] = 5,
        tags: Tags = None,
    ) -> str:
        """Search long-term memory. The best matches come first.

        Args:
            query: A question, or words that the memory is likely to have. A date, month or
                year favours memories from then. With tags it may be empty, for the newest.
            top_k: The most memories to show.
            tags: Show only memories that have all of these tags.
        """
        with _request(store, context) as request:
            found = request.search(query, top_k, tags or (), context.user)
        shown = [
            _as_result(number, each, room // len(found)) for number, each in enumerate(found, 1)
        ]
        notes = []
        if request.fallbacks.embedder:
            notes.append(f"searched by keyword only, since {request.fallbacks.embedder}")
        if request.fallbacks.reranker:
            notes.append(f"not reranked, since {request.fallbacks.reranker}")
        return with_notes("\n".join(shown) or "No matching memories found.", notes)

    @tool(timeout=TIMEOUT)
    def memory_forget(context: CallContext, id: str) -> str:
        """Remove a memory for good, such as one that is wrong or out of date.

        Args:
            id: The id that memory_search or memory_save showed.
        """
        with _request(store, context) as request:
            text = request.forget(id.strip(), context.user)
        if text is None:
            raise ToolError(f"no memory has the id {id!r}; find its id with memory_search")
        lines = [f"Forgot memory {id.strip()}"]
        with suppress(OSError):
            # Or the model would believe the fact gone.
            if copies := request.worded_like(text, context.user):
                lines.append("The same words are still in these memories:")
                lines += map(_on_one_line, copies[:MAX_NAMED])
        note = request.fallbacks.scrub
        return with_notes("\n".join(lines), [note] if note else [])

    @tool(timeout=TIMEOUT)
    def update_working_memory(
        context: CallContext, content: Annotated[str, Field(max_length=MAX_NOTE)]
    ) -> str:
        """Replace your working note for this conversation: the goal, what is done, what is next.

        Args:
            content: The whole new note. An empty one clears it.
        """
        with _request(store, context) as request:
            request.set_note(content, context.user, context.session)
        return "Working memory updated." if content.strip() else "Working memory cleared."

    if not settings.rights.writes:
        return [memory_search]

    def forgets(args: Mapping[str, Any]) -> list[tuple[Tool, Call]]:
        """A correction destroys the old text."""
        old = args["replaces"].strip()
        return [(memory_forget, Call("memory_forget", {"id": old}))] if old else []

    return [implying(memory_save, forgets), memory_search, memory_forget, update_working_memory]


def _opened(settings: MemorySettings, owned: ExitStack) -> Store | None:
    language = settings.language if "language" in settings.model_fields_set else None
    if language:
        checked_language(language)  # a mistake in the config, which no warning should hide
    embedder = None
    try:
        embedder = LocalEmbedder(settings.embedder) if settings.embedder else None
    except (ConfigError, ImportError) as error:
        warnings.warn(f"toolkeep: memory is searched by keyword only: {error}", stacklevel=5)
    try:
        return owned.enter_context(SqliteMemory(settings.path, embedder, language=language))
    except ConfigError as error:
        warnings.warn(f"toolkeep: the memory tools are left out: {error}", stacklevel=5)
        return None


@contextmanager
def _request(store: Store, context: CallContext) -> Iterator[Request]:
    try:
        yield request_to(store, time.monotonic() + EMBEDDER_TIMEOUT, context.cancellation)
    except ValueError as error:
        raise ToolError(str(error)) from error
    except PermissionError as error:
        raise ToolError(f"{error}, so it can only be searched") from error
    except OSError as error:
        raise ToolError(f"{error}. Try again, and tell the user if it keeps failing") from error


def _on_one_line(memory: Memory) -> str:
    return f"- {_quoted(memory)} (id: {memory.id}, saved {memory.time:%Y-%m-%d})"


def _quoted(memory: Memory) -> str:
    """On one line, so that no text can pass for a further memory."""
    text = " ".join(memory.text.split())
    return text if len(text) <= MAX_QUOTED else text[:MAX_QUOTED] + "…"


def _as_result(number: int, memory: Memory, room: int) -> str:
    """Its lines are indented, so that no text can pass for a further result."""
    details = [f"Tags: {', '.join(memory.tags)}"] if memory.tags else []
    details.append(f"id: {memory.id}, saved {memory.time:%Y-%m-%d}")

    def entry(text: str, *notes: str) -> str:
        lines = [*text.strip().splitlines(), *notes, *details]
        return f"{number}. [score: {memory.score:.2f}] " + "\n   ".join(lines)

    whole = entry(memory.text)
    if len(whole.encode()) < room or memory.passage in (None, memory.text):
        return whole
    return entry(str(memory.passage), f"[the best passage, of {len(memory.text):,} characters]")
