"""A folder with its rules. Every path is found through it, and none leads out of it."""

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from .._core.errors import ToolError
from .._policy.paths import PathRules
from .errors import FileError, NotFound, Outside, explained
from .resolve import PASS_THROUGH, ResolvedPath, Resolver, scanned
from .spelling import check_possible, mistake_in

_MAX_NEIGHBOURS = 5000  # that are compared with a missing name


class Tree:
    prefix = ""  # what results put before a path from the root

    def __init__(self, root: str, rules: PathRules) -> None:
        self.root = root
        self.rules = rules

    @property
    def spelled_root(self) -> str:
        """The root as an absolute path from the model has it."""
        return self.prefix.rstrip("/") or self.root

    @contextmanager
    def locate(
        self, path: str, *, write: bool = False, follow: bool = True, exists: bool = False
    ) -> Iterator[ResolvedPath]:
        """Walk to `path` under the rules. System errors inside become errors for the model."""
        shown = path or "."
        place = None
        try:
            place = self._resolve(shown, write, follow)
            if exists and place.status is None:
                raise self._not_found(place)
            yield place
        except OSError as error:
            raise explained(shown, error) from error
        finally:
            if place is not None:
                os.close(place.folder)

    def has(self, path: str) -> bool:
        """Whether something that isn't hidden lies at this path from the root."""
        with suppress(ToolError), self.locate(f"./{path}") as place:
            return bool(path and place.status)
        return False

    def has_folder(self, path: str) -> bool:
        """Whether the path leads, perhaps by a link, to a folder."""
        with suppress(ToolError), self.locate(path) as place:
            return place.is_folder
        return False

    def inside(self, absolute: str) -> str | None:
        """An absolute path as one from the root, which it may spell another way."""
        parts = [part for part in absolute.split("/") if part not in ("", ".")]
        root = self.root.split("/")[1:]
        for count in (len(root), *range(len(parts) + 1)):
            head, rest = parts[:count], parts[count:]
            if rest[:1] != [".."] and (
                head == root or os.path.realpath("/" + "/".join(head)) == self.root
            ):
                return "/".join(rest) or "."
        # A link outside may point straight at something inside.
        real = os.path.realpath(absolute)
        return real[len(self.root) + 1 :] if real.startswith(f"{self.root}/") else None

    def _resolve(self, shown: str, write: bool, follow: bool) -> ResolvedPath:
        check_possible(shown)
        if shown == "~" or shown.startswith("~/"):
            raise self._outside(shown)

        def inside(absolute: str) -> str:
            if (path := self.inside(absolute)) is None:
                raise self._outside(shown)
            return path

        root_fd = self._open_root()
        resolver = Resolver(self.spelled_root, root_fd, inside, self.rules, shown, write=write)
        return resolver.resolve(follow=follow)

    def _open_root(self) -> int:
        try:
            return os.open(self.root, PASS_THROUGH)
        except (FileNotFoundError, NotADirectoryError):
            name = self.prefix or f"the workspace's own folder, {self.root},"
            raise FileError(f"{name} was moved or deleted; tell the user") from None

    def _outside(self, shown: str) -> Outside:
        """Models guess at the root, so the end of an absolute path is often right."""
        names = os.path.normpath(shown).lstrip("/").split("/")[-8:] if shown[:1] == "/" else []
        ends = ("/".join(names[start:]) for start in range(len(names)))
        example = next(filter(self.has, ends), "src/main.py")
        advice = f"Send a path inside it, such as {example}"
        if shown.startswith("/tmp/") and not self.root.startswith("/tmp/"):
            advice += ". Only commands see the /tmp that commands write to"
        return Outside(f"{shown} leads outside the workspace ({self.root}). {advice}")

    def _not_found(self, place: ResolvedPath) -> NotFound:
        what = place.shown
        if place.name != os.path.basename(os.path.normpath(place.shown)):
            what += f" leads to {self.prefix}{place.path}, which"
        problem = f"{what} does not exist"
        if choices := self._similar(place):
            return NotFound(f"{problem}. Did you mean {' or '.join(choices)}?")
        if mistake := mistake_in(place, self.has):
            return NotFound(f"{problem}: {mistake}")
        return NotFound(
            lambda tools: f"{problem}. To find it, call {tools.finding.format(name=place.name)}"
        )

    def _similar(self, place: ResolvedPath) -> list[str]:
        """Paths with a name like the first missing one, from the folder where it should be."""
        parts = place.path.split("/")
        depth = len(parts) - len(place.missing) - 1
        above = "".join(f"{part}/" for part in parts[:depth])
        names: dict[str, str] = {}
        with suppress(OSError), scanned(place.folder) as entries:
            for entry in islice(entries, _MAX_NEIGHBOURS):
                slash = "/" if entry.is_dir() else ""
                if not self.rules.hides(above + entry.name + slash, place.folder):
                    names[entry.name.casefold()] = entry.name
        close = difflib.get_close_matches(parts[depth].casefold(), names, cutoff=0.6)
        rest = parts[depth + 1 :]
        return [self.prefix + above + "/".join([names[name], *rest]) for name in close]


class SharedTree(Tree):
    """A folder of the commands', such as their /tmp, which they know by the path `seen_as`.

    A command decides what lies there, so a link counts as it would for the command, and is
    followed only while it stays in this folder.
    """

    _NO_RULES = PathRules((), ())

    def __init__(self, root: str, seen_as: str, *, writable: bool) -> None:
        super().__init__(root, self._NO_RULES)
        self.prefix = f"{seen_as.rstrip('/')}/"
        self.writable = writable

    def inside(self, absolute: str) -> str | None:
        path = "".join(f"/{part}" for part in absolute.split("/") if part not in ("", ".")) + "/"
        rest = path.removeprefix(self.prefix)
        return None if rest == path or rest.startswith("../") else rest.rstrip("/") or "."

    def holds(self, absolute: str, workspace: Tree) -> bool:
        """A workspace may lie below the machine's own /tmp, and a path beside it is a mistake."""
        path, to_workspace = self.inside(absolute), self.inside(workspace.root)
        if path is None or to_workspace is None:
            return path is not None
        return path.partition("/")[0] != to_workspace.partition("/")[0]

    def _resolve(self, shown: str, write: bool, follow: bool) -> ResolvedPath:
        if write and not self.writable:
            raise FileError(f"{shown} is saved output, which can't be changed; write elsewhere")
        return super()._resolve(shown, write, follow)

    def _outside(self, shown: str) -> Outside:
        return Outside(f"{shown} leads outside {self.prefix}; send the path that it leads to")
