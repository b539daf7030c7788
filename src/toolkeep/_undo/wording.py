"""Says in a few words what a call changed, and what a restore did."""

from collections.abc import Sequence

from .._core.notes import listed
from .records import Change, folders_above, is_gits
from .restore import Outcome, Reason

_NOTE_NAMES = 6
_REPORT_NAMES = 50


def outside_git(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if not is_gits(change.path)]


def changed_paths(changes: Sequence[Change]) -> tuple[str, ...]:
    """A folder is listed, with a final `/`, only if no path in it is. A move has both of its."""
    changes = outside_git(changes)
    paths = [change.shown for change in _named(changes)]
    paths += (f"{c.source}{'/' * c.is_folder}" for c in changes if c.is_moved)
    return tuple(sorted(set(paths)))


def note(changes: Sequence[Change], *, names_deleted: bool) -> str:
    """Only what the model may want to take back, or should tell the user."""
    deleted = [c for c in outside_git(changes) if c.is_reversible and c.action == "deleted"]
    deleted = [change for change in deleted if not all(row.is_cache for row in change.rows)]
    parts = []
    filled = _filled(changes)
    gone = [change for change in deleted if change.path not in filled]
    replaced = [change for change in deleted if change.path in filled]
    for heading, group in (("deleted", gone), ("replaced", replaced)):
        if group and names_deleted:
            parts.append(f"{heading}: {listed(_collapsed(group), _NOTE_NAMES)}")
    if lost := [change for change in changes if not change.is_reversible]:
        parts.append(f"changed but can't be undone: {listed(_shown(lost), _NOTE_NAMES)}")
    return "; ".join(parts)


def report(outcome: Outcome, *, is_preview: bool = False) -> list[str]:
    headings = {"deleted": "removed", "moved": "moved back"}
    groups: dict[str, list[Change]] = {"restored": [], "removed": [], "moved back": []}
    filled = _filled(outcome.restored)
    for change in outside_git(outcome.restored):
        if change.action != "deleted" or change.path not in filled:
            groups[headings.get(change.action, "restored")].append(change)
    names = {heading: _collapsed(group) for heading, group in groups.items()}
    if len(outside_git(outcome.restored)) < len(outcome.restored) and not any(
        change.path.endswith(".git") for change in outcome.restored
    ):
        names["restored"].append("git's refs and index")
    lines = {f"would be {key}" if is_preview else key: value for key, value in names.items()}
    for path, reason in sorted(outcome.left.items()):
        heading = reason.value if reason is Reason.THEIR_VERSION else f"left alone ({reason})"
        lines.setdefault(heading, []).append(path)
    for path, error in sorted(outcome.failed.items()):
        lines.setdefault(f"failed ({error})", []).append(path)
    said = [f"{key}: {listed(paths, _REPORT_NAMES)}" for key, paths in lines.items() if paths]
    if not outcome.restored:
        said.insert(0, "no file would be changed" if is_preview else "no file was changed")
    return said[:_REPORT_NAMES]


def _filled(changes: Sequence[Change]) -> set[str]:
    """The paths at which something lies afterwards, though what lay there may be gone."""
    return {change.path for change in changes if change.action != "deleted"}


def _named(changes: Sequence[Change]) -> list[Change]:
    """Without the folders that hold another change, unless they have moved."""
    folders = folders_above(change.path for change in changes)
    return [c for c in changes if c.is_moved or not (c.is_folder and c.path in folders)]


def _shown(changes: Sequence[Change]) -> list[str]:
    return [
        f"{change.source}{'/' * change.is_folder} to {change.shown}"
        if change.is_moved
        else change.shown
        for change in changes
    ]


def _collapsed(changes: Sequence[Change]) -> list[str]:
    """A folder that came or went as a whole stands for what is in it, unless all can be named."""
    if len(named := _named(changes)) <= _NOTE_NAMES:
        return _shown(named)
    whole = {c.path for c in changes if c.is_folder and c.action in ("created", "deleted")}
    return _shown([change for change in changes if change.path.rpartition("/")[0] not in whole])
