"""Makes one HTTP request and follows its redirects, judging each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote

import httpx

from .._config.settings import WebSettings
from .._core.errors import ToolError
from .._policy.addresses import check_url
from .body import read_body
from .credentials import basic, hidden, hidden_bytes, secrets_in
from .loop import run_within
from .request import Request
from .route import is_untrusted, opened, proxy_of

_USUAL = {"user-agent": "toolkeep", "accept": "*/*", "accept-encoding": "gzip, deflate"}
# A key can go by any name, so only headers that are known to hold none follow to another origin.
_FOR_ANY_ORIGIN = {"accept", "accept-language", "content-type", "range", "user-agent"}
_ASCII = bytes(range(32, 127))


@dataclass(frozen=True, repr=False)
class Reply:
    method: str
    url: httpx.URL  # the one that answered, with no user or password
    status: int
    headers: httpx.Headers
    content: bytes
    flaw: str  # why the content is not all of the body
    redirected: bool = False

    def as_httpx(self) -> httpx.Response:
        headers = self.headers.copy()
        if headers.pop("content-encoding", None):  # or httpx would unpack it once more
            headers.pop("content-length", None)
        request = httpx.Request(self.method, self.url)
        return httpx.Response(self.status, headers=headers, content=self.content, request=request)


def fetch(
    url: httpx.URL,
    request: Request,
    settings: WebSettings,
    seconds: float,
    checkpoint: Callable[[], None] = lambda: None,
    *,
    follow: bool = True,
    secrets: Sequence[str] = (),
) -> Reply:
    """`url` has passed `check_url`. Nothing is ever sent a second time unless a redirect asks."""
    if url.userinfo:
        headers = {"authorization": f"Basic {basic(url)}", **request.headers}
        url, request = url.copy_with(userinfo=b""), replace(request, headers=headers)
    redirects: list[httpx.URL] = []

    async def work() -> Reply:
        at, sending = url, request
        while True:
            reply = await _exchange(at, sending, settings, follow)
            if not (follow and _is_redirect(reply.status, reply.headers)):
                return replace(reply, redirected=bool(redirects))
            redirects.append(at)
            if len(redirects) > settings.max_redirects:
                raise ToolError(
                    f"it redirects more than {settings.max_redirects} times "
                    "(setting: max_redirects); use another URL"
                )
            at, sending = _redirected(reply, sending, settings)

    unsent = False
    try:
        return run_within(seconds, work(), checkpoint)
    except TimeoutError:
        problem = f"it timed out after {round(seconds, 1):g} s (setting: timeout); try another URL"
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        proxy = proxy_of(settings)
        problem = _describe(error, [*secrets, *(secrets_in(proxy) if proxy else ())])
        unsent = isinstance(error, httpx.ConnectError | httpx.ProxyError)
    except ToolError as error:
        problem = error.message
        with suppress(ToolError):
            checkpoint()
            unsent = True  # it was refused, not cancelled on the way
    where = f"the request to {url.netloc.decode()} failed{' after a redirect' if redirects else ''}"
    if not request.only_reads and (redirects or not unsent):
        problem += f". The {request.method} may have taken effect: check before you send it again"
    # Raised out here, so that it has no cause: that may quote a proxy's password to a log.
    raise ToolError(f"{where}: {problem}")


async def _exchange(url: httpx.URL, request: Request, settings: WebSettings, follow: bool) -> Reply:
    headers = {name: value.encode() for name, value in (_USUAL | dict(request.headers)).items()}
    headers["host"] = url.netloc
    if "range" in headers:  # a part of a compressed body can't be unpacked
        headers["accept-encoding"] = b"identity"
    raw = [(name.title().encode(), value) for name, value in headers.items()]
    sent = httpx.Request(request.method, url, headers=raw, content=request.body)
    async with opened(sent, settings) as response:
        content, flaw = b"", ""
        if not (follow and _is_redirect(response.status_code, response.headers)):
            content, flaw = await read_body(response, settings.max_response_bytes)
    # The proxy's credentials travel with a plain request; inside a tunnel, nobody has seen them.
    proxy = proxy_of(settings)
    secrets = secrets_in(proxy) if proxy and url.scheme == "http" else []
    clean = httpx.Headers([(name, hidden_bytes(v, secrets)) for name, v in response.headers.raw])
    content = hidden_bytes(content, secrets)
    return Reply(request.method, url, response.status_code, clean, content, flaw)


def _is_redirect(status: int, headers: httpx.Headers) -> bool:
    return status in (301, 302, 303, 307, 308) and bool(headers.get("location"))


def _redirected(reply: Reply, request: Request, settings: WebSettings) -> tuple[httpx.URL, Request]:
    location = next(value for name, value in reply.headers.raw if name.lower() == b"location")
    try:
        target = str(reply.url.join(quote(location, safe=_ASCII)))
    except (httpx.InvalidURL, ValueError):
        raise ToolError("it points to something that is not a URL; use another source") from None
    url = check_url(target, settings).copy_with(userinfo=b"")
    method, headers, body = request.method, request.headers, request.body
    if (url.scheme, url.netloc) != (reply.url.scheme, reply.url.netloc):
        headers = {name: value for name, value in headers.items() if name in _FOR_ANY_ORIGIN}
    # Servers send 302 after they have acted: a DELETE must not follow it to the list of all items.
    if (reply.status in (302, 303) and method != "HEAD") or (reply.status, method) == (301, "POST"):
        headers = {k: v for k, v in headers.items() if not k.startswith("content-")}
        method, body = "GET", b""
    return url, Request(method, headers, body)


def _describe(error: Exception, secrets: list[str]) -> str:
    detail = hidden(str(error), secrets)[:200] or "the connection was lost"
    if is_untrusted(error):
        return (
            f"its certificate is not trusted ({detail}). Use another source, or ask the user to "
            "give their own authority in the setting ca_bundle"
        )
    if isinstance(error, httpx.ProxyError):
        return f"the proxy answered {detail} (setting: proxy); use another source, or tell the user"
    if isinstance(error, httpx.ConnectError):
        return f"can't connect ({detail}); check the URL, or ask the user about the setting proxy"
    return f"no valid answer came ({detail}); check the URL"
