"""Keeps a placeholder from passing for the real thing, once a command has written it somewhere.

An exact copy of a stand-in becomes a true copy. Any other file that holds one is an error.
"""

import bz2
import errno
import gzip
import lzma
import os
import re
import stat
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, Any, BinaryIO

from ..._core.notes import listed
from ..._files.ignore import IgnoreRules
from ..._fs.folder import Folder, read_at
from ..._fs.paths import within
from ..._fs.tree import Tree
from ..._git.index import is_tracked
from ..._policy.secrets import kinds
from ..._policy.secrets.filter import about_placeholders
from ..._policy.secrets.placeholders import bits, is_telling
from ..._sandbox.changes import Action, Allow, Answer, Change, Refuse, Serve, Watcher
from ..scan import Findings
from .contents import MAX_COPY_BYTES
from .files import HiddenFile
from .secrets import WorkspaceSecrets

SEARCH_SECONDS = 20.0
ON_OWN_COPY = (Action.DELETE, Action.WRITE, Action.RENAME)  # the last, onto it
_OVERLAP_BYTES = 8192
_MAX_SHORT, _MAX_WORDS = 24, 200  # of the placeholders that are looked for as whole words
_RARE_BITS = 18  # a placeholder with fewer is a word of many a large file, by chance
# A command that opened no stand-in can only have a placeholder from an earlier one's files.
_FEW_FILES, _SMALL_BYTES = 1000, 4 << 20
_IN_PACKAGE = re.compile(r"/(?:node_modules|(?:site|dist)-packages)/")
_OF_GIT = re.compile(r"/\.git/(?!config\Z)")

_BLOCK_BYTES = 1 << 20

_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
# Zstandard, LZ4, 7-Zip, RAR, OpenSSL's `enc` and age.
_CLOSED = (
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
    b"7z\xbc\xaf",
    b"Rar!",
    b"Salted__",
    b"age-enc",
)


class Copies:
    """One command's."""

    def __init__(
        self,
        tree: Tree,
        secrets: WorkspaceSecrets,
        alone: Callable[[str], AbstractContextManager[bool]],
        replaced: Callable[[str], None],
    ) -> None:
        """Within `alone(path)` no command changes anything; it gives whether all of them are kept
        from a hidden file at that path. `replaced` is told of each true copy."""
        self._tree, self._root = tree, tree.root
        self._secrets = secrets
        self._alone, self._replaced = alone, replaced
        self._checked: dict[str, object] = {}  # by path, the version
        self._made: list[str] = []
        self.taken: dict[str, tuple[HiddenFile, bytes]] = {}  # true copies, with their content

    def errors(
        self,
        written: Iterable[str],
        scanned: Findings,
        opened: Iterable[HiddenFile],
        *,
        is_likely: bool,
        is_over: bool,
    ) -> Iterator[str]:
        """`is_likely` if the command was given a placeholder. Copies wait until it `is_over`."""
        short = self._short_placeholders(opened)
        sources: dict[int, list[tuple[str, HiddenFile]]] = {}
        for path in (*self._secrets.paths(scanned), *self._secrets.git_configs):
            file = self._secrets.file(path)
            file = None if path in self.taken else file
            if file and not file.is_unchanged and (is_likely or file.size >= 8):
                sources.setdefault(file.size, []).append((path, file))
        for path, (file, _) in list(self.taken.items()):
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
                        names = self._placeholders_in(content, short, end)
                        names.update(
                            each for _, file in originals for each in file.replaced or [""]
                        )
                        found |= {path: names} if names else {}
            except _Unreadable:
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

    def is_own(self, path: str) -> bool:
        inside = path.removeprefix(f"{self._root}/")
        return inside != path and self._secrets.contents.is_agents_copy(inside)

    def take_away(self, path: str, *, leaves_stand_in: bool) -> None:
        """A stand-in that the command leaves as it is becomes the true copy again."""
        above, name = os.path.split(path)
        file, real = self._secrets.file(path), _read(path)
        with Folder.at(above) as folder:
            status = folder.status(name)
            folder.remove(name)
            if leaves_stand_in and file and status:
                self.taken[path] = file, real
                with folder.create(name, stat.S_IMODE(status.st_mode)) as stand_in:
                    stand_in.write(file.head)
                    stand_in.truncate(file.size)

    def notes(self) -> Iterator[str]:
        """On the true copies of which neither the name nor git would warn."""
        ignored, rules = IgnoreRules(self._tree), self._tree.rules
        made, self._made = self._made, []
        if paths := [p for p in made if not (rules.is_named_as_hidden(p) or ignored.ignores(p))]:
            yield (
                f"{listed(paths, 5)} now holds the real secrets, as a copy of a hidden file. It is "
                "hidden too, and must not be committed or published; `rm` removes it"
            )

    def _short_placeholders(self, opened: Iterable[HiddenFile]) -> dict[str, str]:
        """Each with the name of its setting."""
        secrets = (each for file in opened for each in file.secrets if each.name in file.replaced)
        short = (each for each in secrets if len(each.raw) < _MAX_SHORT)
        names = {
            self._secrets.known.placeholder(each.raw): each.name
            for each in islice(short, _MAX_WORDS)
        }
        return {text: name for text, name in names.items() if not is_telling(text)}

    def _is_news(self, path: str, status: os.stat_result) -> bool:
        """A job's files are searched whenever the model looks at it."""
        before, self._checked[path] = self._checked.get(path), (status.st_ino, status.st_ctime_ns)
        return before != self._checked[path]

    def _placeholders_in(self, file: BinaryIO, short: dict[str, str], end: float) -> set[str]:
        file.seek(0)
        before = b""
        for block in _unpacked(file):
            found = self._secrets.known.placeholders_in(data := before + block)
            if names := {
                *found.values(),
                *(short[text] for text in short if _has_word(data, text)),
            }:
                return names
            if time.monotonic() > end:
                raise _Unreadable
            before = block[-_OVERLAP_BYTES:]
        return set()

    def _make_true(
        self, path: str, folder: Folder, originals: list[tuple[str, HiddenFile]]
    ) -> bool:
        secrets, name = self._secrets, os.path.basename(path)
        source, file = originals[0]
        inside = path.removeprefix(f"{self._root}/")
        is_example = kinds.is_example(inside) and not self._tree.rules.is_named_as_hidden(inside)
        if is_example or is_tracked(path):  # the user's next commit would have the secrets
            return False
        with self._alone(path) as is_safe:
            contents = {
                self.taken[each][1] if each in self.taken else _read(each)
                for each, _ in originals
                if not secrets.is_hosts_own(each)
            }
            is_current = source in self.taken or secrets.file(source) == file
            status = folder.status(name)
            if not (is_safe and status and len(contents) == 1 and is_current):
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
            secrets.contents.note_copy(inside)
        self._replaced(path)
        self._made.append(inside)
        return True

    def _listed(self, paths: Iterable[str]) -> str:
        return listed((path.removeprefix(f"{self._root}/") for path in paths), 5)


@dataclass(frozen=True)
class OwnCopies:
    """Lets a command remove or overwrite a true copy. A mount may cover that, and no descriptor
    may lead to its content, so the host takes it away first."""

    copies: Copies
    others: Watcher  # who never see the real content

    def announce(self, change: Change) -> Answer:
        if not (change.action in ON_OWN_COPY and self.copies.is_own(change.path)):
            return self.others.announce(change)
        self.copies.take_away(change.path, leaves_stand_in=change.action is not Action.DELETE)
        if change.action is Action.DELETE:
            return Refuse(0)
        answer = self.others.announce(change)
        if change.action is Action.WRITE and isinstance(answer, Allow):
            return Serve(change.path, answer.after)
        return answer


def _has_word(data: bytes, placeholder: str) -> bool:
    word = placeholder.encode()
    is_rare = bits(placeholder) >= _RARE_BITS or 8 * len(data) < 2 ** bits(placeholder)
    pattern = rb"%b(?<![^\W_]%b)(?![^\W_])" % (re.escape(word), re.escape(word))
    return is_rare and bool(re.search(pattern, data))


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
    if (content := read_at(path, MAX_COPY_BYTES)) is None:
        raise FileNotFoundError(errno.ENOENT, "it has gone", path)
    return content


class _Unreadable(Exception):
    """It is packed in a way that can't be looked into."""


def _unpacked(file: IO[bytes]) -> Iterator[bytes]:
    """Its content in blocks, unpacked as far as the standard library can."""
    head = file.read(8)
    file.seek(0)
    if head.startswith(_CLOSED):
        raise _Unreadable
    try:
        if head.startswith(b"PK\3\4"):
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    with archive.open(member) as content:
                        yield from _blocks(content)
        else:
            kinds = (kind for start, kind in _STREAMS.items() if head.startswith(start))
            yield from _blocks(next(kinds, lambda file: file)(file))
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise _Unreadable from error


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _BLOCK_BYTES), b"")
