"""The cookies that one fetch is given on its way through redirects."""

from email.message import Message
from http.cookiejar import CookieJar, DefaultCookiePolicy
from types import SimpleNamespace
from typing import Any
from urllib.request import Request

import httpx

from .reply import Reply


class Cookies:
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
        self._jar.extract_cookies(response, Request(str(reply.url)))

    def header(self, url: httpx.URL, given: bytes) -> bytes:
        """The caller's own cookies stay, but for those that the server has set anew."""
        self._jar.add_cookie_header(request := Request(str(url)))
        if not (kept := request.get_header("Cookie", "").encode("latin-1")):
            return given
        names = {pair.partition(b"=")[0] for pair in kept.split(b"; ")}
        pairs = filter(None, map(bytes.strip, given.split(b";")))
        return b"; ".join([*(pair for pair in pairs if pair.partition(b"=")[0] not in names), kept])
