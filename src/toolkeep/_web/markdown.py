"""HTML as Markdown, or as bare text if the converter can't make that within its limits."""

import html
import re

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._documents.capped import run_capped
from .converter import Converted, convert_page

SECONDS_PER_MIB = 10
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1[^<>]*>|\Z)", re.I | re.S)
_BREAK = re.compile(r"(?:</?(?:p|div|br|li|tr|td|h\d|pre|blockquote)\b[^<>]*+>\s*)++", re.I)
_TAG = re.compile(r"(?:<[a-z/!?][^<>]*+>)++", re.I)
_ENTITY = re.compile(r"&#?\w{1,32};")


def as_markdown(page: str, url: str, deadline: Deadline) -> Converted:
    data = page.encode(errors="replace")
    max_characters = (2 << 20) + 2 * len(data)
    try:
        return run_capped(
            convert_page,
            data,
            url,
            max_characters,
            libraries=("html_to_markdown", "selectolax"),
            deadline=deadline,
            max_seconds=SECONDS_PER_MIB * max(1, len(data) / 2**20),
            max_memory=(128 << 20) + 64 * max_characters,
        )
    except ToolError as error:
        deadline.raise_if_cancelled()
        note = f"the page could not be made into Markdown ({error}), so this is its bare text"
        return Converted(bare_text(page), note)


def bare_text(page: str) -> str:
    """The words alone, in linear time."""
    text = _TAG.sub("", _BREAK.sub("\n", _UNSEEN.sub("", page)))
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text).strip()
