"""Applies a patch to several files: all of it, or none."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from .._core.errors import ToolError
from .._fs.errors import FileError, NotFound
from .._fs.paths import parents
from . import placeholders
from .encoding import UTF8, Encoding
from .files import Files, check_editable
from .hunks import patched
from .patch_format import Action, FilePatch
from .rewriting import encoded
from .text import Text


@dataclass(frozen=True)
class Write:
    path: str
    before: bytes | None
    data: bytes
    encoding: Encoding
    is_whole: bool  # the model has sent all of it


@dataclass(frozen=True)
class Move:
    path: str
    destination: str


@dataclass(frozen=True)
class Delete:
    path: str


Step = Write | Move | Delete


class Plan:
    """Works out every step before any is taken. A later part of a patch sees the earlier ones."""

    def __init__(self, files: Files, patch: Sequence[FilePatch], max_bytes: int) -> None:
        self._files, self._max_bytes = files, max_bytes
        # By real path: the last write, the path that a moved file has now, or None if it is gone.
        self._pending: dict[str, Write | str | None] = {}
        self.steps: list[Step] = []
        for file in patch:
            if file.action is Action.ADD:
                self._add(file)
            elif file.action is Action.DELETE:
                self._take_away(file.path)
                self.steps.append(Delete(file.path))
            else:
                self._update(file)

    def _now(self, path: str, *, follow: bool = True) -> tuple[str, Write | str | None]:
        tree, inside = self._files.route(path)
        with tree.locate(inside, write=True, follow=False) as entry:
            key, exists = tree.prefix + entry.path, entry.status is not None
        if follow and key not in self._pending:
            with tree.locate(inside, write=True) as place:
                key, exists = tree.prefix + place.path, place.status is not None
        return key, self._pending.get(key, path if exists else None)

    def _read(self, path: str, now: Write | str | None) -> Text:
        if isinstance(now, Write):
            return Text(now.data, path, self._files.deadline, now.encoding)
        if now is None and self._now(path)[0] in self._pending:
            raise NotFound(f"an earlier part of the patch takes {path} away")
        with self._files.text_to_change(now or path) as text:
            check_editable(text, self._max_bytes)
            return Text(text.whole(), path, text.deadline, text.final_encoding())

    def _add(self, file: FilePatch) -> None:
        key, now = self._now(file.path)
        if key in self._pending and now is not None:
            raise ToolError(f"an earlier part of the patch makes or changes {file.path} already")
        if key in self._pending:
            placeholders.check(self._files.secrets, UTF8.encode(file.content, file.path), file.path)
            before, data, encoding = None, encoded(file.content, UTF8, file.path), UTF8
        else:
            before, data, encoding = self._files.would_write(
                file.path, file.content, self._max_bytes
            )
        self._write(key, Write(file.path, before, data, encoding, is_whole=True))

    def _update(self, file: FilePatch) -> None:
        if file.hunks:
            key, now = self._now(file.path)
            text = self._read(file.path, now)
            if any(hunk.after_line is not None for hunk in file.hunks):
                self._files.check_not_stale(file.path)  # its lines may have moved
            old = "\n".join(line for hunk in file.hunks for line in hunk.old)
            new = "\n".join(line for hunk in file.hunks for line in hunk.new)
            UTF8.encode(old + new, file.path)  # refuses lone surrogates
            done = placeholders.edited(
                self._files.secrets,
                text,
                old,
                new,
                lambda seen, as_seen: patched(seen, file.hunks, as_seen),
            )
            self._write(key, Write(file.path, text.whole(), done.data, done.encoding, False))
        if file.destination:
            key, taken = self._now(file.destination, follow=False)
            if key == self._now(file.path, follow=False)[0]:
                return
            if taken is not None:
                raise ToolError(f"{file.destination} already exists; delete it first")
            self._pending[key] = self._take_away(file.path)
            self.steps.append(Move(file.path, file.destination))

    def _write(self, key: str, write: Write) -> None:
        self._pending[key] = write
        self.steps.append(write)

    def _take_away(self, path: str) -> Write | str:
        key, now = self._now(path, follow=False)
        if now is None:
            raise NotFound(f"{path} doesn't exist; check the path")
        if key not in self._pending:
            tree, inside = self._files.route(path)
            with tree.locate(inside, follow=False) as place:
                if place.is_folder:
                    raise FileError(f"{path} is a folder, and a patch names files; use a command")
        self._pending[key] = None
        return now


def apply(files: Files, steps: Sequence[Step]) -> None:
    """If a step fails, as on a full disk, those before it are taken back."""
    patient, failures = files.without_deadline(), list[str]()
    try:
        with ExitStack() as stack:
            for step in steps:
                files.deadline.check()
                stack.enter_context(_taken(patient, step, failures))
    except ToolError as error:
        if not failures:
            raise
        raise PartlyApplied(
            f"{error.message}\nThese could not be put back, so look at them: {', '.join(failures)}"
        ) from error


class PartlyApplied(ToolError):
    """A step failed, and so did taking back an earlier one."""


@contextmanager
def _taken(files: Files, step: Step, failures: list[str]) -> Iterator[None]:
    new = step.destination if isinstance(step, Move) else step.path
    made = [up for up in parents(os.path.normpath(new)) if up and not _exists(files, up)]
    with ExitStack() as kept:
        match step:
            case Write(path, before, data, encoding, is_whole):
                files.exchange(path, before, data, encoding, is_whole=is_whole)
                back = partial(files.delete, path)
                if before is not None:
                    back = partial(files.exchange, path, data, before, encoding, is_whole=False)
            case Move(path, destination):
                files.move(path, destination)
                back = partial(files.move, destination, path)
            case Delete(path):
                back = partial(kept.enter_context(files.restorable(path)))
                files.delete(path)
        try:
            yield
        except BaseException:
            try:
                back()
            except ToolError:
                failures.append(step.path)
            for folder in made:
                with suppress(ToolError):
                    files.delete(folder)
            raise


def _exists(files: Files, path: str) -> bool:
    with suppress(ToolError):
        tree, inside = files.route(path)
        with tree.locate(inside, follow=False) as place:
            return place.status is not None
    return True  # it is not ours to remove
