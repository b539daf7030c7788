"""Which of the user's folders and files a command is shown, and which it may write."""

import fnmatch
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from ..._config.settings import ShellSettings
from ..._core.errors import ConfigError
from ..._fs.ctimes import ctime_at, version_at
from ..._fs.paths import is_below, resolve, within, within_any
from ..._fs.tree import Tree
from ..._sandbox.scratch import scratch_around
from ..._sandbox.spec import Guards
from ..._sandbox.system import SYSTEM
from . import places
from .layers import layers_folder
from .places import Places
from .tool_settings import ToolSettings

_MAX_BUNDLE_BYTES = 16 << 20
_FRESH_SECONDS = 60.0
# A folder with one of these is a toolchain and nothing else.
_MARKS = ("pyvenv.cfg", "conda-meta", "shims", "jmods", "pkg/tool")
_HOMES = ("JAVA_HOME", "GOROOT", "M2_HOME", "MAVEN_HOME", "CONDA_PREFIX", "DOTNET_ROOT", "GEM_HOME")
_STANDARD_LIBRARIES = ("lib/python3*/os.py", "lib/node_modules/npm", "lib/ruby")
_SUPPORT = ("lib", "lib64", "libexec", "include", "share")


@dataclass(frozen=True)
class Question:
    """All that the answer depends on, beside the files."""

    home: str
    variables: Mapping[str, str]
    readable: Sequence[str]
    writable: Sequence[str]
    has_private_folders: bool
    shares_stores: bool
    any_program: bool  # under an allow list, a planted program would pass for a listed one


class Shown:
    """Each path is real, but for those of the `files`."""

    def __init__(self, asked: Question, read: Callable[[str], ToolSettings | None]) -> None:
        self.asked, self.places = asked, Places(asked.variables, asked.home)
        self.links: dict[str, str] = {}  # on the ways to all these
        self._versions = {path: version_at(path) for path in asked.variables["PATH"].split(":")}
        self._expires = time.monotonic() + _FRESH_SECONDS
        self._listings: dict[str, list[str]] = {}
        real = resolve(asked.home, self.links) if asked.home.startswith("/") else "/"
        self.home = real if real != "/" and os.path.isdir(real) else None
        self._precious = [real, layers_folder(), scratch_around("/"), *asked.writable]
        self._precious += map(os.path.realpath, self.places.bases.values())

        paths = filter(self._is_the_users, self.places.of(places.SETTINGS))
        self.files = {path: file for path in paths if (file := read(path))}
        for path in self.files:
            resolve(os.path.dirname(path), self.links)
        values = [*asked.variables.items()]
        values += (each for file in self.files.values() for each in file.values)
        named = self._shareable(self._named(places.NAMES_A_FILE, values))
        self.readable = list(filter(_is_public, named))
        on_path = toolchains(asked.variables, asked.writable)
        prefixes = self._named(places.NAMES_A_PREFIX, values)
        usual = [*self.places.of(places.PROGRAMS), *self._named(places.NAMES_PROGRAMS, values)]
        usual += (f"{prefix}/{name}" for prefix in prefixes for name in ("bin", "lib"))
        self.programs = self._shareable([*usual, *on_path])
        self.absent_programs = [os.path.realpath(p) for p in usual if not os.path.lexists(p)]
        self.secrets = self._among_programs(places.SECRETS)
        self.may_have_secrets = self._among_programs(places.MAY_HAVE_SECRETS)
        stores = [*self.places.of(places.STORES), *self._named(places.NAMES_A_STORE, values)]
        self.stores = self._shareable(stores) if asked.shares_stores else []
        self.private: list[str] = []
        self._listings.clear()
        if asked.has_private_folders and self.home:
            self._make_private()
            self._keep_pnpms_store()
        else:
            self.readable += self.programs

    def is_current(self) -> bool:
        """Only time tells of a new environment, since there are too many folders to look at."""
        is_unchanged = (version_at(path) == seen for path, seen in self._versions.items())
        return time.monotonic() < self._expires and all(is_unchanged)

    def _among_programs(self, patterns: str) -> list[str]:
        tops = [path for path in self.programs if not within_any(path, SYSTEM)]
        folders = {each for top in tops for each in self._matching(top, places.ENVIRONMENTS)}
        files = (each for folder in folders for each in self._matching(folder, patterns))
        return sorted({path for path in files if os.path.isfile(path)})

    def _matching(self, top: str, patterns: str) -> Iterator[str]:
        """It follows no link, since what that leads to is looked at where it lies."""
        for pattern in patterns.split():
            paths = [top]
            for part in filter(".".__ne__, pattern.split("/")):
                paths = [f"{p}/{name}" for p in paths for name in fnmatch.filter(self._in(p), part)]
            yield from paths

    def _in(self, folder: str) -> list[str]:
        if folder not in self._listings:
            self._listings[folder] = []
            with suppress(OSError), os.scandir(folder) as entries:
                self._listings[folder] = [each.name for each in entries if not each.is_symlink()]
        return self._listings[folder]

    def _make_private(self) -> None:
        """Programs outside the home, or under an allow list, are read-only instead."""
        asked, programs = self.asked, self.programs
        bases = (asked.home, *self.places.bases.values())
        real = (resolve(path, self.links) for path in bases if not self._is_commands(path))
        opened = [*asked.writable, *asked.readable]
        self.private = _outermost(
            path for path in real if path != "/" and not within_any(path, opened)
        )
        own = (path for path in programs if asked.any_program and is_below(path, self.private))
        folders = _outermost(filter(os.path.isdir, own))
        stores = _outermost(filter(os.path.isdir, self.stores))
        self.stores = [path for path in stores if not within_any(path, folders)]
        self.programs = [path for path in folders if not is_below(path, self.stores)]
        self.readable += [p for p in programs if not within_any(p, [*self.programs, *self.stores])]

    def _keep_pnpms_store(self) -> None:
        """pnpm takes another store if it can't link from the usual one, and then starts afresh."""
        names = (name for file in self.files.values() for name, _ in file.values)
        if any(re.fullmatch("store-?dir", name, re.IGNORECASE) for name in names):
            return
        store = f"{next(self.places.of('PNPM_HOME={data}/pnpm'))}/store"
        lines = {"rc": f"store-dir={store}", "config.yaml": f"storeDir: {json.dumps(store)}"}
        for name, line in lines.items():
            path = f"{self.places.bases['config']}/pnpm/{name}"
            file = self.files.get(path, ToolSettings(b"", ()))
            self.files[path] = replace(file, content=file.content + os.fsencode(f"\n{line}\n"))

    def _named(self, keys: re.Pattern[str], values: Iterable[tuple[str, str]]) -> Iterator[str]:
        for name, value in values:
            for word in (value, *value.split(), *value.split(":")) if keys.fullmatch(name) else ():
                path = unquote(word[7:]) if word.startswith("file:///") else word
                if not re.match("/[^/]", path := self.places.expanded(path)):
                    continue
                yield (path := os.path.normpath(path))
                if path.endswith("/simple"):  # an index in a folder, with its files beside it
                    yield from (f"{os.path.dirname(path)}/{name}" for name in ("files", "packages"))

    def _shareable(self, paths: Iterable[str]) -> list[str]:
        """Not what commands can write or have named, nor a folder around what is private."""
        found = []
        for path in filter(self._is_the_users, dict.fromkeys(paths)):
            links: dict[str, str] = {}
            real = resolve(path, links)
            if not any(within(place, real) for place in self._precious):
                self.links |= links
                found.append(real)
        return found

    def _is_the_users(self, path: str) -> bool:
        self._versions[path] = version = version_at(path)
        return version is not None and not self._is_commands(path)

    def _is_commands(self, path: str) -> bool:
        links: dict[str, str] = {}
        return any(within_any(each, self.asked.writable) for each in (resolve(path, links), *links))


def _outermost(paths: Iterable[str]) -> list[str]:
    unique = set(paths)
    return sorted(path for path in unique if not is_below(path, unique))


def _is_public(path: str) -> bool:
    """A bundle of certificates can hold a key too."""
    if not os.path.isfile(path):
        return os.path.isdir(path)
    with suppress(OSError), open(path, "rb") as file:
        return b"PRIVATE KEY" not in file.read(_MAX_BUNDLE_BYTES)
    return False


def toolchains(variables: Mapping[str, str], writable: Sequence[str]) -> tuple[str, ...]:
    """Also those of the host's own Python."""
    homes = tuple(variables[name] for name in _HOMES if name in variables)
    changes = tuple(map(ctime_at, variables["PATH"].split(":")))
    return _toolchains(variables["PATH"], homes, os.path.expanduser("~"), (*writable,), changes)


@lru_cache(maxsize=64)
def _toolchains(
    path: str, homes: tuple[str, ...], home: str, writable: tuple[str, ...], _changes: object
) -> tuple[str, ...]:
    user = _UserFolders(home, writable)
    found = [Path(folder) for folder in homes]
    envs = (folder.parent for folder in found if folder.parent.name == "envs")
    found += [each.parent for each in envs if (each.parent / "conda-meta").exists()]
    for entry in (*path.split(":"), f"{sys.prefix}/bin", f"{sys.base_prefix}/bin"):
        programs = Path(os.path.normpath(entry))
        if not user.is_safe(programs) or _in_system(programs):
            continue
        found += user.around(programs)
        for target in _link_targets(programs, writable):
            if not _in_system(target):
                found += user.for_program(target)
    return tuple(dict.fromkeys(str(folder) for folder in found if user.is_safe(folder)))


class _UserFolders:
    """Decides which folders of a toolchain can be opened without opening the user's own."""

    def __init__(self, home: str, writable: tuple[str, ...]) -> None:
        self._writable = writable
        self._home = home
        self._precious = [os.path.realpath(home), *writable]

    def is_safe(self, folder: Path) -> bool:
        """Commands control what is in the writable folders, so nothing there may widen access."""
        spellings = {str(folder), os.path.realpath(folder)}
        return (
            os.path.exists(folder)
            and not any(within(s, place) for s in spellings for place in self._writable)
            and not any(within(place, s) for s in spellings for place in self._precious)
        )

    def for_program(self, program: Path) -> Iterator[Path]:
        """One that a link on PATH leads to."""
        around = list(self.around(program.parent)) if program.parent.name == "bin" else []
        yield from around if len(around) > 1 else [program]

    def _is_somebodys_work(self, prefix: Path) -> bool:
        if str(prefix) in self._precious:
            return True
        if any(any(prefix.glob(library)) for library in _STANDARD_LIBRARIES):
            return False  # a version manager is often a clone, with its versions inside
        above = (each for each in (prefix, *prefix.parents) if not within(self._home, str(each)))
        return any(os.path.exists(each / ".git") for each in above)

    def around(self, programs: Path) -> Iterator[Path]:
        yield programs
        prefix = programs.parent
        if self.is_safe(prefix) and any(os.path.exists(prefix / mark) for mark in _MARKS):
            yield prefix
        elif programs.name in ("bin", "sbin") and not self._is_somebodys_work(prefix):
            # ~/.local/share holds keyrings and histories, not toolchains.
            yield from (prefix / n for n in _SUPPORT if (prefix.name, n) != (".local", "share"))


def _link_targets(programs: Path, writable: tuple[str, ...]) -> Iterator[Path]:
    """Where a venv's python, or a program installed by pipx, really lives."""
    for name in os.listdir(programs) if os.access(f"{programs}/", os.R_OK) else ():
        link = programs / name
        for _ in range(8):
            if not os.path.islink(link) or within_any(str(link), writable):
                break
            link = Path(os.path.normpath(link.parent / os.readlink(link)))
            if os.path.isfile(link) and os.access(link, os.X_OK):
                yield link


def _in_system(folder: Path) -> bool:
    return within_any(os.path.realpath(folder), SYSTEM)


class Access:
    def __init__(self, tree: Tree, settings: ShellSettings, host_files: Sequence[str]) -> None:
        """`host_files` are the host's code and config, which no `writable` folder opens."""
        self.links: dict[str, str] = {}
        readable = [resolve(path, self.links) for path in settings.readable]
        writable = [resolve(path, self.links) for path in settings.writable]
        # What lies in a writable folder is open already, and a command could swap it for a link.
        tops = tuple(f"{top}/" for top in (tree.root, *writable))
        if link := next((link for link in self.links if link.startswith(tops)), None):
            raise ConfigError(
                f"a readable or writable folder goes through the link {link}, which a command "
                "could have changed; name the real folder"
            )
        self.readable = tuple(path for path in readable if not path.startswith(tops))
        self.writable = (tree.root, *(path for path in writable if not path.startswith(tops)))
        self._host_files = [
            path for path in host_files if path.startswith(tops) and not within(path, tree.root)
        ]
        self._hidden: list[str] = []

    def reaches(self, path: str) -> bool:
        return within_any(path, (*self.writable, *self.readable))

    def hide(self, paths: Sequence[str]) -> None:
        """Hide those of `paths` that lie outside the workspace, whose own rules hide the rest."""
        self._hidden = [path for path in paths if not within(path, self.writable[0])]

    def also_known_as(self, path: str) -> None:
        """Make a spelling of the workspace that goes through links work for commands too."""
        links = dict(self.links)
        resolve(path, links)
        self.links = links

    def guards(self) -> Guards:
        """Those outside the workspace."""
        return Guards(list(filter(_is_real, self._hidden)), protected=list(self._host_files))


def _is_real(path: str) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == path
