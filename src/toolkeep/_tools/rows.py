"""Results that are a list of lines, with notes on what isn't in it."""

from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing

from .._core.notes import with_notes
from .._files.walk import LeftOut

NOTE_BYTES = 400  # kept free of the output limit, for the notes at the end
_REASONS = {
    LeftOut.IGNORED: "ignored by git (include_ignored=true shows them)",
    LeftOut.HIDDEN: "hidden by the policy",
    LeftOut.UNREADABLE: "unreadable",
    LeftOut.TOO_DEEP: "folders below max_depth",
    LeftOut.BINARY: "binary",
    LeftOut.LINK: "links",
    LeftOut.SPECIAL: "special files",
}


class Rows:
    """Lines of a result, up to a count and within the output limit."""

    def __init__(self, max_bytes: int, max_count: int | None = None) -> None:
        self._room = room_in(max_bytes)
        self._max_count = max_count
        self.lines: list[str] = []
        self._count = 0
        self.full = False

    def add(self, row: str, counts: bool = True) -> bool:
        """False if there is no room for it. A line of context takes room, but doesn't count."""
        self._room -= len(row.encode(errors="backslashreplace")) + 1
        self.full = self._room < 0 or (counts and self._count == self._max_count)
        if not self.full:
            self.lines.append(row.replace("\n", "\\n"))  # a path may hold one
            self._count += counts
        return not self.full

    def fill(self, rows: Iterable[str], source: Generator[object]) -> None:
        """Add rows until there is no more room, and close the generator that they come from."""
        with closing(source):
            for row in rows:
                if not self.add(row):
                    break

    def text(self, if_empty: str, left_out: Mapping[str, int], notes: Iterable[str] = ()) -> str:
        all_notes = list(notes)
        if counts := [f"{count} {why}" for why, count in left_out.items() if count]:
            all_notes.append(f"left out: {'; '.join(counts)}")
        if self.full:
            all_notes.append(
                f"stopped after {self._count} results, and there are more; narrow it down"
            )
        elif not self.lines:
            return with_notes(if_empty, all_notes)
        return with_notes("\n".join(self.lines), all_notes)


def reasons(left_out: Counter[LeftOut]) -> dict[str, int]:
    return {_REASONS[why]: count for why, count in left_out.items()}


def room_in(max_bytes: int) -> int:
    return max_bytes - min(NOTE_BYTES, max_bytes // 2)
