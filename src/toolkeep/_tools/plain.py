"""Functions for the built-in tools that give plain data, for a framework that formats it itself.

Each takes the arguments of the tool that it stands in for. What a model will read is in `text`,
so that it is bounded and reported like any result.
"""

import re
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice

from .._core.errors import ToolError
from .._files.encoding import Unencodable
from .._files.search import Matcher
from .._files.text import Clipped
from .._files.walk import IGNORED, UNREADABLE, Walk
from .._runtime.handles.command import ShellCommand
from .._runtime.handles.paths import ReadPath, WritePath
from .._sandbox.shell import with_notes
from .changing import write_file
from .finding import MAX_ENTRIES, Rows, hits_in, selector, shown
from .reading import room_in


@dataclass(frozen=True)
class Plain:
    text: str = ""
    count: int = 0  # of the lines in a page
    more: bool = False
    unreadable: bool = False
    data: bytes | None = None


def page(path: ReadPath, offset: int, limit: int, **_: object) -> Plain:
    """Lines as they are in the file."""
    rows: list[str] = []
    room = width = room_in(path._call.max_bytes)
    with path._call.files.text(str(path)) as text:
        for line in chain.from_iterable(text.lines(offset - 1, 0, width)):
            room -= len(line.encode()) + 1
            if len(rows) == limit or (room < 0 and rows):
                return Plain("\n".join(rows), len(rows), more=True)
            if room < -1 or isinstance(line, Clipped):
                line = line.encode()[:width].decode(errors="ignore")
                line += "... [line clipped; read the rest with a command]"
            rows.append(line)
    if offset > 1 and not rows:
        raise ToolError(f"{path} has fewer than {offset} lines; send a smaller offset")
    return Plain("\n".join(rows), len(rows))


def load(most: int, path: ReadPath, **_: object) -> Plain:
    """The file's bytes; no more than `most`, unless that is negative."""
    with path.open("rb") as file:
        data = file.read(most)
    return Plain(f"read {len(data)} bytes of {path}", data=data)


def write(path: WritePath, content: str, **_: object) -> Plain:
    try:
        return Plain(write_file.function(path, content))
    except Unencodable:  # the model has no argument with which to ask for UTF-8
        return Plain(write_file.function(path, content, encoding="utf-8"))


def store(path: WritePath, content: str, encoding: str, **_: object) -> Plain:
    """Write exactly these bytes, whatever line endings the file had."""
    return Plain(f"wrote {path.write_bytes(content.encode(encoding))} bytes to {path}")


def names(path: ReadPath, glob: str | None, **_: object) -> Plain:
    """A folder's entries, or the files below it that match: ignored ones if no others do."""
    scope, tree = path._call, path._call.files.tree
    with tree.locate(str(path), exists=True) as place:
        if not place.is_folder:
            raise ToolError(f"{path} is a file, not a folder; read it with read_file")
        selects = selector(_checked(glob), place.path, tree.root)
        for include_ignored in (glob is None, True):
            rows = Rows(scope.max_bytes if glob is None else MAX_ENTRIES, scope.max_bytes)
            walk = Walk(tree, scope.checkpoint, include_ignored=include_ignored)
            with closing(walk.entries(place, 1 if glob is None else None)) as entries:
                for _fd, entry, found in entries:
                    if entry.is_symlink() and scope.files.is_folder(f"./{found}"):
                        found += "/"
                    wanted = glob is None or (found[-1] != "/" and selects(found))
                    if wanted and not rows.add(shown(found)):
                        break
            if rows.lines or not walk.left_out[IGNORED]:
                break
    return Plain("\n".join(rows.lines), more=rows.full, unreadable=walk.left_out[UNREADABLE] > 0)


def matches(most: int | None, pattern: str, path: ReadPath, glob: str | None, **_: object) -> Plain:
    """Each match as its path, line number and text, with tabs between."""
    scope = path._call
    rows = Rows(scope.max_bytes if most is None else most, scope.max_bytes)
    matcher = Matcher(pattern, literal=True, ignore_case=False)
    walk = Walk(scope.files.tree, scope.checkpoint)
    with closing(hits_in(path, walk, _checked(glob), matcher, 0)) as hits:
        for found, hit in hits:
            if not rows.add(f"{shown(found)}\t{hit.number}\t{hit.text}"):
                break
    return Plain("\n".join(rows.lines), more=rows.full)


def _checked(glob: str | None) -> str | None:
    if glob and ".." in glob.split("/"):
        raise ToolError("a glob can't go up with ..; send the folder to start from as the path")
    return glob


def run(command: ShellCommand, timeout: float | None) -> Plain:
    """The exit code on a line of its own, then both streams as they came."""
    result = command._run(timeout, merge=True)
    notes = list(result.notes)
    # The file tools take /x.py for the workspace's x.py, and a command doesn't.
    words = re.finditer(r"""(?<![^\s"'=])/[\w.][\w./-]*""", str(command))
    for word in islice(words, 20 if result.exit_code else 0):
        if word[0] in result.stdout:
            with suppress(ToolError), command._call.files.tree.locate(f".{word[0]}") as place:
                if place.status:
                    notes.append(f"in a command, the workspace's {word[0]} is .{word[0]}")
                    break
    return Plain(f"exit_code: {result.exit_code}\n{with_notes(result.stdout, notes)}")
