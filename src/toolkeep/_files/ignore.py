"""Which paths git ignores: those that `git ls-files -co --exclude-standard` leaves out.

A command may have made the repository, and most of git's subcommands would run what its config
names. So git is asked for settings only. The index is read here, since git sets no limit on what a
small one unfolds to.
"""

import glob
import os
import shutil
import stat
import struct
import subprocess
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

from cachetools import TTLCache, cached

from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .._core.xdg import config_home
from .._fs.ctimes import FileCache, version_at
from .._fs.tree import Tree
from .._policy.globs import Patterns, gitignore

_MAX_INDEX_BYTES = 256 << 20
_TRACKED = FileCache[list[bytes]](1_000_000, lambda paths: len(paths) + 100)  # by index
_CONFIG_TIMEOUT = 2
# Not the host's PATH, which may lead through a workspace.
_GIT_PATH = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin"
_CONFIG_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
_KEYS = r"^(core\.(excludesfile|ignorecase)|extensions\.objectformat)$"

_MAX_IGNORE_BYTES = 1 << 20


class Repository:
    def __init__(self, top: str, git_folder: str) -> None:
        self.top = top
        self._git_folder = git_folder
        common = read_small(f"{git_folder}/commondir").strip()  # which a linked worktree has
        self._common = os.path.join(git_folder, common)

    @classmethod
    def at(cls, top: str) -> Self | None:
        """The repository whose working tree starts at this folder."""
        git_folder = os.path.join(top, ".git")
        if (pointer := read_small(git_folder)).startswith("gitdir: "):
            git_folder = os.path.join(top, pointer.removeprefix("gitdir: ").strip())
        return cls(top, git_folder) if os.path.exists(f"{git_folder}/HEAD") else None

    @classmethod
    def around(cls, folder: str) -> Self | None:
        while not (found := cls.at(folder)) and folder != "/":
            folder = os.path.dirname(folder)
        return found

    @property
    def ignores_case(self) -> bool:
        return self._settings.get("core.ignorecase") == "true"

    def excludes(self) -> list[str]:
        """The texts of the repository's exclude file and of the user's, the stronger first."""
        users = self._settings.get("core.excludesfile", f"{config_home()}/git/ignore")
        paths = (f"{self._common}/info/exclude", os.path.join(self.top, users))
        return [read_small(path) for path in paths]

    def tracks(self, path: str) -> bool:
        """Whether the index has this path; for a folder, which ends in /, anything in it."""
        wanted = os.fsencode(path)
        for paths in self._indexes:
            for start in {wanted, wanted.rstrip(b"/")}:  # a submodule's entry has no slash
                at = bisect_left(paths, start)
                found = paths[at] if at < len(paths) else b""
                if found == start or (start.endswith(b"/") and found.startswith(start)):
                    return True
        return False

    @cached_property
    def _settings(self) -> dict[str, str]:
        own = os.environ.get("GIT_CONFIG_GLOBAL", os.path.expanduser("~/.gitconfig"))
        files = (f"{self._common}/config", own, f"{config_home()}/git/config")
        variables = tuple((key, os.environ[key]) for key in _CONFIG_VARIABLES if key in os.environ)
        return _settings(self._git_folder, variables, tuple(map(version_at, files)))

    @cached_property
    def _indexes(self) -> list[list[bytes]]:
        hash_bytes = 32 if self._settings.get("extensions.objectformat") == "sha256" else 20
        shared = glob.glob(f"{glob.escape(self._git_folder)}/sharedindex.*")  # of a split index
        files = (f"{self._git_folder}/index", *shared[:4])
        return [
            _TRACKED.get(path, partial(_tracked, path, hash_bytes), hash_bytes) for path in files
        ]


def read_small(path: str, max_bytes: int = 1 << 20) -> str:
    return _read(path, max_bytes).decode("utf-8-sig", "replace").replace("\0", "")


def _read(path: str, max_bytes: int) -> bytes:
    """The start of a regular file, and nothing for whatever else lies there."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return file.read(min(status.st_size, max_bytes)) or b""
    return b""


@cached(TTLCache(256, ttl=60), lock=fork_safe_lock())  # an included file may change unseen
def _settings(
    git_folder: str, variables: tuple[tuple[str, str], ...], versions: object
) -> dict[str, str]:
    if not (git := shutil.which("git", path=_GIT_PATH)):
        return {}
    try:
        output = subprocess.run(
            [git, f"--git-dir={git_folder}", "config", "-z", "--path", "--get-regexp", _KEYS],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=dict(variables),
            timeout=_CONFIG_TIMEOUT,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    entries = (entry.partition("\n") for entry in os.fsdecode(output).split("\0"))
    return {key: value for key, _, value in entries}


def _tracked(index: str, hash_bytes: int) -> list[bytes]:
    try:
        return sorted(_paths_in(_read(index, _MAX_INDEX_BYTES), hash_bytes))
    except (struct.error, ValueError, IndexError):  # missing, damaged or too large
        return []


def _paths_in(index: bytes, hash_bytes: int) -> Iterator[bytes]:
    """The entries' paths, as gitformat-index(5) lays them out in versions 2 to 4."""
    signature, version, count = struct.unpack_from(">4sII", index)
    at, path, unfolded = 12, b"", 0
    for _ in range(count if signature == b"DIRC" else 0):
        flags = at + 40 + hash_bytes
        start = flags + (4 if index[flags] & 0x40 else 2)
        if version < 4:
            end = index.index(0, start)
            path = index[start:end]
            at += (end - at + 8) // 8 * 8  # padded with NULs
        else:  # a path is the one before it, less some bytes, plus its own
            dropped, start = _offset(index, start)
            end = index.index(0, start)
            path = (path[: len(path) - dropped] + index[start:end])[:4096]
            at = end + 1
        unfolded += len(path)
        if unfolded > _MAX_INDEX_BYTES:  # version 4 can unfold to 60 times its size
            raise ValueError
        yield path


def _offset(data: bytes, at: int) -> tuple[int, int]:
    """A number of one or two bytes, which is enough for a path, and where it ends."""
    if data[at] < 0x80:
        return data[at], at + 1
    return ((data[at] & 0x7F) + 1) << 7 | data[at + 1], at + 2


@dataclass(frozen=True)
class FolderRules:
    """The rules in force for one folder's entries. Paths count from the tree's root."""

    repository: Repository | None = None
    lead: str = ""  # from the top of the repository around the tree down to the tree's root
    top: int = 0  # where, in `lead` and a path, the part inside `repository` starts
    files: tuple[tuple[int, Patterns], ...] = ()  # the strongest first, each with such a start
    is_ignored: bool = False  # the folder itself, so that only what is tracked counts

    def ignored_among(self, paths: Collection[str]) -> list[str]:
        # One match for a whole folder rules most folders out.
        if self.is_ignored or any(
            patterns.may_match((self.lead + path)[start:] for path in paths)
            for start, patterns in self.files
        ):
            return [path for path in paths if self.ignores(path)]
        return []

    def ignores(self, path: str) -> bool:
        if not self.matches(path):
            return False
        return not (self.repository and self.repository.tracks((self.lead + path)[self.top :]))

    def matches(self, path: str) -> bool:
        """Whether the patterns exclude the path, tracked or not."""
        if self.is_ignored:
            return True
        for start, patterns in self.files:
            if (verdict := patterns.match((self.lead + path)[start:])) is not None:
                return verdict
        return False

    def with_file(self, folder: str, text: str) -> "FolderRules":
        """These rules under those of an ignore file in `folder`."""
        if not text:
            return self
        patterns = gitignore(text, bool(self.repository and self.repository.ignores_case))
        return replace(self, files=((len(self.lead + folder), patterns), *self.files))


class IgnoreRules:
    """The rules for one walk of a tree. A folder's path ends in `/`, and the root's is empty.

    Outside a repository, .gitignore files count all the same. Asking for an ignored folder by
    name means wanting what is in it, so the rules above it are dropped.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._known: dict[str, FolderRules] = {}

    def ignores(self, path: str) -> bool:
        """Whether a path is ignored, given that no folder above it is."""
        return self._of(_parent(path)).ignores(path)

    def starting_at(self, folder: str) -> FolderRules:
        rules = self._at_root()
        for end in (at + 1 for at, char in enumerate(folder) if char == "/"):
            if rules.matches(folder[:end]):
                rules = replace(rules, files=())
            rules = self.below(rules, folder[:end])
        return rules

    def below(
        self, above: FolderRules, folder: str, paths: Collection[str] | None = None
    ) -> FolderRules:
        """The rules inside `folder`. Knowing its entries' `paths` saves looking for files."""
        rules = above
        may_be_repository = paths is None or f"{folder}.git/" in paths or f"{folder}.git" in paths
        if may_be_repository and (nested := Repository.at(f"{self._tree.root}/{folder}")):
            rules = _rules_of(nested, above.lead, folder)
        elif above.matches(folder):
            return replace(above, is_ignored=True)
        if paths is None or f"{folder}.gitignore" in paths:
            rules = rules.with_file(folder, self._gitignore(folder))
        return rules

    def _of(self, folder: str) -> FolderRules:
        if not self._known:
            self._known[""] = self._at_root()
        unknown = []
        while folder not in self._known:
            unknown.append(folder)
            folder = _parent(folder)
        rules = self._known[folder]
        for folder in reversed(unknown):
            rules = self._known[folder] = self.below(rules, folder)
        return rules

    def _at_root(self) -> FolderRules:
        root = self._tree.root
        rules = FolderRules()
        if repository := Repository.around(root):
            rules = _rules_of(repository, "", "")
            folder = ""
            for name in filter(None, root.removeprefix(repository.top).split("/")):
                text = read_small(os.path.join(repository.top, folder, ".gitignore"))
                rules = rules.with_file(folder, text)
                folder += f"{name}/"
                if rules.matches(folder):
                    rules = replace(rules, files=())
            rules = replace(rules, lead=folder)
        return rules.with_file("", self._gitignore(""))

    def _gitignore(self, folder: str) -> str:
        with (
            suppress(ToolError),
            self._tree.locate(f"./{folder}.gitignore", follow=False) as place,
            open(place.open_file(), "rb") as file,
        ):
            return file.read(_MAX_IGNORE_BYTES).decode("utf-8-sig", "replace")
        return ""


def _rules_of(repository: Repository, lead: str, folder: str) -> FolderRules:
    """The rules with which a repository starts. None from above it count."""
    rules = FolderRules(repository, lead, len(lead + folder))
    for text in reversed(repository.excludes()):
        rules = rules.with_file(folder, text)
    return rules


def _parent(path: str) -> str:
    return path[: path.rfind("/", 0, len(path) - 1) + 1]
