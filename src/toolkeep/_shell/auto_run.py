"""Notices when a command writes a file that an editor, git or another agent runs by itself."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .._core.notes import listed
from .._fs.ctimes import version_at
from .._fs.folder import Folder
from .scan import Findings


class AutoRunFiles:
    """Made as a command starts. `hooks` are the tracked folders from which git takes hooks."""

    def __init__(self, root: str, found: Findings, hooks: Sequence[str]) -> None:
        self._root, self._hooks = root, hooks
        self._versions = self._look(found)

    def _look(self, found: Findings) -> dict[str, object]:
        paths = list(found.auto_run)
        for folder in self._hooks:
            with suppress(OSError), Folder.at(self._root) as root:
                paths += (f"{folder}/{name}" for name in root.entries(folder))
        return {path: version_at(f"{self._root}/{path}") for path in paths}

    def notes(self, found: Findings) -> Iterator[str]:
        before, self._versions = self._versions, self._look(found)
        written = [path for path, now in self._versions.items() if before.get(path, ()) != now]
        if written:
            note = (
                f"{listed(written)} changed, which the user's editor, git or another agent runs "
                "by itself, outside the sandbox"
            )
            logging.getLogger("toolkeep").warning("in %s, %s", self._root, note)
            yield f"{note}. Tell the user"
