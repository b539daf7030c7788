"""Keeps the user's keys out of what a server sends back."""

import base64
import html
import json
from collections.abc import Iterable
from urllib.parse import quote

import httpx

_SHORTEST = 4  # a shorter password is a part of too many words; it is hidden in `user:password`


def basic(url: httpx.URL) -> str:
    return base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


def secrets_in(url: httpx.URL) -> list[str]:
    if not url.userinfo:
        return []
    pair = f"{url.username}:{url.password}"
    return [basic(url), url.userinfo.decode(), pair, url.password or url.username]


def hidden(text: str, secrets: Iterable[str]) -> str:
    """The text without the secrets, plain or escaped for JSON, HTML or a URL."""
    forms = {
        form
        for secret in secrets
        if len(secret) >= _SHORTEST
        for form in (secret, json.dumps(secret)[1:-1], html.escape(secret), quote(secret, safe=""))
    }
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return text


def hidden_bytes(data: bytes, secrets: list[str]) -> bytes:
    if not secrets:
        return data
    return hidden(data.decode(errors="surrogateescape"), secrets).encode(errors="surrogateescape")
