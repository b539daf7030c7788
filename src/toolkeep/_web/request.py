"""What is sent to a URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from .._core.errors import ToolError

_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# The client frames the message and owns the connection. Models copy these from examples.
_NOT_OURS = re.compile(
    r"content-length|transfer-encoding|accept-encoding|connection|upgrade|expect|te|proxy-.*"
)
_OTHER_METHOD = {"x-http-method", "x-http-method-override", "x-method-override"}
_MAX_HEADER_CHARACTERS = 64 * 1024


@dataclass(frozen=True, repr=False)
class Request:
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)  # the names are in lower case
    body: bytes = b""
    is_search: bool = False  # so it changes nothing, whatever its method
    max_document_bytes: int = 0  # for an answer that is a document, if above max_response_bytes

    @classmethod
    def of(cls, method: str, headers: Mapping[str, str] | None, body: str | bytes | None) -> Self:
        """Errors never repeat a header's value, which may be a key."""
        method = method.strip().upper()
        if not _TOKEN.fullmatch(method) or method in ("CONNECT", "TRACE"):
            raise ToolError(f"the method {method[:20]!r} is not sent; use one such as GET or POST")
        tidy = {name.strip().lower(): value.strip() for name, value in (headers or {}).items()}
        for name, value in tidy.items():
            if not _TOKEN.fullmatch(name):
                raise ToolError("a header's name is one word, such as Content-Type; correct it")
            if _CONTROL.search(value):
                raise ToolError(f"the header {name} has a control character; send one plain line")
        if sum(map(len, [*tidy, *tidy.values()])) > _MAX_HEADER_CHARACTERS:
            raise ToolError(f"the headers are over {_MAX_HEADER_CHARACTERS} characters; send less")
        kept = {name: value for name, value in tidy.items() if not _NOT_OURS.fullmatch(name)}
        return cls(method, kept, body.encode() if isinstance(body, str) else bytes(body or b""))

    @property
    def only_reads(self) -> bool:
        if self.is_search:
            return True
        return self.method in ("GET", "HEAD") and _OTHER_METHOD.isdisjoint(self.headers)
