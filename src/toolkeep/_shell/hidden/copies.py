"""Keeps a placeholder from passing for the real thing, once a command has written it somewhere.

An exact copy of a stand-in becomes a true copy. Any other file that holds one is an error.
"""

import errno
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO

from ..._core.notes import listed
from ..._fs.folder import Folder
from ..._fs.paths import within
from ..._policy.paths import PathRules
from ..._policy.secrets.filter import about_placeholders
from ..._sandbox.changes import ALLOW, Action, Answer, Change, Refuse
from ..scan import Findings
from . import archives
from .contents import MAX_COPY_BYTES
from .files import HiddenFile
from .secrets import WorkspaceSecrets

SEARCH_SECONDS = 20.0
_OVERLAP_BYTES = 8192
# A command that opened no stand-in can only have a placeholder from an earlier one's files.
_FEW_FILES, _SMALL_BYTES = 1000, 4 << 20
_IN_PACKAGE = re.compile(r"/(?:node_modules|(?:site|dist)-packages)/")
_OF_GIT = re.compile(r"/\.git/(?!config\Z)")


class Copies:
    """One command's."""

    def __init__(
        self,
        root: str,
        secrets: WorkspaceSecrets,
        alone: Callable[[str], AbstractContextManager[bool]],
        replaced: Callable[[str], None],
    ) -> None:
        """Within `alone(path)` no command changes anything; it gives whether all of them are kept
        from a hidden file at that path. `replaced` is told of each true copy."""
        self._root = root
        self._secrets = secrets
        self._alone, self._replaced = alone, replaced
        self._checked: dict[str, object] = {}  # by path, the version

    def errors(
        self, written: Iterable[str], scanned: Findings, *, is_likely: bool, is_over: bool
    ) -> Iterator[str]:
        """`is_likely` if the command was given a placeholder. Copies wait until it `is_over`."""
        sources: dict[int, list[tuple[str, HiddenFile]]] = {}
        for path in (*self._secrets.paths(scanned), *self._secrets.git_configs):
            file = self._secrets.file(path)
            if file and not file.is_unchanged and (is_likely or file.size >= 8):
                sources.setdefault(file.size, []).append((path, file))
        found: dict[str, set[str]] = {}
        unread: list[str] = []
        end = time.monotonic() + SEARCH_SECONDS
        for path in _worth_a_look(written, self._root, is_likely):
            above, name = os.path.split(path)
            try:
                with Folder.at(above) as folder, folder.open(name) as content:
                    status = os.fstat(content.fileno())
                    originals = _originals(content, sources.get(status.st_size, []))
                    if originals and (not is_over or self._make_true(path, folder, originals)):
                        continue
                    if self._is_news(path, status) and (is_likely or status.st_size < _SMALL_BYTES):
                        names = self._placeholders_in(content, end)
                        names.update(
                            each for _, file in originals for each in file.replaced or [""]
                        )
                        found |= {path: names} if names else {}
            except archives.Unreadable:
                unread += [path] if is_likely else []
            except OSError:  # it has gone
                pass
        if found:
            names = set().union(*found.values())
            yield f"{self._listed(found)} now holds {about_placeholders(names)}"
        if unread:
            yield (
                f"{self._listed(unread)} could not be searched, and may hold placeholders, since "
                "the command opened a hidden file. Leave hidden files out of it, or ask the user"
            )

    def _is_news(self, path: str, status: os.stat_result) -> bool:
        """A job's files are searched whenever the model looks at it."""
        before, self._checked[path] = self._checked.get(path), (status.st_ino, status.st_ctime_ns)
        return before != self._checked[path]

    def _placeholders_in(self, file: BinaryIO, end: float) -> set[str]:
        file.seek(0)
        before = b""
        for block in archives.unpacked(file):
            if found := self._secrets.known.placeholders_in(before + block):
                return set(found.values())
            if time.monotonic() > end:
                raise archives.Unreadable
            before = block[-_OVERLAP_BYTES:]
        return set()

    def _make_true(
        self, path: str, folder: Folder, originals: list[tuple[str, HiddenFile]]
    ) -> bool:
        secrets, name = self._secrets, os.path.basename(path)
        source, file = originals[0]
        with self._alone(path) as is_safe:
            contents = {_read(each) for each, _ in originals if not secrets.is_hosts_own(each)}
            status = folder.status(name)
            if not (is_safe and status and len(contents) == 1 and secrets.file(source) == file):
                return False
            real = contents.pop()
            is_opaque = file.kind is None or secrets.format_of(path, real) != file.kind
            secrets.contents.expect_copy(path, real, file.head, is_opaque=is_opaque)
            if not secrets.contents.can_note_copies:
                return False
            folder.remove(name)  # so that no other name or descriptor leads to the real content
            with folder.create(name, 0o600) as copy:
                copy.write(real)
                copy.flush()
                os.fchmod(copy.fileno(), stat.S_IMODE(status.st_mode))
                os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
                secrets.contents.note_copy(os.fstat(copy.fileno()))
        self._replaced(path)
        return True

    def _listed(self, paths: Iterable[str]) -> str:
        return listed((path.removeprefix(f"{self._root}/") for path in paths), 5)


class CopyRemoval:
    """The last watcher. A mount may cover a true copy, so the host removes it for the command."""

    def __init__(self, root: str, rules: Callable[[], PathRules]) -> None:
        self._root, self._rules = root, rules

    def announce(self, change: Change) -> Answer:
        path = change.path.removeprefix(f"{self._root}/")
        if not (change.action is Action.DELETE and self._rules().is_agents_copy(path)):
            return ALLOW
        above, name = os.path.split(change.path)
        with Folder.at(above) as folder:
            folder.remove(name)
        return Refuse(0)


def _worth_a_look(written: Iterable[str], root: str, is_likely: bool) -> list[str]:
    paths = [path for path in written if within(path, root) and not _OF_GIT.search(path)]
    if len(paths) > _FEW_FILES:
        paths = [path for path in paths if not _IN_PACKAGE.search(path, len(root))]
    return paths if is_likely else paths[-_FEW_FILES:]


def _originals(
    file: BinaryIO, sources: list[tuple[str, HiddenFile]]
) -> list[tuple[str, HiddenFile]]:
    """The hidden files whose stand-in it equals."""
    content = file.read(MAX_COPY_BYTES) if sources else b""
    return [source for source in sources if source[1].stands_as(content)]


def _read(path: str) -> bytes:
    above, name = os.path.split(path)
    with Folder.at(above) as folder:
        if (content := folder.read(name, MAX_COPY_BYTES)) is None:
            raise FileNotFoundError(errno.ENOENT, "it has gone", path)
        return content
