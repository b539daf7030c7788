"""What a command finds in place of a hidden file, and the note that it opened one."""

import hashlib
import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..._core.locks import fork_safe_lock
from ..._core.notes import listed
from ..._fs.folder import Folder
from ..._fs.watch import OpenWatch
from ..._sandbox.spec import SandboxSpec
from .files import HiddenFile
from .secrets import WorkspaceSecrets

_lock = fork_safe_lock()
_in_use: set[tuple[str, int]] = set()


class StandIns:
    """One command's. Commands that run at once get different files, to tell who opened which."""

    def __init__(self, spec: SandboxSpec, secrets: WorkspaceSecrets) -> None:
        self._secrets = secrets
        self.opened: dict[str, HiddenFile] = {}  # those that differ from their files
        self._root, self._scratch = spec.workspace, spec.scratch
        self._folder = f"{spec.scratch}/stand-ins"
        with _lock:
            self._number = next(n for n in itertools.count() if (self._folder, n) not in _in_use)
            _in_use.add((self._folder, self._number))
        self._paths: dict[str, str] = {}  # by stand-in
        self._files: dict[str, HiddenFile] = {}  # by path
        self._watch: OpenWatch | None = None
        self._is_over = False
        self._compared = f".toolkeep-compared-{self._number}"
        spec.environment["TOOLKEEP_COMPARED"] = f"{spec.view.tmp}/{self._compared}"

    def of(self, path: str) -> str | None:
        """None if the path can't be opened at all. Any thread may call this."""
        file = self._secrets.file(path)
        with _lock, suppress(OSError):
            if file and not self._is_over:
                stand_in = self._stand_in(path, file, os.lstat(path))
                self._watch = self._watch or OpenWatch(self._folder)
                if stand_in not in self._paths:
                    self._watch.add(stand_in)
                self._paths[stand_in], self._files[path] = path, file
                return stand_in
        return None

    def _stand_in(self, path: str, file: HiddenFile, status: os.stat_result) -> str:
        """Git compares size and mode before it looks at content, and make the time."""
        mode = status.st_mode & 0o777
        about = f"{path} {mode} {file.size} {status.st_mtime_ns} "
        digest = hashlib.sha256(os.fsencode(about) + file.head).hexdigest()[:24]
        stand_in = f"{self._folder}/{self._number}-{digest}"
        if not os.path.exists(stand_in):
            with tempfile.NamedTemporaryFile(dir=self._folder) as new:
                new.write(file.head)
                new.truncate(file.size)
                os.fchmod(new.fileno(), mode)
                os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
                os.link(new.name, stand_in)
        return stand_in

    def _take_compared(self) -> Counter[str]:
        """The opens for which git's filter gave what the index has, so no stand-in was used."""
        with suppress(OSError), Folder.at(f"{self._scratch}/tmp") as tmp:
            paths = os.fsdecode(tmp.read(self._compared) or b"").split("\0")
            tmp.remove(self._compared)
            return Counter(paths)
        return Counter()

    def notes(self, finished: bool) -> Iterator[str]:
        with _lock:
            self._is_over = finished
            files = self._watch.take(last=finished) if self._watch else Counter()
            opened = Counter(self._paths[file] for file in files.elements()) if files else Counter()
            if opened:
                opened -= self._take_compared()
            if finished:
                _in_use.discard((self._folder, self._number))
            paths = list(self._paths.values() if files is None else opened)
        changed = {path: self._files[path] for path in paths if not self._files[path].is_unchanged}
        if changed:
            self.opened |= changed
            self._secrets.known.were_shown = True
        verb = "opened" if opened else "may have opened"
        if filled := [path for path, file in changed.items() if not file.kind]:
            yield (
                f"the command {verb} the hidden {self._listed(filled)} (setting: hide) and got "
                "none of its content, so what it built or tested may be wrong"
            )
        if news := {path: file for path, file in changed.items() if self._is_news(path, file)}:
            names = listed((name for file in news.values() for name in file.replaced), 10)
            yield (
                f"the command {verb} the hidden {self._listed(news)}, which has placeholders for "
                f"{names}. Where a real value is needed, ask the user (settings: reveal, send)"
            )

    def _is_news(self, path: str, file: HiddenFile) -> bool:
        """An app opens its settings at every start, so a conversation is told once."""
        digest = hashlib.sha256(os.fsencode(f"{path} {file.replaced}")).hexdigest()[:24]
        with suppress(OSError):
            Path(self._scratch, f"told-{digest}").touch(exist_ok=False)
            return file.kind is not None
        return False

    def _listed(self, paths: Iterable[str]) -> str:
        return listed(path.removeprefix(f"{self._root}/") for path in paths)
