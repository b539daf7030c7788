"""The folders that the programs on PATH need."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from ..._fs.ctimes import ctime_at
from ..._fs.paths import within, within_any
from ..._sandbox.system import SYSTEM

# A folder with one of these is a toolchain and nothing else.
_MARKS = ("pyvenv.cfg", "conda-meta", "shims", "jmods", "pkg/tool")
_HOMES = ("JAVA_HOME", "GOROOT", "M2_HOME", "MAVEN_HOME", "CONDA_PREFIX", "DOTNET_ROOT", "GEM_HOME")
_STANDARD_LIBRARIES = ("lib/python3*/os.py", "lib/node_modules/npm", "lib/ruby")
_SUPPORT = ("lib", "lib64", "libexec", "include", "share")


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
