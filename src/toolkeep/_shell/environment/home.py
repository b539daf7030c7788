"""The user's home folder, as a command finds it.

It has its real path. In it, the places where tools keep programs and packages show through, and
nothing else does. Whatever a command writes there goes to a layer of its own, and the model is
told of changes that it would take for the user's.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..._config.settings import ShellSettings
from ..._core.notes import listed
from ..._fs.folder import Folder
from ..._fs.paths import is_below, within_any
from ..._sandbox.backends.base import Feature
from ..._sandbox.backends.full import overlay_of
from ..._sandbox.spec import Home, SandboxSpec
from ..hidden.secrets import WorkspaceSecrets
from ..notes import ResultNotes
from ..request import CommandRequest
from . import places, tool_settings
from .layers import HOLD_INSTALLS, Layer, drop_outdated, layers_folder
from .shown import Question, Shown

_PROXY_VARIABLE = re.compile(r"(?!GOPROXY).*proxy", re.IGNORECASE)
_OF_ONE_COMMAND = ("PWD", "TMPDIR", "TERM", "PAGER")

_INSTALLS = re.compile(r"\b((un)?install|add|remove|sync|update|upgrade|create|i -g)\b")
_OF_TOOLS = ("go", "snap", "sdk")  # folders without a dot that are nobody's work
_OF_THE_SHELL = re.compile(r"\.(bashrc|zshrc|zshenv|\w*profile)")
_MAX_FOLDERS = 500
_MADE_UNASKED = ("__pycache__", ".tools")  # pnpm fetches the version of itself that a project names


class UserHome:
    """One workspace's."""

    def __init__(self, settings: ShellSettings, secrets: WorkspaceSecrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._shown: Shown | None = None
        self._variables: tuple[dict[str, str], dict[str, str]] = {}, {}  # as given, and as kept

    def without_credentials(self, variables: dict[str, str]) -> dict[str, str]:
        """Where a variable is nothing but a credential, it goes."""
        given, kept = self._variables
        if given != variables:
            values = {name: self._kept_of(name, value) for name, value in variables.items()}
            kept = {name: value for name, value in values.items() if value is not None}
            self._variables = variables, kept
        return dict(kept)

    def _kept_of(self, name: str, value: str) -> str | None:
        if _PROXY_VARIABLE.fullmatch(name) and not self._settings.network:
            return None
        if name == "PATH" or not value:
            return value
        return tool_settings.variable(name, value, self._secrets)

    def provide(
        self, spec: SandboxSpec, request: CommandRequest, layer: Layer, notes: ResultNotes
    ) -> list[str]:
        """It adds to the spec, and returns the files among the user's programs to hide."""
        variables, home = spec.environment, os.path.normpath(os.path.expanduser("~"))
        if request.confinement.level == "off":
            variables.setdefault("HOME", home)
            return []
        shown = self._find(spec, request, home)
        spec.readable += shown.readable
        spec.links = {**spec.links, **shown.links}
        if shown.asked.has_private_folders and shown.home:
            _provide_copy(spec, shown, request, layer, notes)
        else:
            _provide_elsewhere(spec, shown)
        return [
            path for path in (*shown.secrets, *shown.may_have_secrets) if self._hides(path, shown)
        ]

    def _hides(self, path: str, shown: Shown) -> bool:
        file = self._secrets.file(path)
        if path in shown.secrets:
            return not (file and file.is_unchanged)
        return bool(file and any(each.is_recognised and each.name for each in file.secrets))

    def _find(self, spec: SandboxSpec, request: CommandRequest, home: str) -> Shown:
        settings, shown = self._settings, self._shown
        asked = Question(
            home,
            {name: text for name, text in spec.environment.items() if name not in _OF_ONE_COMMAND},
            tuple(spec.readable),
            tuple(spec.writable),
            request.confinement.has(Feature.PRIVATE_FOLDERS),
            settings.project_env,
            request.any_program,
        )
        if not (shown and shown.asked == asked and shown.is_current()):
            read = partial(tool_settings.read, secrets=self._secrets, keeps_proxy=settings.network)
            self._shown = shown = Shown(asked, read)
        return shown


def _provide_copy(
    spec: SandboxSpec, shown: Shown, request: CommandRequest, layer: Layer, notes: ResultNotes
) -> None:
    variables, home = spec.environment, shown.asked.home
    variables.setdefault("HOME", home)
    if not request.any_program:
        variables["PATH"] = _without_writable(variables["PATH"], shown.private, spec.readable)
    path = _take_layer(spec, request, layer, notes)
    spec.home = Home(path, shown.private, shown.programs, shown.stores)
    has_overlays = request.confinement.has(Feature.OWN_ROOT)
    upper = partial(_upper, spec.home, has_overlays)
    if not layer.filled_for:
        for folder in spec.home.shown:
            drop_outdated(upper(folder), folder)
    if layer.filled_for != (state := (shown, spec.scratch, path)):
        _fill(spec, shown)
        layer.filled_for = state
    for name, (copy, _) in _copies(shown).items():
        variables[name] = f"{spec.view.settings}/{copy}"
    if shown.home and shown.home in shown.private:
        notes.after(lambda finished: _new_files(spec, str(shown.home)))
    if _INSTALLS.search(request.text):
        uppers = {path: upper(path) for path in shown.programs}
        uppers |= {path: spec.home.own(path) for path in shown.absent_programs}
        notes.after(_Installs(uppers, home, layer.keep).notes)


def _take_layer(
    spec: SandboxSpec, request: CommandRequest, layer: Layer, notes: ResultNotes
) -> str:
    """In the scratch folder, if no other place is safe from commands."""

    def give_back(finished: bool) -> tuple[()]:
        if finished:
            layer.give_back()
        return ()

    confinement = request.confinement
    if not within_any(layers_folder(), spec.writable):
        with suppress(OSError):
            owner = spec.workspace, request.conversation[0], confinement.level
            path = layer.take(owner, is_exclusive=confinement.has(Feature.OWN_ROOT))
            notes.after(give_back)
            return path
    os.makedirs(path := f"{spec.scratch}/layer", exist_ok=True)
    return path


def _upper(home: Home, has_overlays: bool, folder: str) -> str:
    """Where commands' changes to a folder that shows through lie."""
    return f"{overlay_of(home.layer, folder)}/upper" if has_overlays else home.own(folder)


def _fill(spec: SandboxSpec, shown: Shown) -> None:
    """Make the private folders, and put the user's settings there."""
    with Folder.at(spec.home.layer) as layer:
        for path in shown.private:
            layer.folder(f"own{path}", create=True).close()
    with Folder.at(f"{spec.scratch}/settings") as settings:
        for name, content in _copies(shown).values():
            settings.write(name, content)
    for path in shown.places.of(places.SETTINGS):
        write_in_home(spec, path, shown.files[path].content if path in shown.files else None)


def _copies(shown: Shown) -> dict[str, tuple[str, bytes]]:
    """By variable. A file that one names may lie anywhere, so its copy gets another path."""
    return {
        name: (f"{name}{Path(path).suffix}", shown.files[path].content)
        for name, path in shown.places.moved(places.SETTINGS)
        if path in shown.files
    }


def write_in_home(spec: SandboxSpec, path: str, content: bytes | None) -> None:
    """Once for each content, so that a command's own change to the file lasts until the user's.
    None stands for a file that the user doesn't have."""
    home, above = spec.home, os.path.realpath(os.path.dirname(path))
    path = f"{above}/{os.path.basename(path)}"
    if not is_below(path, home.private) or within_any(path, home.shown):
        return
    stamp = f"written/{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
    own = os.path.relpath(home.own(path), home.layer)
    with suppress(OSError), Folder.at(home.layer) as layer:  # a command may have blocked the way
        if content is None:
            for name in (stamp, own) if layer.status(stamp) else ():
                layer.remove(name)
        elif layer.read(stamp) != hashlib.sha256(content).digest() or not layer.status(own):
            layer.write(own, content)
            layer.write(stamp, hashlib.sha256(content).digest())


def _provide_elsewhere(spec: SandboxSpec, shown: Shown) -> None:
    """The home is the conversation's own folder, with links to the user's programs."""
    spec.environment.setdefault("HOME", spec.view.home)
    with Folder.at(f"{spec.scratch}/home") as own:
        for path in (*shown.programs, *shown.files):
            name = path.removeprefix(f"{shown.asked.home}/")
            with suppress(OSError):
                if name == path or own.status(name):
                    continue
                if path in shown.files:
                    own.write(name, shown.files[path].content)
                else:
                    own.link(name, path)


def _without_writable(path: str, private: Sequence[str], readable: Sequence[str]) -> str:
    real = {entry: os.path.realpath(entry) for entry in path.split(":")}
    return ":".join(
        entry
        for entry, at in real.items()
        if within_any(at, readable) or not within_any(at, private)
    )


def _new_files(spec: SandboxSpec, home: str) -> Iterator[str]:
    """A note on those at the top of the home. Each is named once."""
    told = Path(spec.scratch, "told-of-home")
    paths = (*spec.writable, *spec.readable, *spec.home.shown, *spec.links, *spec.links.values())
    known = {*_OF_TOOLS, *(name for path in paths for name in path.split("/"))}
    with suppress(OSError):
        known.update(os.fsdecode(told.read_bytes()).split("\0") if told.exists() else ())
        names = os.listdir(spec.home.own(home))
        for_people = (name for name in names if name[0] != "." or _OF_THE_SHELL.fullmatch(name))
        if new := [name for name in for_people if name not in known]:
            with told.open("ab") as file:
                file.write(os.fsencode("".join(f"\0{name}" for name in new)))
            yield (
                f"sandbox: the user can't see {listed(f'~/{name}' for name in new)}, since "
                "commands have a copy of the home folder. Put what is for the user in the workspace"
            )


class _Installs:
    """What one command installs among the user's programs."""

    def __init__(self, uppers: Mapping[str, str], home: str, on_change: Callable[[], None]) -> None:
        """`uppers` are where the changes to each folder of programs lie."""
        self._uppers, self._home, self._on_change = uppers, home, on_change
        self._before = dict(self._folders())

    def notes(self, finished: bool) -> Iterator[str]:
        if not finished:
            return
        changed = [path for path, names in self._folders() if names != self._before.get(path, [])]
        if changed:
            self._on_change()
            path = min(changed, key=len).replace(f"{self._home}/", "~/", 1)
            yield (
                f"sandbox: the user's own {path} is unchanged, since commands have a copy of the "
                "home folder. If the user needs this too, tell them what to run"
            )

    def _folders(self) -> Iterator[tuple[str, list[str]]]:
        """Those that hold programs or packages, each with what commands have put there."""
        pending = list(self._uppers.items())
        for count, (seen, upper) in enumerate(pending):
            with suppress(OSError), os.scandir(upper) as found:
                entries = [entry for entry in found if entry.name not in _MADE_UNASKED]
                folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
                if os.path.basename(seen) in HOLD_INSTALLS:
                    # Python adds its bytecode to the folder of a package that is the user's.
                    old = [each for each in folders if os.path.lexists(f"{seen}/{each.name}")]
                    yield seen, sorted(entry.name for entry in {*entries} - {*old})
                elif count < _MAX_FOLDERS:
                    pending += ((f"{seen}/{each.name}", each.path) for each in folders)
