"""What a command finds in place of a hidden file, and the note that it opened one."""

import hashlib
import itertools
import os
import stat
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ..._core.locks import fork_safe_lock
from ..._core.notes import listed
from ..._fs.folder import Folder
from ..._sandbox.spec import SandboxSpec
from ..notes import ResultNotes
from .opens import OpenWatch

STAND_IN = "# hidden by the sandbox (setting: hide)"

_lock = fork_safe_lock()
_in_use: set[tuple[str, int]] = set()


class StandIns:
    """One command's. Commands that run at once get different files, to tell who opened which."""

    def __init__(self, spec: SandboxSpec, notes: ResultNotes) -> None:
        self._root, self._scratch = spec.workspace, spec.scratch
        self._folder = f"{spec.scratch}/stand-ins"
        with _lock:
            self._number = next(n for n in itertools.count() if (self._folder, n) not in _in_use)
            _in_use.add((self._folder, self._number))
        self._paths: dict[str, str] = {}  # by stand-in
        self._watch: OpenWatch | None = None
        self._is_over = False
        self._compared = f".toolkeep-compared-{self._number}"
        spec.environment["TOOLKEEP_COMPARED"] = f"{spec.view.tmp}/{self._compared}"
        notes.after(self._notes)
        notes.while_running(lambda: self._notes(finished=False))

    def of(self, path: str) -> str | None:
        """None if the path can't be opened at all. Any thread may call this."""
        with _lock, suppress(OSError):
            if not self._is_over and stat.S_ISREG((status := os.lstat(path)).st_mode):
                stand_in = self._stand_in(path, status)
                self._watch = self._watch or OpenWatch(self._folder)
                if stand_in not in self._paths:
                    self._watch.add(stand_in)
                self._paths[stand_in] = path
                return stand_in
        return None

    def _stand_in(self, path: str, status: os.stat_result) -> str:
        """Git compares size and mode before it looks at content, so a stand-in has the same."""
        mode, size = status.st_mode & 0o777, status.st_size
        digest = hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
        stand_in = f"{self._folder}/{self._number}-{digest}-{mode:o}-{size}"
        if not os.path.exists(stand_in):
            with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as file:
                file.write(STAND_IN.encode().ljust(min(size, 1 << 16) - 1) + b"\n")
                file.truncate(size)
                os.fchmod(file.fileno(), mode)
                os.link(file.name, stand_in)
        return stand_in

    def _take_compared(self) -> Counter[str]:
        """The opens for which git's filter gave what the index has, so no stand-in was used."""
        with suppress(OSError), Folder.at(f"{self._scratch}/tmp") as tmp:
            paths = os.fsdecode(tmp.read(self._compared) or b"").split("\0")
            tmp.remove(self._compared)
            return Counter(paths)
        return Counter()

    def _notes(self, finished: bool) -> Iterator[str]:
        with _lock:
            self._is_over = finished
            files = self._watch.take(last=finished) if self._watch else Counter()
            opened = Counter(self._paths[file] for file in files.elements()) if files else Counter()
            if opened:
                opened -= self._take_compared()
            if finished:
                _in_use.discard((self._folder, self._number))
            paths = list(self._paths.values() if files is None else opened)
        if not paths:
            return
        names = listed(path.removeprefix(f"{self._root}/") for path in paths)
        yield (
            f"the command {'opened' if opened else 'may have opened'} the hidden {names} "
            "(setting: hide) and got none of its content. What it built, copied or tested may "
            "be wrong, unless the command set the variables that it needs. For the real values, "
            "ask the user (setting: env)"
        )
