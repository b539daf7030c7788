"""What can be done to a workspace's files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain

from .._core.errors import ToolError
from . import atomic
from .encoding import UTF8, Binary, Encoding, named
from .splice import Spliced, splice
from .text import Text
from .tree import ResolvedPath, Tree, listing
from .walk import Walk


@dataclass(frozen=True)
class Written:
    size: int
    encoding: Encoding


class Files:
    """One call's access. Every operation walks its path afresh, under the rules."""

    def __init__(self, tree: Tree, checkpoint: atomic.Checkpoint) -> None:
        self.tree = tree
        self.checkpoint = checkpoint

    def open(self, path: str) -> int:
        self.checkpoint()
        with self.tree.locate(path, exists=True) as place:
            return place.open_file()

    @contextmanager
    def text(self, path: str, encoding: str | None = None) -> Iterator[Text]:
        self.checkpoint()
        with self.tree.locate(path, exists=True) as place, _opened(place) as fd:
            assert fd is not None
            yield Text(fd, place.shown, self.checkpoint, encoding)

    def write_text(self, path: str, text: str, *, append: bool, encoding: str | None) -> Written:
        """Write in the file's own encoding and line endings."""
        asked = named(encoding) if encoding else None
        (asked or UTF8).encode(text, path)  # before any folder is made
        with self._changing(path) as (place, folder, fd):
            data, used = self._encode(text, fd, path, append, asked)
            self._write(place, folder, fd, data, append)
        return Written(len(data), used)

    def write_bytes(self, path: str, data: bytes, *, append: bool) -> int:
        with self._changing(path) as (place, folder, fd):
            self._write(place, folder, fd, data, append)
        return len(data)

    def _write(
        self, place: ResolvedPath, folder: int, fd: int | None, data: bytes, append: bool
    ) -> None:
        if not append or fd is None:
            atomic.replace(place, folder, [data], fd, self.checkpoint)
        elif os.fstat(fd).st_nlink > 1:  # its other names may lie outside
            whole = chain(atomic.chunks(fd, self.checkpoint), [data])
            atomic.replace(place, folder, whole, fd, self.checkpoint)
        else:
            atomic.append(place, data, self.checkpoint)

    def _encode(
        self, text: str, fd: int | None, shown: str, append: bool, asked: Encoding | None
    ) -> tuple[bytes, Encoding]:
        own, continues = None, append and fd is not None and os.fstat(fd).st_size > 0
        if fd is not None:
            try:
                existing = Text(fd, shown, self.checkpoint)
                own = existing.encoding if text.isascii() else existing.settle()
                newline, mixed = existing.newline()
                if newline != "\n" and not (mixed and "\r\n" in text):
                    text = re.sub(r"\r?\n", newline, text)
            except Binary:
                if continues:
                    raise
        if continues and asked and own:
            if asked.encode(text, shown) != own.encode(text, shown):
                raise ToolError(f"{shown} is in {own}; leave `encoding` out to append to it")
            asked = own
        if continues and asked and asked.is_wide and not own:
            raise ToolError(f"{shown} is not in {asked}; leave `encoding` out to append to it")
        encoding = asked or own or UTF8
        data = encoding.encode(text.removeprefix("\ufeff") if encoding.bom else text, shown)
        return (data if continues else encoding.bom + data), encoding

    def edit(
        self, path: str, old: str, new: str, *, every: bool, max_bytes: int, encoding: str | None
    ) -> Spliced:
        with self._changing(path, exists=True) as (place, folder, fd):
            if fd is None:
                raise ToolError(f"{path} was just removed; check it with list_files")
            text = Text(fd, path, self.checkpoint, encoding)
            if text.size > max_bytes:
                raise ToolError(
                    f"{path} has {text.size} bytes, over the {max_bytes} that can be edited "
                    "(setting: max_edit_bytes). Change it with a command such as sed"
                )
            data = b"".join(atomic.chunks(fd, self.checkpoint))
            result = splice(
                data, text.settle(), old, new, every=every, shown=path, checkpoint=self.checkpoint
            )
            atomic.replace(place, folder, [result.data], fd, self.checkpoint)
        return result

    def copy(self, source: str, target: str) -> None:
        fd = self.open(source)
        try:
            with self._changing(target) as (place, folder, existing):
                if existing is not None and os.path.sameopenfile(fd, existing):
                    raise ToolError(f"{source} and {target} are the same file; name another")
                data = atomic.chunks(fd, self.checkpoint)
                atomic.replace(place, folder, data, fd, self.checkpoint)
                status = os.fstat(fd)
                times = status.st_atime_ns, status.st_mtime_ns
                with suppress(OSError):
                    os.utime(place.name, ns=times, dir_fd=folder, follow_symlinks=False)
        finally:
            os.close(fd)

    def move(self, source: str, target: str) -> None:
        with (
            self.tree.locate(source, write=True, follow=False, exists=True) as old,
            self.tree.locate(target, write=True, follow=False) as new,
        ):
            if new.path == old.path:
                raise ToolError(f"{source} and {target} are the same; there is nothing to move")
            if new.status is not None:
                advice = "give the full new path" if new.is_folder else "delete it first"
                raise ToolError(f"{target} already exists; {advice}, or choose another name")
            if old.is_folder:
                self._check_contents(old, new)
            elif target.endswith("/"):
                raise ToolError(f"{target} names a folder; give the file's full new path")
            self.checkpoint()
            with atomic.locked(new, self.checkpoint):
                if new.status is not None:
                    raise ToolError(f"{target} already exists; choose another name")
                atomic.rename(old, new)

    def _check_contents(self, old: ResolvedPath, new: ResolvedPath) -> None:
        """A folder may move only if all in it may be written, where it is and where it lands."""
        if not old.path or f"{new.path}/".startswith(f"{old.path}/"):
            raise ToolError(f"{old.shown} can't be moved into itself; choose another destination")
        rules = self.tree.rules
        rules.enforce(f"{new.path}/", new.shown, write=True)
        walk = Walk(self.tree, self.checkpoint, everything=True)
        for _, _, path in walk.entries(old):
            for there in (path, new.path + path[len(old.path) :]):
                if rules.hidden.match(there) or rules.protected.match(there):
                    raise ToolError(
                        f"moving {old.shown} would move or make a hidden or protected path "
                        "(settings: hide, protect). Move the other files in it one by one"
                    )
        if walk.left_out:
            raise ToolError(f"{old.shown} holds a folder that can't be read; ask the user")

    def delete(self, path: str) -> None:
        with self.tree.locate(path, write=True, follow=False, exists=True) as place:
            self.checkpoint()
            if not place.is_folder:
                os.unlink(place.name, dir_fd=place.folder)
            elif not place.path:
                raise ToolError("the workspace itself can't be deleted; name a file in it")
            else:
                with listing(place.folder, place.name) as entries:
                    if any(entries):
                        raise ToolError(
                            f"{path} is a folder that isn't empty; delete its files first"
                        )
                os.rmdir(place.name, dir_fd=place.folder)

    def is_folder(self, path: str) -> bool:
        """Whether the path leads, perhaps by a link, to a folder in the workspace."""
        try:
            with self.tree.locate(path) as place:
                return place.is_folder
        except ToolError:
            return False

    @contextmanager
    def _changing(
        self, path: str, exists: bool = False
    ) -> Iterator[tuple[ResolvedPath, int, int | None]]:
        self.checkpoint()
        if path.endswith(("/", "/.")):
            raise ToolError(f"{path} names a folder; add a file name, and its folders are made")
        with (
            self.tree.locate(path, write=True, exists=exists) as place,
            atomic.locked(place, self.checkpoint) as folder,
            _opened(place) as fd,
        ):
            yield place, folder, fd


@contextmanager
def _opened(place: ResolvedPath) -> Iterator[int | None]:
    fd = place.open_file() if place.status else None
    try:
        yield fd
    finally:
        if fd is not None:
            os.close(fd)
