"""Lends the user's package caches to commands, which can't change them.

Only the folders that hold packages are shown, never the configuration and credentials beside them.
"""

import json
import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .hooks import CommandSetup
from .paths import within

_USER_INFO = re.compile(r"://[^/]*@")


@dataclass(frozen=True)
class _Cache:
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
        return os.path.realpath(os.path.expanduser(named or usual))


_CARGO = _Cache("CARGO_HOME", "~/.cargo", ("registry", "git"))
_CACHES = (
    _Cache("PIP_CACHE_DIR", "{cache}/pip", ("http", "http-v2", "wheels")),
    _Cache("UV_CACHE_DIR", "{cache}/uv", works_read_only=False),
    _Cache("npm_config_cache", "~/.npm", ("_cacache",)),
    _CARGO,
    _Cache("GOMODCACHE", "{go}/pkg/mod"),
)


def lend(setup: CommandSetup, can_download: bool) -> tuple[str, ...]:
    """Point the tools at the caches, and return the folders that the back end must overlay.

    Where there are no overlays, a cache is read-only, which would make every download fail. So
    there a command that can download starts with empty caches instead.
    """
    has_overlays = setup.backend.has_overlays
    if not setup.backend.confines or (can_download and not has_overlays):
        return ()
    lent: list[str] = []
    for cache in _CACHES:
        if has_overlays or cache.works_read_only:
            lent += _lend(setup, cache)
    lent += _lend_maven(setup)
    _name_cargo_mirrors(setup)
    if has_overlays:
        setup.environment.setdefault("UV_LINK_MODE", "copy")  # links can't cross mounts
        return tuple(lent)
    setup.readable += lent
    return ()


def _lend(setup: CommandSetup, cache: _Cache) -> list[str]:
    top = cache.folder()
    if not cache.parts:
        if _is_lendable(setup, top):
            setup.environment[cache.variable] = top
            return [top]
        return []
    parts = {name: os.path.realpath(f"{top}/{name}") for name in cache.parts}
    parts = {name: path for name, path in parts.items() if _is_lendable(setup, path)}
    if parts:
        _link(f"{setup.scratch}/home", cache.in_home, parts)
        setup.environment[cache.variable] = f"{setup.view.home}/{cache.in_home}"
    return list(parts.values())


def _lend_maven(setup: CommandSetup) -> list[str]:
    folder = os.path.realpath(os.path.expanduser("~/.m2/repository"))
    if not _is_lendable(setup, folder) or len(folder.split()) > 1:  # mvn splits its options
        return []
    # Maven trusts a file only if it came from a repository that is configured now, and the
    # user's mirrors are in settings.xml, with their passwords.
    untracked = "-Daether.enhancedLocalRepository.trackingFilename=_toolkeep.repositories"
    options = setup.environment.get("MAVEN_OPTS", "")
    setup.environment["MAVEN_OPTS"] = f"-Dmaven.repo.local={folder} {untracked} {options}"
    return [folder]


def _name_cargo_mirrors(setup: CommandSetup) -> None:
    """Cargo files a crate under the address that it came from, so it must know the user's."""
    copy = f"{setup.scratch}/settings/cargo.toml"
    if _CARGO.variable not in setup.environment or os.path.exists(copy):
        return
    lines = []
    with suppress(OSError, ValueError, AttributeError):  # which cargo itself would report
        config = tomllib.loads(Path(_CARGO.folder(), "config.toml").read_text("utf-8"))
        for table in ("source", "registries"):
            for name, entry in config.get(table, {}).items():
                lines.append(f"[{table}.{_toml(name)}]")
                for key in entry.keys() & {"replace-with", "registry", "index"}:
                    lines.append(f"{key} = {_toml(_USER_INFO.sub('://', str(entry[key])))}")
    Path(copy).write_text("\n".join(lines), "utf-8")
    if lines:
        links = {"config.toml": f"{setup.view.settings}/cargo.toml"}
        _link(f"{setup.scratch}/home", _CARGO.in_home, links)


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _is_lendable(setup: CommandSetup, folder: str) -> bool:
    """Not what commands can write anyway, nor a folder around the workspace or the user's home."""
    precious = [os.path.realpath(os.path.expanduser("~")), setup.scratch, *setup.writable]
    return (
        os.path.isdir(folder)
        and not any(within(folder, place) for place in setup.writable)
        and not any(within(place, folder) for place in precious)
    )


def _link(home: str, name: str, parts: dict[str, str]) -> None:
    """Commands can plant links in their home, so none is followed."""
    with suppress(FileExistsError):
        os.mkdir(f"{home}/{name}")
    with suppress(OSError):
        fd = os.open(f"{home}/{name}", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for part in parts.keys() - os.listdir(fd):
                os.symlink(parts[part], part, dir_fd=fd)
        finally:
            os.close(fd)
