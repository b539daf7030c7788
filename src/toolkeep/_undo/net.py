"""Adds up rows: where each thing came from, where it is now, and what became of it."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

from .records import ABSENT, IN_PLACE, Change, Row, State

Same = Callable[[str, State, State], bool]  # whether two states of a path are the same


def is_same(path: str, one: State, other: State) -> bool:
    """As far as the states themselves tell."""
    if one.mode != other.mode:
        return False
    if one.digest and other.digest:
        return one.digest == other.digest
    return one.stamp == other.stamp


def is_copy(left: State, now: State) -> bool:
    """Whether a file that was never read is the same but for its inode, as after a guard has
    replaced it with a copy."""
    versions = {(state.mode, state.size, state.modified_ns) for state in (left, now)}
    return bool(left.stamp) and not left.digest and len(versions) == 1


def merged(path: str, earlier: Change, later: Change, same: Same) -> Change:
    """Of two changes to one file. It may reuse `earlier`."""
    left, first = earlier.after, later.rows[0]
    # As when a job has the file open while another call writes it.
    is_one_file = bool(left and left.inode and left.inode == later.before.inode)
    overlaps = is_one_file and first.time < earlier.settled and first.source is None
    if left and not (overlaps or is_copy(left, later.before) or same(path, left, later.before)):
        earlier.is_broken, earlier.last_break = True, len(earlier.rows)
    if earlier.before.saved == IN_PLACE and later.before.saved != IN_PLACE:
        earlier.before = later.before._replace(mode=earlier.before.mode, stamp=earlier.before.stamp)
    is_still_there = later.after and later.after.inode == later.before.inode
    if not (overlaps and is_still_there and earlier.settled > later.settled):
        earlier.after, earlier.settled = later.after, later.settled
    earlier.is_broken |= later.is_broken
    earlier.rows += later.rows
    return earlier


def change_of(row: Row) -> Change:
    return Change(row.path, row.before, row.after, rows=[row], settled=row.settled)


def since_break(change: Change, same: Same) -> Change | None:
    """The rows that have wiped out what somebody else wrote between two of them, if any have."""
    rows, after = change.rows[change.last_break :], change.after
    if not change.last_break or after is None or rows[0].before == ABSENT:
        return None
    if any(row.path != change.path or row.source for row in change.rows):
        return None
    if after != ABSENT and not same(change.path, change.before, after):
        return None
    return reduce(lambda one, next_: merged(change.path, one, next_, same), map(change_of, rows))


class _Node:
    __slots__ = ("change", "children", "origin")

    def __init__(self, origin: str) -> None:
        self.origin = origin  # its path before the first row
        self.change: Change | None = None
        self.children: dict[str, _Node] = {}

    def child(self, name: str, prefix: str) -> "_Node":
        if (node := self.children.get(name)) is None:
            node = self.children[name] = _Node(prefix + name)
        return node


class _Tree:
    """A move takes a whole subtree along, at a cost that doesn't depend on its size."""

    def __init__(self, same: Same) -> None:
        self._same = same
        self._top = _Node("")
        self._displaced: list[Change] = []  # deleted, and then something moved to its place

    def add(self, row: Row) -> None:
        if row.source is None:
            self._record(self._reach(row.path)[1], change_of(row))
            return
        above, node = self._reach(row.source)
        name = row.source.rpartition("/")[2]
        vacant = above.children[name] = _Node(node.origin)
        vacant.change = Change(row.source, ABSENT, ABSENT)
        self._record(node, Change(row.path, row.before, row.before, rows=[row]))
        above, replaced = self._reach(row.path)
        self._displaced += self._changes(replaced, replaced.origin, replaced.origin)
        above.children[row.path.rpartition("/")[2]] = node

    def changes(self) -> list[Change]:
        found = [*self._displaced]
        for name, node in self._top.children.items():
            found += self._changes(node, name, name)
        return found

    def _record(self, node: _Node, change: Change) -> None:
        node.change = (
            merged(change.path, node.change, change, self._same) if node.change else change
        )

    def _reach(self, path: str) -> tuple[_Node, _Node]:
        """The node, after its parent."""
        above = node = self._top
        for name in path.split("/"):
            above, node = node, node.child(name, "" if node is self._top else f"{node.origin}/")
        return above, node

    def _changes(self, top: _Node, path: str, expected: str) -> Iterator[Change]:
        pending = [(top, path, expected)]
        for node, path, expected in pending:
            if (change := node.change) and change.rows:
                change.path = node.origin if change.after == ABSENT != change.before else path
                if change.before != ABSENT and change.path != node.origin:
                    change.source, change.is_moved = node.origin, node.origin != expected
                yield change
            for name, child in node.children.items():
                pending.append((child, f"{path}/{name}", f"{node.origin}/{name}"))


def all_changes(rows: Iterable[Row], same: Same = is_same) -> list[Change]:
    """Also those that come to nothing."""
    tree = _Tree(same)
    for row in rows:
        tree.add(row)
    return sorted(tree.changes(), key=lambda change: change.path)


def comes_to_nothing(change: Change, same: Same = is_same) -> bool:
    """A new time alone is no change."""
    before, after = change.before, change.after
    if change.is_moved or after is None or any(row.doubt == "unsaved" for row in change.rows):
        return False
    return (
        before.mode == after.mode if before.saved == IN_PLACE else same(change.path, before, after)
    )


def net_changes(rows: Iterable[Row], same: Same = is_same) -> list[Change]:
    """One for each path that ends up different."""
    return [change for change in all_changes(rows, same) if not comes_to_nothing(change, same)]
