"""Runs a workspace's commands at the best level of confinement to be had."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._config.settings import ShellSettings
from .._core.errors import ConfigError, ToolError
from .._core.signals import lasting_lock
from .._files.tree import Tree
from . import git, selftest, walls
from .capture import Capture
from .hints import hint
from .process import LaunchError, launch
from .scratch import Scratch
from .survey import Guarded, WorkspaceSurvey
from .toolchains import environment, toolchains, within

MAX_USERS = 1024  # beyond these, the one who has been idle longest loses caches and scratch files


@dataclass(frozen=True)
class Confinement:
    level: str  # "full", "basic", "off" or "wrapper"
    shortfall: str | None = None  # why it is less than was asked for

    @classmethod
    def available(cls, settings: ShellSettings) -> "Confinement":
        if settings.wrapper or settings.sandbox == "off":
            return cls("wrapper" if settings.wrapper else "off")
        abi = selftest.landlock_abi()
        full = selftest.verdict("full", abi)
        if full.holds:
            return cls("full")
        level = "basic" if selftest.verdict("basic", abi).holds else "off"
        shortfall = (
            f'this machine can\'t give sandbox = "{settings.sandbox}" ({full.reason}); '
            f'the most it can give is sandbox = "{level}"'
        )
        return cls(level, None if level == settings.sandbox else shortfall)


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. `str()` gives the text that `shell_exec` returns."""

    exit_code: int
    stdout: str
    stderr: str
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"exit_code: {self.exit_code}\n{_streams(self.stdout, self.stderr, self.notes)}"


def _streams(stdout: str, stderr: str, notes: Sequence[str] = ()) -> str:
    return with_notes(f"stdout:\n{stdout}\nstderr:\n{stderr}", notes)


def with_notes(text: str, notes: Sequence[str]) -> str:
    gap = "\n" if notes and text and not text.endswith("\n") else ""
    return text + gap + "\n".join(f"[{note}]" for note in notes)


def _is_real(path: str) -> bool:
    return os.path.realpath(path) == path


class Shell:
    def __init__(self, tree: Tree, settings: ShellSettings, host_files: Sequence[str]) -> None:
        """`host_files` are the host's code and config, which no `writable` folder opens."""
        self._tree = tree
        self._settings = settings
        self._links: dict[str, str] = {}
        readable = [walls.resolve(path, self._links) for path in settings.readable]
        writable = [walls.resolve(path, self._links) for path in settings.writable]
        # What lies in a writable folder is open already, and a command could swap it for a link.
        tops = tuple(f"{top}/" for top in (tree.root, *writable))
        if link := next((link for link in self._links if link.startswith(tops)), None):
            raise ConfigError(
                f"a readable or writable folder goes through the link {link}, which a command "
                "could have changed; name the real folder"
            )
        self._readable = tuple(path for path in readable if not path.startswith(tops))
        self._writable = (tree.root, *(path for path in writable if not path.startswith(tops)))
        self._host_files = [
            path for path in host_files if path.startswith(tops) and not within(path, tree.root)
        ]
        self._scratches: dict[str | None, Scratch] = {}  # the one used last comes last
        self._lock = lasting_lock()
        self.hide([])

    def reaches(self, path: str) -> bool:
        return any(within(path, folder) for folder in (*self._writable, *self._readable))

    def hide(self, paths: Sequence[str]) -> None:
        """Take up the tree's present rules, and hide those of `paths` that lie outside it."""
        tree = self._tree
        self._hidden = [path for path in paths if not within(path, tree.root)]
        self._survey = WorkspaceSurvey(tree.root, tree.rules, self._settings.git_write)

    def also_known_as(self, path: str) -> None:
        """Make a spelling of the workspace that goes through links work for commands too."""
        links = dict(self._links)
        walls.resolve(path, links)
        self._links = links

    def run(
        self,
        argv: Sequence[str],
        *,
        level: str,
        user: str | None,
        max_bytes: int,
        merge: bool,
        stop_reason: Callable[[], str | None],
        progress: Callable[[str], None],
    ) -> CommandResult:
        built, scratch = None, self._scratch(user, level)  # which lasts while it is held

        def plan() -> dict[str, Any]:
            nonlocal built
            made, built = self._plan(argv, level, scratch.path, checkpoint)
            return made

        def checkpoint() -> None:
            if reason := stop_reason():
                raise ToolError(reason)

        stdout = Capture(max_bytes)
        stderr = stdout if merge else Capture(max_bytes)
        try:
            ended = launch(plan, stdout, stderr, lambda: stop_reason() is not None, progress)
        except (LaunchError, OSError) as error:
            raise ToolError(
                f"the command could not be run safely ({error}). Try once more, then tell the user"
            ) from error

        room = max_bytes - min(600, max_bytes // 2)  # for the labels and notes
        errors = "" if merge else stderr.text(max(room // 2, room - stdout.size))
        output = stdout.text(room - len(errors.encode()))
        if ended.code is None:
            raise ToolError(f"{stop_reason()}\n{_streams(output, errors)}")
        notes = []
        if ended.stragglers:
            notes.append(
                "a background job was stopped: nothing outlives its command, so start a server "
                "and use it in the same one"
            )
        command = " ".join(argv)
        # `… 2>&1 | tail` fails with exit code 0.
        mixed = ended.code != 0 or merge or "2>&1" in command
        if built and (wall := hint(output, f"{output * mixed}\n{errors}", command, built, level)):
            notes.append(f"sandbox: {wall}")
        return CommandResult(ended.code, output, errors, tuple(notes))

    def _plan(
        self, argv: Sequence[str], level: str, scratch: str, checkpoint: Callable[[], None]
    ) -> tuple[dict[str, Any], walls.Walls | None]:
        settings, root = self._settings, self._tree.root
        full = level == "full"
        variables = {
            "HOME": walls.HOME if full else f"{scratch}/home",
            "TMPDIR": walls.TMPDIR if full else f"{scratch}/tmp",
            "GIT_CONFIG_SYSTEM": f"{walls.SETTINGS if full else f'{scratch}/settings'}/gitconfig",
            "PWD": root,
            **environment(settings.env),
        }
        if level == "wrapper":
            wrapper = (word.replace("{scratch}", scratch) for word in settings.wrapper)
            argv = [*(word.replace("{workspace}", root) for word in wrapper), *argv]
        command = {"argv": list(argv), "environment": variables, "folder": root}
        if level in ("off", "wrapper"):
            return command, None
        guarded = self._survey.guarded(checkpoint) if full else Guarded()
        if full:
            guarded.protected += self._host_files
            guarded.hidden += (p for p in self._hidden if os.path.isfile(p) and _is_real(p))
        readable = (*toolchains(variables, self._writable), *self._readable)
        built = walls.Walls(
            scratch, readable, self._writable, settings.network, guarded, self._links
        )
        return walls.plan(built, level, selftest.landlock_abi()) | command, built

    def _scratch(self, user: str | None, level: str) -> Scratch:
        with self._lock:
            folder = self._scratches.pop(user, None)
            if folder is None or not os.path.isdir(f"{folder.path}/stage"):  # /tmp gets cleaned
                folder = Scratch()
                hide = self._tree.rules.hide_patterns if level == "full" else ()
                git.write_settings(
                    f"{folder.path}/settings",
                    walls.SETTINGS,
                    hide,
                    self._tree.root,
                    (*self._writable, *self._readable),
                )
            self._scratches[user] = folder
            if len(self._scratches) > MAX_USERS:
                del self._scratches[next(iter(self._scratches))]
            return folder

    def release(self) -> None:
        """Let each scratch folder go as soon as no command is using it."""
        with self._lock:
            self._scratches.clear()

    def close(self) -> None:
        with self._lock:
            while self._scratches:
                self._scratches.popitem()[1].remove()
