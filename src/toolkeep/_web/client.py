"""Makes one HTTP request and follows its redirects, judging each."""

import html
import re
import ssl
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from email.message import Message
from http.cookiejar import CookieJar, DefaultCookiePolicy
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import httpx

from .._config.settings import WebSettings
from .._core.deadline import NEVER, Deadline
from .._core.errors import ToolError
from .._files.encoding import Binary
from .._policy.addresses import check_url
from .converter import bare_text
from .credentials import basic, hidden, hidden_bytes, secrets_in
from .reply import Reply, read_body
from .request import Request
from .route import certificate_error, opened, proxy_of, run_within

MAX_REFRESH_DELAY = 30  # seconds; a longer one ends a session, and is no redirect
MAX_STUB_CHARACTERS = 500
MAX_STUB_BYTES = 256 * 1024
# A key can go by any name, so only headers that are known to hold none follow to another origin.
_FOR_ANY_ORIGIN = {"accept", "accept-language", "content-type", "range", "user-agent"}
_ASCII = bytes(range(32, 127))
_HOST = re.compile(r"\A(?:https?:)?//(?:[^/?#@]*@)?([^/?#:]+)", re.IGNORECASE)

_USUAL = {"user-agent": "toolkeep", "accept": "*/*", "accept-encoding": "gzip, deflate"}
# OpenSSL's codes: the chain ends at no known authority; a date; the name.
_UNKNOWN_AUTHORITY = {2, 18, 19, 20, 21}
_WRONG_DATE_OR_NAME = {9, 10, 62, 64}


class Cookies:
    """Those that one fetch is given on its way through redirects."""

    def __init__(self) -> None:
        # As in a browser, a cookie that names no domain is not for its host's subdomains.
        host_only = DefaultCookiePolicy.DomainStrictNonDomain
        self._jar = CookieJar(DefaultCookiePolicy(strict_domain=True, strict_ns_domain=host_only))

    def take(self, reply: Reply) -> None:
        headers = Message()
        for name, value in reply.headers.raw:
            if name.lower() == b"set-cookie":
                headers["Set-Cookie"] = value.decode("latin-1")
        response: Any = SimpleNamespace(info=lambda: headers)
        self._jar.extract_cookies(response, urllib.request.Request(str(reply.url)))

    def header(self, url: httpx.URL, given: bytes) -> bytes:
        """The caller's own cookies stay, but for those that the server has set anew."""
        self._jar.add_cookie_header(request := urllib.request.Request(str(url)))
        if not (kept := request.get_header("Cookie", "").encode("latin-1")):
            return given
        names = {pair.partition(b"=")[0] for pair in kept.split(b"; ")}
        pairs = filter(None, map(bytes.strip, given.split(b";")))
        return b"; ".join([*(pair for pair in pairs if pair.partition(b"=")[0] not in names), kept])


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


def fetch(
    url: httpx.URL,
    request: Request,
    settings: WebSettings,
    timeout: float,
    deadline: Deadline = NEVER,
    *,
    follow: bool = True,
    follow_refresh: bool = False,
    secrets: Sequence[str] = (),
) -> Reply:
    """`url` has passed `check_url`. Nothing is ever sent a second time unless a redirect asks."""
    if url.userinfo:
        headers = {"authorization": f"Basic {basic(url)}", **request.headers}
        url, request = url.copy_with(userinfo=b""), replace(request, headers=headers)
    redirects: list[httpx.URL] = []

    async def work() -> Reply:
        at, sending, cookies = url, request, Cookies()
        while True:
            reply = await _exchange(at, sending, cookies, settings, follow)
            cookies.take(reply)
            if follow_refresh:
                reply = _refresh_as_redirect(reply)
            if not (follow and is_redirect(reply.status, reply.headers)):
                return replace(reply, redirected=bool(redirects))
            redirects.append(at)
            if len(redirects) > settings.max_redirects:
                raise ToolError(
                    f"it redirects more than {settings.max_redirects} times "
                    "(setting: max_redirects); use another URL"
                )
            at, sending = redirected(reply, sending, settings)

    seconds, unsent = min(timeout, deadline.remaining), False
    try:
        return run_within(deadline.within(seconds), work())
    except TimeoutError:
        problem = f"it timed out after {round(seconds, 1):g} s (setting: timeout); try another URL"
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        proxy = proxy_of(settings)
        problem = _describe(error, [*secrets, *(secrets_in(proxy) if proxy else ())])
        unsent = isinstance(error, httpx.ConnectError | httpx.ProxyError)
    except ToolError as error:
        problem = error.message
        with suppress(ToolError):
            deadline.check()
            unsent = True  # it was refused, not cancelled on the way
    where = f"the request to {url.netloc.decode()} failed{' after a redirect' if redirects else ''}"
    if not request.only_reads and (redirects or not unsent):
        problem += f". The {request.method} may have taken effect: check before you send it again"
    # Raised out here, so that it has no cause: that may quote a proxy's password to a log.
    raise ToolError(f"{where}: {problem}")


def _refresh_as_redirect(reply: Reply) -> Reply:
    if target := refresh_target(reply):
        return replace(reply, status=303, headers=httpx.Headers({"location": target}))
    return reply


async def _exchange(
    url: httpx.URL, request: Request, cookies: Cookies, settings: WebSettings, follow: bool
) -> Reply:
    headers = {name: value.encode() for name, value in (_USUAL | dict(request.headers)).items()}
    headers["host"] = url.netloc
    if cookie := cookies.header(url, headers.get("cookie", b"")):
        headers["cookie"] = cookie
    if "range" in headers:  # a part of a compressed body can't be unpacked
        headers["accept-encoding"] = b"identity"
    raw = [(name.title().encode(), value) for name, value in headers.items()]
    sent = httpx.Request(request.method, url, headers=raw, content=request.body)
    async with opened(sent, settings) as response:
        content, flaw = b"", ""
        if not (follow and is_redirect(response.status_code, response.headers)):
            content, flaw = await read_body(
                response, url.path, settings.max_response_bytes, request.max_document_bytes
            )
    # The proxy's credentials travel with a plain request; inside a tunnel, nobody has seen them.
    proxy = proxy_of(settings)
    secrets = secrets_in(proxy) if proxy and url.scheme == "http" else []
    clean = httpx.Headers([(name, hidden_bytes(v, secrets)) for name, v in response.headers.raw])
    content = hidden_bytes(content, secrets)
    return Reply(request.method, url, response.status_code, clean, content, flaw)


def _describe(error: Exception, secrets: list[str]) -> str:
    detail = hidden(str(error), secrets)[:200] or "the connection was lost"
    if untrusted := certificate_error(error):
        cause, advice = untrusted.verify_message.rstrip("."), _certificate_advice(untrusted)
        return f"its certificate is not trusted ({cause}). {advice}"
    if isinstance(error, httpx.ProxyError):
        return f"the proxy answered {detail} (setting: proxy); use another source, or tell the user"
    if isinstance(error, httpx.ConnectError):
        return f"can't connect ({detail}); check the URL, or ask the user about the setting proxy"
    return f"no valid answer came ({detail}); check the URL"


def _certificate_advice(error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code in _UNKNOWN_AUTHORITY:
        return (
            "Use another source, or ask the user to give their own authority in the setting "
            "ca_bundle"
        )
    if error.verify_code in _WRONG_DATE_OR_NAME:
        return "Check the URL, or use another source"
    return (
        "It, or the certificate of its authority, is malformed by this Python's rules and must be "
        "issued anew; tell the user, or use another source"
    )
