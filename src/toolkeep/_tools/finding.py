"""`list_files` and `search_files`."""

import os
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Annotated

from pydantic import Field

from .._core.errors import ToolError
from .._core.tier import Tier
from .._core.tool import tool
from .._files.encoding import Binary
from .._files.search import OVERLAP_BYTES, Hit, Matcher
from .._files.text import Text
from .._files.walk import TOO_DEEP, UNREADABLE, Walk
from .._policy import globs
from .._policy.paths import covers
from .._runtime.handles.paths import ReadPath
from .._sandbox.shell import with_notes
from .reading import room_in

MAX_ENTRIES = 2000
MAX_MATCHES = 500
_HERE = ReadPath(".")
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Rows:
    """Lines of a result, up to a count and within the output limit."""

    def __init__(self, most: int, max_bytes: int) -> None:
        self._most, self._room = most, room_in(max_bytes)
        self.lines: list[str] = []
        self._count = 0
        self.full = False

    def add(self, row: str, counts: bool = True) -> bool:
        self._room -= len(row.encode(errors="backslashreplace")) + 1
        self.full = self._room < 0 or (counts and self._count == self._most)
        if not self.full:
            self.lines.append(row)
            self._count += counts
        return not self.full

    def text(self, if_empty: str, left_out: Counter[str], *notes: str) -> str:
        said = list(notes)
        if left_out:
            said.append("left out: " + "; ".join(f"{n} {why}" for why, n in left_out.items()))
        if self.full:
            said.append(f"stopped after {self._count} results, and there are more; narrow it down")
        return with_notes("\n".join(self.lines) or ("" if self.full else if_empty), said)


def selector(glob: str | None, folder: str, root: str) -> Callable[[str], object]:
    """A glob with a slash may count from the folder asked for, or from the workspace."""
    if not glob:
        return lambda path: True
    start = len(folder) + bool(folder)
    if glob.startswith("!"):
        unwanted = globs.glob(glob[1:])
        return lambda path: not (covers(unwanted, path[start:]) or covers(unwanted, path))
    wanted = globs.glob(glob.removeprefix(root) if glob.startswith(f"{root}/") else glob)
    # A plain name may be a folder's, and then stands for all that is in it.
    match = wanted.match if "*" in glob else partial(covers, wanted)
    return lambda path: match(path[start:]) or (start and match(path))


def shown(path: str) -> str:
    return path.replace("\n", "\\n")


@tool(tier=Tier.READ_ONLY, timeout=10)
def list_files(
    path: ReadPath = _HERE,
    recursive: bool = False,
    max_depth: Annotated[int, Field(ge=1)] = 3,
    glob: str | None = None,
    include_ignored: bool = False,
) -> str:
    """List a folder, one path a line. Folders end in /.

    Args:
        path: The folder, relative to the workspace.
        recursive: List the folders inside it too.
        max_depth: How deep a recursive listing goes; 1 is the direct children.
        glob: Only paths that match, such as *.py. **/*.{ts,tsx} looks at every depth.
        include_ignored: Also list what .gitignore excludes.
    """
    scope = path._call
    files, rows = scope.files, Rows(MAX_ENTRIES, scope.max_bytes)
    walk = Walk(files.tree, scope.checkpoint, include_ignored=include_ignored)
    depth: int | None = max_depth if recursive else 1
    if glob and "**" in glob and max_depth == 3:
        depth = None
    elif glob and "/" in glob.strip("/"):
        depth = max(max_depth, glob.count("/") + 1)
    with files.tree.locate(str(path), exists=True) as place:
        if not place.is_folder:
            raise ToolError(f"{path} is a file, not a folder; read it with read_file")
        selects = selector(glob, place.path, files.tree.root)
        with closing(walk.entries(place, depth)) as entries:
            for _, entry, found in entries:
                if entry.is_symlink() and files.is_folder(f"./{found}"):
                    found += "/"
                if selects(found) and not rows.add(shown(found)):
                    break
    if depth == 1 and not (glob or recursive):
        del walk.left_out[TOO_DEEP]
    elif not recursive and (count := walk.left_out.pop(TOO_DEEP, 0)):
        walk.left_out["folders not entered (set recursive=true)"] = count
    empty = (
        "(nothing matches)" if glob else "(nothing to list)" if walk.left_out else "(empty folder)"
    )
    return rows.text(empty, walk.left_out)


@tool(tier=Tier.READ_ONLY, timeout=30)
def search_files(
    pattern: Annotated[str, Field(min_length=1)],
    path: ReadPath = _HERE,
    glob: str | None = None,
    literal: bool = False,
    ignore_case: bool = False,
    context_lines: Annotated[int, Field(ge=0, le=100)] = 0,
    include_ignored: bool = False,
) -> str:
    """Find the lines that match a pattern, as path:line:text.

    Args:
        pattern: A regular expression (RE2: no lookaround or backreferences), within one line.
        path: The folder or file to search, relative to the workspace.
        glob: Only files that match, such as *.py or src/**/*.{ts,tsx}.
        literal: Take the pattern as plain text.
        ignore_case: Match either case.
        context_lines: Also show this many lines around each match, as path-line-text.
        include_ignored: Also search what .gitignore excludes.
    """
    scope = path._call
    matcher = Matcher(pattern, literal=literal, ignore_case=ignore_case)
    walk = Walk(scope.files.tree, scope.checkpoint, include_ignored=include_ignored)
    rows = Rows(MAX_MATCHES, scope.max_bytes)
    with closing(hits_in(path, walk, glob, matcher, context_lines)) as hits:
        for found, hit in hits:
            sign = ":" if hit.is_match else "-"
            if not rows.add(f"{shown(found)}{sign}{hit.number}{sign}{hit.text}", hit.is_match):
                break
    caveat = f"in lines of several MB, a match longer than {OVERLAP_BYTES} bytes can be missed"
    none = "(no matches)"
    if "\\|" in pattern and not literal:
        none = "(no matches; \\| is a plain bar here, so write a|b for either)"
    return rows.text(none, walk.left_out, *[caveat] * matcher.windowed)


def hits_in(
    path: ReadPath, walk: Walk, glob: str | None, matcher: Matcher, context: int
) -> Generator[tuple[str, Hit]]:
    files, checkpoint = path._call.files, path._call.checkpoint
    with files.tree.locate(str(path), exists=True) as place:
        if not place.is_folder:
            with files.text(str(path)) as text:
                yield from ((place.path, hit) for hit in matcher.hits(text, context))
            return
        selects = selector(glob, place.path, files.tree.root)
        any_file, skipped = False, 0
        with closing(walk.entries(place)) as entries:
            for folder, entry, found in entries:
                if found[-1] == "/":
                    continue
                if glob and not selects(found):
                    skipped += 1
                    continue
                any_file = True
                if not entry.is_file(follow_symlinks=False):
                    walk.left_out["links" if entry.is_symlink() else "special files"] += 1
                    continue
                fd = None
                try:
                    fd = os.open(entry.name, _OPEN, dir_fd=folder)
                    if matcher.may_match(fd):
                        for hit in matcher.hits(Text(fd, found, checkpoint), context):
                            yield found, hit
                except Binary:
                    walk.left_out["binary"] += 1
                except OSError:
                    walk.left_out[UNREADABLE] += 1
                finally:
                    if fd is not None:
                        os.close(fd)
    if glob and not any_file:
        walk.left_out["files, since the glob matches none of them"] = skipped
