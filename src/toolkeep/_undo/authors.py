"""Decides which of the running steps made a change.

A file system doesn't say who wrote a file. So a change belongs to the call that named its path,
or else to a command that was running, or else to a job.
"""

from .records import Kind, Step


def authors(
    running: list[Step], path: str, ctime: int, *, now: float, by_name_only: bool
) -> list[Step]:
    """No step, one, or one from each conversation that may have made the change."""
    ranked: list[tuple[tuple[bool, int], Step]] = []
    for step in running:
        assert step.expires is not None
        is_alive = step.expires > now
        if not is_alive and ctime / 1e9 > step.expires:
            continue  # its process had died by the time of this change
        if _names(step, path):
            ranked.append(((is_alive, 2), step))
        elif step.kind in (Kind.COMMAND, Kind.JOB) and not by_name_only:
            ranked.append(((is_alive, 1 if step.kind is Kind.COMMAND else 0), step))
    best = max((rank for rank, _ in ranked), default=None)
    newest = {step.conversation: step for rank, step in ranked if rank == best}
    return list(newest.values())


def _names(step: Step, path: str) -> bool:
    while path and step.paths:
        if path in step.paths:
            return True
        path = path.rpartition("/")[0]
    return False
