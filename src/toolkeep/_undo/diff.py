"""Changes as a unified diff, in the form that `git apply` takes."""

import base64
import difflib
import hashlib
import io
import os
import re
import stat
import string
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from .._core.deadline import Deadline
from .._files.encoding import Binary, detect
from .._fs.folder import Folder
from .._fs.tree import Tree
from .comparing import Comparer
from .records import ABSENT, IN_PLACE, Change, State, folders_above, is_gits

Filtered = Callable[[bytes], bytes]  # gives a file's content with placeholders for its secrets

MAX_LINES = 50_000  # a file with more is given whole, as a binary one is
MAX_BYTES = 16 << 20

_NEEDS_QUOTES = re.compile(r'["\\\x00-\x1f\x7f\udc80-\udcff]')
_LINE_LENGTHS = string.ascii_uppercase + string.ascii_lowercase  # of a binary patch, from 1 to 52


def unified_diff(
    tree: Tree, comparer: Comparer, changes: list[Change], deadline: Deadline, filtered: Filtered
) -> str:
    """What a diff can't hold comes first, in lines that start with `#`."""
    diff, paths = _Diff(tree, comparer, deadline, filtered), {change.path for change in changes}
    folders = folders_above(paths)
    for change in changes:
        deadline.check()
        if change.is_moved and change.is_folder:
            diff.add_moved_files(change, paths)
        if not change.is_folder or change.before.is_file or change.before.is_link:
            diff.add(change)
        elif change.path not in folders or change.action == "changed":
            diff.remark(change, "", "the folder ")
    return "".join([*diff.remarks, *diff.removals, *diff.patches])


class _Diff:
    def __init__(
        self, tree: Tree, comparer: Comparer, deadline: Deadline, filtered: Filtered
    ) -> None:
        self._filtered = filtered
        self._tree, self._comparer, self._deadline = tree, comparer, deadline
        self.remarks: list[str] = []
        self.removals: list[str] = []  # first, since something may take their place
        self.patches: list[str] = []

    def remark(self, change: Change, why: str, kind: str = "") -> None:
        self.remarks.append(f"# {kind}{_quoted(change.shown)} was {change.action}{why}\n")

    def add_moved_files(self, folder: Change, others: set[str]) -> None:
        """Git knows no folders. `others` have changes of their own."""
        with suppress(OSError), Folder.at(f"{self._tree.root}/{folder.path}") as top:
            moved = tuple(f"{path}/" for path in others if path.startswith(f"{folder.path}/"))
            for rest, kind in top.walk():
                path, source = f"{folder.path}/{rest}", f"{folder.source}/{rest}"
                is_own = path in others or path.startswith(moved) or is_gits(path)
                if kind in (stat.S_IFREG, stat.S_IFLNK) and not is_own:
                    self.patches.append(_header(source, path))

    def add(self, change: Change) -> None:
        path, source = change.path, change.source or change.path
        states = change.before, change.after or self._comparer.now(path)
        before, after = (ABSENT if state.is_folder else state for state in states)
        # The settings may hide more than they did when the change was made.
        if any(map(self._tree.rules.conceals, {path, source})):
            return self.remark(change, "; it is hidden")
        if not (change.is_reversible and (after.is_file or after.can_be_made)):
            return self.remark(change, "; not in the history")
        if before.saved == IN_PLACE:
            self.patches.append(_header(source, path, before, after))
            return None
        if max(before.size or 0, after.size or 0) > MAX_BYTES:
            return self.remark(change, f"; it has over {MAX_BYTES >> 20} MB")
        old, new = self._comparer.content(source, before), self._comparer.content(path, after)
        if old is None or new is None:
            why = "; not in the history" if old is None else ", and somebody has changed it since"
            return self.remark(change, why)
        contents = self._tree.rules.contents
        if contents and (contents.is_copy_of(source, old) or contents.is_copy_of(path, new)):
            return self.remark(change, "; it is hidden")
        if after == ABSENT or (before != ABSENT and before.is_file != after.is_file):
            self.removals += self._patch(source, source, (before, old), (ABSENT, b""))
            before, old, source = ABSENT, b"", path
        if after != ABSENT:
            self.patches += self._patch(source, path, (before, old), (after, new))
        return None

    def _patch(
        self, source: str, path: str, before: tuple[State, bytes], after: tuple[State, bytes]
    ) -> Iterator[str]:
        (old_state, real_old), (new_state, real_new) = before, after
        old, new = self._filtered(real_old), self._filtered(real_new)
        yield _header(source, path, old_state, new_state)
        if old == new:
            return
        old_name = "/dev/null" if old_state == ABSENT else _quoted(f"a/{source}")
        new_name = "/dev/null" if new_state == ABSENT else _quoted(f"b/{path}")
        texts = _as_utf8(old, new)
        hunks = list(_hunks(_lines(texts[0]), _lines(texts[1]), self._deadline)) if texts else []
        if new != real_new and (not texts or _adds_other_lines(hunks, real_new)):
            self._remark_text(path, "has placeholders for its secrets", old, new)
            # Git refuses these lines, where the hunks would have it write a placeholder.
            yield f"index {_blob(old_state, old):.7}..{_blob(new_state, new):.7}\n"
            yield f"Files {old_name} and {new_name} differ\n"
        elif texts:
            # Or `patch` would take the name to end at the space.
            end = "\t\n" if " " in source + path else "\n"
            yield f"--- {old_name}{end}+++ {new_name}{end}"
            yield from hunks
        else:
            self._remark_text(path, "is not UTF-8", old, new)
            yield f"index {_blob(old_state, old)}..{_blob(new_state, new)}\nGIT binary patch\n"
            yield from _literal(new)

    def _remark_text(self, path: str, why: str, *contents: bytes) -> None:
        """Shows a change of text that the patch has no hunks for."""
        with suppress(Binary):
            old, new = (_lines(detect(data).decode(data)) for data in contents)
            if max(len(old), len(new)) <= MAX_LINES:
                self.remarks.append(f"# {_quoted(path)}, which {why}:\n")
                hunks = "".join(_hunks(old, new, self._deadline))
                self.remarks += (f"# {line}" for line in _lines(hunks))


def _header(source: str, path: str, before: State | None = None, after: State | None = None) -> str:
    lines = [f"diff --git {_quoted(f'a/{source}')} {_quoted(f'b/{path}')}"]
    if before and after and before != after:
        if before == ABSENT:
            lines.append(f"new file mode {_mode(after)}")
        elif after == ABSENT:
            lines.append(f"deleted file mode {_mode(before)}")
        elif before.mode != after.mode:
            lines += [f"old mode {_mode(before)}", f"new mode {_mode(after)}"]
    if source != path:
        lines += [f"rename from {_quoted(source)}", f"rename to {_quoted(path)}"]
    return "".join(f"{line}\n" for line in lines)


def _as_utf8(*contents: bytes) -> list[str] | None:
    if any(b"\0" in data or data.count(b"\n") > MAX_LINES for data in contents):
        return None
    try:
        return [data.decode() for data in contents]
    except UnicodeDecodeError:
        return None


def _adds_other_lines(hunks: list[str], content: bytes) -> bool:
    added = {line[1:].partition("\n")[0].encode() for line in hunks if line.startswith("+")}
    return not added <= set(content.split(b"\n"))


def _blob(state: State, data: bytes) -> str:
    return (
        "0" * 40
        if state == ABSENT
        else hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
    )


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    packed = zlib.compress(data)
    for start in range(0, len(packed), len(_LINE_LENGTHS)):
        part = packed[start : start + len(_LINE_LENGTHS)]
        yield f"{_LINE_LENGTHS[len(part) - 1]}{base64.b85encode(part, pad=True).decode()}\n"
    yield "\n"


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


class _Matcher(difflib.SequenceMatcher[str]):
    """Matching can take quadratic time, so it looks at the deadline as it goes."""

    deadline: Deadline

    def find_longest_match(self, *bounds: Any, **named: Any) -> difflib.Match:
        self.deadline.check()
        return super().find_longest_match(*bounds, **named)


def _hunks(old: list[str], new: list[str], deadline: Deadline) -> Iterator[str]:
    matcher = _Matcher(None, old, new)
    matcher.deadline = deadline
    for group in matcher.get_grouped_opcodes():
        first, last = group[0], group[-1]
        yield f"@@ -{_range(first[1], last[2])} +{_range(first[3], last[4])} @@\n"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from _marked(" " if tag == "equal" else "-", old[old_start:old_end])
            if tag != "equal":
                yield from _marked("+", new[new_start:new_end])


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line if line[-1] == "\n" else f"{mark}{line}\n\\ No newline at end of file\n"


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"


def _mode(state: State) -> str:
    return "120000" if stat.S_ISLNK(state.mode) else f"{state.mode:o}"


def _quoted(name: str) -> str:
    """As git does, so that a name can't pass for a line of the diff."""
    escaped = _NEEDS_QUOTES.sub(lambda found: f"\\{os.fsencode(found[0])[0]:03o}", name)
    return name if escaped == name else f'"{escaped}"'
