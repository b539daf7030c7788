"""What `Registry.history` lists."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Step:
    """A call that changed files, a checkpoint or a restore."""

    id: str  # works as a checkpoint of the moment before it
    time: datetime
    kind: str  # "files", "command", "job", "checkpoint", "restore" or "undo"
    title: str
    user: str | None
    session: str | None
    undone: bool
    files: tuple[str, ...]  # a folder's path ends in `/`
