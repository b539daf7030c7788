"""Shares the user's package caches with commands, which can't change them.

Only the folders that hold packages are shown, never the configuration and credentials beside them.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..._core.deadline import Deadline
from ..._fs.folder import Folder
from ..._fs.paths import resolve, within
from ..._sandbox.backends.base import Feature
from ..._sandbox.levels import Confinement
from ..._sandbox.spec import SandboxSpec
from ..._sandbox.system import SYSTEM
from ..notes import ResultNotes
from ..request import CommandRequest
from . import mirrors


@dataclass(frozen=True)
class _Cache:
    tool: str
    variable: str  # that names the tool's folder, for the user and for commands
    usual: str  # where that folder is otherwise
    parts: tuple[str, ...] = ()  # those that hold packages, if not all of it does
    works_read_only: bool = True

    @property
    def in_home(self) -> str:
        """The folder in a command's home that links to the parts."""
        return f".{self.variable.lower()}"

    def folder(self) -> str:
        named = os.environ.get(self.variable) or os.environ.get(self.variable.upper())
        cache_home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        go_path = os.environ.get("GOPATH", "").split(":")[0] or "~/go"
        usual = self.usual.format(cache=cache_home, go=go_path)
        return _real(named or usual)

    def has_packages(self) -> bool:
        return any(os.path.isdir(f"{self.folder()}/{part}") for part in self.parts or ["."])


_NPM = _Cache("npm", "npm_config_cache", "~/.npm", ("_cacache",), works_read_only=False)
_CARGO = _Cache("cargo", "CARGO_HOME", "~/.cargo", ("registry", "git"))
_CACHES = (
    # pip builds wheels in its cache, and fails if it can't.
    _Cache("pip", "PIP_CACHE_DIR", "{cache}/pip", ("http", "http-v2", "wheels"), False),
    _Cache("uv", "UV_CACHE_DIR", "{cache}/uv", works_read_only=False),
    _NPM,
    _CARGO,
    _Cache("go", "GOMODCACHE", "{go}/pkg/mod"),
)
_MAVEN = "~/.m2/repository"


def share(
    spec: SandboxSpec, request: CommandRequest, notes: ResultNotes, can_download: bool
) -> None:
    """Point the tools at the caches.

    Where there are no overlays, a cache is read-only, which would make every download fail. So
    there a conversation has caches of its own from its first command that can download.
    """
    confinement = request.confinement
    has_overlays, is_confined = map(confinement.has, (Feature.OWN_ROOT, Feature.CONFINEMENT))
    if _mark(spec, "knows-mirrors"):
        visible = (*SYSTEM, *spec.readable, *spec.writable) if is_confined else ("/",)
        mirrors.copy_to(f"{spec.scratch}/home", [".cargo", _CARGO.in_home], visible)
    if can_download and not has_overlays:
        _mark(spec, "has-own-caches")
    if not is_confined:
        return
    notes.after(partial(_notes_on_empty_caches, spec, confinement, _wanted(spec)))
    if os.path.exists(f"{spec.scratch}/has-own-caches"):
        return
    for cache in _CACHES:
        if has_overlays or cache.works_read_only:
            spec.caches += _share(spec, cache)
    spec.caches += _share_maven(spec)
    if has_overlays:
        spec.environment.setdefault("UV_LINK_MODE", "copy")  # links can't cross mounts
    else:
        spec.caches += _share_npm_without_overlay(spec, request.deadline)


def _wanted(spec: SandboxSpec) -> dict[str, str]:
    """The user's cache for each tool that the command names, unless `env` has chosen another."""
    words = set(re.findall(r"[a-z]+", " ".join(spec.argv)))
    named = [cache for cache in _CACHES if cache.tool in words and cache.has_packages()]
    folders = {each.tool: each.folder() for each in named if each.variable not in spec.environment}
    folders["mvn"] = _real(_MAVEN)
    return {tool: top for tool, top in folders.items() if tool in words and _can_share(spec, top)}


def _notes_on_empty_caches(
    spec: SandboxSpec, confinement: Confinement, wanted: dict[str, str], finished: bool
) -> Iterator[str]:
    """Afterwards, since only then is it known whether an overlay could be mounted."""
    for tool, top in wanted.items():
        parts = (part for part in spec.caches if within(part, top))
        serves = any(confinement.shows_cache(spec.scratch, part) for part in parts)
        if not serves and _mark(spec, f"knows-of-empty-{tool}-cache"):
            yield (
                f"the user's {tool} cache can't be shared here, so this conversation's began "
                "empty; what it lacks must be downloaded (setting: allow_hosts)"
            )


def _mark(spec: SandboxSpec, name: str) -> bool:
    """Note something about the scratch folder. Returns whether it is news."""
    try:
        Path(spec.scratch, name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _share(spec: SandboxSpec, cache: _Cache) -> list[str]:
    top = cache.folder()
    if cache.variable in spec.environment or not os.path.isdir(top):  # the first, through `env`
        return []
    if not cache.parts:
        if _can_share(spec, top):
            spec.environment[cache.variable] = top
            return [top]
        return []
    parts = {name: _real(f"{top}/{name}") for name in cache.parts}
    parts = {name: path for name, path in parts.items() if _can_share(spec, path)}
    if parts:
        _link(f"{spec.scratch}/home", cache.in_home, parts)
        spec.environment[cache.variable] = f"{spec.view.home}/{cache.in_home}"
    return list(parts.values())


def _share_npm_without_overlay(spec: SandboxSpec, deadline: Deadline) -> list[str]:
    """npm rewrites its index whenever it reads it, so it gets a copy, once a command names it."""
    cache, own = _real(f"{_NPM.folder()}/_cacache"), f"{spec.scratch}/home/{_NPM.in_home}"
    if _NPM.variable in spec.environment or not _can_share(spec, f"{cache}/index-v5"):
        return []
    if not os.path.lexists(own):
        if not re.search(r"\bnp[mx]\b", " ".join(spec.argv)):
            return []

        def copy(source: str, target: str) -> None:
            deadline.check()
            with suppress(FileNotFoundError):  # the user's own npm is at work
                shutil.copyfile(source, target)

        # Made where no job can plant a link, and then moved.
        with tempfile.TemporaryDirectory(dir=spec.scratch) as stage, suppress(OSError):
            shutil.copytree(
                f"{cache}/index-v5", f"{stage}/new/_cacache/index-v5", copy_function=copy
            )
            os.symlink(f"{cache}/content-v2", f"{stage}/new/_cacache/content-v2")
            os.rename(f"{stage}/new", own)
    spec.environment[_NPM.variable] = f"{spec.view.home}/{_NPM.in_home}"
    return [f"{cache}/content-v2"]


def _share_maven(spec: SandboxSpec) -> list[str]:
    folder = _real(_MAVEN)
    if not _can_share(spec, folder) or len(folder.split()) > 1:  # mvn splits its options
        return []
    # Maven trusts a file only if it came from a repository that is configured now, and the
    # user's mirrors are in settings.xml, with their passwords.
    untracked = "-Daether.enhancedLocalRepository.trackingFilename=_toolkeep.repositories"
    options = spec.environment.get("MAVEN_OPTS", "")
    spec.environment["MAVEN_OPTS"] = f"-Dmaven.repo.local={folder} {untracked} {options}"
    return [folder]


def _can_share(spec: SandboxSpec, folder: str) -> bool:
    """Not what commands can write anyway, nor a folder around the workspace or the user's home."""
    if not os.path.isdir(folder) or any(within(folder, place) for place in spec.writable):
        return False
    return not any(within(place, folder) for place in (_real("~"), spec.scratch, *spec.writable))


def _real(path: str) -> str:
    return resolve(os.path.abspath(os.path.expanduser(path)), {})


def _link(home: str, name: str, parts: dict[str, str]) -> None:
    missing = [part for part in parts if not os.path.islink(f"{home}/{name}/{part}")]
    for part in missing:
        with suppress(OSError), Folder.at(home) as folder:  # a command may have put something there
            folder.link(f"{name}/{part}", parts[part])
