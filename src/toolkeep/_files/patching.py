"""Applies a patch to several files: all of it, or none.

Each hunk is found in its file, and only the lines that it removes and adds are changed.
"""

import os
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._fs.errors import FileError, NotFound
from .._fs.paths import parents
from . import notebooks, placeholders
from .editing import Change, Source, Spliced, near_miss
from .encoding import UTF8, Encoding
from .files import Files, check_editable
from .patch_format import Action, FilePatch, Hunk
from .rewriting import encoded
from .text import Text, usual_newline

_PLAIN = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys([*map(chr, range(0x2002, 0x200B)), *"\xa0\u202f\u205f\u3000"], " ")
)


@dataclass(frozen=True)
class Write:
    path: str
    before: bytes | None
    data: bytes
    encoding: Encoding
    is_whole: bool  # the model has sent all of it


@dataclass(frozen=True)
class Move:
    path: str
    destination: str


@dataclass(frozen=True)
class Delete:
    path: str


Step = Write | Move | Delete


class Plan:
    """Works out every step before any is taken. A later part of a patch sees the earlier ones."""

    def __init__(self, files: Files, patch: Sequence[FilePatch], max_bytes: int) -> None:
        self._files, self._max_bytes = files, max_bytes
        # By real path: the last write, the path that a moved file has now, or None if it is gone.
        self._pending: dict[str, Write | str | None] = {}
        self.steps: list[Step] = []
        for file in patch:
            if file.action is Action.ADD:
                self._add(file)
            elif file.action is Action.DELETE:
                self._take_away(file.path)
                self.steps.append(Delete(file.path))
            else:
                self._update(file)

    def _now(self, path: str, *, follow: bool = True) -> tuple[str, Write | str | None]:
        tree, inside = self._files.route(path)
        with tree.locate(inside, write=True, follow=False) as entry:
            key, exists = tree.prefix + entry.path, entry.status is not None
        if follow and key not in self._pending:
            with tree.locate(inside, write=True) as place:
                key, exists = tree.prefix + place.path, place.status is not None
        return key, self._pending.get(key, path if exists else None)

    def _read(self, path: str, now: Write | str | None) -> Text:
        if isinstance(now, Write):
            return Text(now.data, path, self._files.deadline, now.encoding)
        if now is None and self._now(path)[0] in self._pending:
            raise NotFound(f"an earlier part of the patch takes {path} away")
        with self._files.text_to_change(now or path) as text:
            check_editable(text, self._max_bytes)
            return Text(text.whole(), path, text.deadline, text.final_encoding())

    def _add(self, file: FilePatch) -> None:
        key, now = self._now(file.path)
        if key in self._pending and now is not None:
            raise ToolError(f"an earlier part of the patch makes or changes {file.path} already")
        if key in self._pending:
            placeholders.check(self._files.secrets, UTF8.encode(file.content, file.path), file.path)
            before, data, encoding = None, encoded(file.content, UTF8, file.path), UTF8
        else:
            before, data, encoding = self._files.would_write(
                file.path, file.content, self._max_bytes
            )
        self._write(key, Write(file.path, before, data, encoding, is_whole=True))

    def _update(self, file: FilePatch) -> None:
        if file.hunks:
            key, now = self._now(file.path)
            text = self._read(file.path, now)
            if any(hunk.after_line is not None for hunk in file.hunks):
                self._files.check_not_stale(file.path)  # its lines may have moved
            old = "\n".join(line for hunk in file.hunks for line in hunk.old)
            new = "\n".join(line for hunk in file.hunks for line in hunk.new)
            UTF8.encode(old + new, file.path)  # refuses lone surrogates
            done = placeholders.edited(
                self._files.secrets,
                text,
                old,
                new,
                lambda seen, as_seen: _patched_file(seen, file.hunks, as_seen),
            )
            self._write(key, Write(file.path, text.whole(), done.data, done.encoding, False))
        if file.destination:
            key, taken = self._now(file.destination, follow=False)
            if key == self._now(file.path, follow=False)[0]:
                return
            if taken is not None:
                raise ToolError(f"{file.destination} already exists; delete it first")
            self._pending[key] = self._take_away(file.path)
            self.steps.append(Move(file.path, file.destination))

    def _write(self, key: str, write: Write) -> None:
        self._pending[key] = write
        self.steps.append(write)

    def _take_away(self, path: str) -> Write | str:
        key, now = self._now(path, follow=False)
        if now is None:
            raise NotFound(f"{path} doesn't exist; check the path")
        if key not in self._pending:
            tree, inside = self._files.route(path)
            with tree.locate(inside, follow=False) as place:
                if place.is_folder:
                    raise FileError(f"{path} is a folder, and a patch names files; use a command")
        self._pending[key] = None
        return now


def apply(files: Files, steps: Sequence[Step]) -> None:
    """If a step fails, as on a full disk, those before it are taken back."""
    patient, failures = files.without_deadline(), list[str]()
    try:
        with ExitStack() as stack:
            for step in steps:
                files.deadline.check()
                stack.enter_context(_taken(patient, step, failures))
    except ToolError as error:
        if not failures:
            raise
        raise PartlyApplied(
            f"{error.message}\nThese could not be put back, so look at them: {', '.join(failures)}"
        ) from error


class PartlyApplied(ToolError):
    """A step failed, and so did taking back an earlier one."""


@contextmanager
def _taken(files: Files, step: Step, failures: list[str]) -> Iterator[None]:
    new = step.destination if isinstance(step, Move) else step.path
    made = [up for up in parents(os.path.normpath(new)) if up and not _exists(files, up)]
    with ExitStack() as kept:
        match step:
            case Write(path, before, data, encoding, is_whole):
                files.exchange(path, before, data, encoding, is_whole=is_whole)
                back = partial(files.delete, path)
                if before is not None:
                    back = partial(files.exchange, path, data, before, encoding, is_whole=False)
            case Move(path, destination):
                files.move(path, destination)
                back = partial(files.move, destination, path)
            case Delete(path):
                back = partial(kept.enter_context(files.restorable(path)))
                files.delete(path)
        try:
            yield
        except BaseException:
            try:
                back()
            except ToolError:
                failures.append(step.path)
            for folder in made:
                with suppress(ToolError):
                    files.delete(folder)
            raise


def _exists(files: Files, path: str) -> bool:
    with suppress(ToolError):
        tree, inside = files.route(path)
        with tree.locate(inside, follow=False) as place:
            return place.status is not None
    return True  # it is not ours to remove


def _plain(line: str) -> str:
    shown = re.sub("[\udc80-\udcff]+", "\ufffd", line)  # as bytes that are no text are shown
    return unicodedata.normalize("NFC", shown).strip().translate(_PLAIN)


# The ways to compare lines, strictest first. Models are trained on a tool that is as lenient.
_FORMS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip, _plain)

Replacement = tuple[int, int, list[str]]  # a span of lines, and those that go there


class Misfit(ToolError):
    """A hunk's lines are not in the file."""


def _patched_file(text: Text, hunks: Sequence[Hunk], as_seen: Callable[[str], str]) -> Spliced:
    """`as_seen` puts placeholders in a hunk's lines, as the text has them."""
    hunks = [replace(h, lines=as_seen("\n".join(h.lines)).split("\n")) for h in hunks]
    if notebooks.is_notebook(text.shown):
        return _patched_notebook(text, hunks)
    return _patched(text, hunks)


def _patched(text: Text, hunks: Sequence[Hunk]) -> Spliced:
    encoding = text.final_encoding()
    source = Source(text.whole(), encoding)
    lines = _Lines(source.text, text.shown, text.deadline)
    found = sorted(lines.replacements(hunks), key=lambda each: each[0])
    data = source.changed(lines.changes(found), text.shown)
    return Spliced(data, len(found), found[0][0] + 1 if found else 1, encoding)


def _patched_notebook(text: Text, hunks: Sequence[Hunk]) -> Spliced:
    """In the cells as they are shown; failing that, in the JSON."""

    def change(view: str) -> str:
        shown = Text(view.encode(errors="replace"), text.shown, text.deadline, "utf-8")
        return _patched(shown, hunks).data.decode()

    try:
        return notebooks.with_view_changed(text, change) or _patched(text, hunks)
    except Misfit as in_cells:
        try:
            return notebooks.checked(_patched(text, hunks), text.shown)
        except Misfit:
            raise in_cells from None


def _without_last_empty_line(hunk: Hunk) -> Hunk:
    """On either side of a hunk, it may only stand for the end of the line before it."""
    lines = list(hunk.lines)
    last = max(n for n, line in enumerate(lines) if line[0] != "+")
    lines[last : last + 1] = ["+"] if lines[last] == " " else []
    if hunk.new and not hunk.new[-1]:
        last = max(n for n, line in enumerate(lines) if line[0] != "-")
        lines[last : last + 1] = ["-"] if lines[last] == " " else []
    return replace(hunk, lines=lines)


class _Lines:
    def __init__(self, text: str, shown: str, deadline: Deadline) -> None:
        self._shown, self._deadline = shown, deadline
        self._newline = usual_newline(text)[0]
        self._stored: list[str] = re.findall(
            r"[^\r]*\r|[^\r]+" if self._newline == "\r" else r".*\n|.+", text
        )
        self._bare = [line.removesuffix("\n").removesuffix("\r") for line in self._stored]
        self._joined: dict[Callable[[str], str], tuple[str, list[int]]] = {}

    def replacements(self, hunks: Sequence[Hunk]) -> Iterator[Replacement]:
        """Each hunk is looked for below the one before it."""
        at = 0
        for hunk in hunks:
            for anchor in hunk.anchors:
                if (found := self._find([anchor], at)) is None:
                    raise self._misfit(hunk, [anchor], at, "its @@ line was")
                at = found + 1
            if not hunk.old:
                place = self._place_to_add(hunk, at)
                yield place, place, hunk.new
                continue
            hunk, at = self._located(hunk, at)
            for is_context, run in groupby(hunk.lines, lambda line: line[0] == " "):
                part = Hunk(hunk.number, lines=list(run))
                start, at = at, at + len(part.old)
                if not is_context:
                    yield start, at, part.new

    def changes(self, found: Sequence[Replacement]) -> Iterator[Change]:
        """New lines end as their neighbours do. A file without a last line end stays so."""
        starts = [0, *accumulate(map(len, self._stored))]
        count = len(self._stored)
        is_open = bool(count) and not self._ending(count - 1)
        # What reaches the end is one change, since it decides which line is the last.
        tail: list[str] | None = None
        first, found = count, list(found)
        while is_open and found and found[-1][1] == first:
            first, _, lines = found.pop()
            tail = lines + (tail or [])
        for start, end, lines in found:
            yield starts[start], starts[end], "".join(line + self._near(start) for line in lines)
        if tail is not None:
            kept = starts[first] - len(self._ending(first - 1)) if first else 0
            gap = self._near(first)
            yield kept, starts[count], gap.join([""] * bool(first) + tail)

    def _ending(self, index: int) -> str:
        return self._stored[index][len(self._bare[index]) :]

    def _near(self, index: int) -> str:
        inside = (each for each in (index, index - 1) if 0 <= each < len(self._stored))
        endings = (end for end in map(self._ending, inside) if end.endswith(self._newline[-1]))
        return next(endings, self._newline)

    def _place_to_add(self, hunk: Hunk, at: int) -> int:
        count = len(self._bare)
        if hunk.after_line is None:
            return at if hunk.anchors and not hunk.is_at_end else count
        if hunk.after_line > count:
            raise ToolError(f"{self._shown} has {count} lines; send a line from 0 to {count}")
        return hunk.after_line

    def _located(self, hunk: Hunk, at: int) -> tuple[Hunk, int]:
        tries = [hunk] if hunk.old[-1] else [hunk, _without_last_empty_line(hunk)]
        for each in tries:
            start = max(at, len(self._bare) - len(each.old)) if each.is_at_end else at
            if (found := self._find(each.old, start)) is not None:
                return each, found
        raise self._misfit(hunk, hunk.old, at, "its context and - lines were")

    def _find(self, wanted: list[str], start: int) -> int | None:
        if not wanted:
            return start
        for form in _FORMS:
            self._deadline.check()
            if form not in self._joined:
                lines = [*map(form, self._bare)]
                offsets = [0, *accumulate(len(line) + 1 for line in lines)]
                self._joined[form] = "\n".join(["", *lines, ""]), offsets
            text, offsets = self._joined[form]
            found = text.find("\n".join(["", *map(form, wanted), ""]), offsets[start])
            if found != -1:
                return bisect_left(offsets, found)
        return None

    def _misfit(self, hunk: Hunk, wanted: list[str], at: int, what: str) -> Misfit:
        problem = f"the hunk at line {hunk.number} of the patch doesn't fit {self._shown}: {what}"
        if (elsewhere := self._find(wanted, 0)) is None:
            if wanted[0] in hunk.anchors and re.match(r"-\d+(,\d+)? \+\d", wanted[0]):
                return Misfit(f"{problem} not found. A hunk takes no line numbers; send @@ alone")
            whole = (line for line in self._bare if len(wanted) == 1 and wanted[0].strip() in line)
            if wanted[0].strip() and (line := next(whole, None)):
                return Misfit(f"{problem} not found as a whole line. Send {line.strip():.200}")
            hint = near_miss("\n".join(self._bare), "\n".join(wanted) or "\n", self._deadline)
            return Misfit(f"{problem} not found. {hint}")
        if elsewhere < at:
            return Misfit(
                f"{problem} found at line {elsewhere + 1}, but only what is below line {at} "
                "counts. Put the hunks in the file's order, and don't repeat an @@ line or a line "
                "of an earlier hunk"
            )
        return Misfit(f"{problem} found at line {elsewhere + 1}, which is not the file's end")
