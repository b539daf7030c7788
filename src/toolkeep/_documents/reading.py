"""Reads a document in a capped child, and keeps the latest for reading on."""

import os
import re
import sys
from collections.abc import Hashable
from contextlib import suppress
from functools import partial

from cachetools import TTLCache

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .._fs.ctimes import version
from .capped import MAX_MEMORY, LimitExceeded, run_capped
from .document import MAX_EXPANSION, Document, Selection, parse_ranges
from .formats import PDF_SIGNATURE, convert
from .pdf import check_expansion

FIRST_PDF_MEMORY = 192 << 20
MIN_PDF_MEMORY = 256 << 20
CACHE_BYTES = 16 << 20
CACHE_SECONDS = 5 * 60
_LIBRARIES = ("pypdfium2", "olefile", "PIL")
_SUFFIX = re.compile(r"\.(pdf|do[ct][xm]?|xl[st][xmb]?|p(pt|ps|ot)[xm]?|od[tsp])\Z", re.IGNORECASE)
_OFFICE_MEMBER = re.compile(rb"PK\x03\x04.{26}/?(word|xl|ppt|docProps)[/\\]", re.DOTALL)


def _size(document: Document) -> int:
    return 1024 + sys.getsizeof(document.text) + sum(len(image.data) for image in document.images)


_cache: TTLCache[Hashable, Document] = TTLCache(CACHE_BYTES, CACHE_SECONDS, getsizeof=_size)
_cache_lock = fork_safe_lock()


def is_document(name: str, head: bytes) -> bool:
    """Whether `read_document` reads a file that starts so, or can say why not.

    Text under a document's name, such as a saved error page or a Git LFS pointer, stays text.
    """
    if head.startswith(PDF_SIGNATURE) or (head.startswith(b"PK") and _OFFICE_MEMBER.search(head)):
        return True
    is_binary = b"\0\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return bool(_SUFFIX.search(name)) and (is_binary or PDF_SIGNATURE in head[:1024])


def read_document(
    source: int | bytes,
    name: str,
    *,
    pages: str | None = None,
    whole: bool = False,
    deadline: Deadline,
) -> Document:
    """`source` is a descriptor or the content. `whole` is for a tool that has no `pages`."""
    ranges = parse_ranges(pages or "")
    key = None
    if isinstance(source, int):
        status = os.fstat(source)
        key = (status.st_dev, version(status), ranges, whole)
    with _cache_lock:
        if kept := _cache.get(key):
            return kept
    seconds = deadline.remaining
    selection = Selection(ranges, can_go_on=not whole, stop_at=deadline.at - seconds / 2)
    try:
        # A little early, so that the error names the cause.
        document = _converted(source, selection, deadline.within(seconds * 0.95))
    except ToolError as error:
        deadline.raise_if_cancelled()
        raise ToolError(f"{name} can't be read: {error.message}") from None
    if key:
        with _cache_lock, suppress(ValueError):  # it is too large to keep
            _cache[key] = document
    return document


def _converted(source: int | bytes, selection: Selection, deadline: Deadline) -> Document:
    """A PDF doesn't state what it expands to, so only a limit on memory stops one that expands
    hugely. A low one does that quickly, and is enough for nearly all."""
    if isinstance(source, bytes):
        head, size = source[:1024], len(source)
    else:
        head, size = os.pread(source, 1024, 0), os.fstat(source).st_size
    run = partial(run_capped, convert, source, selection, libraries=_LIBRARIES, deadline=deadline)
    if PDF_SIGNATURE not in head:
        return run()
    most = min(MIN_PDF_MEMORY + MAX_EXPANSION * size, MAX_MEMORY)
    try:
        return run(max_memory=min(FIRST_PDF_MEMORY + 2 * size, most))
    except LimitExceeded:
        if deadline.remaining < 1 or FIRST_PDF_MEMORY + 2 * size >= most:
            raise
    run_capped(check_expansion, source, deadline=deadline)
    return run(max_memory=most)
