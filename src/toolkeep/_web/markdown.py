"""HTML as Markdown, made in a process of its own.

The converter is native code that can't be interrupted, and a small page can keep it busy for
minutes or make it take gigabytes.
"""

import html
import logging
import math
import os
import re
import subprocess
import sys
from importlib.util import find_spec

log = logging.getLogger("toolkeep")

SECONDS_PER_MIB = 10
_PROGRAM = os.path.join(os.path.dirname(__file__), "converter.py")
# Not all of sys.path, which may hold a folder that the agent writes to.
_LIBRARIES = [
    os.path.dirname(os.path.dirname(spec.origin))
    for spec in map(find_spec, ("html_to_markdown", "selectolax"))
    if spec and spec.origin
]
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1[^<>]*>|\Z)", re.I | re.S)
_BREAK = re.compile(r"(?:</?(?:p|div|br|li|tr|td|h\d|pre|blockquote)\b[^<>]*+>\s*)++", re.I)
_TAG = re.compile(r"(?:<[a-z/!?][^<>]*+>)++", re.I)
_ENTITY = re.compile(r"&#?\w{1,32};")


def as_markdown(page: str, url: str, seconds: float) -> str | None:
    """None if it can't be made within the limits."""
    data = f"{url}\n{page}".encode(errors="replace")
    seconds = min(seconds, SECONDS_PER_MIB * max(1, len(data) / 2**20))
    limits = [str(math.ceil(seconds) + 1), str(2**21 + 2 * len(data))]
    argv = [sys.executable, "-I", "-S", _PROGRAM, *limits, *_LIBRARIES]
    try:
        done = subprocess.run(argv, input=data, capture_output=True, timeout=seconds, check=True)
    except (subprocess.SubprocessError, OSError) as error:
        said = getattr(error, "stderr", None) or b""
        log.info("a page was not converted: %s %r", type(error).__name__, said[-300:])
        return None
    return done.stdout.decode()


def bare_text(page: str) -> str:
    """The words alone, in linear time."""
    text = _TAG.sub("", _BREAK.sub("\n", _UNSEEN.sub("", page)))
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text).strip()
