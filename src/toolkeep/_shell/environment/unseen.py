"""Tells the model of changes to the home folder that it would take for the user's."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..._core.notes import listed
from ..._sandbox.spec import SandboxSpec
from .layers import HOLD_INSTALLS

INSTALLS = re.compile(r"\b((un)?install|add|remove|sync|update|upgrade|create|i -g)\b")
_OF_TOOLS = ("go", "snap", "sdk")  # folders without a dot that are nobody's work
_OF_THE_SHELL = re.compile(r"\.(bashrc|zshrc|zshenv|\w*profile)")
_MAX_FOLDERS = 500
_MADE_UNASKED = ("__pycache__", ".tools")  # pnpm fetches the version of itself that a project names


def new_files(spec: SandboxSpec, home: str) -> Iterator[str]:
    """Those at the top of the home. Each is named once."""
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


class Installs:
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
