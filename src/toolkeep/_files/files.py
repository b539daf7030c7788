"""What can be done to a workspace's files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain

from .._core.cancellation import CancelCheck
from .._core.errors import ToolError
from .._policy.paths import covers
from . import atomic, line_numbers, moving, notebooks
from .documents.reading import is_document
from .encoding import HEAD_BYTES, UTF8, Binary, Encoding, named
from .errors import IsFolder, NotFound
from .resolve import ResolvedPath
from .seen import Fingerprint, Seen, fingerprint_at
from .spelling import check_new, check_possible, perhaps_meant_by
from .splice import Edit, Spliced, splice
from .text import Text, encoded_like
from .tree import SharedTree, Tree

_TMPDIR = re.compile(r"\$(TMPDIR|\{TMPDIR\})(/|\Z)")


@dataclass(frozen=True)
class Written:
    size: int
    encoding: Encoding
    perhaps_meant: str | None  # a file that may have been meant instead of the new one


@dataclass(frozen=True)
class _Target:
    """A file that is being changed, under its folder's lock."""

    tree: Tree
    place: ResolvedPath
    folder: int
    fd: int | None  # if it exists
    perhaps_meant: str | None


class Files:
    """One call's access. Every operation walks its path afresh, under the rules.

    `shared` gives the folders of the conversation's commands that can be reached as well.
    `seen` is what the conversation has read, if `check_stale` is on.
    """

    def __init__(
        self,
        tree: Tree,
        check_cancelled: CancelCheck,
        shared: Callable[[], Iterable[SharedTree]] = tuple,
        seen: Seen | None = None,
    ) -> None:
        self.tree = tree
        self.check_cancelled = check_cancelled
        self._shared = shared
        self._seen = seen

    def route(self, path: str) -> tuple[Tree, str]:
        """The tree that a path lies in, and the path to give it. The workspace comes first."""
        check_possible(path)
        if path.startswith("/") and self.tree.inside(path) is None:
            trees = sorted(self._shared(), key=lambda tree: -len(tree.prefix))
            return next((tree for tree in trees if tree.holds(path, self.tree)), self.tree), path
        if (variable := _TMPDIR.match(path)) and not self.tree.has(variable[0]):
            for tree in self._shared():
                if tree.writable:
                    return tree, tree.prefix + path[variable.end() :]
        return self.tree, path

    def open(self, path: str) -> int:
        self.check_cancelled()
        tree, path = self.route(path)
        with tree.locate(path, exists=True) as place:
            return place.open_file()

    @contextmanager
    def reading(self, path: str, *, from_start: bool = True) -> Iterator[int]:
        """The open file, which the model is about to be shown.

        A look at a later part doesn't make up for a change since the earlier parts were read.
        """
        self.check_cancelled()
        tree, path = self.route(path)
        with tree.locate(path, exists=True) as place, place.opened() as fd:
            # First, so that a change during the reading counts.
            fingerprint = Fingerprint.of(fd) if self._seen else None
            yield fd
        if self._seen and (from_start or not self._seen.has(tree.prefix + place.path)):
            self._seen.note(tree.prefix + place.path, fingerprint)

    def is_folder(self, path: str) -> bool:
        tree, path = self.route(path)
        return tree.has_folder(path)

    def own_changes(self) -> AbstractContextManager[None]:
        """For a command or an undo: what changes meanwhile doesn't make a file stale."""
        return self._seen.own_changes(self.route) if self._seen else nullcontext()

    def write_text(
        self, path: str, text: str, *, append: bool, encoding: str | None, by_model: bool = False
    ) -> Written:
        """Write in the file's own encoding and line endings.

        A text that comes `by_model` is refused where it can't be what the model meant.
        """
        asked = named(encoding) if encoding else None
        (asked or UTF8).encode(text, path)
        with self._changing(path, replaces=by_model and not append) as target:
            existing = self._existing_text(target, text, append)
            if by_model:
                _check_not_document(target)
                line_numbers.check_not_numbered(text, path, existing)
                notebooks.check_write(path, text, existing if append else None)
            data, used = encoded_like(text, path, existing, asked, append=append)
            self._write(target, data, append)
        return Written(len(data), used, target.perhaps_meant)

    def write_bytes(self, path: str, data: bytes, *, append: bool) -> int:
        with self._changing(path) as target:
            self._write(target, data, append)
        return len(data)

    def edit(self, edit: Edit, encoding: str | None) -> Spliced:
        with self._changing(edit.shown, exists=True) as target:
            if target.fd is None:
                raise NotFound(f"{edit.shown} was removed just now; check the path")
            result = edited(Text(target.fd, edit.shown, self.check_cancelled, encoding), edit)
            self._replace(target, [result.data], target.fd)
        return result

    def copy(self, source: str, destination: str) -> None:
        with open(self.open(source), "rb") as file, self._changing(destination) as target:
            fd = file.fileno()
            if target.fd is not None and os.path.sameopenfile(fd, target.fd):
                raise ToolError(f"{source} and {destination} are the same file; name another")
            self._replace(target, atomic.chunks(fd, self.check_cancelled), fd)
            status = os.fstat(fd)
            times = status.st_atime_ns, status.st_mtime_ns
            with suppress(OSError):
                os.utime(target.place.name, ns=times, dir_fd=target.folder, follow_symlinks=False)

    def move(self, source: str, destination: str) -> None:
        (tree, source), (other, destination) = self.route(source), self.route(destination)
        with (
            tree.locate(source, write=True, follow=False, exists=True) as old,
            other.locate(destination, write=True, follow=False) as new,
        ):
            if other.root != tree.root:
                raise ToolError(
                    f"only one of {source} and {destination} is in the workspace; use a command"
                )
            moving.move(tree, old, new, self.check_cancelled)
        if self._seen:
            self._seen.moved(tree.prefix + old.path, other.prefix + new.path)

    def delete(self, path: str) -> None:
        tree, path = self.route(path)
        with tree.locate(path, write=True, follow=False, exists=True) as place:
            moving.delete(place, self.check_cancelled)
        if self._seen:
            self._seen.moved(tree.prefix + place.path, None)

    @contextmanager
    def _changing(
        self, path: str, *, exists: bool = False, replaces: bool = False
    ) -> Iterator[_Target]:
        """With `replaces`, the model means to put its own text in place of all that it read."""
        self.check_cancelled()
        if path.endswith(("/", "/.")):
            raise IsFolder(f"{path} names a folder; add a file name, and its folders are made")
        tree, path = self.route(path)
        with tree.locate(path, write=True, exists=exists) as place:
            check_new(place, tree.has)
            perhaps_meant = perhaps_meant_by(place, tree.root, tree.has)
            with (
                atomic.locked(place, self.check_cancelled) as folder,
                place.opened() if place.status else nullcontext() as fd,
            ):
                key, seen = tree.prefix + place.path, self._seen
                is_current = seen.is_current(key, fd) if seen else None
                if replaces and is_current is False:
                    raise ToolError(
                        f"{path} was not changed: someone else has changed it since you read it "
                        "(setting: check_stale). Read it again from its start, and keep their "
                        "changes"
                    )
                yield _Target(tree, place, folder, fd, perhaps_meant)
                if seen and (replaces or is_current or fd is None):
                    seen.note(key, fingerprint_at(tree, f"./{place.path}"))

    def _existing_text(self, target: _Target, text: str, append: bool) -> Text | None:
        """None for a new file, and for a binary one that is replaced."""
        if target.fd is None:
            return None
        try:
            existing = Text(target.fd, target.place.shown, self.check_cancelled)
            if not text.isascii():
                existing.final_encoding()
        except Binary:
            if append:
                raise
            return None
        return existing

    def _write(self, target: _Target, data: bytes, append: bool) -> None:
        fd = target.fd
        if not append or fd is None:
            self._replace(target, [data], fd)
        elif os.fstat(fd).st_nlink > 1 or _has_secret_name(target):  # a link may lie outside
            self._replace(target, chain(atomic.chunks(fd, self.check_cancelled), [data]), fd)
        else:
            atomic.append(target.place, data, self.check_cancelled)

    def _replace(self, target: _Target, data: Iterable[bytes], like: int | None) -> None:
        if _has_secret_name(target):  # or the agent's own file would be hidden from it
            data = [b"".join(data)]
            target.tree.rules.written(target.place.path, data[0])
        atomic.replace(target.place, target.folder, data, like, self.check_cancelled)


def edited(text: Text, edit: Edit) -> Spliced:
    """What an edit would make of a file."""
    if text.size > edit.max_bytes:
        raise ToolError(
            f"{edit.shown} has {text.size} bytes, over the {edit.max_bytes} that can be edited "
            "(setting: max_edit_bytes). Change it with a command such as sed"
        )
    UTF8.encode(edit.old + edit.new, edit.shown)  # refuses lone surrogates
    if notebooks.is_notebook(edit.shown):
        return notebooks.edited(text, edit)
    return splice(text.whole(), text.final_encoding(), edit)


def _check_not_document(target: _Target) -> None:
    """read_file shows a document as text, and that text can't take its place."""
    shown = target.place.shown
    if target.fd is not None and is_document(shown, os.pread(target.fd, HEAD_BYTES, 0)):
        raise ToolError(
            f"{shown} was not changed: it is a document, which text would destroy. Change it "
            "with a command, or write the text to another file"
        )


def _has_secret_name(target: _Target) -> bool:
    return covers(target.tree.rules.hidden, target.place.path)
