"""Says in a few words what a call changed, and what a restore did."""

from collections import defaultdict
from collections.abc import Sequence

from .._core.notes import listed
from .records import Change, folders_above
from .restore import Outcome

_NOTE_NAMES = 6
_REPORT_NAMES = 50


def changed_paths(changes: Sequence[Change]) -> tuple[str, ...]:
    """A folder is listed, with a final `/`, only if no path in it is."""
    folders = folders_above(change.path for change in changes)
    return tuple(c.shown for c in changes if not (c.path in folders and c.shown != c.path))


def note(changes: Sequence[Change], *, only_irreversible: bool = False) -> str:
    groups: dict[str, list[Change]] = {"changed": [], "created": [], "deleted": []}
    irreversible = [_in_words(change.shown) for change in changes if not change.is_reversible]
    for change in changes:
        if change.is_reversible and not only_irreversible:
            groups[change.action].append(change)
    parts = [
        f"{action}: {listed(_collapsed(group), _NOTE_NAMES)}"
        for action, group in groups.items()
        if group
    ]
    if irreversible:
        parts.append(f"changed but can't be undone: {listed(irreversible, _NOTE_NAMES)}")
    return "; ".join(parts)


def report(outcome: Outcome) -> list[str]:
    removed = [change for change in outcome.restored if change.action == "deleted"]
    restored = [change for change in outcome.restored if change.action != "deleted"]
    groups = {"restored": _collapsed(restored), "removed": _collapsed(removed)}
    by_reason: dict[str, list[str]] = defaultdict(list)
    for path, reason in sorted(outcome.left.items()):
        by_reason[f"left alone ({reason})"].append(path)
    for path, error in sorted(outcome.failed.items()):
        by_reason[f"failed ({error})"].append(path)
    lines = [
        f"{heading}: {listed(names, _REPORT_NAMES)}"
        for heading, names in [*groups.items(), *by_reason.items()][:_REPORT_NAMES]
        if names
    ]
    if outcome.during_job:
        lines.append(
            "these had changed while a job ran, so they may have been the user's own work, which "
            f"`toolkeep restore` can bring back: {listed(outcome.during_job, _REPORT_NAMES)}"
        )
    if outcome.ignored:
        lines.append(
            "these now look up to date to make and the like, so delete those that a build made: "
            f"{listed(outcome.ignored, _NOTE_NAMES)}"
        )
    return lines if outcome.restored else ["no file was changed", *lines]


def _in_words(path: str) -> str:
    """A bare `.git/` reads as if the command had harmed the repository."""
    return "git's commits and branches" if path == ".git/" else path


def _collapsed(changes: Sequence[Change]) -> list[str]:
    """A folder that came or went as a whole stands for what is in it, unless all can be named."""
    if len(paths := changed_paths(changes)) <= _NOTE_NAMES:
        return list(paths)
    whole = {c.path for c in changes if c.shown != c.path and c.action != "changed"}
    return [change.shown for change in changes if change.path.rpartition("/")[0] not in whole]
