"""A response as text for a model, and the long ones kept for reading on."""

import re
import sys
import time
from collections.abc import Hashable
from dataclasses import dataclass

from .._core.errors import ToolError
from .._core.signals import lasting_lock
from .._files.encoding import HEAD_BYTES, Binary, declared
from .charset import decoded
from .client import Reply
from .markdown import as_markdown, bare_text

_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(
    r"text/.*|.*[/+.-](json|jsonl|ndjson|json-seq|xml|yaml|toml|csv|javascript|ecmascript)"
    r"|.*[/.-](json-[\d.]+|diff|patch)"
    r"|application/(x-www-form-urlencoded|x-sh|x-tex|sql|graphql|xml-dtd)"
)
_LIKE_HTML = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|p|div|h1|!--)[\s>]")
_NOTED_HEADERS = ("location", "retry-after")


@dataclass(frozen=True)
class Page:
    status: int
    text: str
    notes: tuple[str, ...]

    @property
    def size(self) -> int:
        return sum(map(sys.getsizeof, (self.text, *self.notes)))


def page_of(reply: Reply, *, raw: bool, only_read: bool, seconds: float) -> Page:
    notes = [f"final URL: {reply.url!s:.2000}"] if reply.redirected else []
    if reply.redirected and reply.method == "GET" and not only_read:
        notes.insert(0, "the server redirected, and this is the answer to a GET there")
    if reply.method == "HEAD":
        lines = (f"{k}: {v}" for k, v in reply.headers.multi_items() if k != "set-cookie")
        return Page(reply.status, "\n".join(lines), tuple(notes))
    notes += [f"{k}: {reply.headers[k]:.500}" for k in _NOTED_HEADERS if k in reply.headers]
    stated = (reply.headers.get_list("content-type") or [""])[-1][:500]
    kind = re.split("[;,]", stated)[0].strip().lower()
    is_html = kind in _HTML or (not kind and bool(_LIKE_HTML.match(reply.content[:1024])))
    if reply.content and (other := _not_text(reply.content, kind, stated)):
        problem = f"the body is {other}, and only HTML, text, JSON and XML can be shown"
        if reply.status < 300 and only_read:
            raise ToolError(f"status {reply.status}, but {problem}; look for a text version")
        return Page(reply.status, "", (*notes, problem))  # the status is what matters
    text = decoded(reply.content, stated, is_html=is_html, is_whole=not reply.flaw)
    if is_html and text and not raw:
        markdown = as_markdown(text, str(reply.url), seconds)
        if markdown is None:
            notes.append("the page could not be made into Markdown, so this is its bare text")
        text = bare_text(text) if markdown is None else markdown
        if not text:
            notes.append("the page has no text; it may need JavaScript, which is not run")
    return Page(reply.status, text, (*notes, reply.flaw) if reply.flaw else tuple(notes))


def _not_text(content: bytes, kind: str, stated: str) -> str | None:
    if kind and not _TEXT.fullmatch(kind):
        return f"of type {kind:.100}"
    try:
        if "utf-16" not in stated.lower():
            declared(content[:HEAD_BYTES], len(content), "")
    except Binary:
        return f"binary data sent as {kind or 'no type':.100}"
    return None


class PageCache:
    """The latest long pages. It is only data: what has expired goes at the next use."""

    MAX_PAGES = 64
    MAX_BYTES = 16 * 1024 * 1024
    SECONDS = 15 * 60

    def __init__(self) -> None:
        self._pages: dict[Hashable, tuple[float, Page]] = {}
        self._lock = lasting_lock()

    def get(self, key: Hashable) -> Page | None:
        with self._lock:
            oldest = time.monotonic() - self.SECONDS
            self._pages = {k: kept for k, kept in self._pages.items() if kept[0] > oldest}
            return self._pages[key][1] if key in self._pages else None

    def put(self, key: Hashable, page: Page | None) -> None:
        with self._lock:
            self._pages.pop(key, None)
            if page:
                self._pages[key] = time.monotonic(), page
            while len(self._pages) > 1 and (
                len(self._pages) > self.MAX_PAGES
                or sum(kept.size for _, kept in self._pages.values()) > self.MAX_BYTES
            ):
                del self._pages[next(iter(self._pages))]
