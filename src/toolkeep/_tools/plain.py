"""Functions for the built-in tools that give plain data, for a framework that formats it itself.

Each takes the arguments of the tool that it stands in for. The data is the result's artifact.
The text is for the call's events, and is what a model may be shown of a page or an output.
"""

import re
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

from .._core.call import Result
from .._core.errors import ToolError
from .._core.notes import with_notes
from .._files import notebooks
from .._files.matcher import Matcher
from .._files.search import Listing
from .._files.seen import END
from .._files.text import Clipped, Text
from .._files.walk import LeftOut
from .._runtime.handles.command import ShellCommand, run_command
from .._runtime.handles.paths import ReadPath, WritePath
from .._runtime.scope import Scope
from . import changing
from .finding import MAX_ENTRIES, search_of
from .reading import document_text
from .rows import Rows, room_in

# deepagents numbers a page's lines, and then cuts it at 80,000 characters.
_NUMBER_WIDTH, _PASSED_ON = 8, 78_000
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s"'=])/[\w.][\w./-]*""")


@dataclass(frozen=True)
class Page:
    lines: int
    has_more: bool


@dataclass(frozen=True)
class Content:
    data: bytes


@dataclass(frozen=True)
class Names:
    paths: list[str]
    has_more: bool
    has_unreadable: bool


@dataclass(frozen=True)
class Match:
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class Matches:
    matches: list[Match]
    has_more: bool


@dataclass(frozen=True)
class Exit:
    code: int
    truncated: bool


def page(scope: Scope, path: ReadPath, offset: int, limit: int, **_: object) -> Result:
    """Lines without their numbers."""
    rows: list[str] = []
    room = width = room_in(scope.max_bytes)
    has_more = False
    whole_lines = 0
    with scope.files.reading(str(path)) as reading:
        stored = document_text(scope, reading.fd, str(path))
        stored = stored or Text(reading.fd, str(path), scope.deadline)
        text = notebooks.as_shown(stored)
        for line in chain.from_iterable(text.lines(offset - 1, 0, width, scope.secrets)):
            room -= len(line.encode()) + 1
            if has_more := len(rows) == limit or (room < 0 and bool(rows)):
                break
            if room < -1 or isinstance(line, Clipped):
                line = line.encode()[:width].decode(errors="ignore")
                line += "... [line clipped; read the rest with a command]"
            elif width - room + _NUMBER_WIDTH * len(rows) < _PASSED_ON:
                whole_lines += 1
            rows.append(line)
        is_to_the_end = not has_more and whole_lines == len(rows)
        reading.spans = [((offset, 1), END if is_to_the_end else (offset + whole_lines, 1))]
        reading.encoding = stored.encoding
    if offset > 1 and not rows:
        raise ToolError(f"{path} has fewer than {offset} lines; send a smaller offset")
    # The caller takes the text for the file's own, so only what is in doubt gets a note.
    notes = [*text.notes, *changing.guess_note(text.encoding)]
    return Result(with_notes("\n".join(rows), notes), artifact=Page(len(rows), has_more))


def load(max_bytes: int, scope: Scope, path: ReadPath, **_: object) -> Result:
    """The file's bytes; no more than `max_bytes`, unless that is negative."""
    with open(scope.files.open(str(path)), "rb") as file:
        data = file.read(max_bytes)
    return Result(f"read {len(data)} bytes of {path}", artifact=Content(data))


def write(by_model: bool, scope: Scope, path: WritePath, content: str, **_: object) -> Result:
    written = scope.files.write_text(
        str(path),
        content,
        append=False,
        encoding=None,
        by_model=by_model,
        may_convert=True,
        is_transcript=not by_model,
    )
    return Result(f"wrote {written.size} bytes to {path}")


def store(path: WritePath, content: str, encoding: str, **_: object) -> Result:
    """Write exactly these bytes, whatever line endings the file had."""
    return Result(f"wrote {path.write_bytes(content.encode(encoding))} bytes to {path}")


def edit(
    scope: Scope, path: WritePath, old_string: str, new_string: str, replace_all: bool, **_: object
) -> Result:
    """The artifact is the number of replacements."""
    done = changing.edit(scope, path, old_string, new_string, replace_all)
    return Result(changing.replaced(done, path), artifact=done.count)


def entries(scope: Scope, path: ReadPath, **_: object) -> Result:
    """A folder's own entries, ignored ones included."""
    listing = Listing(scope.files, str(path), include_ignored=True)
    rows = Rows(scope.max_bytes)
    paths = listing.paths(1)
    rows.fill(paths, paths)
    return _names(rows, listing)


def files_matching(scope: Scope, path: ReadPath, glob: str, **_: object) -> Result:
    """The files below a folder that match: ignored ones only if no others do."""
    for include_ignored in (False, True):
        listing = Listing(scope.files, str(path), include_ignored=include_ignored)
        rows = Rows(scope.max_bytes, MAX_ENTRIES)
        paths = listing.paths(None, _checked(glob))
        rows.fill((path for path in paths if not path.endswith("/")), paths)
        if rows.lines or not listing.left_out[LeftOut.IGNORED]:
            break
    return _names(rows, listing)


def _names(rows: Rows, listing: Listing) -> Result:
    names = Names(rows.lines, rows.full, listing.left_out[LeftOut.UNREADABLE] > 0)
    return Result("\n".join(rows.lines), artifact=names)


def matches(
    limit: int | None, scope: Scope, pattern: str, path: ReadPath, glob: str | None, **_: object
) -> Result:
    rows, found = Rows(scope.max_bytes, limit), []
    matcher = Matcher(pattern, scope.secrets, literal=True, ignore_case=False)
    search = search_of(scope, path, matcher, _checked(glob))
    with closing(search.results(lambda text: matcher.hits(text, 0))) as hits:
        for file, hit in hits:
            if not rows.add(f"{file}:{hit.number}:{hit.text}"):
                break
            found.append(Match(file, hit.number, scope.secrets.text(hit.text)))
    return Result("\n".join(rows.lines), artifact=Matches(found, rows.full))


def _checked(glob: str | None) -> str | None:
    if glob and ".." in glob.split("/"):
        raise ToolError("a glob can't go up with ..; send the folder to start from as the path")
    return glob


def run(scope: Scope, command: ShellCommand, timeout: float | None = None, **_: object) -> Result:
    """Both streams as they came."""
    result = run_command(scope, command, timeout, merge=True)
    notes = list(result.notes)
    # The file tools take /x.py for the workspace's x.py, and a command doesn't.
    for word in islice(_ABSOLUTE_PATH.finditer(str(command)), 20 if result.exit_code else 0):
        if word[0] in result.stdout and scope.files.tree.has(word[0]):
            notes.append(f"in a command, the workspace's {word[0]} is .{word[0]}")
            break
    return Result(
        with_notes(result.stdout, notes), artifact=Exit(result.exit_code, result.truncated)
    )
