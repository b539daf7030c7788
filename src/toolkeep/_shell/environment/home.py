"""The user's home folder, as a command finds it.

It has its real path. In it, the places where tools keep programs and packages show through, and
nothing else does. Whatever a command writes there goes to a layer of its own.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from ..._config.settings import ShellSettings
from ..._fs.ctimes import version_at
from ..._fs.folder import Folder
from ..._fs.paths import is_below, resolve, within
from ..._policy.secrets import formats
from ..._policy.secrets.kinds import MAX_KEY_BYTES
from ..._sandbox.backends.base import Feature
from ..._sandbox.backends.full import overlay_of
from ..._sandbox.spec import Home, SandboxSpec
from ..hidden.secrets import WorkspaceSecrets
from ..notes import ResultNotes
from ..request import CommandRequest
from . import places, tool_settings, unseen
from .layers import Layer, drop_outdated, layers_folder
from .places import Places
from .tool_settings import ToolSettings
from .toolchains import toolchains

_PROXY_VARIABLE = re.compile(r".*proxy", re.IGNORECASE)


class UserHome:
    """One workspace's."""

    def __init__(self, settings: ShellSettings, secrets: WorkspaceSecrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._read: dict[str, tuple[object, ToolSettings | None]] = {}  # by path, with its version

    def without_credentials(self, variables: dict[str, str]) -> dict[str, str]:
        """Where a variable is nothing but a credential, it goes."""
        kept: dict[str, str] = {}
        for name, value in variables.items():
            if _PROXY_VARIABLE.fullmatch(name) and name != "GOPROXY" and not self._settings.network:
                continue
            with suppress(ValueError):
                content = os.fsencode(value)
                if name != "PATH":
                    content = self._secrets.without_credentials(content, formats.single(name), name)
                kept |= {name: os.fsdecode(content)} if content or not value else {}
        return kept

    def provide(
        self, spec: SandboxSpec, request: CommandRequest, layer: Layer, notes: ResultNotes
    ) -> None:
        """It adds to the spec."""
        variables, confinement = spec.environment, request.confinement
        home = os.path.normpath(os.path.expanduser("~"))
        if confinement.level == "off":
            variables.setdefault("HOME", home)
            return
        found = Places(variables, home)
        files = self._settings_files(found, spec.writable)
        values = [*variables.items(), *(each for file in files.values() for each in file.values)]
        programs = [*found.of(places.PROGRAMS), *toolchains(variables, tuple(spec.writable))]
        stores = [*found.of(places.STORES), *_named(places.NAMES_A_STORE, values, found)]
        folders = _Folders(spec, home)
        spec.readable += folders.shareable(
            filter(_is_public, _named(places.NAMES_A_FILE, values, found))
        )
        programs = folders.shareable(programs)
        stores = folders.shareable(stores) if self._settings.project_env else []
        if not (confinement.has(Feature.PRIVATE_FOLDERS) and folders.home):
            spec.readable += programs
            self._provide_elsewhere(spec, home, [*programs], files)
            return
        private = folders.private([home, *found.bases.values()])
        # Under an allow list, a program that a command planted would pass for a listed one.
        own = [each for each in programs if is_below(each, private) and request.any_program]
        own = _outermost(filter(os.path.isdir, own))
        stores = [
            each for each in _outermost(filter(os.path.isdir, stores)) if not _inside(each, own)
        ]
        own = [each for each in own if not is_below(each, stores)]
        spec.readable += [each for each in programs if not _inside(each, [*own, *stores])]
        if not request.any_program:
            variables["PATH"] = _without_writable(variables["PATH"], private, spec.readable)
        spec.home = Home(self._layer(spec, request, layer, notes), private, own, stores)
        variables.setdefault("HOME", home)
        _prepare(spec, has_overlays := confinement.has(Feature.OWN_ROOT))
        self._write(spec, found, _with_pnpm_store(files, found))
        if folders.home in private:
            notes.after(lambda finished: unseen.new_files(spec, str(folders.home)))
        if unseen.INSTALLS.search(request.text):
            uppers = {path: _upper(spec.home, path, has_overlays) for path in own}
            notes.after(unseen.Installs(uppers, home).notes)

    def _layer(
        self, spec: SandboxSpec, request: CommandRequest, layer: Layer, notes: ResultNotes
    ) -> str:
        """In the scratch folder, if no other place is safe from commands."""
        confinement = request.confinement
        if not _inside(layers_folder(), spec.writable):
            with suppress(OSError):
                owner = spec.workspace, request.conversation[0], confinement.level
                path = layer.take(owner, is_exclusive=confinement.has(Feature.OWN_ROOT))
                notes.after(lambda finished: _give_back(layer) if finished else ())
                return path
        os.makedirs(path := f"{spec.scratch}/layer", exist_ok=True)
        return path

    def _settings_files(self, found: Places, writable: Sequence[str]) -> dict[str, ToolSettings]:
        files = {}
        for path in found.of(places.SETTINGS):
            if (version := version_at(path)) and not _is_commands(path, writable):
                if self._read.get(path, (None,))[0] != version:
                    file = tool_settings.read(
                        path, self._secrets, keeps_proxy=self._settings.network
                    )
                    self._read[path] = version, file
                if file := self._read[path][1]:
                    files[path] = file
        return files

    def _write(self, spec: SandboxSpec, found: Places, files: dict[str, ToolSettings]) -> None:
        """A file that a variable names may lie anywhere, so its copy gets another path."""
        for name, path in found.moved(places.SETTINGS):
            if file := files.pop(os.path.normpath(found.expanded(path)), None):
                copy = f"{name}-{hashlib.sha256(file.content).hexdigest()[:8]}{Path(path).suffix}"
                with Folder.at(f"{spec.scratch}/settings") as settings:
                    if not settings.status(copy):
                        settings.write(copy, file.content)
                spec.environment[name] = f"{spec.view.settings}/{copy}"
        for path, file in files.items():
            write_in_home(spec, path, file.content)

    def _provide_elsewhere(
        self, spec: SandboxSpec, home: str, programs: list[str], files: dict[str, ToolSettings]
    ) -> None:
        """The home is the conversation's own folder, with links to the user's programs."""
        spec.environment.setdefault("HOME", spec.view.home)
        with Folder.at(f"{spec.scratch}/home") as own:
            for path in (*programs, *files):
                name = path.removeprefix(f"{home}/")
                with suppress(OSError):
                    if name != path and not own.status(name):
                        own.write(name, files[path].content) if path in files else own.link(
                            name, path
                        )


class _Folders:
    """Judges what may be shown. It notes the links on the way in the spec."""

    def __init__(self, spec: SandboxSpec, home: str) -> None:
        self._spec, self._links = spec, dict(spec.links)
        spec.links = self._links
        real = resolve(home, self._links) if home.startswith("/") else "/"
        self.home = real if real != "/" and os.path.isdir(real) else None
        self._precious = [real, spec.scratch, layers_folder(), *spec.writable]

    def shareable(self, paths: Iterable[str]) -> list[str]:
        """Not what commands can write or have named, nor a folder around what is private."""
        found = []
        for path in dict.fromkeys(filter(os.path.exists, paths)):
            links: dict[str, str] = {}
            real = resolve(path, links)
            is_commands = any(_inside(each, self._spec.writable) for each in (real, *links))
            if not (is_commands or any(within(place, real) for place in self._precious)):
                self._links |= links
                found.append(real)
        return found

    def private(self, paths: Iterable[str]) -> list[str]:
        """Unless the user has opened them."""
        opened = [*self._spec.writable, *self._spec.readable]
        paths = (path for path in paths if not _is_commands(path, self._spec.writable))
        real = (resolve(path, self._links) for path in paths)
        return _outermost(path for path in real if not _inside(path, opened) and path != "/")


def write_in_home(spec: SandboxSpec, path: str, content: bytes) -> None:
    """Once for each content, so that a command's own change to the file lasts until the user's."""
    home, above = spec.home, os.path.realpath(os.path.dirname(path))
    path = f"{above}/{os.path.basename(path)}"
    if not is_below(path, home.private) or _inside(path, home.shown):
        return
    stamp = f"written/{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
    digest, own = hashlib.sha256(content).digest(), os.path.relpath(home.own(path), home.layer)
    with suppress(OSError), Folder.at(home.layer) as layer:  # a command may have blocked the way
        if layer.read(stamp) != digest or not layer.status(own):
            layer.write(own, content)
            layer.write(stamp, digest)


def _prepare(spec: SandboxSpec, has_overlays: bool) -> None:
    home, seen = spec.home, Path(spec.scratch, f"has-{os.path.basename(spec.home.layer)}")
    for path in home.private:
        if not os.path.isdir(home.own(path)):
            with Folder.at(home.layer) as layer:
                layer.folder(f"own{path}", create=True).close()
    if not seen.exists():
        seen.touch()
        for path in home.shown:
            drop_outdated(_upper(home, path, has_overlays), path)


def _upper(home: Home, folder: str, has_overlays: bool) -> str:
    """Where commands' changes to a folder that shows through lie."""
    return f"{overlay_of(home.layer, folder)}/upper" if has_overlays else home.own(folder)


def _with_pnpm_store(files: dict[str, ToolSettings], found: Places) -> dict[str, ToolSettings]:
    """pnpm takes another store if it can't link from the usual one, and then starts afresh."""
    if any(
        re.fullmatch("store-?dir", name, re.I) for file in files.values() for name, _ in file.values
    ):
        return files
    store = f"{next(found.of('PNPM_HOME={data}/pnpm'))}/store"
    lines = {"rc": f"store-dir={store}", "config.yaml": f"storeDir: {json.dumps(store)}"}
    for name, line in lines.items():
        path = f"{found.bases['config']}/pnpm/{name}"
        file = files.get(path, ToolSettings(b"", ()))
        files[path] = replace(file, content=file.content + os.fsencode(f"\n{line}\n"))
    return files


def _named(
    keys: re.Pattern[str], values: Iterable[tuple[str, str]], found: Places
) -> Iterator[str]:
    for name, value in values:
        for word in (value, *value.split(), *value.split(":")) if keys.fullmatch(name) else ():
            path = found.expanded(unquote(word[7:]) if word.startswith("file:///") else word)
            if path.startswith("/") and not path.startswith("//"):
                yield (path := os.path.normpath(path))
                if path.endswith("/simple"):  # an index in a folder, with its files beside it
                    yield from (f"{os.path.dirname(path)}/{name}" for name in ("files", "packages"))


def _is_public(path: str) -> bool:
    """A bundle of certificates can hold a key too."""
    with suppress(OSError), open(path, "rb") as file:
        return os.path.getsize(path) > 8 * MAX_KEY_BYTES or b"PRIVATE KEY" not in file.read()
    return os.path.isdir(path)


def _give_back(layer: Layer) -> tuple[()]:
    layer.give_back()
    return ()


def _without_writable(path: str, private: Sequence[str], readable: Sequence[str]) -> str:
    real = {entry: os.path.realpath(entry) for entry in path.split(":")}
    return ":".join(
        entry for entry, at in real.items() if _inside(at, readable) or not _inside(at, private)
    )


def _is_commands(path: str, writable: Sequence[str]) -> bool:
    links: dict[str, str] = {}
    return any(_inside(each, writable) for each in (resolve(path, links), *links))


def _inside(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def _outermost(paths: Iterable[str]) -> list[str]:
    unique = set(paths)
    return sorted(path for path in unique if not is_below(path, unique))
