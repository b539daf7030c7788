"""The paths in a folder that a glob selects. Every tool that lists files starts here."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

from .._core.errors import ToolError
from .._policy import globs
from .._policy.paths import covers
from .files import Files
from .walk import Walk


def selector(glob: str | None, folder: str, root: str) -> Callable[[str], object]:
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


def passage(glob: str | None, folder: str, root: str) -> Callable[[str], object]:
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
            selects = selector(glob, place.path, tree.spelled_root)
            through = passage(glob, place.path, tree.spelled_root)
            with closing(self._walk.entries_through(through, place, depth)) as entries:
                for _, entry, path in entries:
                    if entry.is_symlink() and tree.has_folder(f"./{path}"):
                        path += "/"
                    if selects(path):
                        yield tree.prefix + path
