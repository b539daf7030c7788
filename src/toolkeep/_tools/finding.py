"""`list_files` and `search_files`."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field

from .._core.call import Tier
from .._core.notes import listed
from .._core.tool import tool
from .._documents.document import PAGES_AT_ONCE, as_ranges, parts_with
from .._files.matcher import OVERLAP_BYTES, Matcher
from .._files.search import Listing, Search
from .._files.walk import LeftOut
from .._runtime.handles.paths import ReadPath
from .._runtime.scope import Scope
from .reading import document_text
from .rows import Rows, reasons

MAX_ENTRIES = 2000
MAX_MATCHES = 500
_USUAL_DEPTH = 3
_HERE = ReadPath(".")


@tool(tier=Tier.READ_ONLY, timeout=10)
def list_files(
    scope: Scope,
    path: ReadPath = _HERE,
    recursive: bool = False,
    max_depth: Annotated[int, Field(ge=1)] = _USUAL_DEPTH,
    glob: str | None = None,
    include_ignored: bool = False,
) -> str:
    """List the names in a folder, or find files by name.

    Args:
        path: A folder.
        glob: Such as *.py, or **/*.{ts,tsx} for every depth.
        include_ignored: Also what git ignores.
    """
    depth: int | None = max_depth if recursive else 1
    if glob and "**" in glob and max_depth == _USUAL_DEPTH:
        depth = None
    elif glob and "/" in glob.strip("/"):
        depth = max(max_depth, glob.count("/") + 1)
    listing = Listing(scope.files, str(path), include_ignored=include_ignored)
    rows = Rows(scope.max_bytes, MAX_ENTRIES)
    paths = listing.paths(depth, glob)
    rows.fill(paths, paths)

    not_entered = 0 if recursive else listing.left_out.pop(LeftOut.TOO_DEEP, 0)
    left_out = reasons(listing.left_out)
    if glob:
        left_out["folders not entered (set recursive=true)"] = not_entered
        return rows.text("(nothing matches)", left_out)
    return rows.text("(nothing to list)" if left_out else "(empty folder)", left_out)


@tool(tier=Tier.READ_ONLY, timeout=30)
def search_files(
    scope: Scope,
    pattern: Annotated[str, Field(min_length=1)],
    path: ReadPath = _HERE,
    glob: str | None = None,
    literal: bool = False,
    ignore_case: bool = False,
    context_lines: Annotated[int, Field(ge=0, le=100)] = 0,
    include_ignored: bool = False,
    output: Literal["lines", "files", "count"] = "lines",
) -> str:
    """Search the text inside files, like grep.

    Args:
        pattern: A regular expression, within one line.
        path: A folder or file.
        glob: Only these files, such as *.py.
        literal: The pattern is plain text.
        include_ignored: Also what git ignores.
        output: The matching lines, only their files, or a count for each file.
    """
    matcher = Matcher(pattern, scope.secrets, literal=literal, ignore_case=ignore_case)
    search = search_of(scope, path, matcher, glob, include_ignored)
    rows = Rows(scope.max_bytes, MAX_MATCHES if output == "lines" else MAX_ENTRIES)
    matched_lines: set[int] = set()
    if output == "lines":
        matched_lines = _add_lines(rows, search, matcher, context_lines)
    elif output == "files":
        firsts = search.results(lambda text: islice(matcher.hits(text, 0), 1))
        rows.fill((found for found, _ in firsts), firsts)
    else:
        counts = search.results(lambda text: filter(None, [matcher.count(text)]))
        rows.fill((f"{found}:{count}" for found, count in counts), counts)

    left_out = reasons(search.left_out)
    if not search.selected:
        left_out["files, since the glob matches none of them"] = search.unselected
    has_pages = scope.workspace.settings.tools.style != "claude"
    none = "(no matches)"
    if "\\|" in pattern and not literal:
        none = "(no matches; \\| is a plain bar here, so write a|b for either)"
    return rows.text(
        none, left_out, _caveats(search, matcher, matched_lines if has_pages else set())
    )


def search_of(
    scope: Scope, path: ReadPath, matcher: Matcher, glob: str | None, include_ignored: bool = False
) -> Search:
    return Search(
        scope.files,
        str(path),
        matcher,
        glob,
        include_ignored=include_ignored,
        document_text=partial(document_text, scope),
    )


def _add_lines(rows: Rows, search: Search, matcher: Matcher, context: int) -> set[int]:
    """Returns the numbers of the matching lines that were added."""
    matched = set()
    with closing(search.results(lambda text: matcher.hits(text, context))) as hits:
        for found, hit in hits:
            sign = ":" if hit.is_match else "-"
            if not rows.add(f"{found}{sign}{hit.number}{sign}{hit.text}", hit.is_match):
                break
            if hit.is_match:
                matched.add(hit.number)
    return matched


def _caveats(search: Search, matcher: Matcher, matched_lines: set[int]) -> Iterator[str]:
    if search.document:
        yield from search.document.notes
        # Lines are counted through the whole document here, but from the first page read there.
        if parts := parts_with(matched_lines, search.document.whole()):
            pages = as_ranges(parts[:PAGES_AT_ONCE])
            yield f'to read around the matches, send read_file pages="{pages}"'
    if search.skipped_documents:
        names = listed(search.skipped_documents, 3)
        yield f"a document is searched only when it is the path: {names:.150}"
    if search.guesses:
        path, encoding = next(iter(search.guesses.items()))
        others = len(search.guesses) - 1
        more = f"; {others} more guessed" if others else ""
        yield f"encoding of {path:.80}: {encoding}{more}"
    if matcher.windowed:
        yield f"in lines of several MB, a match longer than {OVERLAP_BYTES} bytes can be missed"
