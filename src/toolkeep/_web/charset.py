"""Decodes a body as browsers do: by its BOM, else its header, else what it says of itself."""

import codecs
import re
from collections.abc import Iterator

import webencodings

from .._files.encoding import guess

_HEAD_BYTES = 64 * 1024  # browsers also heed a late <meta>, by parsing again
_CHARSET = re.compile(r"""charset\s*+=\s*+["']?\s*+([^\s"';,]+)""", re.I)
_META = re.compile(
    r"""<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1|\Z)|<meta[\s/]((?:"[^"<]*"|[^<>])*+)""",
    re.I | re.S,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S*))?""")
_XML = re.compile(r"""\s*<\?xml[^>]*?encoding\s*=\s*["']([^"'>]+)""")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
# A declaration that could be read as ASCII is not in UTF-16, whatever it says.
_IN_PAGE = {"utf-16le": "utf-8", "utf-16be": "utf-8", "x-user-defined": "windows-1252"}


def decoded(data: bytes, content_type: str, *, is_html: bool, is_whole: bool) -> str:
    labels = _labels(data[:_HEAD_BYTES].decode("latin-1"), is_html)
    found = (e for e in map(_lookup, _CHARSET.findall(content_type)) if e)
    stated = (_lookup(_IN_PAGE.get(e.name, e.name)) for e in map(_lookup, labels) if e)
    encoding = next(found, None) or next(stated, None) or _guessed(data)
    text: str = webencodings.decode(data, encoding)[0]  # which heeds a BOM first
    return text if is_whole else text.removesuffix("\ufffd")  # half a character, at the cut


def _lookup(label: str) -> webencodings.Encoding | None:
    encoding = webencodings.lookup(label)
    if encoding and encoding.name == "gbk":  # the standard reads it with the superset's decoder
        return webencodings.lookup("gb18030")
    return None if encoding and encoding.name == "replacement" else encoding


def _labels(head: str, is_html: bool) -> Iterator[str]:
    for tag in _META.finditer(head) if is_html else ():
        pairs = reversed(_ATTRIBUTE.findall(tag[2] or ""))  # of two, the first counts
        attributes = {name.lower(): value.strip("\"'/") for name, value in pairs}
        if "charset" in attributes:
            yield attributes["charset"]
        elif attributes.get("http-equiv", "").lower() == "content-type":
            yield from _CHARSET.findall(attributes.get("content", ""))
    if declaration := _XML.match(head):
        yield declaration[1]


def _guessed(data: bytes) -> webencodings.Encoding:
    first = _NOT_ASCII.search(data)
    start = max(0, first.start() - 100) if first else 0
    found = guess(data[start : start + _HEAD_BYTES]) if first else None
    name = found.codec if found else "utf-8"
    return webencodings.Encoding(name, codecs.lookup(name))
