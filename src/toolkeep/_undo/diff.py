"""Changes as a unified diff, in the form that `git apply` takes."""

import difflib
import io
import os
import re
import stat
from collections.abc import Iterator
from typing import Any

from .._core.deadline import Deadline
from .._files.encoding import Binary, detect
from .records import ABSENT, Change, State, folders_above
from .tables import Tables

MAX_LINES = 50_000

_NEEDS_QUOTES = re.compile(r'["\\\x00-\x1f\x7f\udc80-\udcff]')


def unified_diff(tables: Tables, changes: list[Change], deadline: Deadline) -> str:
    """What a diff can't hold comes first, in lines that start with `#`."""
    remarks: list[str] = []
    patches: list[str] = []
    folders = folders_above(change.path for change in changes)
    for change in changes:
        deadline.check()
        before, after = (ABSENT if s.is_folder else s for s in (change.before, change.after))
        if not change.is_reversible:
            remarks.append(f"# {_quoted(change.shown)} was {change.action}; not in the history\n")
        elif before != after:
            patches += _patch(tables, change.path, before, after, deadline)
        elif change.path not in folders or change.action == "changed":
            remarks.append(f"# the folder {_quoted(change.shown)} was {change.action}\n")
    return "".join([*remarks, *patches])


def _patch(
    tables: Tables, path: str, before: State, after: State, deadline: Deadline
) -> Iterator[str]:
    if ABSENT not in (before, after) and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
        yield from _patch(tables, path, before, ABSENT, deadline)
        yield from _patch(tables, path, ABSENT, after, deadline)
        return
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {old_name} {new_name}\n"
    if before == ABSENT:
        old_name = "/dev/null"
        yield f"new file mode {_mode(after)}\n"
    elif after == ABSENT:
        new_name = "/dev/null"
        yield f"deleted file mode {_mode(before)}\n"
    elif before.mode != after.mode:
        yield f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"
    old, new = tables.content(before, path), tables.content(after, path)
    if old == new:
        return
    try:
        old_text, new_text = _text(old), _text(new)
    except Binary:
        yield f"Binary files {old_name} and {new_name} differ\n"
        return
    if old_text == new_text:
        yield f"Files {old_name} and {new_name} differ in their encoding\n"
    elif max(old_text.count("\n"), new_text.count("\n")) > MAX_LINES:
        yield f"Files {old_name} and {new_name} differ, and have over {MAX_LINES} lines\n"
    else:
        end = "\t\n" if " " in path else "\n"  # or `patch` would take the name to end at the space
        yield f"--- {old_name}{end}+++ {new_name}{end}"
        yield from _hunks(_lines(old_text), _lines(new_text), deadline)


def _text(data: bytes) -> str:
    encoding = detect(data)
    # The BOM of UTF-8 stays, as in git's diffs, so that the patch applies.
    return encoding.decode(data) if encoding.is_wide else data.decode(encoding.codec, "replace")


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
