"""Where a reply sends the client next, and what goes along."""

import html
import re
from dataclasses import replace
from urllib.parse import quote, unquote_to_bytes

import httpx

from .._config.settings import WebSettings
from .._core.errors import ToolError
from .._files.encoding import Binary
from .._policy.addresses import check_url
from .markdown import bare_text
from .reply import Reply
from .request import Request

MAX_REFRESH_DELAY = 30  # seconds; a longer one ends a session, and is no redirect
MAX_STUB_CHARACTERS = 500
MAX_STUB_BYTES = 256 * 1024
# A key can go by any name, so only headers that are known to hold none follow to another origin.
_FOR_ANY_ORIGIN = {"accept", "accept-language", "content-type", "range", "user-agent"}
_ASCII = bytes(range(32, 127))
_HOST = re.compile(r"\A(?:https?:)?//(?:[^/?#@]*@)?([^/?#:]+)", re.IGNORECASE)


def is_redirect(status: int, headers: httpx.Headers) -> bool:
    return status in (301, 302, 303, 307, 308) and bool(headers.get("location"))


def refresh_target(reply: Reply) -> str | None:
    """Where a page leads that is little more than a meta refresh or a `Refresh` header."""
    from w3lib.html import get_meta_refresh

    if reply.status != 200 or not reply.is_html or len(reply.content) > MAX_STUB_BYTES:
        return None
    try:
        page = reply.decode()[0]
    except Binary:
        return None
    if header := reply.headers.get("refresh"):
        page = f'<meta http-equiv=refresh content="{html.escape(header)}">{page}'
    delay, target = get_meta_refresh(page, str(reply.url), ignore_tags=["script"])
    if delay is None or target is None or delay > MAX_REFRESH_DELAY:
        return None
    is_reload = target.partition("#")[0] == str(reply.url).partition("#")[0]
    is_stub = len(" ".join(bare_text(page).split())) <= MAX_STUB_CHARACTERS
    return target if is_stub and not is_reload and target.startswith(("http:", "https:")) else None


def redirected(reply: Reply, request: Request, settings: WebSettings) -> tuple[httpx.URL, Request]:
    """The next request, to a URL that has been judged like the first."""
    url = check_url(_location(reply), settings).copy_with(userinfo=b"")
    method, headers, body = request.method, request.headers, request.body
    if (url.scheme, url.netloc) != (reply.url.scheme, reply.url.netloc):
        headers = {name: value for name, value in headers.items() if name in _FOR_ANY_ORIGIN}
    # Servers send 302 after they have acted: a DELETE must not follow it to the list of all items.
    if (reply.status in (302, 303) and method != "HEAD") or (reply.status, method) == (301, "POST"):
        headers = {k: v for k, v in headers.items() if not k.startswith("content-")}
        method, body = "GET", b""
    return url, replace(request, method=method, headers=headers, body=body)


def _location(reply: Reply) -> str:
    """A path keeps its bytes, percent-encoded. A host is text, which httpx spells as IDNA."""
    raw = next(value for name, value in reply.headers.raw if name.lower() == b"location")
    location = quote(raw, safe=_ASCII)
    if host := _HOST.match(location):
        name = httpx.Headers([(b"host", unquote_to_bytes(host[1]))])["host"]  # UTF-8 or Latin-1
        location = location[: host.start(1)] + name + location[host.end(1) :]
    try:
        return str(reply.url.join(location))
    except (httpx.InvalidURL, ValueError):
        raise ToolError("it points to something that is not a URL; use another source") from None
