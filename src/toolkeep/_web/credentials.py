"""Keeps the user's keys out of what a server sends back."""

import base64
import re
from collections.abc import Iterable

import httpx

SHORTEST = 4  # a shorter password is a part of too many words; it is hidden in `user:password`
_ESCAPE = r"&#?\w{1,8};|(\\{1,4}(u[0-9a-f]{4}|x[0-9a-f]{2})){1,4}"


def basic(url: httpx.URL) -> str:
    return base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


def secrets_in(url: httpx.URL) -> list[str]:
    if not url.userinfo:
        return []
    pair = f"{url.username}:{url.password}"
    return [basic(url), pair, url.password or url.username]


def hidden(text: str, secrets: Iterable[str]) -> str:
    """The text without the secrets, however JSON, HTML, a URL or a repr has escaped their signs."""
    for secret in secrets:
        if len(secret) >= SHORTEST:
            text = re.sub("".join(map(_spellings, secret)), "***", text)
    return text


def _spellings(char: str) -> str:
    if char.isascii() and char.isalnum():
        return char
    percent = "".join(f"%{byte:02x}" for byte in char.encode(errors="replace"))
    return rf"(?:(?i:{percent}|{_ESCAPE})|\\{{0,7}}{re.escape(char)})"


def hidden_bytes(data: bytes, secrets: list[str]) -> bytes:
    if not secrets:
        return data
    return hidden(data.decode(errors="surrogateescape"), secrets).encode(errors="surrogateescape")
