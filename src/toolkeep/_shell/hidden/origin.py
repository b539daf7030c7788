"""Tells which new files with a secret's name a command made itself.

Nothing records who wrote a file, and the user may save a secret while a command runs. So a file
counts as the command's only if the command speaks of it, or it lies in a folder that is new too.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from ..._core.notes import listed
from ..._fs.folder import Folder, identity_at
from ..._policy.paths import PathRules
from ..scan import Findings
from .exemptions import MAX_BYTES, MAX_FILES

_CLOCK_TICK = 0.05
_MAX_SCRIPT_BYTES = 1 << 20
_MAX_WORDS = 200
_SCRIPT_OF = {"make": "Makefile", "npm": "package.json"}


class NewFiles:
    """Made as a command starts."""

    def __init__(self, root: str, rules: PathRules, before: Findings) -> None:
        self._root, self._rules, self._before = root, rules, before
        self._started = time.time() - _CLOCK_TICK
        self._hidden = {identity_at(f"{root}/{path}") for path in before.hidden}

    def claim(self, after: Findings, argv: Sequence[str], folder: str) -> Iterator[str]:
        """Record what the command made. Returns a note on what it may not have."""
        new = [
            path
            for path in set(after.hidden) - set(self._before.hidden) - after.links
            if identity_at(f"{self._root}/{path}") not in self._hidden
            and self._rules.hidden.match(path)
        ]
        if not new:
            return
        with Folder.at(self._root) as root:
            text = self._text(root, " ".join(argv), folder)
            for path in new:
                if _is_named(path, text) or self._is_in_new_folder(path, after):
                    with suppress(OSError):
                        self._record(root, path)
        if hidden := list(filter(self._rules.hides, new)):
            yield (
                f"{listed(hidden)} appeared while the command ran, and is hidden from now on "
                "(setting: hide), since it may be the user's. To keep using a key that you make, "
                "name it in the command or make it in a new folder"
            )

    def _text(self, root: Folder, command: str, folder: str) -> str:
        """The command, and the scripts that it names."""
        texts = [command]
        for word in islice(dict.fromkeys(re.findall(r"[\w./-]+", command)), _MAX_WORDS):
            path = os.path.relpath(os.path.join(folder, _SCRIPT_OF.get(word, word)), self._root)
            with suppress(OSError):
                texts.append(os.fsdecode(root.read(path, _MAX_SCRIPT_BYTES) or b""))
        return "\n".join(texts)

    def _is_in_new_folder(self, path: str, after: Findings) -> bool:
        above = path[: path.rstrip("/").rfind("/") + 1]
        return above in after.folders and above not in self._before.folders

    def _record(self, root: Folder, path: str) -> None:
        files: Iterable[str] = root.files(path[:-1]) if path.endswith("/") else [path]
        for name in islice(files, MAX_FILES):
            with root.open(name) as file:
                status = os.fstat(file.fileno())
                # A file in a folder that was only moved, or opened up, is as old as it was.
                if status.st_ctime >= self._started and status.st_size <= MAX_BYTES:
                    self._rules.written(name, file.read(status.st_size))


def _is_named(path: str, text: str) -> bool:
    """By its name, or by its ending, as in `-out $name.key`."""
    name = os.path.basename(path.rstrip("/"))
    ending = "" if name.startswith(".") else os.path.splitext(name)[1]
    pattern = rf"(?<!\w){re.escape(name)}(?!\w)"
    if ending:
        pattern += rf"|(\$\w+|[}}\"'*]|%s){re.escape(ending)}(?!\w)"
    return bool(re.search(pattern, text))
