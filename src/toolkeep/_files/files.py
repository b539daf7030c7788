"""What can be done to a workspace's files."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Protocol

from .._core.deadline import NEVER, Deadline
from .._core.errors import ToolError
from .._documents.reading import is_document
from .._fs import atomic
from .._fs.bytecode import outdate_bytecode
from .._fs.errors import FileError, IsFolder, NotFound, Unencodable
from .._fs.resolve import ResolvedPath
from .._fs.spelling import check_new, check_possible, perhaps_meant_by
from .._fs.tree import SharedTree, Tree
from .._policy.paths import covers
from .._policy.secrets.filter import Filter
from . import line_numbers, moving, notebooks, placeholders, rewriting
from .editing import Edit, Spliced, splice
from .encoding import HEAD_BYTES, UTF8, Binary, Encoding, named
from .seen import Fingerprint, Known, Reading, Seen, fingerprint_at
from .text import Text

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
    known: Known | None  # if the conversation has seen it
    is_stale: bool  # someone else has changed it since

    @property
    def known_encoding(self) -> Encoding | None:
        return self.known.encoding if self.known and not self.is_stale else None


class Changes(Protocol):
    """Is told of each change to the workspace before it is made, and may refuse it."""

    def changing(self, path: str) -> AbstractContextManager[None]:
        """Around the other calls, and around making the folders above the path."""
        ...

    def before_replacing(self, path: str) -> None:
        """Also before making or removing it."""

    def before_appending(self, path: str) -> None: ...

    def before_moving(self, source: str, path: str) -> None: ...


class _Unheard:
    def changing(self, path: str) -> AbstractContextManager[None]:
        return nullcontext()

    def before_replacing(self, path: str) -> None: ...

    def before_appending(self, path: str) -> None: ...

    def before_moving(self, source: str, path: str) -> None: ...


class Files:
    """One call's access. Every operation walks its path afresh, under the rules.

    `shared` gives the folders of the conversation's commands that can be reached as well.
    `seen` is what the conversation has read, if `check_stale` is on.
    """

    def __init__(
        self,
        tree: Tree,
        deadline: Deadline,
        shared: Callable[[], Iterable[SharedTree]] = tuple,
        seen: Seen | None = None,
        changes: Changes | None = None,
        *,
        secrets: Filter,
    ) -> None:
        self.secrets = secrets
        self._changes = changes
        self.tree = tree
        self.deadline = deadline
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
        self.deadline.check()
        tree, path = self.route(path)
        with tree.locate(path, exists=True) as place:
            return place.open_file()

    @contextmanager
    def reading(self, path: str) -> Iterator[Reading]:
        self.deadline.check()
        tree, path = self.route(path)
        with tree.locate(path, exists=True) as place, place.opened() as fd:
            # First, so that a change during the reading counts.
            fingerprint = Fingerprint.of(fd) if self._seen else None
            yield (reading := Reading(fd))
        if self._seen and fingerprint:
            self._seen.note_reading(tree.prefix + place.path, fingerprint, reading)

    def is_folder(self, path: str) -> bool:
        tree, path = self.route(path)
        return tree.has_folder(path)

    def own_changes(
        self, is_own: Callable[[str], bool] | None = None
    ) -> AbstractContextManager[None]:
        """For a command or an undo, whose changes don't make a file stale. Without `is_own`, that
        goes for all that changes meanwhile."""
        return self._seen.own_changes(self.route, is_own) if self._seen else nullcontext()

    def write_text(
        self,
        path: str,
        text: str,
        *,
        append: bool,
        encoding: str | None,
        by_model: bool = False,
        may_convert: bool = False,
        is_transcript: bool = False,
    ) -> Written:
        """Write in the file's own encoding and line endings.

        A text that comes `by_model` is refused where it can't be what the model meant. With
        `may_convert`, one that doesn't fit that encoding is written as UTF-8 where that is safe.
        One that `is_transcript` of results keeps its placeholders.
        """
        asked = named(encoding) if encoding else None
        (asked or UTF8).encode(text, path)
        with self._changing(path) as target:
            existing = self._existing_text(target, text, append)
            if by_model:
                self._check_meant(target, text, existing, append)
            if target.tree is self.tree and not is_transcript:
                replaced = None if append else existing
                text = placeholders.with_real_values(self.secrets, text, path, replaced)
            if existing is None or not existing.size:
                data, used = rewriting.encoded(text, asked or UTF8, path), asked or UTF8
            elif append:
                data, used = rewriting.appended(text, existing, asked)
            else:
                data, used = _rewritten(target, text, existing, asked, may_convert)
            self._write(target, data, append)
            self._note_change(target, used, is_whole=by_model and not append)
        return Written(len(data), used, target.perhaps_meant)

    def would_write(
        self, path: str, text: str, max_bytes: int
    ) -> tuple[bytes | None, bytes, Encoding]:
        """What a file holds, and what it would if a model wrote all of this text to it."""
        UTF8.encode(text, path)
        with self._changing(path, locks=False) as target:
            if target.fd is not None and (size := os.fstat(target.fd).st_size) > max_bytes:
                raise _too_large(path, size, max_bytes)
            existing = self._existing_text(target, text, append=False)
            self._check_meant(target, text, existing, append=False)
            if target.tree is self.tree:
                text = placeholders.with_real_values(self.secrets, text, path, existing)
            if existing and existing.size:
                return existing.whole(), *rewriting.rewritten(text, existing, None)
            return _content(target, self.deadline), rewriting.encoded(text, UTF8, path), UTF8

    @contextmanager
    def text_to_change(self, path: str) -> Iterator[Text]:
        """In the encoding that the conversation knows it in."""
        with self._changing(path, exists=True, locks=False) as target:
            assert target.fd is not None
            yield Text(target.fd, path, self.deadline, target.known_encoding)

    def check_not_stale(self, path: str) -> None:
        with self._changing(path, locks=False) as target:
            _check_not_stale(target)

    def exchange(
        self, path: str, before: bytes | None, data: bytes, encoding: Encoding, *, is_whole: bool
    ) -> None:
        """Replace a file that still holds `before`. None stands for no file."""
        with self._changing(path) as target:
            if _content(target, self.deadline) != before:
                raise ToolError(f"{path} is being changed by something else; try again")
            self._replace(target, [data], target.fd)
            self._note_change(target, encoding, is_whole=is_whole)

    @contextmanager
    def restorable(self, path: str) -> Iterator[Callable[[], None]]:
        """Gives a function that puts a file or a link back after it has been deleted."""
        tree, inside = self.route(path)
        with tree.locate(inside, write=True, follow=False, exists=True) as place:
            if place.status and stat.S_ISLNK(place.status.st_mode):
                link, fd = os.readlink(place.name, dir_fd=place.folder), None
            else:
                fd = place.open_file()
        if fd is None:
            yield partial(self._link, path, link)
            return
        with open(fd, "rb"):
            yield partial(self._put_copy, fd, path)

    def without_deadline(self) -> "Files":
        patient = copy(self)
        patient.deadline = NEVER
        return patient

    def write_bytes(self, path: str, data: bytes, *, append: bool) -> int:
        with self._changing(path) as target:
            if target.tree is self.tree:
                placeholders.check(self.secrets, data, path)
            self._write(target, data, append)
            self._note_change(target, None)
        return len(data)

    def edit(self, edit: Edit, encoding: str | None) -> Spliced:
        with self._changing(edit.shown, exists=True) as target:
            if target.fd is None:
                raise NotFound(f"{edit.shown} was removed just now; check the path")
            stored_as = encoding or target.known_encoding
            result = edited(
                Text(target.fd, edit.shown, self.deadline, stored_as), edit, self.secrets
            )
            self._replace(target, [result.data], target.fd)
            self._note_change(target, result.encoding)
        return result

    def copy(self, source: str, destination: str) -> None:
        with open(self.open(source), "rb") as file:
            self._put_copy(file.fileno(), destination, source)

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
            with (changes := self._changes_in(tree)).changing(new.path):
                moving.move(tree, old, new, self.deadline, changes.before_moving)
        if self._seen:
            self._seen.moved(tree.prefix + old.path, other.prefix + new.path)

    def delete(self, path: str) -> None:
        tree, path = self.route(path)
        with tree.locate(path, write=True, follow=False, exists=True) as place:
            known = self._seen.get(tree.prefix + place.path) if self._seen else None
            if known and _is_stale(known, fingerprint_at(tree, f"./{place.path}")):
                raise _stale(place.shown)
            with (changes := self._changes_in(tree)).changing(place.path):
                moving.delete(place, self.deadline, changes.before_replacing)
        if self._seen:
            self._seen.moved(tree.prefix + place.path, None)

    def _put_copy(self, fd: int, destination: str, source: str = "") -> None:
        with self._changing(destination) as target:
            if target.fd is not None and os.path.sameopenfile(fd, target.fd):
                raise ToolError(f"{source} and {destination} are the same file; name another")
            _check_not_stale(target)
            self._replace(target, atomic.chunks(fd, self.deadline), fd)
            status = os.fstat(fd)
            times = status.st_atime_ns, status.st_mtime_ns
            with suppress(OSError):
                os.utime(target.place.name, ns=times, dir_fd=target.folder, follow_symlinks=False)
            self._note_change(target, None)

    def _link(self, path: str, leads_to: str) -> None:
        with self._changing(path) as target:
            self._changes_in(target.tree).before_replacing(target.place.path)
            os.symlink(leads_to, target.place.name, dir_fd=target.folder)

    def _check_meant(self, target: _Target, text: str, existing: Text | None, append: bool) -> None:
        """Refuse what can't be what a model meant, or would destroy what it hasn't seen."""
        shown = target.place.shown
        _check_not_document(target)
        line_numbers.check_not_numbered(text, shown, existing, Filter(self.secrets.known))
        notebooks.check_write(shown, text, existing if append else None)
        if not append:
            _check_not_stale(target)
            _check_wholly_read(target)

    def _changes_in(self, tree: Tree) -> Changes:
        return self._changes if self._changes and tree is self.tree else _Unheard()

    @contextmanager
    def _changing(
        self, path: str, *, exists: bool = False, locks: bool = True
    ) -> Iterator[_Target]:
        """Without `locks` it is only for a look, and makes no folder."""
        self.deadline.check()
        if path.endswith(("/", "/.")):
            raise IsFolder(f"{path} names a folder; add a file name, and its folders are made")
        tree, path = self.route(path)
        with tree.locate(path, write=True, exists=exists) as place:
            check_new(place, tree.has)
            perhaps_meant = perhaps_meant_by(place, tree.root, tree.has)
            with (
                self._changes_in(tree).changing(place.path) if locks else nullcontext(),
                atomic.locked(place, self.deadline) if locks else nullcontext(-1) as folder,
                place.opened() if place.status else nullcontext() as fd,
            ):
                known = None
                if self._seen and fd is not None:
                    known = self._seen.get(tree.prefix + place.path)
                is_stale = bool(known and fd is not None and _is_stale(known, Fingerprint.of(fd)))
                yield _Target(tree, place, folder, fd, perhaps_meant, known, is_stale)

    def _note_change(
        self, target: _Target, encoding: Encoding | None, *, is_whole: bool = False
    ) -> None:
        """A change to a part makes no file known that wasn't. `is_whole` if the model sent all."""
        tree, path = target.tree, target.place.path
        is_whole = is_whole or target.fd is None
        is_known = is_whole or (target.known and not target.is_stale)
        if self._seen and is_known and (now := fingerprint_at(tree, f"./{path}")):
            known = Known(now) if is_whole or not target.known else target.known.changed_to(now)
            self._seen.note(tree.prefix + path, known.shown_in(encoding))

    def _existing_text(self, target: _Target, text: str, append: bool) -> Text | None:
        """None for a new file, and for a binary one that is replaced."""
        if target.fd is None:
            return None
        try:
            shown = target.place.shown
            existing = Text(target.fd, shown, self.deadline, target.known_encoding)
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
            self._replace(target, chain(atomic.chunks(fd, self.deadline), [data]), fd)
        else:
            self._changes_in(target.tree).before_appending(target.place.path)
            atomic.append(target.place, data, self.deadline)

    def _replace(self, target: _Target, data: Iterable[bytes], like: int | None) -> None:
        # Or the agent's own file would be hidden from it.
        if _has_secret_name(target) or isinstance(data, list):
            data = [b"".join(data)]
            target.tree.rules.written(target.place.path, data[0])
        self._changes_in(target.tree).before_replacing(target.place.path)
        atomic.replace(target.place, target.folder, data, like, self.deadline)
        outdate_bytecode(target.folder, target.place.name)


def check_editable(text: Text, max_bytes: int) -> None:
    if text.size > max_bytes:
        raise _too_large(text.shown, text.size, max_bytes)


def _too_large(shown: str, size: int, max_bytes: int) -> ToolError:
    return ToolError(
        f"{shown} has {size} bytes, over the {max_bytes} that can be edited "
        "(setting: max_edit_bytes). Change it with a command such as sed"
    )


def edited(text: Text, edit: Edit, secrets: Filter) -> Spliced:
    """What an edit would make of a file."""

    def spliced(seen: Text, as_seen: Callable[[str], str]) -> Spliced:
        sent = replace(edit, old=as_seen(edit.old), new=as_seen(edit.new))
        if notebooks.is_notebook(edit.shown):
            return notebooks.edited(seen, sent)
        return splice(seen.whole(), seen.final_encoding(), sent)

    check_editable(text, edit.max_bytes)
    UTF8.encode(edit.old + edit.new, edit.shown)  # refuses lone surrogates
    return placeholders.edited(secrets, text, edit.old, edit.new, spliced)


def _rewritten(
    target: _Target, text: str, existing: Text, asked: Encoding | None, may_convert: bool
) -> tuple[bytes, Encoding]:
    try:
        return rewriting.rewritten(text, existing, asked)
    except Unencodable:
        own, was_read = existing.final_encoding(), target.known is not None
        if not (may_convert and rewriting.may_become_utf8(text, own, was_read=was_read)):
            raise
        return rewriting.rewritten(text, existing, UTF8)


def _content(target: _Target, deadline: Deadline) -> bytes | None:
    return None if target.fd is None else b"".join(atomic.chunks(target.fd, deadline))


def _is_stale(known: Known, now: Fingerprint | None) -> bool:
    return now is not None and now.content != known.fingerprint.content


def _stale(shown: str) -> ToolError:
    return ToolError(
        f"{shown} was not changed: someone else has changed it since you read it "
        "(setting: check_stale). Read it again from its start, and keep their changes"
    )


def _check_not_stale(target: _Target) -> None:
    if target.is_stale:
        raise _stale(target.place.shown)


def _check_wholly_read(target: _Target) -> None:
    if target.known and (unread := target.known.first_unread):
        line, column = unread
        raise FileError(
            lambda tools: (
                f"{target.place.shown} was not changed: you have read only a part of it, and the "
                f"rest would be lost. Change that part with {tools.editing}; to replace it all, "
                f"first {tools.reading_on.format(line=line, column=column, skipped=line - 1)}"
            )
        )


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
