"""Goes through the paths that a glob selects: to list them, or to search their texts."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

from .._core.errors import ToolError
from .._documents.reading import is_document
from .._fs.resolve import ResolvedPath
from .._policy import globs
from .._policy.paths import covers
from . import notebooks
from .encoding import HEAD_BYTES, Binary, Encoding
from .files import Files
from .matcher import Matcher
from .prefilter import OPEN_FLAGS
from .prefilter_pool import File, candidates
from .text import Text
from .walk import LeftOut, Walk

T = TypeVar("T")


def _selector(glob: str | None, folder: str, root: str) -> Callable[[str], object]:
    """A glob with a slash may count from the folder asked for, or from the root."""
    if not glob:
        return lambda path: True
    start = len(f"{folder}/") if folder else 0
    if glob.startswith("!"):
        unwanted = globs.glob(glob[1:])
        return lambda path: not (covers(unwanted, path[start:]) or covers(unwanted, path))
    wanted = globs.glob(glob.removeprefix(root) if glob.startswith(f"{root}/") else glob)
    # A plain name may be a folder's, and then stands for all that is in it.
    match = wanted.match if "*" in glob else partial(covers, wanted)
    return lambda path: match(path[start:]) or (start and match(path))


def _passage(glob: str | None, folder: str, root: str) -> Callable[[str], object]:
    """Whether the glob goes through a path, which is then followed if it is a link."""
    if not glob or glob.startswith("!") or "/" not in glob:
        return lambda path: False
    start = len(f"{folder}/") if folder else 0
    ways = globs.folders_on_the_way(
        glob.removeprefix(root) if glob.startswith(f"{root}/") else glob
    )
    return lambda path: ways.match(path[start:]) or (start and ways.match(path))


class Listing:
    def __init__(self, files: Files, path: str, *, include_ignored: bool) -> None:
        self._tree, self._path = files.route(path)
        self._walk = Walk(self._tree, files.deadline, include_ignored=include_ignored)
        self.left_out = self._walk.left_out
        self.folder = ""  # what all the paths start with, once the first has come

    def paths(self, depth: int | None, glob: str | None = None) -> Generator[str]:
        """Sorted paths. That of a folder, or of a link to one, ends in `/`."""
        tree = self._tree
        with tree.locate(self._path, exists=True) as place:
            if not place.is_folder:
                raise ToolError(f"{place.shown} is a file, not a folder; read it instead")
            self.folder = tree.prefix + f"{place.path}/".lstrip("/")
            selects = _selector(glob, place.path, tree.spelled_root)
            through = _passage(glob, place.path, tree.spelled_root)
            with closing(self._walk.entries_through(through, place, depth)) as entries:
                for _, entry, path in entries:
                    if entry.is_symlink() and tree.has_folder(f"./{path}"):
                        path += "/"
                    if selects(path):
                        yield tree.prefix + path


class Search:
    """A document takes a child process to read, so only one that `path` names is searched."""

    def __init__(
        self,
        files: Files,
        path: str,
        matcher: Matcher,
        glob: str | None,
        *,
        include_ignored: bool,
        document_text: Callable[[int, str], Text | None],
    ) -> None:
        self._tree, self._path = files.route(path)
        self._deadline = files.deadline
        self._matcher = matcher
        self._glob = glob
        self._document_text = document_text
        self.skipped_documents: list[str] = []
        self.document: Text | None = None  # if `path` names one
        self._walk = Walk(self._tree, files.deadline, include_ignored=include_ignored)
        self.left_out = self._walk.left_out
        self.selected = self.unselected = 0  # files, by the glob
        self.guesses: dict[str, Encoding] = {}  # where they bear on the result

    def results(self, find: Callable[[Text], Iterable[T]]) -> Generator[tuple[str, T]]:
        """What `find` gives for each text, with that text's path."""
        with self._tree.locate(self._path, exists=True) as place:
            if not place.is_folder:
                with place.opened() as fd:
                    path = self._tree.prefix + place.path
                    self.document = self._document_text(fd, path)
                    yield from self._in_text(self.document or self._text(fd, path), find)
                return
            with (
                closing(self._files_in(place)) as files,
                closing(candidates(files, self._matcher.prefilter)) as possible,
            ):
                for file in possible:
                    yield from self._if_readable(file, find)

    def _files_in(self, place: ResolvedPath) -> Generator[File]:
        selects = self._glob and _selector(self._glob, place.path, self._tree.spelled_root)
        through = _passage(self._glob, place.path, self._tree.spelled_root)
        with closing(self._walk.entries_through(through, place)) as entries:
            for folder, entry, path in entries:
                if path[-1] == "/":
                    continue
                if selects and not selects(path):
                    self.unselected += 1
                    continue
                self.selected += 1
                if not self.selected % 256:  # one folder may hold very many
                    self._deadline.check()
                if entry.is_file(follow_symlinks=False):
                    yield folder, entry.name, path
                else:
                    self.left_out[LeftOut.LINK if entry.is_symlink() else LeftOut.SPECIAL] += 1

    def _if_readable(
        self, file: File, find: Callable[[Text], Iterable[T]]
    ) -> Iterator[tuple[str, T]]:
        folder, name, path = file
        if self._tree.rules.hides_by_content(path, folder):
            self.left_out[LeftOut.HIDDEN] += 1
            return
        path = self._tree.prefix + path
        try:
            fd = os.open(name, OPEN_FLAGS, dir_fd=folder)
            try:
                if is_document(name, os.pread(fd, HEAD_BYTES, 0)):
                    self.skipped_documents.append(path)
                else:
                    yield from self._in_text(self._text(fd, path), find)
            finally:
                os.close(fd)
        except Binary:
            self.left_out[LeftOut.BINARY] += 1
        except OSError:
            self.left_out[LeftOut.UNREADABLE] += 1

    def _text(self, fd: int, path: str) -> Text:
        return notebooks.as_shown(Text(fd, path, self._deadline))

    def _in_text(self, text: Text, find: Callable[[Text], Iterable[T]]) -> Iterator[tuple[str, T]]:
        for result in find(text):
            self._note_guess(text)
            yield text.shown, result
        if not self._matcher.is_ascii:  # a wrong guess would hide a match
            self._note_guess(text)

    def _note_guess(self, text: Text) -> None:
        if text.encoding and text.encoding.guessed:
            self.guesses[text.shown] = text.encoding
