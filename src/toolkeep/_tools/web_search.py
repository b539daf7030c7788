"""`web_search`."""

import inspect
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Protocol

from pydantic import AfterValidator, Field

from .._core.call import Tier
from .._core.errors import ConfigError, ToolError
from .._core.tool import Tool, tool

MAX_HITS = 10
SNIPPET_WIDTH = 1000


@dataclass(frozen=True)
class SearchHit:
    """One result. `content` is a snippet of the page."""

    title: str
    url: str
    content: str


class Searcher(Protocol):
    def search(
        self, query: str, count: int, /
    ) -> Sequence[SearchHit] | Awaitable[Sequence[SearchHit]]:
        """Up to `count` results, best first. It may be async. Raise `ToolError` on a failure."""
        ...


def web_search(searcher: Any) -> Tool:
    """The tool that asks this searcher."""
    try:
        if isinstance(searcher, type):
            raise TypeError
        with suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(searcher.search).bind("query", 5)
    except (AttributeError, TypeError):
        raise ConfigError(
            "a searcher is an object with a method search(query, count), such as "
            f"toolkeep.websearch.TavilySearcher(); this is a {type(searcher).__name__}"
        ) from None

    at_most = AfterValidator(lambda count: min(count, MAX_HITS))

    @tool(name="web_search", tier=Tier.READ_ONLY, timeout=30)
    def run(query: str, count: Annotated[int, Field(ge=1), at_most] = 5) -> str | Awaitable[str]:
        """Search the web for titles, URLs and snippets."""
        if not query.strip():
            raise ToolError("the query is empty; send the words to search for")
        hits = searcher.search(query.strip(), count)

        async def awaited() -> str:
            return _hits_as_text(await hits, count)

        return awaited() if inspect.isawaitable(hits) else _hits_as_text(hits, count)

    return run


def _hits_as_text(hits: Iterable[Any], count: int) -> str:
    def line(text: object, width: int) -> str:
        flat = " ".join(str(text or "").split())  # so that a snippet can't pose as another result
        return flat if len(flat) <= width else f"{flat[:width]}..."

    try:
        found = [(hit.title, hit.url, hit.content) for hit in islice(hits, count)]
    except (AttributeError, TypeError) as error:
        raise ToolError("the searcher must return a list of SearchHit; tell the user") from error
    entries = []
    for number, (title, url, content) in enumerate(found, 1):
        heading = f"{number}. {line(title, 200) or '(no title)'}"
        details = filter(None, [line(url, 2000), line(content, SNIPPET_WIDTH)])
        entries.append("\n   ".join([heading, *details]))
    return "\n\n".join(entries) or "No results found. Try other or fewer words."
