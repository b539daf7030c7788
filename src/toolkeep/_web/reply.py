"""What a server answered.

Its body is read here up to a limit, since httpx's own decoders inflate without one.
"""

import re
import zlib
from dataclasses import dataclass

import httpx

from .._documents.reading import is_document
from .._files.encoding import HEAD_BYTES, detect
from .inflater import STEP, Inflater

_READABLE = {"gzip", "x-gzip", "deflate"}
_UNREADABLE = {"br", "zstd", "compress"}
_MAX_LAYERS = 3

_HTML = ("text/html", "application/xhtml+xml")
_LIKE_HTML = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|p|div|h1|!--)[\s>]")


async def read_body(
    response: httpx.Response, path: str, max_bytes: int, max_document_bytes: int
) -> tuple[bytes, str]:
    """The body, and what is wrong with it if it is not whole."""
    names = response.headers.get_list("content-encoding", split_commas=True)
    # Browsers pass over a name that they don't know; servers put "none" and charsets there.
    names = [name for name in map(str.lower, names) if name in _READABLE | _UNREADABLE]
    ceiling = max(max_bytes, max_document_bytes)
    layers = [Inflater(room=2 * ceiling + STEP) for _ in names[:_MAX_LAYERS]]
    content = bytearray()
    try:
        async for chunk in response.aiter_raw():
            if len(names) > _MAX_LAYERS or _UNREADABLE.intersection(names):
                return b"", f"the body is packed as {', '.join(names):.60}, which can't be read"
            for layer in layers:
                chunk = layer.inflate(chunk)
            content += chunk[: ceiling + 1 - len(content)]
            if len(content) > max_bytes and is_document(path, bytes(content[:HEAD_BYTES])):
                max_bytes = ceiling
            if len(content) > max_bytes or any(not layer.room for layer in layers):
                return bytes(content[:max_bytes]), (
                    f"the body is over {max_bytes} bytes and was truncated there (setting: "
                    "max_response_bytes); ask for something smaller or a Range of text, or have "
                    "the user raise the setting"
                )
        whole = all(layer.is_whole for layer in layers)
    except (httpx.TransportError, OSError, zlib.error):
        whole = False
    return bytes(content), "" if whole else "the body is incomplete: it broke off or is damaged"


@dataclass(frozen=True, repr=False)
class Reply:
    method: str
    url: httpx.URL  # the one that answered, with no user or password
    status: int
    headers: httpx.Headers
    content: bytes
    flaw: str  # why the content is not all of the body
    redirected: bool = False

    @property
    def content_type(self) -> str:
        return (self.headers.get_list("content-type") or [""])[-1][:500]

    @property
    def media_type(self) -> str:
        return re.split("[;,]", self.content_type)[0].strip().lower()

    @property
    def is_html(self) -> bool:
        if self.media_type:
            return self.media_type in _HTML
        return bool(_LIKE_HTML.match(self.content[:1024]))

    def decode(self) -> tuple[str, str | None]:
        """The text, and a note if its charset is a guess. Raises `Binary`.

        As in a browser, a BOM counts first, then the header, then what the page says of itself.
        """
        from w3lib import encoding as charsets

        stated = charsets.http_content_type_encoding(self.content_type)
        if not stated and (self.is_html or self.content.startswith(b"<?xml")):
            stated = charsets.html_body_declared_encoding(self.content)
        note = None
        # Many servers put a charset on all that they send, and only UTF-16 text has NULs.
        if stated and (stated.startswith("utf-16") or 0 not in self.content[:HEAD_BYTES]):
            bom_codec, bom = charsets.read_bom(self.content)
            text = charsets.to_unicode(self.content.removeprefix(bom or b""), bom_codec or stated)
        else:
            encoding = detect(self.content)
            text = encoding.decode(self.content)
            note = encoding.note if encoding.guessed else None
        if self.flaw:
            text = text.removesuffix("\ufffd")  # half a character, at the cut
        return text, note

    def as_httpx(self) -> httpx.Response:
        headers = self.headers.copy()
        if headers.pop("content-encoding", None):  # or httpx would unpack it once more
            headers.pop("content-length", None)
        request = httpx.Request(self.method, self.url)
        return httpx.Response(self.status, headers=headers, content=self.content, request=request)
