"""A response as text for a model, and the long ones kept for reading on."""

import re
import sys
from collections.abc import Hashable
from dataclasses import dataclass, replace
from time import monotonic

from cachetools import TTLCache

from .._core.call import Image
from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .._documents.capped import run_capped
from .._documents.reading import is_document, read_document
from .._files.encoding import HEAD_BYTES, Binary
from .converter import Converted, bare_text, convert_page
from .reply import Reply
from .request import Request

SECONDS_PER_MIB = 10
_TEXT = re.compile(
    r"text/.*|.*[/+.-](json|jsonl|ndjson|json-seq|xml|yaml|toml|csv|javascript|ecmascript)"
    r"|.*[/.-](json-[\d.]+|diff|patch)"
    r"|application/(x-www-form-urlencoded|x-sh|x-tex|sql|graphql|xml-dtd)"
)
_NOTED_HEADERS = ("location", "retry-after")


@dataclass(frozen=True)
class Page:
    status: int
    text: str
    notes: tuple[str, ...]
    images: tuple[Image, ...] = ()


def page_of(reply: Reply, request: Request, deadline: Deadline, *, raw: bool) -> Page:
    notes = [f"final URL: {reply.url!s:.2000}"] if reply.redirected else []
    if reply.redirected and reply.method == "GET" and not request.only_reads:
        notes.insert(0, "the server redirected, and this is the answer to a GET there")
    if reply.method == "HEAD":
        lines = (f"{k}: {v}" for k, v in reply.headers.multi_items() if k != "set-cookie")
        return Page(reply.status, "\n".join(lines), tuple(notes))
    notes += [f"{k}: {reply.headers[k]:.500}" for k in _NOTED_HEADERS if k in reply.headers]
    # A quarter of the time is kept, for the bare text if the conversion takes too long.
    converting = deadline.within(deadline.remaining * 0.75)
    try:
        if _is_document(reply):
            page = _document(reply, converting)
        else:
            page = _text(reply, raw, converting)
    except ToolError as error:
        deadline.check()
        if reply.status < 300 and request.only_reads:
            raise ToolError(f"status {reply.status}, but {error.message}") from None
        page = Page(reply.status, "", (error.message,))  # the status is what matters
    return replace(page, notes=(*notes, *page.notes))


def _is_document(reply: Reply) -> bool:
    name = "body.pdf" if reply.media_type == "application/pdf" else reply.url.path
    return is_document(name, reply.content[:HEAD_BYTES])


def _document(reply: Reply, deadline: Deadline) -> Page:
    if reply.flaw:
        raise ToolError(f"only a whole document can be read, and {reply.flaw}")
    read = read_document(reply.content, "the document", whole=True, deadline=deadline)
    return Page(reply.status, read.text, read.notes, read.images)


def _text(reply: Reply, raw: bool, deadline: Deadline) -> Page:
    kind = reply.media_type
    if reply.content and kind and not _TEXT.fullmatch(kind):
        raise _not_shown(f"of type {kind:.100}")
    try:
        text, guess = reply.decode()
    except Binary:
        raise _not_shown(f"binary data sent as {kind or 'no type':.100}") from None
    notes = [guess]
    if reply.is_html and text and not raw:
        converted = as_markdown(text, str(reply.url), deadline)
        text = converted.markdown
        notes.append(converted.note)
    return Page(reply.status, text, tuple(filter(None, [*notes, reply.flaw])))


def as_markdown(page: str, url: str, deadline: Deadline) -> Converted:
    """Or as bare text, if the converter can't make Markdown within its limits."""
    data = page.encode(errors="replace")
    max_characters = (2 << 20) + 2 * len(data)
    try:
        return run_capped(
            convert_page,
            data,
            url,
            max_characters,
            libraries=("html_to_markdown", "selectolax"),
            deadline=deadline,
            max_seconds=SECONDS_PER_MIB * max(1, len(data) / 2**20),
            max_memory=(128 << 20) + 64 * max_characters,
        )
    except ToolError as error:
        deadline.raise_if_cancelled()
        note = f"the page could not be made into Markdown ({error}), so this is its bare text"
        return Converted(bare_text(page), note)


def _not_shown(what: str) -> ToolError:
    return ToolError(
        f"the body is {what}, and only HTML, text, JSON, XML, PDF and Office files can be shown; "
        "look for a text version"
    )


class PageCache:
    """The latest long pages."""

    MAX_PAGES = 64
    MAX_BYTES = 16 << 20
    SECONDS = 15 * 60

    def __init__(self) -> None:
        self._pages: TTLCache[Hashable, Page] = TTLCache(
            self.MAX_BYTES, self.SECONDS, timer=monotonic, getsizeof=self._weight
        )
        self._lock = fork_safe_lock()

    @classmethod
    def _weight(cls, page: Page) -> int:
        """A small page counts as its share, and a huge one is kept alone."""
        size = sum(map(sys.getsizeof, (page.text, *page.notes)))
        return min(max(size, cls.MAX_BYTES // cls.MAX_PAGES), cls.MAX_BYTES)

    def get(self, key: Hashable) -> Page | None:
        with self._lock:
            return self._pages.get(key)

    def put(self, key: Hashable, page: Page) -> None:
        with self._lock:
            self._pages[key] = page

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._pages.pop(key, None)
