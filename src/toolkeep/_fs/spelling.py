"""Paths that a model spelled for another tool, and that would make a stray file here."""

import os
import re
import unicodedata
from collections.abc import Callable
from urllib.parse import unquote

from .._core.errors import ToolError
from .resolve import ResolvedPath

MAX_PATH = 4096

# What is wrong with a name. `$id.tsx`, `[id]` and `(group)` are ordinary in web projects.
_MISTAKES = {
    r"\A\s|\s\Z": "a name in it starts or ends with white space; leave that out",
    r"\\": "separate folders with /, not with a backslash",
    r"\A\$[A-Z][A-Z0-9_]+\Z|\$\{\w+\}|\$\(.*\)|%[A-Z_]{3,}%|\$env:": (
        "a variable is expanded only in a command; send its value"
    ),
    r"\A(file|https?|[A-Za-z]):\Z": "send a path from the workspace, not a URL or a drive",
    r"\*": "it has a wildcard; name one file",
}
_QUOTED = re.compile(r"""(["'`]).*\1|<.*>""", re.DOTALL)
_POSITION = re.compile(r"(:\d+([:-]\d+)?|#L\d+(-L?\d+)?)\Z")
_JOINERS = "\u200c\u200d"  # which Persian words and emoji need


def check_possible(path: str) -> None:
    if len(path) > MAX_PATH:
        raise ToolError(f"the path is over {MAX_PATH} characters; send the path alone")
    try:
        is_possible = b"\0" not in os.fsencode(path)
    except UnicodeEncodeError:
        is_possible = False
    if not is_possible:
        raise ToolError(f"{path!r} holds a character that no path can; leave it out")


def check_new(place: ResolvedPath, has: Callable[[str], bool]) -> None:
    """Refuse to make a file under such a name. One that is there already is no mistake."""
    if place.status is None and (mistake := mistake_in(place, has)):
        raise ToolError(
            f"{place.shown!r} was not made: {mistake}. If that really is its name, "
            "make it with a command"
        )


def mistake_in(place: ResolvedPath, has: Callable[[str], bool]) -> str | None:
    """What is wrong with the names that don't exist yet. `has` tells which paths do."""
    names = [*place.missing, place.name]
    if _QUOTED.fullmatch(place.shown):
        return "leave out the quotes around the path"
    if re.match(r"~[a-z][\w-]*/", place.shown) and place.missing:
        return "~ is expanded only in a command; send a path from the workspace"
    for char in "".join(names):
        if unicodedata.category(char) in ("Cc", "Cf") and char not in _JOINERS:
            return f"it holds the invisible character {char!a}; leave that out"
    for pattern, mistake in _MISTAKES.items():
        if any(re.search(pattern, name) for name in names):
            return mistake
    path = place.path
    for plain in (_POSITION.sub("", path), unquote(path), path.removeprefix("@")):
        if plain != path and has(plain):
            return f"the file that is there is spelled {plain}"
    return None


def perhaps_meant_by(place: ResolvedPath, root: str, has: Callable[[str], bool]) -> str | None:
    """The file that was perhaps meant, if a diff's a/ or the root's name comes before its path."""
    first, _, rest = place.path.partition("/")
    is_new_folder = len(place.missing) == place.path.count("/") > 0
    if is_new_folder and first in ("a", "b", "workspace", os.path.basename(root)) and has(rest):
        return rest
    return None
